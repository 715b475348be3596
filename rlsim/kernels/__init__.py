"""Compiles numba kernels, with a disk cache that does not go stale."""

import functools
import logging
import multiprocessing
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from rlsim.kernels.cache import KernelCache

_F = TypeVar("_F", bound=Callable[..., Any])


def kernel(function: _F) -> _F:
    """Compile a function with numba on first use. It releases the GIL and is cached on disk."""
    if numba.config.DISABLE_JIT:
        return cast(_F, _interpreted(function))
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    KernelCache.attach(compiled)
    return cast(_F, compiled)


def is_kernel(value: object) -> bool:
    return KernelCache.serves(value)


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """As in compiled code, a record's fields are attributes, and arithmetic raises no warning."""

    def adapted(value: Any) -> Any:
        has_fields = isinstance(value, np.ndarray) and value.dtype.names
        return value.view(np.recarray) if has_fields else value

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(
                *map(adapted, arguments), **{name: adapted(v) for name, v in keywords.items()}
            )

    return call


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and is_kernel(started.data["dispatcher"]):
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
