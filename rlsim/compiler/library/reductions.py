"""NumPy's sums, extremes and products. They add from first to last, in lanes or not."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rlsim.compiler.library.loops import first_of
from rlsim.compiler.library.operators import as_dtype, pick, refuse, require
from rlsim.compiler.library.shapes import computed, elements, uninitialised
from rlsim.compiler.translation.replacements import replaces

_Reduction = Callable[[Any], Any]


def _along_an_axis(name: str) -> Callable[[_Reduction], _Reduction]:
    """Makes NumPy's function of this name, and the method, from what it does to a whole array."""

    def register(whole: _Reduction) -> _Reduction:
        @replaces(*(getattr(each, name) for each in (np, np.ndarray) if hasattr(each, name)))
        def reduce(a: Any, axis: int | None = None) -> Any:
            if axis is None or (np.ndim(a) == 1 and axis in (0, -1)):
                return whole(a)
            if np.ndim(a) != 2 or axis not in (0, 1, -1, -2):
                refuse("an axis must be written out, and be one of a matrix; write a for loop")
            rows = computed(a) if axis in (1, -1) else computed(a).T
            out = uninitialised(len(rows), np.result_type(whole(np.zeros(1, rows.dtype))))
            for i, row in enumerate(rows):
                out[i] = whole(row)
            return out

        return whole

    return register


def _as_total(number: int, a: Any) -> Any:
    return as_dtype(np.int64(number), np.result_type(a, 0))


@_along_an_axis("sum")
def _sum(a: Any) -> Any:
    return sum(elements(a), _as_total(0, a))


def _folded(operation: Any, total: Any, a: Any) -> Any:
    for x in elements(a):
        total = operation(total, x)
    return total


_along_an_axis("prod")(lambda a: _folded(np.multiply, _as_total(1, a), a))
_along_an_axis("max")(lambda a: _folded(np.maximum, first_of(elements(a)), a))
_along_an_axis("min")(lambda a: _folded(np.minimum, first_of(elements(a)), a))


@_along_an_axis("argmax")
def _argmax(a: Any) -> Any:
    best, place = first_of(elements(a)), 0
    for i, x in enumerate(elements(a)):
        better = (x > best) | np.isnan(x) & ~np.isnan(best)
        best, place = pick(better, x, best), pick(better, i, place)
    return np.int64(place)


_along_an_axis("argmin")(lambda a: _argmax(computed(a) * -1))
_along_an_axis("mean")(lambda a: _sum(computed(a) * 1.0) / np.size(a))
_along_an_axis("var")(lambda a: np.mean(np.square(computed(a) - np.mean(a))))
_along_an_axis("std")(lambda a: np.sqrt(np.var(a)))
_along_an_axis("any")(lambda a: np.bool_(any(elements(a))))
_along_an_axis("all")(lambda a: np.bool_(all(elements(a))))
_along_an_axis("count_nonzero")(lambda a: _sum(np.not_equal(a, 0)))
replaces(np.linalg.norm)(lambda x: np.sqrt(_sum(np.square(np.multiply(x, 1.0)))))


@_along_an_axis("median")
def _median(a: Any) -> Any:
    ordered = np.sort(np.asarray(a).flatten())
    if not len(ordered) or np.isnan(ordered[-1]):
        return np.float64(np.nan)
    return np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1])


def _running(operation: Any, total: Any, a: Any) -> Any:
    out = uninitialised(np.size(a), np.result_type(total))
    for i, x in enumerate(elements(a)):
        out[i] = total = operation(total, x)
    return out


replaces(np.cumsum, np.ndarray.cumsum)(lambda a: _running(np.add, _as_total(0, a), a))
replaces(np.cumprod, np.ndarray.cumprod)(lambda a: _running(np.multiply, _as_total(1, a), a))


@replaces(operator.matmul, np.matmul)
def _matmul(a: Any, b: Any, /) -> Any:
    if np.ndim(a) not in (1, 2) or np.ndim(b) not in (1, 2) or np.result_type(a, b) == np.bool_:
        refuse("@ takes vectors and matrices of numbers here")
    inner = np.shape(a)[-1], np.shape(b)[0]
    require(inner[0] == inner[1], ValueError, "the lengths {} and {} do not match for @", *inner)
    if np.ndim(a) == np.ndim(b) == 1:
        return _sum(np.multiply(a, b))
    rows, other = (computed(b).T, computed(a)) if np.ndim(a) == 1 else (computed(a), computed(b))
    out = uninitialised((len(rows), *other.shape[1:]), np.result_type(a, b))
    for i, row in enumerate(rows):
        out[i] = row @ other
    return out


@replaces(np.dot, np.ndarray.dot)
def _dot(a: Any, b: Any) -> Any:
    return np.matmul(a, b) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@replaces(np.outer)
def _outer(a: Any, b: Any) -> Any:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        refuse("np.outer takes two vectors here")
    return computed(a)[:, None] * computed(b)
