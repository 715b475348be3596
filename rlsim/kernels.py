"""Compiles numba kernels, with a disk cache that does not go stale."""

import contextlib
import hashlib
import logging
import multiprocessing
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

_F = TypeVar("_F", bound=Callable[..., Any])

# Kernels reach this file's helpers as attributes of `rlsim`, where `_version` cannot see them.
_SHARED = Path(__file__).with_name("step_sizes.py").read_bytes()


def kernel(function: _F) -> _F:
    """Compile a function with numba on first use. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled.rlsim_version = _version(function)
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rlsim")
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(root, compiled.rlsim_version))
    try:
        with contextlib.suppress(RuntimeError):  # no source file, or no writable folder
            compiled.enable_caching()
    finally:
        numba.config.CACHE_DIR = usual
    return cast(_F, compiled)


def _version(function: Callable[..., Any]) -> str:
    """A digest of the kernel's file and of the kernels it imports, which numba does not watch."""
    digest = hashlib.sha256(_SHARED + repr(numba.config.BOUNDSCHECK).encode())
    with contextlib.suppress(OSError):
        digest.update(Path(function.__code__.co_filename).read_bytes())
    for value in list(function.__globals__.values()):
        if numba.extending.is_jitted(value):
            digest.update(getattr(value, "rlsim_version", "").encode())
    return digest.hexdigest()[:16]


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and hasattr(started.data["dispatcher"], "rlsim_version"):
            self.said = True
            if multiprocessing.parent_process() is None:
                logging.getLogger("rlsim").warning("rlsim: compiling kernels for their first use")

    def on_end(self, ended: Any) -> None:
        pass


_compiling = event.TimingListener()
event.register("numba:compile", _Announcer())
event.register("numba:compiler_lock", _compiling)


def working_clock() -> float:
    """Seconds on a clock that stands still while kernels are compiled or loaded."""
    return time.perf_counter() - (float(_compiling.duration) if _compiling.done else 0.0)
