"""Compiles numba kernels, with a disk cache that does not go stale."""

import functools
import multiprocessing
import pickle
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from rlsim.compiler import cache, reads
from rlsim.core.errors import say_once

_F = TypeVar("_F", bound=Callable[..., Any])
_kernels: weakref.WeakSet[Any] = weakref.WeakSet()


def kernel(function: _F) -> _F:
    """Compile a function of numbers and arrays with numba, for a twin or a source.

    It is compiled on first use, releases the GIL and is cached on disk. Indices are not checked. As
    `rlsim.run` starts, it is compiled again if a value or function that it reads has changed. If it
    reads something opaque, such as a jitclass or a whole module, it is compiled for every
    experiment.
    """
    if numba.config.DISABLE_JIT:
        return cast(_F, interpreted(function))
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    cache.attach(compiled)
    _kernels.add(compiled)
    return cast(_F, compiled)


def refresh(is_built_in: Callable[[str], bool]) -> None:
    """Let kernels follow what has changed since they were compiled, except in fixed modules."""
    reads.discard_stale([each for each in _kernels if not is_built_in(each.__module__ or "")])


def reduced(jitted: Any) -> tuple[Any, ...]:
    """For pickle. numba's own copy has no disk cache, and is mistaken for an earlier copy."""
    if jitted in _kernels:
        return kernel, (jitted.py_func,)
    if reads.has_changed(jitted):
        raise pickle.PicklingError(f"{jitted.__name__} may have been compiled from older values")
    options = {"locals": jitted.locals, **jitted.targetoptions}
    return _jitted, (jitted.py_func, reads.declared(jitted) or None, options)


def _jitted(function: Callable[..., Any], signatures: Any, options: dict[str, Any]) -> Any:
    return numba.jit(signatures, **options)(function)


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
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


class _Listener(event.Listener):  # type: ignore[misc]
    """Notes what each function is compiled from, and explains the first pause for a kernel."""

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        reads.note_compiled(dispatcher)
        if dispatcher in _kernels and multiprocessing.parent_process() is None:
            say_once("compiling kernels for their first use")

    def on_end(self, ended: Any) -> None:
        pass


_compiling = event.TimingListener()
event.register("numba:compile", _Listener())
event.register("numba:compiler_lock", _compiling)
event.register("rlsim:translate", _compiling)


def untimed() -> Any:
    """A context for other work that is done only once, and so says nothing of a run's length."""
    return event.trigger_event("rlsim:translate")


def working_clock() -> float:
    """Seconds on a clock that stands still while kernels are compiled or loaded."""
    return time.perf_counter() - (float(_compiling.duration) if _compiling.done else 0.0)
