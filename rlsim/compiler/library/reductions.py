"""NumPy's sums and extremes. They add from first to last, in lanes or not."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlsim.compiler.library.driving import for_each
from rlsim.compiler.library.loops import first_of
from rlsim.compiler.library.operators import as_dtype, pick, refuse
from rlsim.compiler.library.shapes import computed, elements, uninitialised
from rlsim.compiler.translation.replacements import replaces

_Reduction = Callable[[Any], Any]


def _along(whole: _Reduction, a: Any, axis: int | None, keepdims: bool) -> Any:
    """From what a reduction does to a whole array."""
    if axis is None or (np.ndim(a) == 1 and axis in (0, -1)):
        return np.full(for_each(_one, np.shape(a)), whole(a)) if keepdims else whole(a)
    if np.ndim(a) != 2 or axis not in (0, 1, -1, -2):
        refuse("an axis must be written out, and be one of a matrix; write a for loop")
    rows = computed(a) if axis in (1, -1) else computed(a).T
    out = uninitialised(len(rows), np.result_type(whole(np.zeros(1, rows.dtype))))
    for i, row in enumerate(rows):
        out[i] = whole(row)
    if keepdims:
        return out[:, None] if axis in (1, -1) else out[None]
    return out


def _one(_: int) -> int:
    return 1


def _along_an_axis(name: str) -> Callable[[_Reduction], _Reduction]:
    """Makes NumPy's function of this name, and the method."""

    def register(whole: _Reduction) -> _Reduction:
        @replaces(*(getattr(each, name) for each in (np, np.ndarray) if hasattr(each, name)))
        def reduce(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
            return _along(whole, a, axis, keepdims)

        return whole

    return register


def _add_reduce(ufunc: np.ufunc) -> None:
    @replaces((ufunc, "reduce"))
    def reduce(a: Any, axis: int | None = 0, *, keepdims: bool = False, initial: Any = None) -> Any:
        if initial is not None and initial != identity:
            refuse("leave out initial, and apply the function to it and the result")
        return _along(whole, a, axis, keepdims)

    identity = float(ufunc.identity)

    def whole(a: Any) -> Any:
        return _folded(ufunc, np.float64(identity), a)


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
_add_reduce(np.hypot)
_add_reduce(np.logaddexp)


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
