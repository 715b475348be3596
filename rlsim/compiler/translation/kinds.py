"""The kind of value that a path leads to, in Python."""

import enum
import functools
import itertools
import pickle
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numba.extending import is_jitted

from rlsim.compiler.translation.paths import Path, Subjects
from rlsim.compiler.translation.values import (
    GROWING,
    NONE,
    NOT_SET,
    Buffer,
    Conflict,
    Constant,
    Items,
    Method,
    Number,
    Outside,
    Value,
    View,
    join,
    join_items,
    kind_of_scalar,
)

LONGEST_TUPLE = 64
UNLIKE = Conflict("the settings")
DTYPES: dict[Any, type] = {np.dtype(each): each for each in (bool, int, float)}
Buffers: TypeAlias = Callable[[Path], Value | None]
"""Gives the kind of a list's items, if the list is known to change or to be looped over."""

_NUMBERS = {int: int, np.int64: int, float: float, np.float64: float}
_SCALARS = {*_NUMBERS, bool, np.bool_, str, np.str_}
_CONSTANTS = (
    *(bool, np.bool_, str, type(None), enum.Enum, type, np.dtype, np.ufunc),
    *(types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type(np.sum)),
    types.CodeType,
)


def has_kind(path: Path, kind: Value, subjects: Subjects, buffers: Buffers) -> bool:
    if type(kind) is Constant:  # most are, and this is asked for every run
        for found in subjects.at(path):
            if found is not kind.value:
                break
        else:
            return True
    return kind_at(path, subjects, buffers) == kind


def kind_at(path: Path, subjects: Subjects, buffers: Buffers) -> Value:
    """The kind that holds what each subject has there, or `UNLIKE` if lanes cannot."""
    found = subjects.at(path)
    first, classes = found[0], set(map(type, found))
    # A global float is read as the rule runs, or each value of it would be compiled anew.
    if classes <= {float, np.float64} or (path.root is None and classes <= {int, np.int64}):
        lanes = len(classes) > 1 or _differ(found)
        kinds: list[Value] = [
            Number(_NUMBERS[c], lanes, issubclass(c, np.generic)) for c in classes
        ]
        return functools.reduce(join, kinds)
    if len(classes) > 1:
        return UNLIKE
    if type(first) in (np.ndarray, np.memmap):
        return _array_kind(path, found)
    if classes <= _NUMBERS.keys() or isinstance(first, _CONSTANTS) or is_jitted(first):
        if any(each is not first and Constant(each) != Constant(first) for each in found):
            return UNLIKE
        return Constant(first)
    if type(first) in GROWING and (known := buffers(path)) is not None:
        if len(set(map(len, found))) > 1 or len({getattr(x, "maxlen", 0) for x in found}) > 1:
            return UNLIKE
        held = _kind_of_items(found)
        if held is UNLIKE:
            return UNLIKE
        return Buffer(type(first), frozenset([path]), found=join_items(known, held))
    if isinstance(first, tuple | list) and len(first) <= LONGEST_TUPLE:
        if len(set(map(len, found))) > 1:
            return UNLIKE
        items = tuple(kind_at(path.item(i), subjects, buffers) for i in range(len(first)))
        return Items(type(first), items, frozenset([path] if type(first) is list else ()))
    if isinstance(first, np.random.Generator) and path.root is None:
        return Number(np.random.Generator, lanes=not all(map(_draws_like, found[1:], found)))
    if isinstance(first, types.MethodType):
        function, owner = (
            kind_at(path.then(getattr, name, path.name), subjects, buffers)
            for name in ("__func__", "__self__")
        )
        if not isinstance(function, Constant):
            return UNLIKE if function is UNLIKE else Constant(first)
        return Method(function, owner)
    return Outside(type(first), path)


def _draws_like(one: np.random.Generator, other: np.random.Generator) -> bool:
    """One of them can then draw for all the lanes."""
    return pickle.dumps(one.bit_generator.state) == pickle.dumps(other.bit_generator.state)


def _differ(numbers: Sequence[Any]) -> bool:
    if len(set(numbers)) > 1:
        return True
    return numbers[0] == 0 and len(set(map(repr, numbers))) > 1  # 0.0 == -0.0


def _array_kind(path: Path, arrays: Sequence[Any]) -> Value:
    first = arrays[0]
    if len({(each.dtype, each.shape, each.strides, each.flags.aligned) for each in arrays}) > 1:
        return UNLIKE
    if first.dtype not in DTYPES or not (first.ndim and first.flags.aligned):
        return Outside(np.ndarray, path)
    others = [each for each in arrays if each is not first]
    contents = first.tobytes() if others else None
    lanes = any(each.tobytes() != contents for each in others)
    return View(DTYPES[first.dtype], first.ndim, lanes, frozenset([path]))


def _kind_of_items(columns: Sequence[Sequence[Any]]) -> Value:
    """From a column of items for each subject, all of one length."""
    classes = set(map(type, itertools.chain(*columns)))
    if classes <= {type(None)}:
        return NONE if classes else NOT_SET
    if type(None) in classes:
        if len({bytes(each is None for each in column) for column in columns}) > 1:
            return UNLIKE
        return join(NONE, _kind_of_items([[x for x in c if x is not None] for c in columns]))
    if classes <= _SCALARS:
        kinds: list[Value] = [kind_of_scalar(cls()) or NONE for cls in classes]
        kind = functools.reduce(join, kinds)
        if len(columns) == 1 or not isinstance(kind, Number):
            return kind
        lanes = len({np.array(column).tobytes() for column in columns}) > 1
        lanes |= len({tuple(map(type, column)) for column in columns}) > 1
        return UNLIKE if lanes and kind.dtype is str else attrs.evolve(kind, lanes=lanes)
    cls, *others = classes
    if others or not issubclass(cls, tuple) or len(set(map(len, itertools.chain(*columns)))) > 1:
        return Conflict(" and ".join(sorted(each.__name__ for each in classes)))
    by_field = zip(*(zip(*column, strict=True) for column in columns), strict=True)
    items = tuple(map(_kind_of_items, by_field))
    return next((each for each in items if isinstance(each, Conflict)), Items(cls, items))
