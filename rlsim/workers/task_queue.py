"""Sends runs to one pool, and holds back each worker's results until it has passed the trials."""

import collections
import pickle
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from typing import Any

from rlsim.core.signals import ctrl_c_deferred
from rlsim.storage import parts
from rlsim.storage.parts import Job, Part
from rlsim.workers.pace import Pace
from rlsim.workers.pools import MissingModules, Pool, Reply
from rlsim.workers.trials import Trials, UnusablePool


class TaskQueue:
    def __init__(self, pool: Pool, jobs: Sequence[Job], trials: Trials, pace: Pace) -> None:
        self._pool, self._trials = pool, trials
        self._waiting = collections.deque(job for job in jobs if job not in trials.jobs)
        self._started = 0
        self._pending: dict[futures.Future[Any], Sequence[Job]] = {}
        self._held: list[Reply] = []
        self._collected_bytes = 0
        """Since the last release."""
        self._verified: set[str | None] = {None}
        self._pace = pace
        self._failure: BaseException | None = None
        self.failed_jobs: Sequence[Job] = ()
        self.advance()

    @ctrl_c_deferred()
    def advance(self, patience: float = 0.0) -> None:
        """Collect finished tasks and start others. A failure waits for `finish`.

        Once a piece is held, the other tasks' tables wait where they are, and no more are started.
        """
        for future in futures.wait(self._pending, patience, futures.FIRST_COMPLETED).done:
            if self._collected_bytes < parts.PIECE_BYTES:
                self._collect(future, self._pending.pop(future))
        waiting, n_tasks = self._waiting, 2 * self._pool.size
        while waiting and len(self._pending) < n_tasks and self._failure is None:
            self._submit(self._pace.take(waiting, self._pool.size, self._started))
            self._started += 1

    def finish(self, keep: Callable[[Iterable[Part]], None], on_wait: Callable[[], object]) -> None:
        """Hand on all that is verified. The caller must have played the trials."""
        while True:
            self._release(keep)
            on_wait()
            if isinstance(self._failure, MissingModules):
                raise self._failure
            if self._failure is not None:
                reason = str(self._failure).strip().partition("\n")[0] or repr(self._failure)
                raise UnusablePool(f"a worker fails where this process does not ({reason:.200})")
            if not self._pending:
                return
            self.advance(0.2)

    def _submit(self, jobs: Sequence[Job]) -> None:
        try:
            self._pending[self._pool.submit(jobs)] = jobs
        except (OSError, RuntimeError) as error:  # no process can start, or one has died
            self._failure = error

    def _collect(self, future: futures.Future[Any], jobs: Sequence[Job]) -> None:
        try:
            sent = self._pool.fetch(future.result())
            reply = pickle.loads(sent) if isinstance(sent, bytes) else sent
        except (Exception, SystemExit) as error:
            if self._failure is None:
                self._failure, self.failed_jobs = error, jobs
        else:
            if isinstance(reply, set):
                self._failure = self._failure or MissingModules(reply)
            else:
                self._held.append(reply)
                self._collected_bytes += reply.parts.n_bytes
                self._pace.note(reply)

    def _release(self, keep: Callable[[Iterable[Part]], None]) -> None:
        for reply in self._held:
            if reply.trial_parts:
                self._trials.verify(reply.trial_parts, self._pool.tolerance)
                self._verified.add(reply.worker)
                keep(reply.trial_parts)
        for reply in self._held:
            if reply.worker in self._verified:
                keep(reply.parts)
        self._held = [reply for reply in self._held if reply.worker not in self._verified]
        self._collected_bytes = 0
