"""The places where runs can be played: threads, processes, and a Dask cluster."""

import contextlib
import functools
import hashlib
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import loky

from rlsim import loop
from rlsim.errors import InputError
from rlsim.experiment.definition import Experiment
from rlsim.experiment.fingerprint import code_fingerprint
from rlsim.loop import Plan
from rlsim.results.parts import Part

Outcome: TypeAlias = tuple[Part, float]
"""Finished runs, and the seconds that they took."""

_IDLE_SECONDS = 60


class Pool(NamedTuple):
    size: int
    submit: Callable[[int, Sequence[int]], "Future[Outcome]"]
    """Starts some runs on one source."""


def play_runs(
    plan: Plan, source: int, runs: Sequence[int], tick: Callable[[float], None] = lambda _: None
) -> Outcome:
    started = time.perf_counter()
    part = Part.join([Part.of(source, run, loop.play(plan, run, tick)) for run in runs])
    return part, time.perf_counter() - started


@contextlib.contextmanager
def threads(experiment: Experiment, size: int) -> Iterator[Pool]:
    """For compiled work, which releases the GIL. They cost nothing to start."""
    stop = threading.Event()

    def tick(_: float) -> None:
        if stop.is_set():
            raise CancelledError

    with ThreadPoolExecutor(size) as executor:
        try:
            plans = experiment.plans
            yield Pool(size, lambda s, runs: executor.submit(play_runs, plans[s], s, runs, tick))
        finally:
            stop.set()


@contextlib.contextmanager
def processes(experiment: Experiment, size: int) -> Iterator[Pool]:
    """For plain Python. The processes are kept for the next experiment that has the same code."""
    with tempfile.TemporaryDirectory(prefix="rlsim-") as folder:
        files = [Path(folder, str(source)) for source in range(len(experiment.plans))]
        for file, plan in zip(files, experiment.plans, strict=True):
            file.write_bytes(packed(plan))
        setting = code_fingerprint(experiment), list(sys.path), Path.cwd()
        executor = loky.get_reusable_executor(
            size, timeout=_IDLE_SECONDS, initializer=_start_process, initargs=(setting,)
        )
        try:
            yield Pool(size, lambda s, runs: executor.submit(_play_file, files[s], s, runs))
        except BaseException:
            executor.shutdown(kill_workers=True)
            raise


@contextlib.contextmanager
def cluster(experiment: Experiment, client: Any) -> Iterator[Pool]:
    """Dask schedules the tasks, and reruns those of a worker that dies."""
    payloads = [packed(plan) for plan in experiment.plans]
    # As tasks rather than scattered data, which would be lost with its worker.
    held = [
        client.submit(bytes, payload, key=f"rlsim-plan-{hashlib.sha256(payload).hexdigest()}")
        for payload in payloads
    ]
    executor = client.get_executor(pure=False)
    try:
        size = max(sum(client.nthreads().values()), 2)
        yield Pool(size, lambda s, runs: executor.submit(_play_payload, held[s], s, runs))
    finally:
        executor.shutdown(wait=False)


def packed(plan: Plan) -> bytes:
    try:
        payload: bytes = cloudpickle.dumps(plan)
    except Exception as error:
        raise InputError(
            f"the experiment cannot be sent to a worker ({error}); "
            "open files and the like in on_run_start, or use workers=1"
        ) from error
    return payload


def _start_process(setting: object) -> None:
    """Takes `setting` only because loky starts new processes when this argument changes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _play_file(file: Path, source: int, runs: Sequence[int]) -> Outcome:
    return play_runs(_plan_in(file), source, runs)


def _play_payload(payload: bytes, source: int, runs: Sequence[int]) -> Outcome:
    return play_runs(_unpacked(payload), source, runs)


@functools.lru_cache(maxsize=1)
def _plan_in(file: Path) -> Plan:
    return _unpacked.__wrapped__(file.read_bytes())


@functools.lru_cache(maxsize=1)
def _unpacked(payload: bytes) -> Plan:
    try:
        plan: Plan = cloudpickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"a worker lacks a plugin's code ({error}); install the same package on every "
            "worker, or name the plugin as file.py:Class, which is sent along"
        ) from None
    return plan
