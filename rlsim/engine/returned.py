"""Checks the tables that plugins return from `on_run_end`, and joins those of learners."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Columns, stacked
from rlsim.core.columns import OWN_TABLES, as_file_name
from rlsim.core.errors import InputError


def checked_tables(returned: Any, owner: str, lanes: int | None = None) -> dict[str, Columns]:
    """`{name: {column: array}}`. A twin's columns may also be shaped [row, one of its `lanes`]."""
    if not isinstance(returned, Mapping) or not all(
        isinstance(table, Mapping | pd.DataFrame) for table in returned.values()
    ):
        raise InputError(f"{owner}: on_run_end must return {{name: {{column: values}}}}")
    tables = {}
    for name, table in returned.items():
        if not (isinstance(name, str) and name.isidentifier()) or as_file_name(name) in OWN_TABLES:
            raise InputError(f"{owner} cannot name its table {name!r}; choose another word")
        if isinstance(table, pd.DataFrame):
            unlabelled = table.index.names == [None] and table.index.dtype.kind == "i"
            table = table.reset_index(drop=unlabelled)
        columns = {str(column): _as_column(values) for column, values in table.items()}
        shapes = {values.shape for values in columns.values()}
        length = next(iter(shapes), ())[:1]
        if not length or shapes - {length, (*length, lanes)}:
            raise InputError(
                f"{owner}: the columns of the table {name!r} must be flat and of one length"
                + (", or shaped [row, alpha]" if lanes else "")
            )
        tables[name] = columns
    return tables


def tagged(table: Columns, column: str, tag: Any, lane: int = 0) -> Columns:
    """One lane of a table, with a first column that says whose it is."""
    if column in table:
        raise InputError(f"a learner's table has a column {column!r}; that name is taken")
    flat = {name: cells if cells.ndim == 1 else cells[:, lane] for name, cells in table.items()}
    return {column: _as_column([tag]).repeat(len(next(iter(flat.values())))), **flat}


def joined(named: Iterable[tuple[str, Columns]]) -> dict[str, Columns]:
    """Tables of one name, end to end. A column that some lack is blank there."""
    groups: dict[str, list[Columns]] = {}
    for name, table in named:
        groups.setdefault(name, []).append(table)
    return {name: stacked(group) if group[1:] else group[0] for name, group in groups.items()}


def _as_column(values: Any) -> Array:
    column = np.array(values)
    return column if column.dtype.kind in "biuf" else np.array(values, object)
