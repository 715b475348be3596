"""Names for the kinds of array that rlsim passes around."""

import ctypes
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""The type of any NumPy array."""
Floats: TypeAlias = NDArray[np.float64]
"""The type of a NumPy array of float64."""
Ints: TypeAlias = NDArray[np.integer[Any]]
"""The type of a NumPy array of integers."""
Mask: TypeAlias = NDArray[np.bool_]
"""The type of a NumPy array of bool."""
Columns: TypeAlias = dict[str, Array]

CACHE_LINE = 8
"""In float64 values."""

_SAMPLED_ROWS = 64

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    """A view of `array` that cannot be written through."""
    view = array.view()
    view.setflags(write=False)
    return view


def sums(bins: Ints, weights: Array, size: int) -> Floats:
    """The total weight in each of `size` bins."""
    return np.asarray(np.bincount(bins, weights, size), float)


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Return an array of zeros that starts on a cache line, so that kernels vectorise well."""
    size = math.prod(shape)
    padded = np.zeros(size + CACHE_LINE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(padded.data))  # NumPy's ways are slow
    skip = -address // 8 % CACHE_LINE
    return padded[skip : skip + size].reshape(shape)


def n_rows(table: Columns) -> int:
    return len(next(iter(table.values())))


def n_bytes(table: Columns) -> int:
    """About how many."""
    return sum(column.nbytes for column in table.values()) + round(
        n_rows(table) * text_bytes(table)
    )


def text_bytes(table: Columns) -> float:
    """About how many a row's text takes beyond its arrays, from a sample of the rows."""
    objects = (column for column in table.values() if column.dtype == object and len(column))
    samples = (column[:: len(column) // _SAMPLED_ROWS + 1] for column in objects)
    return sum(
        sum(sys.getsizeof(cell) for cell in sample if isinstance(cell, str)) / len(sample)
        for sample in samples
    )


def first_rows(*columns: Array) -> Ints:
    """Where each stretch begins, of the rows that are alike in these columns."""
    changes = functools.reduce(np.logical_or, (each[1:] != each[:-1] for each in columns))
    return np.flatnonzero(np.r_[True, changes])[: len(columns[0])]


def taken(table: Columns, chosen: Array | slice) -> Columns:
    return {name: column[chosen] for name, column in table.items()}


def stacked(tables: Sequence[Columns]) -> Columns:
    """Tables end to end. A column that some lack is NaN there."""
    names = dict.fromkeys(name for table in tables for name in table)
    return {
        name: np.concatenate([t[name] if name in t else np.full(n_rows(t), np.nan) for t in tables])
        for name in names
    }


def greedy_policies(q: Floats, available: Mask) -> Floats:
    """Return the greedy policies of many tables of Q at once, with actions on the last axis.

    `available` is a mask of the actions that each state has. Exactly equal values share the
    probability, as they do for a controller, and NaN ranks last.
    """
    ranked = np.where(available & ~np.isnan(q), q, -np.inf)
    best = available & (
        ranked == functools.reduce(np.maximum, np.moveaxis(ranked, -1, 0))[..., None]
    )
    chances: Floats = best / np.maximum(best @ np.ones(best.shape[-1]), 1)[..., None]
    return chances
