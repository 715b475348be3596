"""NumPy's functions that make or rearrange arrays."""

from typing import Any

import numpy as np

from rlsim.compiler.library.operators import refuse, require
from rlsim.compiler.library.shapes import (
    computed,
    diagonal,
    elements,
    is_sequence,
    like_an_item,
    uninitialised,
)
from rlsim.compiler.translation.replacements import replaces


@replaces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    out = uninitialised(shape, np.result_type(fill_value) if dtype is None else dtype)
    out[...] = fill_value
    return out


@replaces(np.zeros, np.empty)
def _zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0.0, dtype)


@replaces(np.ones)
def _ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1.0, dtype)


@replaces(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.full(np.shape(a), fill_value, np.result_type(a) if dtype is None else dtype)


replaces(np.zeros_like, np.empty_like)(lambda a, dtype=None: np.full_like(a, 0, dtype))
replaces(np.ones_like)(lambda a, dtype=None: np.full_like(a, 1, dtype))
replaces(np.copy, np.ndarray.copy)(lambda a: np.array(a))
replaces(np.ndarray.astype)(lambda a, dtype: np.array(a, dtype))
replaces(np.size, np.ndarray.size)(lambda a: len(elements(a)))


@replaces(np.asarray)
def _asarray(a: Any, dtype: Any = None) -> Any:
    return computed(a) if dtype is None or np.result_type(a) == dtype else np.array(a, dtype)


@replaces(np.stack)
def _stack(arrays: Any, /) -> Any:
    return np.array(arrays)


@replaces(np.array)
def _array(given: Any, /, dtype: Any = None) -> Any:
    dtype = np.result_type(given) if dtype is None else dtype
    if not is_sequence(given):
        return np.full(np.shape(given), given, dtype)
    inner = np.shape(like_an_item(given))
    out = uninitialised((len(given), *inner), dtype)
    for i, item in enumerate(given):
        require(np.shape(item) == inner, ValueError, "the rows of an array differ in shape")
        out[i] = item
    return out


@replaces(np.ndarray.fill)
def _fill(a: Any, value: Any) -> None:
    if np.ndim(value):
        refuse("fill takes one number")
    a[...] = value


@replaces(np.ndarray.flatten)
def _flatten(a: Any) -> Any:
    out = uninitialised(np.size(a), np.result_type(a))
    for i, x in enumerate(elements(a)):
        out[i] = x
    return out


@replaces(np.arange)
def _arange(start: int, stop: int | None = None, step: int = 1, /, dtype: Any = int) -> Any:
    if stop is None:
        start, stop = 0, start
    if np.result_type(start, stop, step) == np.float64:
        refuse("np.arange takes whole numbers here; use np.linspace, or make it in on_run_start")
    out = uninitialised(len(range(start, stop, step)), dtype)
    for i in range(len(out)):
        out[i] = start + i * step
    return out


@replaces(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50) -> Any:
    out = computed(np.arange(num) * ((float(stop) - float(start)) / max(num - 1, 1)) + start)
    require(num >= 0, ValueError, "the number of samples must not be negative")
    out[max(num - 1, 1) :] = stop
    return out


@replaces(np.diag)
def _diag(v: Any) -> Any:
    if np.ndim(v) == 2:
        return diagonal(v)
    if np.ndim(v) != 1:
        refuse("np.diag takes a vector or a matrix")
    out = np.zeros((len(v), len(v)), np.result_type(v))
    for i, x in enumerate(v):
        out[i, i] = x
    return out


@replaces(np.nonzero, np.ndarray.nonzero)
def _nonzero(a: Any) -> Any:
    if np.ndim(a) not in (1, 2):
        refuse("this takes a vector or a matrix here; use np.flatnonzero")
    found = np.flatnonzero(a)
    return (found,) if np.ndim(a) == 1 else divmod(found, np.shape(a)[1])


@replaces(np.eye, np.identity)
def _eye(n: int, /, *, dtype: Any = None) -> Any:
    out = np.zeros((n, n), dtype)
    for i in range(n):
        out[i, i] = 1
    return out


@replaces(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    out, found = uninitialised(np.size(a), int), 0
    for i, x in enumerate(elements(a)):
        if x:
            out[found], found = i, found + 1
    return out[:found]


@replaces(np.concatenate)
def _concatenate(arrays: Any, /) -> Any:
    if len(arrays) != 2 or not is_sequence(arrays):
        refuse("np.concatenate takes two arrays at a time here")
    a, b = computed(arrays[0]), computed(arrays[1])
    require(a.shape[1:] == b.shape[1:], ValueError, "the arrays differ in shape")
    out = uninitialised((len(a) + len(b), *a.shape[1:]), np.result_type(a, b))
    out[: len(a)], out[len(a) :] = a, b
    return out


@replaces(np.append)
def _append(arr: Any, values: Any) -> Any:
    return np.concatenate((_flatten(arr), _flatten(values)))


@replaces(np.roll)
def _roll(a: Any, shift: int) -> Any:
    flat = _flatten(a)
    cut = len(flat) - shift % max(len(flat), 1)
    return np.concatenate((flat[cut:], flat[:cut])).reshape(np.shape(a))


@replaces(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = computed(a)
    if n != 1:
        refuse("np.diff takes no n here; apply it again")
    if a.ndim not in (1, 2) or a.dtype == np.bool_ or axis not in (-1, 0, -a.ndim, a.ndim - 1):
        refuse(
            "np.diff takes a vector or a matrix of numbers here, and an axis that is written out"
        )
    if a.ndim > 1 and not (prepend is None and append is None):
        refuse("prepend and append take a vector here; use np.concatenate")
    a = a if prepend is None else np.append(prepend, a)
    a = a if append is None else np.append(a, append)
    return a[1:] - a[:-1] if axis in (0, -2) else a[..., 1:] - a[..., :-1]


@replaces((np.add, "at"))
def _add_at(a: Any, indices: Any, b: Any, /) -> None:
    if np.ndim(a) != 1 or np.ndim(indices) != 1:
        refuse("np.add.at takes flat arrays here; write a for loop")
    amounts = np.full(len(indices), b)
    for i, place in enumerate(np.array(indices)):
        a[place] += amounts[i]
