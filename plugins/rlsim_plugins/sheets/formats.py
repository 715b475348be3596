"""Opens a DataFrame, or a Parquet, JSON Lines, xlsx or delimited file, as a `Sheet`."""

import csv
import io
import itertools
import json
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import rlsim
from rlsim_plugins.sheets.sheet import Sheet, plain_name

MOST_ROWS = 100_000_000
MOST_BYTES = 4_000_000_000
MOST_WORKBOOK_BYTES = 500_000_000

_HEADER_WITHIN = 100
"""Rows from the top."""
_DELIMITERS = ",;\t|"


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
            return _workbook(file, expected, tab)
        return _delimited(file, expected, encoding)
    except UnicodeError:
        raise _not_text(file, encoding) from None
    except (OSError, LookupError, csv.Error, pa.ArrowException, zipfile.BadZipFile) as error:
        raise rlsim.InputError(
            f"cannot read {file}: {getattr(error, 'strerror', 0) or error}"
        ) from None


def _not_text(file: Path, encoding: str) -> rlsim.InputError:
    return rlsim.InputError(
        f"{file} is not {encoding} text; save it as UTF-8, or give its encoding, such as cp1252"
    )


def _refuse_long(origin: object, rows: int) -> None:
    if rows > MOST_ROWS:
        raise rlsim.InputError(f"{origin} has {rows:,} rows; the limit is {MOST_ROWS:,}")


def _frame(data: Any, origin: str = "the data", numbers: Any = None) -> Sheet:
    if not isinstance(data, pd.DataFrame | dict | list):
        raise rlsim.InputError(
            f"data must be a DataFrame, not {data!r:.40}; a file is given as path"
        )
    frame = pd.DataFrame(data)
    _refuse_long(origin, len(frame))
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    rows = frame.index if numbers is None else numbers
    return Sheet(
        origin, [str(name) for name in frame.columns], lambda at: (frame.iloc[:, at], rows)
    )


def _parquet(file: Path) -> Sheet:
    stored = pyarrow.parquet.read_metadata(file)
    _refuse_long(file, stored.num_rows)
    names = stored.schema.to_arrow_schema().names

    def fetch(positions: list[int]) -> tuple[pd.DataFrame, Any]:
        try:
            table = pyarrow.parquet.read_table(file, columns=[names[i] for i in positions])
        except (OSError, pa.ArrowException) as error:
            raise rlsim.InputError(f"cannot read {file}: {error}") from None
        frame = table.to_pandas(ignore_metadata=True, split_blocks=True)
        return frame, range(1, len(frame) + 1)

    return Sheet(str(file), names, fetch)


def _json_lines(file: Path, encoding: str) -> Sheet:
    columns: dict[str, list[Any]] = {}
    numbers: list[int] = []
    with file.open(encoding=_without_bom(encoding)) as lines:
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
                column.append(tuple(cell) if isinstance(cell, list) else cell)
            numbers.append(number)
    if not numbers:
        raise rlsim.InputError(f"{file} is empty")
    frame = pd.DataFrame({name: pd.Series(column) for name, column in columns.items()})
    return _frame(frame, str(file), numbers)


def _workbook(file: Path, expected: set[str], tab: str | None) -> Sheet:
    book = rlsim.require("openpyxl", extra="excel").load_workbook(
        file, read_only=True, data_only=True
    )
    try:
        if tab is not None and tab not in book.sheetnames:
            raise rlsim.unknown("sheet", tab, book.sheetnames, where=f"in {file}")
        pages = {page.title: page for page in book.worksheets if tab in (None, page.title)}
        for page in pages.values():
            page.reset_dimensions()  # some programs write wrong ones, which would hide rows
        fits = {name: _header(_texts(page), expected)[0][0] for name, page in pages.items()}
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1 and fits[best[0]]:
            raise rlsim.InputError(f"{file} has several such tables; give sheet as one of {best}")
        rows = list(_texts(pages[best[0]]))
    finally:
        book.close()
    _, at, names = _header(rows, expected)
    frame = pd.DataFrame(rows[at + 1 :], dtype="str").reindex(columns=range(len(names)))
    numbers = range(at + 2, len(rows) + 1)
    return Sheet(str(file), names, lambda chosen: (frame.iloc[:, chosen], numbers), textual=True)


def _texts(page: Any) -> Iterable[list[str]]:
    return (["" if cell is None else str(cell) for cell in row] for row in page.values)


def _header(
    rows: Iterable[Sequence[str]], expected: set[str]
) -> tuple[tuple[int, int], int, list[str]]:
    """The fit, position and names of the first row with the most expected names, or most cells."""
    best: tuple[tuple[int, int], int, list[str]] = (0, 0), 0, []
    for at, row in enumerate(itertools.islice(rows, _HEADER_WITHIN)):
        names = [cell.strip() for cell in row]
        matches = len(expected.intersection(map(plain_name, names)))
        fit = matches, 0 if matches else sum(map(bool, names))
        if fit > best[0]:
            best = fit, at, names
    return best


def _without_bom(encoding: str) -> str:
    return "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding


def _delimited(file: Path, expected: set[str], encoding: str) -> Sheet:
    with io.TextIOWrapper(pa.input_stream(file), _without_bom(encoding), newline="") as text:
        top = list(itertools.islice(text, _HEADER_WITHIN))
    headers = {d: _header(csv.reader(top, delimiter=d), expected) for d in _DELIMITERS}
    delimiter = max(headers, key=lambda d: headers[d][0])
    _, at, names = headers[delimiter]
    if not names:
        raise rlsim.InputError(f"{file} is empty")
    reader = csv.reader(top, delimiter=delimiter)
    list(itertools.islice(reader, at + 1))
    lines_above = reader.line_num
    first = next((row for row in reader if any(map(str.strip, row))), None)
    if first is None and len(top) < _HEADER_WITHIN:
        raise rlsim.InputError(f"{file} has no rows")
    if first and not any((*first[len(names) :], *names[len(first) :])):  # a trailing delimiter
        names = (names + [""] * len(first))[: len(first)]

    def read(positions: list[int], on_ragged: Callable[[Any], str] | None) -> pd.DataFrame:
        keys = [str(i) for i in range(len(names))]
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                skip_rows=lines_above,
                column_names=keys,
                encoding=encoding,
                use_threads=not on_ragged,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.large_string()),
                include_columns=[keys[i] for i in positions],
            ),
        )
        _refuse_long(file, len(table))
        frame: pd.DataFrame = table.to_pandas()
        return frame

    def fetch(positions: list[int]) -> tuple[pd.DataFrame, Any]:
        ragged: list[Any] = []

        def skip_blank(row: Any) -> str:
            ragged.append(row)
            return "error" if row.text.strip(f" \t{delimiter}") else "skip"

        try:
            try:
                frame = read(positions, None)
            except pa.ArrowInvalid:  # again on one thread, which knows the rows' numbers
                frame = read(positions, skip_blank)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise _not_text(file, encoding) from None
            if not ragged:
                raise rlsim.InputError(f"cannot read {file}: {error}") from None
            raise rlsim.InputError(
                f"{file}, row {ragged[-1].number}: {ragged[-1].actual_columns} cells where the "
                f"header has {len(names)}: {ragged[-1].text!r:.60}"
            ) from None
        numbers = range(lines_above + 1, lines_above + 1 + len(frame) + len(ragged))
        return frame, np.setdiff1d(numbers, [row.number for row in ragged]) if ragged else numbers

    return Sheet(str(file), names, fetch, delimiter, textual=True)
