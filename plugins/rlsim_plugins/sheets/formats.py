"""Opens a DataFrame, or a Parquet, JSON Lines, xlsx or delimited file, as a `Sheet`."""

import csv
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import rlsim
from rlsim_plugins.sheets import typed
from rlsim_plugins.sheets.delimited import not_text, open_delimited, without_bom
from rlsim_plugins.sheets.sheet import Sheet, plain_name, refuse_long
from rlsim_plugins.sheets.workbook import open_workbook

MOST_BYTES = 4_000_000_000
MOST_WORKBOOK_BYTES = 500_000_000


def open_sheet(
    data: Any, path: Any, wanted: Iterable[str], encoding: str, tab: str | None = None
) -> Sheet:
    """`wanted` holds the column names that are expected, by which the header is recognised."""
    if (data is None) == (path is None):
        raise rlsim.InputError("give either a DataFrame or a path")
    if path is None:
        return _frame(data)
    file, expected = Path(path).expanduser(), {plain_name(name) for name in wanted}
    kind = file.suffix.lower()
    if kind in (".xls", ".ods", ".numbers", ".json"):
        raise rlsim.InputError(f"{file}: save it as .csv, .xlsx, .jsonl or .parquet")
    try:
        size, limit = file.stat().st_size, MOST_WORKBOOK_BYTES if kind == ".xlsx" else MOST_BYTES
        if size > limit:
            raise rlsim.InputError(f"{file} has {size:,} bytes; the limit is {limit:,}")
        if kind in (".parquet", ".pq"):
            return _parquet(file)
        if kind in (".jsonl", ".ndjson"):
            return _json_lines(file, encoding)
        if kind in (".xlsx", ".xlsm"):
            return open_workbook(file, expected, tab)
        return open_delimited(file, expected, encoding)
    except UnicodeError:
        raise not_text(file, encoding) from None
    except (OSError, LookupError, csv.Error, pa.ArrowException, zipfile.BadZipFile) as error:
        raise rlsim.InputError(
            f"cannot read {file}: {getattr(error, 'strerror', 0) or error}"
        ) from None


def _frame(data: Any, origin: str = "the data", numbers: Any = None) -> Sheet:
    if not isinstance(data, pd.DataFrame | dict | list):
        raise rlsim.InputError(
            f"data must be a DataFrame, not {data!r:.40}; a file is given as path"
        )
    try:
        frame = data if isinstance(data, pd.DataFrame) else typed.from_python(data)
    except ValueError as error:
        raise rlsim.InputError(f"the data is no table: {error}") from None
    refuse_long(origin, len(frame))
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    rows = frame.index if numbers is None else numbers
    return Sheet(
        origin,
        [str(name) for name in frame.columns],
        lambda at, limit: (typed.without_arrow(frame.iloc[:limit, at]), rows),
    )


def _parquet(file: Path) -> Sheet:
    stored = pyarrow.parquet.read_metadata(file)
    refuse_long(file, stored.num_rows)
    names = stored.schema.to_arrow_schema().names

    def fetch(positions: list[int], limit: int | None) -> tuple[pd.DataFrame, Any]:
        chosen = [names[i] for i in positions]
        try:
            with pyarrow.parquet.ParquetFile(file) as opened:
                table = (
                    next(opened.iter_batches(limit, columns=chosen))
                    if limit
                    else opened.read(chosen)
                )
            frame = pd.DataFrame(
                {name: typed.from_arrow(table[name]) for name in chosen}, copy=False
            )
        except (OSError, KeyError, pa.ArrowException) as error:
            raise rlsim.InputError(f"cannot read {file}: {error}") from None
        return frame, range(1, len(frame) + 1)

    return Sheet(str(file), names, fetch)


def _json_lines(file: Path, encoding: str) -> Sheet:
    columns: dict[str, list[Any]] = {}
    numbers: list[int] = []
    with file.open(encoding=without_bom(encoding)) as lines:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                cells = json.loads(line).items()
            except (ValueError, AttributeError):
                raise rlsim.InputError(f"{file}, row {number}: not a JSON object") from None
            for name, cell in cells:
                column = columns.setdefault(name, [])
                column.extend([None] * (len(numbers) - len(column)))
                column.append(cell)
            numbers.append(number)
    if not numbers:
        raise rlsim.InputError(f"{file} is empty")
    for column in columns.values():
        column.extend([None] * (len(numbers) - len(column)))
    return _frame(columns, str(file), numbers)
