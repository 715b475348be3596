"""Decides where runs are played, and hands them out. No choice changes any result."""

import collections
import contextlib
import logging
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import loky

from rlsim.compiler.kernels import working_clock
from rlsim.core.errors import InputError
from rlsim.engine.learners import block_size, is_from_a_model
from rlsim.engine.playing import Plan
from rlsim.engine.recorders import are_sealed
from rlsim.experiment import needs
from rlsim.experiment.definition import Experiment
from rlsim.storage.parts import Job, Part
from rlsim.storage.piles import Pile
from rlsim.workers import comparison, continuous, pools
from rlsim.workers.pace import Pace
from rlsim.workers.task_queue import TaskQueue
from rlsim.workers.trials import Trials, UnusablePool

_WORTH_THREADS, _WORTH_PROCESSES = 0.05, 5.0
"""Seconds of work left. Starting processes takes about two."""
_LONG_BATCH = 8000
"""Steps in one call of a kernel. With fewer, threads would queue for the GIL."""
_LONG_RUN, _USUAL_EPISODE = 50_000, 100
"""In steps. Among continuous states Python sets up each run, which takes about as long as that."""
_MOST_TRIALS, _RUNS_TO_A_TRIAL = 8, 16
"""There is a trial for each kind of source, and more where each worker has that many runs."""


def checked(workers: Any) -> Any:
    counted = isinstance(workers, numbers.Integral) and not isinstance(workers, bool)
    if workers is None or hasattr(workers, "get_executor") or (counted and workers >= 1):
        return int(workers) if counted else workers
    raise InputError(f"workers must be a whole number from 1 up or a Dask client, not {workers!r}")


class Runner:
    """Plays jobs here until it is told, or finds, that a pool would finish sooner.

    A pool that cannot be used gives way to this process.
    """

    def __init__(
        self,
        experiment: Experiment,
        workers: Any,
        limit: int,
        keep: Callable[[Part], None],
        show: Callable[[float], object],
        saves: bool,
    ) -> None:
        """Memory holds `limit` workers. Finished runs go to `keep`, and their number to `show`.

        If `keep` saves them, they go to it every so often even where that costs a set-up.
        """
        self._experiment, self._workers, self._limit = experiment, workers, limit
        self._deliver, self._show = keep, show
        self._local = workers is None or isinstance(workers, int)
        self._pace = Pace(lambda source: needs.bytes_of_a_run(experiment.plans[source]))
        self._saves = saves
        self._threaded = False
        self._size = workers
        """None until it is clear that a pool would pay."""
        self._left: set[Job] = set()
        self._done = 0
        self._trials = Trials(self._play)
        self._imported: set[str] = set()
        """The user's modules that runs have been seen to import."""
        self._queue: TaskQueue | None = None
        self._closing = contextlib.ExitStack()

    def work(self, jobs: Sequence[Job]) -> None:
        self._left.update(jobs)
        if self._workers != 1 and self._left:
            self._threaded = self._try_for_threads()
            try:
                with self._cluster_watched():
                    self._share()
            except UnusablePool as unusable:
                if self._queue:  # if the fault is the experiment's own, it is raised here
                    self._play_here(self._up_to(self._queue.failed_jobs))
                self._give_up(str(unusable))
        self._play_here(sorted(self._left))

    def _try_for_threads(self) -> bool:
        """Short runs suit them only if they share a set-up, so the first is played to see."""
        plans = self._experiment.plans
        if not (self._local and all(map(_releases_gil, plans))):
            return False
        if all(_has_long_batches(each) for plan in plans for each in plan.by_stream):
            return True
        if self._experiment.options.runs == 1 or not all(map(_has_blocks_of_runs, plans)):
            return False
        first = min(self._left)
        self._keep(self._play_task([first], self._tick))
        if not _has_blocks_of_runs(plans[first[0]]):
            return False
        if self._size is None and self._cores > 1 and self._pace.seconds_a_run > _WORTH_THREADS:
            self._size = self._cores
        return True

    @property
    def _cores(self) -> int:
        return int(min(loky.cpu_count(), self._limit))

    def _share(self) -> None:
        """Play what is left in a pool, starting again whenever it turns out to lack a module."""
        self._queue, worth = None, _WORTH_THREADS if self._threaded else _WORTH_PROCESSES
        with self._closing:
            if self._size is None:
                self._play_until_a_pool_pays(worth)
            if self._queue is None and self._left:
                self._open_pool()
            try:
                if self._queue:
                    self._trials.play_twice()
                    self._queue.finish(self._keep, self._on_wait)
                return
            except pools.MissingModules as missing:
                if self._imported.issuperset(missing.modules):
                    raise
                self._imported.update(missing.modules)
        self._share()

    def _play_until_a_pool_pays(self, worth: float) -> None:
        started, done_before = working_clock(), self._done
        cores, waiting = self._cores, collections.deque(sorted(self._left))

        def tick(more: float) -> None:
            self._tick(more)
            if self._size is None and cores > 1 and (done := self._done - done_before + more):
                elapsed = working_clock() - started
                if elapsed > worth / 10 and elapsed / done * len(waiting) > worth:
                    self._size = min(cores, len(self._left))
                    with contextlib.suppress(UnusablePool):  # raised again once this task is over
                        self._open_pool(under_way=jobs)

        while waiting and self._size is None:
            jobs = self._next_task(waiting, in_parts=self._saves or cores > 1)
            pile = self._play_task(jobs, tick)
            self._keep(pile)
            if self._size is not None and not self._threaded:
                self._trials.played[jobs[0]] = next(iter(pile)).only(jobs[:1])

    def _open_pool(self, under_way: Sequence[Job] = ()) -> None:
        experiment, jobs = self._experiment, sorted(self._left.difference(under_way))
        if not (self._threaded or self._trials.jobs):
            self._trials.jobs = self._trial_jobs(jobs, under_way)
        trials = self._trials.jobs
        if set(trials).issuperset(jobs):  # this process has to play them all anyway
            return
        if not self._local:
            pool = pools.cluster(experiment, self._workers, trials, self._imported)
        elif self._threaded:
            pool = pools.threads(experiment, min(self._size, self._limit))
        else:  # processes all start at once, whether or not there is work for them
            size = min(self._size, self._limit, max(len(jobs), loky.cpu_count()))
            pool = pools.processes(experiment, size, trials, self._imported)
        self._queue = TaskQueue(self._closing.enter_context(pool), jobs, self._trials, self._pace)

    def _trial_jobs(self, jobs: Sequence[Job], under_way: Sequence[Job]) -> list[Job]:
        """A run under way is one, since this process then has it for nothing."""
        trials, sources = list(under_way[:1]), self._experiment.sources
        kinds = {sources[source].plugin for source, _ in trials}
        size = self._size if self._local else len(self._workers.nthreads())
        wanted = min(len(jobs) // (_RUNS_TO_A_TRIAL * max(size, 1)), _MOST_TRIALS)
        for job in comparison.most_telling_first(
            jobs, {i: spec.plugin for i, spec in enumerate(sources)}
        ):
            if len(trials) < wanted or sources[job[0]].plugin not in kinds:
                trials.append(job)
                kinds.add(sources[job[0]].plugin)
        return trials

    @contextlib.contextmanager
    def _cluster_watched(self) -> Iterator[None]:
        """A cluster that closes fails in many ways, none of which names the cause."""
        try:
            self._refuse_lost_cluster()
            yield
        except Exception:
            self._refuse_lost_cluster()
            raise

    def _refuse_lost_cluster(self) -> None:
        if not self._local and self._workers.status != "running":
            raise InputError(
                "the Dask cluster or its client has closed, or can no longer be reached; connect "
                "anew and run the experiment again. Any runs that were saved with out= are kept"
            ) from None

    def _on_wait(self) -> None:
        self._refuse_lost_cluster()  # whose tasks would never finish
        self._show(self._done)

    def _give_up(self, reason: str) -> None:
        if not self._local:
            raise InputError(
                f"the cluster cannot be used: {reason}; give its workers the packages, files and "
                "environment variables that this process has, or use workers=1"
            )
        if self._workers is not None:
            logging.getLogger("rlsim").warning("rlsim: playing in this process, as %s", reason)

    def _up_to(self, failed: Sequence[Job]) -> Sequence[Job]:
        """The jobs that failed, after any before them: one of those may fail too."""
        if not (failed and self._local):
            return failed
        return sorted(job for job in self._left if job <= failed[-1])

    def _play_here(self, jobs: Sequence[Job]) -> None:
        self._queue = None
        waiting = collections.deque(jobs)
        while waiting:
            self._keep(self._play_task(self._next_task(waiting, self._saves), self._tick))

    def _next_task(self, waiting: collections.deque[Job], in_parts: bool) -> list[Job]:
        """Runs go singly if they share no set-up, or if a failure would lose some for good."""
        plan = self._experiment.plans[waiting[0][0]]
        if not plan.spans_runs or (self._saves and not _can_be_replayed_unnoticed(plan)):
            return [waiting.popleft()]
        if in_parts:
            return self._pace.take(waiting, 1)
        return self._pace.take_up_to(waiting, len(waiting))

    def _play_task(self, jobs: Sequence[Job], tick: Callable[[float], None]) -> Pile:
        try:
            reply = pools.timed(self._experiment.plans[jobs[0][0]], jobs, tick)
        except Exception:
            with contextlib.suppress(Exception):  # the same again, once the runs before are saved
                for job in jobs if self._saves and len(jobs) > 1 else ():
                    self._keep([self._play(job)])
            raise
        self._pace.note(reply)
        return reply.parts

    def _play(self, job: Job) -> Part:
        return pools.play_runs(self._experiment.plans[job[0]], [job], self._tick)

    def _tick(self, fraction: float) -> None:
        self._show(self._done + fraction)
        if self._queue:
            self._queue.advance()

    def _keep(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part.jobs[0] in self._left:  # a trial is played more than once
                self._left.difference_update(part.jobs)
                self._done += len(part.jobs)
                self._deliver(part)


def _releases_gil(plan: Plan) -> bool:
    pauses, problem = plan.pauses, plan.run.problem
    return (
        all(team.findings.releases_gil for team in plan.teams)
        and not (pauses.at_steps or pauses.at_episode_ends)
        and (continuous.suits_threads(plan) if problem.is_continuous else problem.releases_gil)
    )


def _has_long_batches(plan: Plan) -> bool:
    budget, most = plan.run.budget, block_size(plan.n_tables, plan.run.n_values)
    in_blocks = not plan.pauses.at_checkpoints and all(team.takes_blocks for team in plan.teams)
    if plan.run.problem.is_continuous:
        each = _USUAL_EPISODE if budget.unit == "episode" else 1
        return each * budget.total >= _LONG_RUN and (
            in_blocks or each * budget.every >= _LONG_BATCH
        )
    size = min(most, budget.n_checkpoints) if in_blocks else 1
    return size * budget.every >= _LONG_BATCH


def _can_be_replayed_unnoticed(plan: Plan) -> bool:
    return plan.run.problem.releases_gil and are_sealed(plan.recorders)


def _has_blocks_of_runs(plan: Plan) -> bool:
    return plan.spans_runs and is_from_a_model(plan.run.problem) and not plan.pauses.at_run_ends
