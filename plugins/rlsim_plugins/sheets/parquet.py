"""A Parquet file, or a folder of them that is partitioned as Hive, Spark and pandas do it."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

import rlsim
from rlsim_plugins.sheets import typed
from rlsim_plugins.sheets.containers import PARQUET, is_hidden, refuse_large
from rlsim_plugins.sheets.sheet import Sheet, refuse_long

_WHOLE = r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__"


def is_parquet(file: Path) -> bool:
    """A name such as `log.parquet.gzip` only says how its columns are compressed."""
    name = re.sub(r"\.(gzip|snappy|zstd|brotli)$", "", file.name.lower())
    return name.endswith(PARQUET)


def open_parquet(path: Path) -> Sheet:
    files = _files(path) if path.is_dir() else [path]
    refuse_large(path, sum(file.stat().st_size for file in files))
    stored = [pyarrow.parquet.read_metadata(file) for file in files]
    refuse_long(path, sum(each.num_rows for each in stored))
    schemas = [each.schema.to_arrow_schema() for each in stored]
    schema = pa.unify_schemas(schemas, promote_options="permissive") if files[1:] else schemas[0]
    keys = _keys([file.relative_to(path).parent for file in files])
    added = pa.schema([key for key in keys if key.name not in schema.names])
    dataset = pyarrow.dataset.dataset(
        files,
        pa.schema([*schema, *added]),
        "parquet",
        partitioning=pyarrow.dataset.partitioning(added, flavor="hive"),
        partition_base_dir=str(path),
    )
    # pandas keeps an index of evenly spaced numbers as a note, and not as a column.
    indexes = (schema.pandas_metadata or {}).get("index_columns", []) if not files[1:] else []
    ranges = {x["name"]: x for x in indexes if isinstance(x, dict) and x["name"]}
    ranges = {name: x for name, x in ranges.items() if name not in dataset.schema.names}
    names = [*dataset.schema.names, *ranges]

    def fetch(positions: list[int], limit: int | None) -> tuple[pd.DataFrame, Any]:
        chosen = [names[i] for i in positions if names[i] not in ranges]
        try:
            table = dataset.head(limit, chosen) if limit else dataset.to_table(chosen)
            columns = {name: typed.from_arrow(table[name]) for name in chosen}
        except (OSError, KeyError, pa.ArrowException) as error:
            raise rlsim.InputError(f"cannot read {path}: {error}") from None
        for name, x in ranges.items():
            columns[name] = pd.Series(range(x["start"], x["stop"], x["step"]))[: len(table)]
        frame = pd.DataFrame({i: columns[names[i]] for i in positions}, copy=False)
        return frame, range(1, len(table) + 1)

    return Sheet(str(path), names, fetch, partitions=[names.index(key.name) for key in keys])


def _files(folder: Path) -> list[Path]:
    """In order of their names, with numbers by value, so that part 10 follows part 9."""
    if (folder / "_delta_log").exists():
        raise rlsim.InputError(
            f"{folder} is a Delta table, whose files may hold old rows; save it as plain Parquet"
        )
    found = [f for f in folder.rglob("*") if f.is_file() and not is_hidden(f.relative_to(folder))]
    if not (files := [file for file in found if is_parquet(file) or not file.suffix]):
        raise rlsim.InputError(f"{folder} is a folder with no Parquet file in it; give one file")

    def natural(file: Path) -> list[Any]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(file)))]

    return sorted(files, key=natural)


def _keys(folders: list[Path]) -> list[Any]:
    """The fields that folders named `key=value` hold. Text such as 010 stays text."""
    is_whole: dict[str, bool] = {}
    for part in dict.fromkeys(part for folder in folders for part in folder.parts):
        key, equals, value = map(unquote, part.partition("="))
        if equals:
            is_whole[key] = is_whole.get(key, True) and bool(re.fullmatch(_WHOLE, value))
    return [pa.field(key, pa.int64() if whole else pa.string()) for key, whole in is_whole.items()]
