"""Decides where runs are played, and keeps the workers fed. No choice changes any result."""

import collections
import contextlib
import numbers
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import loky

from rlsim.errors import InputError
from rlsim.experiment import pools
from rlsim.experiment.definition import Experiment
from rlsim.kernels import working_clock
from rlsim.loop import Plan
from rlsim.results.parts import Job, Part
from rlsim.wiring import hooks

_TASK_SECONDS = 0.1
"""Short runs travel together, in tasks of about this length."""
_WORTH_THREADS, _WORTH_PROCESSES = 0.05, 5.0
"""Seconds of work left. Starting processes takes about two."""
_LONG_BATCH = 8000
"""Steps between checkpoints. With fewer, threads would queue for the GIL."""


def checked(workers: Any) -> Any:
    counted = isinstance(workers, numbers.Integral) and not isinstance(workers, bool)
    if workers is None or hasattr(workers, "get_executor") or (counted and workers >= 1):
        return int(workers) if counted else workers
    raise InputError(f"workers must be a whole number from 1 up or a Dask client, not {workers!r}")


class Crew:
    """Plays jobs here until it is told, or finds, that a pool would finish sooner."""

    def __init__(self, experiment: Experiment, workers: Any, room: int) -> None:
        self._experiment, self._workers, self._room = experiment, workers, room
        self._threaded = all(_suits_threads(plan) for plan in experiment.plans)
        self._queue: collections.deque[Job] = collections.deque()
        self._pool: pools.Pool | None = None
        self._pending: set[futures.Future[pools.Outcome]] = set()
        self._closing = contextlib.ExitStack()
        self._seconds_a_run = _TASK_SECONDS

    def work(
        self, jobs: Sequence[Job], keep: Callable[[Part], None], show: Callable[[float], object]
    ) -> None:
        """Hand finished runs to `keep`, and the number done so far to `show`."""
        self._queue.extend(jobs)
        done, started = 0, working_clock()

        def tick(fraction: float) -> None:
            show(done + fraction)
            if self._workers is None and done + fraction:
                self._consider_pool(working_clock() - started, done + fraction)

        with self._closing:
            if jobs and self._workers not in (None, 1):
                self._open_pool(self._workers)
            while self._queue and self._pool is None:
                source, run = self._queue.popleft()
                keep(pools.play_runs(self._experiment.plans[source], source, [run], tick)[0])
                done += 1
            while self._pending:
                ready, self._pending = futures.wait(self._pending, 0.2, futures.FIRST_COMPLETED)
                for future in sorted(ready, key=lambda each: each.exception() is not None):
                    part, seconds = future.result()
                    self._seconds_a_run = seconds / len(part.jobs)
                    keep(part)
                    done += len(part.jobs)
                self._feed()
                show(done)
            show(done)

    def _consider_pool(self, elapsed: float, done: float) -> None:
        worth = _WORTH_THREADS if self._threaded else _WORTH_PROCESSES
        if elapsed > worth / 10 and elapsed / done * len(self._queue) > worth:
            self._workers = loky.cpu_count()
            if min(self._workers, self._room) > 1:
                with contextlib.suppress(InputError):  # what cannot be sent is played here
                    self._open_pool(min(self._workers, len(self._queue)))

    def _open_pool(self, workers: Any) -> None:
        if isinstance(workers, int):
            local = pools.threads if self._threaded else pools.processes
            opened = local(self._experiment, min(workers, self._room))
        else:
            opened = pools.cluster(self._experiment, workers)
        self._pool = self._closing.enter_context(opened)
        self._feed()

    def _feed(self) -> None:
        pool, queue = self._pool, self._queue
        while pool and queue and len(self._pending) < 2 * pool.size:
            size = min(_TASK_SECONDS / max(self._seconds_a_run, 1e-6), len(queue) / (2 * pool.size))
            source, run = queue.popleft()
            runs = [run]
            while queue and queue[0][0] == source and len(runs) + 1 <= size:
                runs.append(queue.popleft()[1])
            self._pending.add(pool.submit(source, runs))


def _suits_threads(plan: Plan) -> bool:
    watching = hooks.subscriptions(spec.plugin for spec in plan.recorders)
    return (
        plan.run.problem.releases_gil
        and plan.run.budget.every >= _LONG_BATCH
        and all(seat.twin for seat in plan.lineup.seats)
        and not any(watching[hook] for hook in hooks.PLAIN_HOOKS)
    )
