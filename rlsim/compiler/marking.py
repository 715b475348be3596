"""The decorator `rlsim.compiled`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from rlsim.compiler import source
from rlsim.core.errors import InputError

_L = TypeVar("_L", bound=type)
_F = TypeVar("_F", bound=Callable[..., Any])


def compiled(cls: _L, /) -> _L:
    """Have a learner's per-step hooks compiled to machine code when it is run.

    Settings that differ only in floats then run side by side. It marks this class alone, and no
    subclass. What cannot be compiled is refused before the first step: see docs/compiled.md.
    """
    if not isinstance(cls, type) or getattr(cls, "kind", None) != "learner":
        name = getattr(cls, "__name__", None) or repr(cls)
        raise InputError(f"@rlsim.compiled goes above a subclass of rlsim.Learner, not {name:.60}")
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    source.remember(filter(inspect.isfunction, members))
    cls._rlsim_compiled = True  # type: ignore[attr-defined]
    return cls


def is_compiled(cls: type) -> bool:
    """Whether this exact class is marked: a subclass does not inherit the mark."""
    return "_rlsim_compiled" in vars(cls)


def unchecked(function: _F) -> _F:
    """For rlsim's own methods whose every index is in range, and not negative."""
    vars(function)["_rlsim_unchecked"] = True
    return function


def is_unchecked(function: Callable[..., Any]) -> bool:
    return "_rlsim_unchecked" in vars(function)
