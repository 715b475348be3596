"""Brings any frame to a shape, and to types, that a file can hold."""

import contextlib
import datetime
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_NAMING_ROWS = ("learner", "state")
_PLAIN = (str, int, float, datetime.date)


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The row labels as columns, and every column under a text name of its own."""
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(frame)
    named = [(_heading(name), column) for name, column in frame.items()]
    for level in reversed(range(0 if _only_counts_rows(frame) else frame.index.nlevels)):
        labels = pd.Series(frame.index.get_level_values(level), frame.index)
        name = "index" if labels.name is None else _heading(labels.name)
        if not any(name == other and labels.equals(column) for other, column in named):
            named.insert(0, (name, labels))
    columns: dict[str, Any] = {}
    for name, column in named:
        free, number = name, 1
        while free in columns or (number > 1 and free in dict(named)):
            number += 1
            free = f"{name}_{number}"
        columns[free] = _unwrapped(column.reset_index(drop=True))
    return pd.DataFrame(columns, copy=False)


def with_plain_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers, flags, dates and text. Anything else, such as a tuple, becomes its text."""
    plain = frame.copy(deep=False)
    for name, column in frame.items():
        text = isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)
        if column.dtype.kind not in "biufM" and not text:
            plain[name] = pd.Series(list(map(_plain, column)), dtype=object)
    return plain


def one_type(frame: pd.DataFrame, sample: pd.DataFrame) -> pd.DataFrame:
    """Each column of objects in the type that all its cells and the sample's have, or as text."""
    typed = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype == object or column.dtype.kind == "c":
            cells = [*map(_plain, sample[name]), *map(_plain, column)]
            typed[name] = _one_type(cells)[len(sample) :].array
    return typed


def records(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """Rows of plain values: None where missing, and text for infinity, which these formats lack."""
    plain = with_plain_cells(frame)
    for row in plain.astype(object).where(plain.notna(), None).itertuples(index=False, name=None):
        yield [str(cell) if isinstance(cell, float) and math.isinf(cell) else cell for cell in row]


def _heading(name: Any) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return "_".join(str(part) for part in parts if str(part))


def _only_counts_rows(frame: pd.DataFrame) -> bool:
    """As an unnamed index does after sorting, joining, or choosing some rows of our own tables."""
    index = frame.index
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        return not len(index) and index.names == [None]
    if not len(index) or any(name in frame for name in _NAMING_ROWS):
        return True
    return bool(index.min() == 0 and index.max() == index.nunique() - 1)


def _unwrapped(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Out of the containers that some writers refuse or round."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return pd.Series(column.to_numpy())
    if isinstance(dtype, pd.ArrowDtype):
        return pd.Series(pa.array(column).to_pylist(), dtype=object)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype != "str":
        cells = np.append(dtype.categories.astype(object), np.array([None]))
        return pd.Series(cells[column.cat.codes], dtype=object)
    return column


def _plain(cell: Any) -> Any:
    if type(cell) in (str, int, tuple):  # the usual labels, quickly
        return str(cell) if isinstance(cell, tuple) else cell
    if isinstance(cell, np.ndarray | np.number | np.bool) and cell.dtype.kind not in "mM":
        cell = cell.tolist()
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    return cell if isinstance(cell, _PLAIN) else str(cell)


def _one_type(cells: list[Any]) -> "pd.Series[Any]":
    types = {type(cell) for cell in cells} - {type(None)}
    if types == {int, float} or (len(types) == 1 and types != {str}):
        with contextlib.suppress(pa.ArrowException, OverflowError):  # if a number would change
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells)))
    return pd.Series([None if cell is None else str(cell) for cell in cells], dtype="str")
