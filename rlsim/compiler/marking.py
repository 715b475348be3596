"""The decorator `rlsim.compiled`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from rlsim.compiler import source
from rlsim.core.errors import InputError

_L = TypeVar("_L", bound=type)
_F = TypeVar("_F", bound=Callable[..., Any])


def compiled(cls: _L, /) -> _L:
    """Compile the per-step methods of a learner, a recorder or an environment when it is run.

    Settings that differ only in floats then run side by side. It marks this class alone, and no
    subclass. What cannot be compiled is refused before the first step: see docs/compiled.md.
    """
    if not isinstance(cls, type) or not getattr(cls, "can_be_compiled", False):
        name = getattr(cls, "__name__", None) or repr(cls)
        raise InputError(
            "@rlsim.compiled goes above a subclass of rlsim.Learner, rlsim.Recorder or "
            f"rlsim.Environment, not {name:.60}"
        )
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    source.remember(filter(inspect.isfunction, members))
    cls._rlsim_compiled = True  # type: ignore[attr-defined]
    return cls


def is_compiled(cls: type) -> bool:
    """Whether this exact class is marked: a subclass does not inherit the mark."""
    return "_rlsim_compiled" in vars(cls)


def trusted(function: _F) -> _F:
    """For rlsim's own code round a plugin's. Its every index is in range, and not negative.

    It is translated as the library is, so no refusal or traceback points into it.
    """
    vars(function)["_rlsim_trusted"] = True
    return function


def is_trusted(function: Callable[..., Any]) -> bool:
    return "_rlsim_trusted" in vars(function)
