"""Opens a DataFrame, or a Parquet, JSON Lines, xlsx, npz or delimited file, as a `Sheet`."""

import csv
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

import rlsim
from rlsim_plugins.sheets import parquet, typed
from rlsim_plugins.sheets.containers import WORKBOOKS, Contents, refuse_large
from rlsim_plugins.sheets.delimited import open_delimited
from rlsim_plugins.sheets.sheet import Sheet, plain_name, refuse_long
from rlsim_plugins.sheets.workbook import open_workbook

MOST_WORKBOOK_BYTES = 500_000_000
_BROKEN = (
    *(OSError, EOFError, LookupError, NotImplementedError, csv.Error, pa.ArrowException),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


class Reading(NamedTuple):
    """The user's word on how their tables are written."""

    encoding: str
    decimal: str | None
    case: str | None
    tab: str | None

    def open(
        self, data: Any, path: Any, wanted: Iterable[Any], *, is_policy: bool = False
    ) -> Sheet:
        """`wanted` holds the column names that are expected, by which the header is recognised.

        A policy is not on the tab of the table that it is for.
        """
        if (data is None) == (path is None):
            raise rlsim.InputError("give either a DataFrame or a path")
        if path is None:
            sheet = _frame(data, "the policy" if is_policy else "the data")
        else:
            file, expected = Path(path).expanduser(), {plain_name(name) for name in wanted}
            try:
                sheet = _file(file, expected, self.encoding, None if is_policy else self.tab)
            except _BROKEN as error:
                reason = getattr(error, "strerror", 0) or error
                raise rlsim.InputError(f"cannot read {file}: {reason}") from None
        sheet.decimal, sheet.case = self.decimal, self.case
        return sheet


def _file(file: Path, expected: set[str], encoding: str, tab: str | None) -> Sheet:
    if file.is_dir() or parquet.is_parquet(file):
        return parquet.open_parquet(file)
    is_workbook = file.suffix.lower() in WORKBOOKS
    refuse_large(file, file.stat().st_size, MOST_WORKBOOK_BYTES if is_workbook else None)
    if is_workbook:
        return open_workbook(file, expected, tab)
    contents = Contents.of(file)
    try:
        if contents.kind == ".npz":
            return _arrays(file)
        if contents.kind in (".jsonl", ".ndjson"):
            return _json_lines(contents, encoding)
        return open_delimited(contents, expected, encoding)
    except UnicodeError:
        raise contents.not_text(encoding) from None


def _frame(data: Any, origin: str, numbers: Any = None) -> Sheet:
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


def _arrays(file: Path) -> Sheet:
    """Each array is a column. Where it has more axes, each of its rows is one cell."""
    with zipfile.ZipFile(file) as archive:
        refuse_large(f"{file}, once unpacked,", sum(each.file_size for each in archive.infolist()))
    with np.load(file) as stored:
        try:
            arrays = {name: array for name in stored if getattr(array := stored[name], "ndim", 0)}
        except ValueError:
            raise rlsim.InputError(
                f"{file} holds Python objects, which are not safe to load; save plain arrays"
            ) from None
    lengths = {name: len(array) for name, array in arrays.items()}
    usual = int(pd.Series([*lengths.values()] or [0]).mode().max())
    refuse_long(file, usual)
    names, odd = ([n for n in arrays if (lengths[n] == usual) is fits] for fits in (True, False))

    def fetch(positions: list[int], limit: int | None) -> tuple[pd.DataFrame, Any]:
        columns = {at: _column(arrays[names[at]][:limit]) for at in positions}
        return pd.DataFrame(columns, copy=False), range(usual)

    others = ", ".join(f"{name!r} has {lengths[name]:,}" for name in odd)
    origin = f"{file} (whose arrays have {usual:,} rows, but {others})" if odd else str(file)
    return Sheet(origin, names, fetch)


def _column(array: rlsim.Array) -> Any:
    array = array.astype(str) if array.dtype.kind == "S" else array
    if array.size == len(array):
        return array.ravel().astype(np.float32) if array.dtype == np.float16 else array.ravel()
    return pd.Series(list(map(tuple, array.reshape(len(array), -1).tolist())), dtype=object)


def _json_lines(contents: Contents, encoding: str) -> Sheet:
    file = contents.file
    columns: dict[str, list[Any]] = {}
    numbers: list[int] = []
    with contents.text(encoding) as lines:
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
