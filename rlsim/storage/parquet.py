"""Stores a table in Parquet. Labels that Parquet has no type for are stored as JSON text."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rlsim.core.arrays import Array, Columns

_JSON = {b"rlsim": b"json"}


def encoded(table: Columns) -> bytes:
    fields, arrays = [], []
    for name, column in table.items():
        coded = (
            column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) != "string"
        )
        arrays.append(pa.array(_convert(column, _to_json) if coded else column))
        fields.append(pa.field(name, arrays[-1].type, metadata=_JSON if coded else None))
    file = pa.BufferOutputStream()
    pq.write_table(pa.table(arrays, schema=pa.schema(fields)), file)
    data: bytes = file.getvalue().to_pybytes()
    return data


def decoded(data: bytes) -> Columns:
    with pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True) as file:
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
