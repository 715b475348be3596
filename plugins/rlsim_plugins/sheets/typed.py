"""Columns whose cells have types, from pandas, Arrow or Python, with no value changed."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

EXACT_BELOW = 2**53
"""From here up, a float cannot tell one whole number from the next."""


def from_python(data: Any) -> pd.DataFrame:
    """A frame of lists or records. pandas alone would round long integers beside a gap."""
    try:
        frame = pd.DataFrame(data)
    except OverflowError:  # an integer past the range of floats
        return pd.DataFrame(data, dtype=object)
    floats = frame.select_dtypes("float")
    if rounded := floats.columns[(floats.abs() >= EXACT_BELOW).any()].tolist():
        frame[rounded] = pd.DataFrame(data, dtype=object)[rounded]
    return frame


def from_arrow(cells: Any) -> "pd.Series[Any]":
    """A column in one of pandas' ordinary types, or of Python objects where it is nested."""
    column: pd.Series[Any]
    if pa.types.is_map(cells.type):
        column = pd.Series([pairs and dict(pairs) for pairs in cells.to_pylist()], dtype=object)
    elif pa.types.is_nested(cells.type):
        column = pd.Series(cells.to_pylist(), dtype=object)
    elif pa.types.is_integer(cells.type) and cells.null_count:
        nullable = pd.Int64Dtype if pa.types.is_signed_integer(cells.type) else pd.UInt64Dtype
        column = cells.to_pandas(types_mapper=lambda _: nullable())
    else:
        column = cells.to_pandas()
    return column


def without_arrow(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.reset_index(drop=True)
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.ArrowDtype):
            frame.isetitem(position, from_arrow(pa.array(column)).array)
    return frame


def coded(column: "pd.Series[Any]") -> "tuple[Any, pd.Index[Any]]":
    """Each cell's code, -1 if it is missing, and each code's value."""
    try:
        codes, found = pd.factorize(column)
    except TypeError:
        codes, frozen = pd.factorize(np.fromiter(map(_hashable, column), object, len(column)))
        return codes, index_of(frozen.tolist())
    plain = isinstance(found.dtype, np.dtype | pd.StringDtype) and found.dtype != object
    return codes, found if plain else index_of(found.tolist())


def index_of(values: list[Any]) -> "pd.Index[Any]":
    """In one type if they all have it, and otherwise each in its own."""
    index: pd.Index[Any] = pd.Index(values, dtype=object, tupleize_cols=False)
    if index.inferred_type == "mixed-integer-float" and max(map(abs, values)) >= EXACT_BELOW:
        return index
    return inferred(index)


def inferred(index: "pd.Index[Any]") -> "pd.Index[Any]":
    try:
        return index.infer_objects()
    except OverflowError:  # an integer past the range of floats
        return index


def _hashable(cell: Any) -> Hashable:
    """A list becomes a tuple, and a mapping a tuple of (key, value) pairs."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return tuple((key, _hashable(cell[key])) for key in sorted(cell, key=str))
    if isinstance(cell, list | tuple):
        return tuple(map(_hashable, cell))
    if isinstance(cell, set):
        return frozenset(cell)
    return cell if isinstance(cell, Hashable) else str(cell)
