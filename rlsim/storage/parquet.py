"""Stores a table in Parquet. Labels that Parquet has no type for are stored as JSON text."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlsim.core import arrays
from rlsim.core.arrays import Array, Columns, n_rows
from rlsim.core.columns import OF_RUN
from rlsim.storage.parts import Job

_JSON = {b"rlsim": b"json"}
_FIRST_ROWS = 1024
_ROW_GROUPS, _LEAST_ROWS = 16, 8192
"""A group of rows is the least that can be read of a file."""


def encoded(table: Columns) -> pa.Buffer:
    fields, columns = [], []
    for name, column in table.items():
        coded = (
            column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) != "string"
        )
        array = pa.array(_convert(column, _to_json) if coded else column)
        fields.append(pa.field(name, array.type, array.null_count > 0, _JSON if coded else None))
        columns.append(array)
    file = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns, schema=pa.schema(fields)),
        file,
        row_group_size=max(n_rows(table) // _ROW_GROUPS + 1, _LEAST_ROWS),
        use_dictionary=[name for name, column in table.items() if column.dtype.kind != "f"],
        write_statistics=list(OF_RUN),
    )
    return file.getvalue()


def opened(file: Path | pa.Buffer) -> pq.ParquetFile:
    return pq.ParquetFile(file, page_checksum_verification=True)


def decoded(stored: pa.Table) -> Columns:
    return {
        field.name: _convert(column.to_numpy(), _from_json)
        if field.metadata == _JSON
        else column.to_numpy()
        for field, column in zip(stored.schema, stored.columns, strict=True)
    }


def outline(file: pq.ParquetFile) -> Columns:
    """Its columns with no rows. Like files share one, since a folder may have thousands."""
    return _outline(file.schema_arrow.serialize().to_pybytes())


@functools.lru_cache(maxsize=64)
def _outline(schema: bytes) -> Columns:
    return decoded(pa.ipc.read_schema(pa.py_buffer(schema)).empty_table())


def text_bytes(file: pq.ParquetFile) -> float:
    """In a row, to judge by the first rows."""
    if not (names := [name for name, cells in outline(file).items() if cells.dtype == object]):
        return 0.0
    first = next(file.iter_batches(_FIRST_ROWS, columns=names, use_threads=False), None)
    return 0.0 if first is None else arrays.text_bytes(decoded(pa.table(first)))


def around(file: pq.ParquetFile, first: Job, last: Job) -> Columns:
    """The groups of rows that may hold any job from one to another."""
    places, groups = list(map(file.schema_arrow.names.index, OF_RUN)), []
    for number in range(file.num_row_groups):
        known = [file.metadata.row_group(number).column(place).statistics for place in places]
        if all(each and each.has_min_max for each in known):
            source, run = known
            if (source.max, run.max) < first or (source.min, run.min) > last:
                continue
        groups.append(number)
    return decoded(file.read_row_groups(groups))


def _convert(column: Array, convert: Any) -> Array:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return np.fromiter(map(convert, distinct), object, len(distinct))[codes]


def _to_json(label: Any) -> str:
    return json.dumps(_as_data(label))


def _from_json(text: str) -> Any:
    return _as_label(json.loads(text))


def _as_data(label: Any) -> Any:
    if isinstance(label, np.generic):
        return _as_data(label.item())
    if isinstance(label, tuple):
        return [_as_data(part) for part in label]
    if isinstance(label, frozenset):
        return {"set": sorted(map(_as_data, label), key=json.dumps)}
    return label if isinstance(label, str | int | float | None) else str(label)


def _as_label(data: Any) -> Any:
    if isinstance(data, dict):
        return frozenset(map(_as_label, data["set"]))
    return tuple(map(_as_label, data)) if isinstance(data, list) else data
