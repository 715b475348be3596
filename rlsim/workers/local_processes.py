"""Worker processes on this machine. They are rlsim's own, apart from any of loky's other users."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import loky
import psutil

from rlsim.core.signals import ctrl_c_deferred

_IDLE_SECONDS, _LOOKING_SECONDS = 60, 0.5
_kept: list[tuple[object, Any]] = []
"""The executor of the last experiment, after all that its processes were started with."""


@contextlib.contextmanager
def executor(size: int) -> Iterator[Any]:
    """The processes are kept for the next experiment, if it would start them in the same way."""
    setting = size, [*sys.path], [*sys.argv], {**os.environ}, Path.cwd()
    with ctrl_c_deferred():
        own = _taken_up(setting) or loky.ProcessPoolExecutor(
            size, timeout=_IDLE_SECONDS, initializer=_start, initargs=(os.getpid(),)
        )
    is_kept = False  # after Ctrl-C or bad workers, which the next experiment should not inherit
    try:
        yield own
        is_kept = multiprocessing.parent_process() is None  # or they would hold up this one's exit
    finally:
        with ctrl_c_deferred():
            if is_kept:
                _kept.append((setting, own))
            else:
                own.shutdown(kill_workers=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kept.clear)


def _taken_up(setting: object) -> Any:
    while _kept:
        before, kept = _kept.pop()
        with contextlib.suppress(loky.BrokenProcessPool):  # one was killed as it stood idle
            if before == setting and kept.submit(bool).exception() is None:
                return kept
        kept.shutdown(kill_workers=True)
    return None


def _start(caller: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # a sweep's instances set off full collections
    threading.Thread(target=_end_with, args=(caller,), daemon=True).start()


def _end_with(caller: int) -> None:
    """A caller that is killed cannot tell its workers to stop."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(caller)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_LOOKING_SECONDS)
    os._exit(1)
