"""Sorting, and looking things up in what is sorted. NaN comes last, as in NumPy."""

from typing import Any

import numpy as np

from rlsim.compiler.library.operators import pick, refuse, require
from rlsim.compiler.library.shapes import computed, gathered
from rlsim.compiler.translation import fusion
from rlsim.compiler.translation.code import Code
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import Value


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | np.isnan(b) & ~np.isnan(a)


@replaces(np.argsort, np.ndarray.argsort)
def _argsort(a: Any, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    """Equal numbers keep their order, whichever kind is asked for."""
    if np.ndim(a) != 1 or axis not in (0, -1):
        refuse("only a flat array can be sorted here; write a for loop over its rows")
    keys, order, gap = computed(a), np.arange(len(a)), len(a)
    while gap > 1:  # Shell's method
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(order)):
            own, j = order[i], i
            while j >= gap and _comes_first(keys, own, order[j - gap]):
                order[j], j = order[j - gap], j - gap
            order[j] = own
    return order


def _comes_first(keys: Any, i: int, j: int) -> Any:
    return _precedes(keys[i], keys[j]) | ~_precedes(keys[j], keys[i]) & (i < j)


replaces(np.sort)(lambda a: computed(a)[np.argsort(a)])


@Primitive
def _at_each(code: Code, function: Value, points: Value, *others: Value) -> Value:
    return fusion.computed(
        code, fusion.elementwise(code, lambda x: code.call(function, x, *others), points)
    )


@replaces(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if np.ndim(a) != 1:
        refuse("np.searchsorted takes a flat array")
    require(side == "left" or side == "right", ValueError, "side must be 'left' or 'right'")
    return _at_each(_place_among, v, np.asarray(a, float), side == "right")


def _place_among(x: Any, edges: Any, follows_equals: bool) -> Any:
    """A binary search whose rounds are the same in every lane."""
    low, count = np.int64(0), len(edges)
    while count > 0:
        edge = gathered(edges, low + (count - 1) // 2)
        is_past = ~_precedes(x, edge) if follows_equals else _precedes(edge, x)
        low, count = low + pick(is_past, (count + 1) // 2, 0), count // 2
    return low


@replaces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if np.ndim(xp) != 1 or np.ndim(fp) != 1:
        refuse("np.interp takes flat arrays as xp and fp")
    require(len(xp) == len(fp), ValueError, "fp and xp are not of the same length")
    require(len(xp) > 0, ValueError, "array of sample points is empty")
    xp, fp = np.asarray(xp, float), np.asarray(fp, float)
    ends = fp[0] if left is None else float(left), fp[-1] if right is None else float(right)
    return _at_each(_interpolated, x, xp, fp, *ends)


def _interpolated(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    below = max(_place_among(x, xp, True) - 1, 0)
    above = min(below + 1, len(xp) - 1)
    x0, x1, y0, y1 = (
        gathered(xp, below),
        gathered(xp, above),
        gathered(fp, below),
        gathered(fp, above),
    )
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    y = pick(np.isnan(y), slope * (x - x1) + y1, y)  # an infinite end spoils only one of the two
    y = pick((x == x0) | (below == above) | np.isnan(y) & (y0 == y1), y0, y)
    y = pick(x < xp[0], left, pick(x > xp[-1], right, y))
    return np.float64(pick(np.isnan(x) & (len(xp) > 1), np.nan, y))
