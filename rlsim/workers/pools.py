"""The places where runs can be played: threads, processes, and a Dask cluster."""

import contextlib
import functools
import multiprocessing
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from rlsim.compiler import interrupts
from rlsim.compiler.kernels import working_clock
from rlsim.core import memory
from rlsim.core.signals import ctrl_c_deferred
from rlsim.engine import playing
from rlsim.engine.playing import Plan
from rlsim.experiment import control, needs
from rlsim.experiment.definition import Experiment
from rlsim.specs import registry
from rlsim.storage import lessons, parts
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.parts import Job, Part
from rlsim.storage.piles import Pile, in_pieces
from rlsim.workers import comparison, local_processes, own_code, shipping
from rlsim.workers.trials import UnusablePool

_WORTH_FOLDING, _PLAIN_PIECES = 10**6, 3
"""A task's tables are folded past so many bytes if they are sent, or else past so many pieces."""


class Reply(NamedTuple):
    jobs: Sequence[Job]
    parts: Pile
    seconds: float
    set_up: float
    """The seconds among those that the task would have taken with any number of runs."""
    worker: str | None = None
    """Whose trials cover it. None for a thread of the caller's own process, which needs none."""
    trial_parts: Sequence[Part] = ()
    """The worker's plays of the trials."""


class MissingModules(UnusablePool):
    """The runs import some of the user's modules, so they must be sent along."""

    def __init__(self, modules: Collection[str]) -> None:
        super().__init__(f"a worker would have to import {min(modules)} from its file")
        self.modules = modules


class Pool(NamedTuple):
    size: int
    submit: Callable[[Sequence[Job]], "Future[Any]"]
    """Starts some runs on one source."""
    tolerance: float = 0.0
    fetch: Callable[[Any], Reply | bytes] = lambda reply: reply
    """Brings a finished task's reply to this process, given the result of its future."""


class _Task(NamedTuple):
    experiment_id: str
    own_modules: frozenset[str]
    jobs: Sequence[Job]
    trials: Sequence[Job]
    """To be played too, unless this process has done so."""
    worker: str | None
    """The name shared by workers that are all alike."""


_plans_here: dict[str, Sequence[Plan]] = {}
"""By experiment, for Dask workers that are threads of the caller's process."""
_trial_names: dict[str, str] = {}
"""By experiment, the name under which this worker played the trials."""
_trial_lock = threading.Lock()


def play_runs(
    plan: Plan, jobs: Sequence[Job], tick: Callable[[float], None] = lambda _: None
) -> Part:
    return Part.join(list(_in_pieces(plan, jobs, tick)))


def _in_pieces(plan: Plan, jobs: Sequence[Job], tick: Callable[[float], None]) -> Iterator[Part]:
    for part in _played(plan, jobs, tick):
        control.refuse_endless(plan.run.problem, part)
        yield part


def _played(plan: Plan, jobs: Sequence[Job], tick: Callable[[float], None]) -> Iterator[Part]:
    at_once = max(parts.PIECE_BYTES // needs.bytes_of_a_run(plan), 1) if len(jobs) > 1 else 1
    if len(plan.by_stream) == 1:
        played = playing.play(plan, [run for _, run in jobs], tick, at_once)
        yield from in_pieces(Part.of(jobs[0][0], *each) for each in played)
        return
    # Controllers are played apart, and joined as the lessons of a saved study are.
    positions, recorders = (tuple(range(len(each))) for each in (plan.teams, plan.recorders))

    def tick_for(position: int, done: float) -> None:
        tick((position * len(jobs) + done) / len(positions))

    apart = [
        SavedPart(part, (position,), recorders)
        for position, alone in enumerate(plan.by_stream)
        for part in _played(alone, jobs, functools.partial(tick_for, position))
    ]
    sources, runs = (max(each) + 1 for each in zip(*jobs, strict=True))
    selection = Selection(tuple(range(sources)), positions, recorders, runs)
    for some in (jobs[first : first + at_once] for first in range(0, len(jobs), at_once)):
        yield lessons.gathered([saved.only(some) for saved in apart], selection)


@contextlib.contextmanager
def threads(experiment: Experiment, size: int) -> Iterator[Pool]:
    """For compiled work, which releases the GIL. They cost nothing to start."""
    stop = interrupts.Stop()

    def tick(_: float) -> None:
        if stop.is_set():
            raise CancelledError

    executor = ThreadPoolExecutor(size, initializer=stop.watch_in_this_thread)
    try:
        plans = experiment.plans
        yield Pool(size, lambda jobs: executor.submit(timed, plans[jobs[0][0]], jobs, tick))
    finally:
        with ctrl_c_deferred():
            stop.set()
            executor.shutdown(wait=False, cancel_futures=True)
        executor.shutdown()


@contextlib.contextmanager
def processes(
    experiment: Experiment, size: int, trials: Sequence[Job], imported: Collection[str]
) -> Iterator[Pool]:
    """For plain Python. They start alike and get the same plans, so one plays the trials."""
    if multiprocessing.current_process().daemon:
        raise UnusablePool("this process is itself a worker, and may not start others")
    payloads, own = _packed(experiment, imported)
    unplayed = [trials]
    with tempfile.TemporaryDirectory(prefix="rlsim-") as folder:
        files = {source: Path(folder, str(source)) for source in range(len(payloads))}
        for file in files.values():
            file.write_bytes(payloads.pop(0))

        def submit(jobs: Sequence[Job]) -> Any:
            task = _Task(folder, own, jobs, unplayed.pop() if unplayed else (), "local")
            return executor.submit(_perform, task, _needed(task, files))

        with local_processes.executor(size) as executor:
            yield Pool(size, submit)


@contextlib.contextmanager
def cluster(
    experiment: Experiment, client: Any, trials: Sequence[Job], imported: Collection[str]
) -> Iterator[Pool]:
    """Dask schedules the tasks, and reruns those of a worker that dies. Each plays the trials."""
    payloads, own = _packed(experiment, imported)
    experiment_id = uuid.uuid4().hex
    # As tasks rather than scattered data, which would be lost with its worker.
    held = {
        source: client.submit(bytes, payload, key=f"rlsim-plan-{experiment_id}{source}")
        for source, payload in enumerate(payloads)
    }
    executor = client.get_executor(pure=False)
    replies: dict[Job, Any] = {}

    def submit(jobs: Sequence[Job]) -> Any:
        task = _Task(experiment_id, own, jobs, trials, None)
        # Only word of it comes back unasked, or all the workers' tables could arrive at once.
        reply = client.submit(functools.partial(_perform, task), _needed(task, held), pure=False)
        replies[jobs[0]] = reply
        return executor.submit(functools.partial(_once_there, jobs[0]), reply)

    def fetch(first: Job) -> Any:
        return replies.pop(first).result()

    _plans_here[experiment_id] = experiment.plans
    try:
        yield Pool(max(sum(client.nthreads().values()), 2), submit, comparison.ROUNDING, fetch)
    finally:
        del _plans_here[experiment_id]
        executor.shutdown(wait=False)
        replies.clear()


def _once_there(token: Any, _: object) -> Any:
    return token


def _packed(
    experiment: Experiment, imported: Collection[str]
) -> tuple[list[bytes], frozenset[str]]:
    """A payload for each source, and the names of the modules that a worker may not import."""
    own = own_code.own_modules(spec.plugin for spec in experiment.specs)
    payloads, room = [], memory.available() // 4
    for plan in experiment.plans:
        try:
            payloads.append(shipping.pack(plan, own, imported))
        except Exception as error:
            raise UnusablePool(f"the experiment cannot be sent to a worker ({error})") from error
        if (room := room - len(payloads[-1])) < 0:
            raise UnusablePool("the experiment's data is too large to send")
    return payloads, frozenset(own)


def _needed(task: _Task, payloads: Mapping[int, Any]) -> dict[int, Any]:
    return {source: payloads[source] for source, _ in (*task.jobs, *task.trials)}


def timed(
    plan: Plan,
    jobs: Sequence[Job],
    tick: Callable[[float], None] = lambda _: None,
    *,
    is_sent: bool = False,
) -> Reply:
    times = [working_clock()]

    def first_after_set_up(done: float) -> None:
        if len(times) == 1:
            times.append(working_clock())
        tick(done)

    most_plain = _WORTH_FOLDING if is_sent else _PLAIN_PIECES * parts.PIECE_BYTES
    pile = Pile(plan.n_tables, len(plan.recorders), most_plain)
    for part in _in_pieces(plan, jobs, first_after_set_up):
        pile.add(part)
    set_up = (times[1] - times[0]) * len(plan.by_stream) if plan.spans_runs else 0.0
    return Reply(jobs, pile, working_clock() - times[0], set_up)


def _perform(task: _Task, payloads: Mapping[int, bytes | Path]) -> Reply | bytes:
    """A worker's side of a task. Its reply is a `Reply`, or the modules that it lacks."""
    if task.experiment_id in _plans_here:
        return timed(_plans_here[task.experiment_id][task.jobs[0][0]], task.jobs)
    with _trial_lock:
        guard, files = _set_up(task.experiment_id, task.own_modules)
    classes: dict[type, int] = {}

    def play(jobs: Sequence[Job]) -> Reply:
        arrived = _unpacked(task.experiment_id, payloads[jobs[0][0]])
        sys.modules.update(arrived.modules)
        classes.update(arrived.classes)
        return timed(arrived.plan, jobs, is_sent=True)

    try:
        with guard, registry.pinned_files(files):
            # The trials come second, so that they show what a worker's first run leaves behind.
            reply, trial_parts = play(task.jobs), []
            with _trial_lock:
                if task.trials and task.experiment_id not in _trial_names:
                    trial_parts = [part for job in task.trials for part in play([job]).parts]
                    _trial_names[task.experiment_id] = uuid.uuid4().hex
        if not guard.wanted:
            worker = task.worker or _trial_names[task.experiment_id]
            return shipping.pack_reply(
                reply._replace(worker=worker, trial_parts=trial_parts), classes
            )
    except Exception as error:  # as text, since the user's own exceptions may not pickle
        if not guard.wanted:
            raise RuntimeError(f"{type(error).__name__}: {error}") from None
    return shipping.pack_reply(set(guard.wanted), {})


@functools.lru_cache(maxsize=1)
def _set_up(
    experiment_id: str, own: frozenset[str]
) -> tuple[shipping.ImportGuard, dict[Path, Any]]:
    """Once for each experiment: its guard, and a place for the files that its plugins name."""
    return shipping.ImportGuard(own), {}


@functools.lru_cache(maxsize=1)
def _unpacked(experiment_id: str, payload: bytes | Path) -> shipping.Unpacked:
    """Takes `experiment_id` so that no experiment gets what an earlier one's runs have changed."""
    return shipping.unpack(payload.read_bytes() if isinstance(payload, Path) else payload)
