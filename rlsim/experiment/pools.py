"""The places where runs can be played: threads, processes, and a Dask cluster."""

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import loky

from rlsim import loop, registry
from rlsim.experiment import comparison, fingerprint, memory, own_code, shipping
from rlsim.experiment.definition import Experiment
from rlsim.experiment.proof import Evidence, Sent, Trial, Unfit
from rlsim.loop import Plan
from rlsim.results.parts import Job, Part

_IDLE_SECONDS = 60


class Outcome(NamedTuple):
    part: Part | None
    seconds: float
    worker: str | None = None
    """Whose proof covers it. None for a thread of the caller's own process, which needs none."""
    evidence: Sequence[Evidence] = ()


class Pool(NamedTuple):
    size: int
    submit: Callable[[Sequence[Job]], "Future[Outcome | bytes]"]
    """Starts some runs on one source. Given none, it has a worker play the trials."""
    sent: Sent | None = None


class _Task(NamedTuple):
    shipment: str
    jobs: Sequence[Job]
    trials: Sequence[Trial]
    """To be played first, unless this process has done so."""
    worker: str | None
    """The name shared by workers that are all alike."""


_on_loan: dict[str, Sequence[Plan]] = {}
"""By shipment, for Dask workers that are threads of the caller's process."""
_proved: dict[str, str] = {}
"""By shipment, the name under which this worker gave its evidence."""
_proving = threading.Lock()


def play_runs(
    plan: Plan, jobs: Sequence[Job], tick: Callable[[float], None] = lambda _: None
) -> Part:
    return Part.join([Part.of(source, run, loop.play(plan, run, tick)) for source, run in jobs])


@contextlib.contextmanager
def threads(experiment: Experiment, size: int) -> Iterator[Pool]:
    """For compiled work, which releases the GIL. They cost nothing to start."""
    stop = threading.Event()

    def tick(_: float) -> None:
        if stop.is_set():
            raise CancelledError

    with ThreadPoolExecutor(size) as executor:
        try:
            plan_for = experiment.plans.__getitem__
            yield Pool(size, lambda jobs: executor.submit(_timed, plan_for, jobs, tick))
        finally:
            stop.set()


@contextlib.contextmanager
def processes(
    experiment: Experiment, size: int, trials: Sequence[Trial], by_value: bool
) -> Iterator[Pool]:
    """For plain Python. They start alike and get the same plans, so one proves them all."""
    if multiprocessing.current_process().daemon:
        raise Unfit("this process is itself a worker, and may not start others")
    payloads, sent = _packed(experiment, trials, by_value, tolerance=0.0)
    homes = {spec.plugin.__module__ for spec in experiment.specs}
    if not all(own_code.is_own(home) or own_code.is_built_in(home) for home in homes):
        sent = sent._replace(whole=False)  # the script may have patched an installed plugin
    with tempfile.TemporaryDirectory(prefix="rlsim-") as folder:
        files = {source: Path(folder, str(source)) for source in range(len(payloads))}
        for file in files.values():
            file.write_bytes(payloads.pop(0))

        def submit(jobs: Sequence[Job]) -> Any:
            task = _Task(folder, jobs, () if jobs else trials, "local")
            return executor.submit(_perform, task, _needed(task, files))

        with _executor(experiment, size) as executor:
            yield Pool(size, submit, sent)


@contextlib.contextmanager
def cluster(
    experiment: Experiment, client: Any, trials: Sequence[Trial], by_value: bool
) -> Iterator[Pool]:
    """Dask schedules the tasks, and reruns those of a worker that dies. Each proves itself."""
    payloads, sent = _packed(experiment, trials, by_value, comparison.ROUNDING)
    shipment = uuid.uuid4().hex
    # As tasks rather than scattered data, which would be lost with its worker.
    held = {
        source: client.submit(bytes, payload, key=f"rlsim-plan-{shipment}{source}")
        for source, payload in enumerate(payloads)
    }
    executor = client.get_executor(pure=False)

    def submit(jobs: Sequence[Job]) -> Any:
        task = _Task(shipment, jobs, trials, None)
        return executor.submit(functools.partial(_perform, task), _needed(task, held))

    _on_loan[shipment] = experiment.plans
    try:
        yield Pool(max(sum(client.nthreads().values()), 2), submit, sent)
    finally:
        del _on_loan[shipment]
        executor.shutdown(wait=False)


def _packed(
    experiment: Experiment, trials: Sequence[Trial], by_value: bool, tolerance: float
) -> tuple[list[bytes], Sent]:
    modules = own_code.own_modules() if by_value else {}
    packed, room = [], memory.available() // 4
    for plan in experiment.plans:
        try:
            packed.append(shipping.pack(plan, modules))
        except Exception as error:
            raise Unfit(f"the experiment cannot be sent to a worker ({error})") from error
        if (room := room - len(packed[-1].payload)) < 0 and modules:
            raise Unfit("the modules' data is too large to send")
    code = {source: fingerprint.of_plan(experiment.plans[source]) for (source, _), *_ in trials}
    generators = [(each, pickle.dumps(each)) for one in packed for each in one.generators]
    return [one.payload for one in packed], Sent(code, by_value, generators, tolerance)


def _needed(task: _Task, payloads: Mapping[int, Any]) -> dict[int, Any]:
    jobs = [*task.jobs, *(trial.job for trial in task.trials)]
    return {source: payloads[source] for source, _ in jobs}


@contextlib.contextmanager
def _executor(experiment: Experiment, size: int) -> Iterator[Any]:
    """The processes are kept for the next experiment, if it would start them in the same way."""
    kept = multiprocessing.parent_process() is None  # or they would hold up this one's exit
    start = loky.get_reusable_executor if kept else loky.ProcessPoolExecutor
    edits = {name: _edited_at(module) for name, module in own_code.own_modules().items()}
    setting = fingerprint.of_classes(experiment), edits, [*sys.path], {**os.environ}, Path.cwd()
    executor = start(size, timeout=_IDLE_SECONDS, initializer=_start_process, initargs=(setting,))
    try:
        yield executor
    except BaseException:
        kept = False
        raise
    finally:
        if not kept:
            executor.shutdown(kill_workers=True)


def _edited_at(module: Any) -> int | None:
    try:
        return Path(module.__file__).stat().st_mtime_ns
    except (AttributeError, OSError, TypeError):
        return None


def _start_process(setting: object) -> None:
    """Takes `setting` only because loky starts new processes when this argument changes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _timed(
    plan_for: Callable[[int], Plan],
    jobs: Sequence[Job],
    tick: Callable[[float], None] = lambda _: None,
) -> Outcome:
    if not jobs:
        return Outcome(None, 0.0)
    plan, started = plan_for(jobs[0][0]), time.perf_counter()
    return Outcome(play_runs(plan, jobs, tick), time.perf_counter() - started)


def _perform(task: _Task, payloads: Mapping[int, bytes | Path]) -> Outcome | bytes:
    """A worker's side of a task."""
    classes: dict[type, int] = {}

    def unpacked(source: int) -> shipping.Unpacked:
        arrived = _unpacked(task.shipment, payloads[source])
        sys.modules.update(arrived.modules)
        classes.update(arrived.classes)
        return arrived

    def evidence_from(trial: Trial) -> Evidence:
        _unpacked.cache_clear()  # the digest is of the plan as it was sent
        plan = unpacked(trial.job[0]).plan
        code = fingerprint.of_plan(plan)
        return Evidence(trial.play(plan), code)

    try:
        if task.shipment in _on_loan:
            return _timed(_on_loan[task.shipment].__getitem__, task.jobs)
        evidence = []
        with registry.pinned_files(_files_read(task.shipment)):
            with _proving:
                if task.trials and task.shipment not in _proved:
                    evidence = [evidence_from(trial) for trial in task.trials]
                    _proved[task.shipment] = uuid.uuid4().hex
            outcome = _timed(lambda source: unpacked(source).plan, task.jobs)
        worker = task.worker or _proved[task.shipment]
        return shipping.pack_reply(outcome._replace(worker=worker, evidence=evidence), classes)
    except Exception as error:  # as text, since the user's own exceptions may not pickle
        raise RuntimeError(f"{type(error).__name__}: {error}") from None


@functools.lru_cache(maxsize=1)
def _files_read(shipment: str) -> dict[Path, Any]:
    return {}


@functools.lru_cache(maxsize=1)
def _unpacked(shipment: str, payload: bytes | Path) -> shipping.Unpacked:
    """Takes `shipment` so that no experiment gets what an earlier one's runs have changed."""
    return shipping.unpack(payload.read_bytes() if isinstance(payload, Path) else payload)
