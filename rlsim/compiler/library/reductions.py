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


@_along_an_axis("prod")
def _product(a: Any) -> Any:
    product = _as_total(1, a)
    for x in elements(a):
        product = product * x
    return product


@_along_an_axis("max")
def _max(a: Any) -> Any:
    best = first_of(elements(a))
    for x in elements(a):
        best = np.maximum(best, x)
    return best


@_along_an_axis("min")
def _min(a: Any) -> Any:
    best = first_of(elements(a))
    for x in elements(a):
        best = np.minimum(best, x)
    return best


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


@replaces(np.cumsum, np.ndarray.cumsum)
def _running_sums(a: Any) -> Any:
    out, total = uninitialised(np.size(a), np.result_type(a, 0)), _as_total(0, a)
    for i, x in enumerate(elements(a)):
        out[i] = total = total + x
    return out


@replaces(np.cumprod, np.ndarray.cumprod)
def _running_products(a: Any) -> Any:
    out, product = uninitialised(np.size(a), np.result_type(a, 0)), _as_total(1, a)
    for i, x in enumerate(elements(a)):
        out[i] = product = product * x
    return out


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
