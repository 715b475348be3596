"""Copies plugins and their parameters, so that runs share nothing mutable."""

import contextlib
import copy
import types
from collections.abc import Mapping
from typing import Any

from rlsim.core.errors import InputError
from rlsim.plugin import Plugin

SCALARS = (bool, int, float, str, type(None))


def state_of(instance: Plugin) -> dict[str, Any]:
    """Every attribute. A class that attrs gave slots would copy and pickle only its fields."""
    state = dict(vars(instance))
    for base in type(instance).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # not set yet
                    state[name] = object.__getattribute__(instance, name)
    return state


def set_state(instance: Plugin, state: Mapping[str, Any]) -> None:
    """Set attributes without running their converters."""
    for name, value in state.items():
        object.__setattr__(instance, name, value)


def own_copy(value: Any) -> Any:
    """A deep copy, in which a plugin keeps every attribute."""
    if isinstance(value, SCALARS):
        return value
    try:
        copies: dict[int, Any] = {}
        _copy_plugins(value, copies)
        return copy.deepcopy(value, copies)
    except TypeError as error:
        raise InputError(
            f"each run copies a plugin's parameters and attributes, and one cannot be: {error}; "
            "make it in on_run_start"
        ) from None


def _copy_plugins(value: Any, copies: dict[int, Any]) -> None:
    """Put a whole copy of each plugin instance among the `copies`, for `deepcopy` to use."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, Plugin | dict | list | tuple):
                _copy_plugins(item, copies)
    elif isinstance(value, Plugin) and id(value) not in copies:
        state = state_of(value)
        for name, held in state.items():
            if _closes_over(held, value):
                raise TypeError(f"the function {name} would still act on the original")
        copies[id(value)] = object.__new__(type(value))
        _copy_plugins(state, copies)
        set_state(copies[id(value)], copy.deepcopy(state, copies))


def _closes_over(function: Any, instance: Plugin) -> bool:
    if not isinstance(function, types.FunctionType):
        return False
    return any(cell.cell_contents is instance for cell in function.__closure__ or ())
