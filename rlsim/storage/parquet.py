"""Stores a table in Parquet. Labels that Parquet has no type for are stored as JSON text."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlsim.core.arrays import Array, Columns

_JSON = {b"rlsim": b"json"}


def write(table: Columns, path: Path) -> None:
    fields, arrays = [], []
    for name, column in table.items():
        coded = (
            column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) != "string"
        )
        arrays.append(pa.array(_convert(column, _to_json) if coded else column))
        fields.append(pa.field(name, arrays[-1].type, metadata=_JSON if coded else None))
    pq.write_table(pa.table(arrays, schema=pa.schema(fields)), path, write_page_checksum=True)


def read(path: Path) -> Columns:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        stored = file.read()
    return {
        field.name: _convert(column.to_numpy(), _from_json)
        if field.metadata == _JSON
        else column.to_numpy()
        for field, column in zip(stored.schema, stored.columns, strict=True)
    }


def _convert(column: Array, convert: Any) -> Array:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return np.fromiter(map(convert, distinct), object, len(distinct))[codes]


def _to_json(label: Any) -> str:
    return json.dumps(_encoded(label))


def _from_json(text: str) -> Any:
    return _decoded(json.loads(text))


def _encoded(label: Any) -> Any:
    if isinstance(label, np.generic):
        return _encoded(label.item())
    if isinstance(label, tuple):
        return [_encoded(part) for part in label]
    if isinstance(label, frozenset):
        return {"set": sorted(map(_encoded, label), key=json.dumps)}
    return label if isinstance(label, str | int | float | None) else str(label)


def _decoded(data: Any) -> Any:
    if isinstance(data, dict):
        return frozenset(map(_decoded, data["set"]))
    return tuple(map(_decoded, data)) if isinstance(data, list) else data
