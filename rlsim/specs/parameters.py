"""Checks parameters against the annotations of an attrs class, and expands sweeps."""

import collections.abc
import contextlib
import decimal
import functools
import itertools
import math
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np
import pandas as pd

from rlsim.core.alignment import names_of
from rlsim.core.errors import InputError, refuse_uncountable, unknown
from rlsim.specs import large_sweeps, registry

MOST_SETTINGS = 1_000_000

_T = TypeVar("_T")
_SWEEPS = (list, tuple, range, np.ndarray, pd.Series, pd.Index)
_SEQUENCES = (list, tuple, np.ndarray, collections.abc.Sequence, collections.abc.Iterable)
_PLAIN = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    type(None): "None",
    collections.abc.Mapping: "a mapping",
}


def annotations(cls: type) -> dict[str, tuple[Any, ...]]:
    """Each parameter of an attrs class, with the types that it may take."""
    return _annotations(cls)


@functools.cache
def _annotations(cls: type) -> dict[str, tuple[Any, ...]]:
    with contextlib.suppress(NameError):  # a name that only type checkers import
        attrs.resolve_types(cls)
    return {field.alias: _options(field.type) for field in attrs.fields(cls) if field.init}


def _options(annotation: Any) -> tuple[Any, ...]:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _options(parts[0])
    if origin in (typing.Union, types.UnionType):
        return tuple(option for part in parts for option in _options(part))
    return (annotation,)


def takes_a_plugin(cls: type, name: str) -> bool:
    """Whether a parameter's annotation allows one plugin, and no list of them."""
    kinds = [_origin(option) for option in annotations(cls).get(name, ())]
    is_open = any(kind not in _PLAIN and kind is not typing.Literal for kind in kinds)
    return is_open and not any(kind in _SEQUENCES for kind in kinds)


def values_of(instance: Any) -> dict[str, Any]:
    """The parameters that an attrs instance was made from."""
    fields = attrs.fields(type(instance))
    return {field.alias: getattr(instance, field.name) for field in fields if field.init}


def expand(cls: type, given: Mapping[str, Any]) -> tuple[Sequence[dict[str, Any]], list[str]]:
    """Every combination of the swept values, and the names of the parameters that are swept.

    A list sweeps, unless the parameter is annotated as taking one. Then a list of those does.
    """
    defaults = {field.alias: field.default for field in attrs.fields(cls)}
    swept = {
        name: value
        for name, value in given.items()
        if _is_sweep(value, annotations(cls).get(name, ()), defaults.get(name))
    }
    for name, choices in swept.items():
        if not _length(choices):
            raise InputError(f"the sweep over {name} is empty")
    if (size := math.prod(map(_length, swept.values()))) > MOST_SETTINGS:
        raise InputError(f"the sweep has {size:,} settings; the limit is {MOST_SETTINGS:,}")

    def settings() -> list[dict[str, Any]]:
        grid = itertools.product(*swept.values())
        return [{**given, **dict(zip(swept, point, strict=True))} for point in grid]

    return large_sweeps.listed(size, settings), list(swept)


def checked(cls: type, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The given parameters as plain Python values, or an error that names the one at fault."""
    known = annotations(cls)
    for name in given:
        if name not in known:
            raise unknown("parameter", name, known, where=f"of {owner}")
    for field in attrs.fields(cls):
        if field.init and field.default is attrs.NOTHING and field.alias not in given:
            raise InputError(f"{owner} needs the parameter {field.alias}")
    unlimited = {field.alias for field in attrs.fields(cls) if _is_infinity(field.default)}
    converted = {field.alias for field in attrs.fields(cls) if field.converter}
    clean = {
        name: math.inf
        if name in unlimited and _is_infinity(value)
        else _checked(name, value, known[name], owner, name in converted)
        for name, value in given.items()
    }
    for name, value in clean.items() if registry.is_built_in(cls.__module__) else ():
        if known[name] in ((int,), (int, type(None))):
            refuse_uncountable(name, value)
    return clean


def construct(cls: type[_T], given: Mapping[str, Any], owner: str) -> _T:
    """An instance, with its validators' complaints turned into input errors."""
    try:
        return cls(**given)
    except ValueError as error:
        raise InputError(f"{owner}: {error.args[0] if error.args else error}") from None


def build(cls: type[_T], given: Mapping[str, Any], owner: str) -> _T:
    return construct(cls, checked(cls, given, owner), owner)


def _length(choices: Any) -> int:
    """`len` fails on a range that is too long for a machine's whole numbers."""
    return (
        choices.index(choices[-1]) + 1 if isinstance(choices, range) and choices else len(choices)
    )


def _is_infinity(value: Any) -> bool:
    return isinstance(value, float) and value == math.inf


def _is_sweep(value: Any, options: tuple[Any, ...], default: Any) -> bool:
    kinds = [_origin(option) for option in options]
    if _is_mapping(value, kinds):
        return False
    several = isinstance(value, _SWEEPS) and getattr(value, "ndim", 1) > 0
    if not (several and (sequences := [each for each in options if _origin(each) in _SEQUENCES])):
        return several
    is_nested = isinstance(value, list | tuple) and all(isinstance(x, list | tuple) for x in value)
    return is_nested and bool(value) and all(_is_flat(each, default) for each in sequences)


def _is_flat(annotation: Any, default: Any) -> bool:
    """Whether such a sequence holds only plain values. A bare `tuple` is judged by its default."""
    items = [each for each in typing.get_args(annotation) if each is not ...]
    if annotation is tuple and isinstance(default, tuple):
        items = list(map(type, default))
    return bool(items) and all(each in (bool, int, float, str) for each in items)


def _is_mapping(value: Any, kinds: list[Any]) -> bool:
    """Where a parameter takes a mapping, a Series is one, and so is not a sweep."""
    return isinstance(value, Mapping | pd.Series) and collections.abc.Mapping in kinds


def _checked(
    name: str, value: Any, options: tuple[Any, ...], owner: str, is_converted: bool
) -> Any:
    """A converter may take any type, since the annotation is of what it returns."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{owner}: {name} must be a finite number, not {value}")
    if type(value) in options and isinstance(value, float | None):  # as most are, in a sweep
        return value
    kinds = [_origin(option) for option in options]
    choices = [
        choice
        for option in options
        if _origin(option) is typing.Literal
        for choice in typing.get_args(option)
    ]
    if _is_mapping(value, kinds):
        if not isinstance(value, pd.Series):
            return value
        if not value.index.is_unique:
            raise InputError(f"{owner}: {name} repeats a label; keep one value for each")
        # A mapping would lose the names of the levels, which say what they hold.
        needs_names = value.index.nlevels > 1 or names_of(value.index) == ["action"]
        return value if pd.Series in kinds and needs_names else value.to_dict()
    if type(value) is int and float in kinds and int not in kinds:
        return _checked(name, float(decimal.Decimal(value)), options, owner, is_converted)
    if type(value) is float and value.is_integer() and int in kinds and float not in kinds:
        return int(value)
    if (
        is_converted
        or any(kind not in _PLAIN and kind is not typing.Literal for kind in kinds)
        or type(value) in kinds
        or (isinstance(value, str | int) and value in choices)
    ):
        return value
    if choices:
        raise unknown(name, value, choices, where=f"for {owner}")
    wanted = " or ".join(_PLAIN[kind] for kind in kinds if kind is not type(None))
    raise InputError(f"{owner}: {name} must be {wanted}, not {value!r:.60}")


def _origin(annotation: Any) -> Any:
    return typing.get_origin(annotation) or annotation
