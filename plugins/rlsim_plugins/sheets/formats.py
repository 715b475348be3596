"""Opens a DataFrame, or a Parquet, JSON Lines, xlsx, npz or delimited file, as a `Sheet`."""

import contextlib
import copy
import csv
import functools
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa

import rlsim
from rlsim_plugins.sheets import parquet, typed
from rlsim_plugins.sheets.containers import (
    JSON_LINES,
    WORKBOOKS,
    Contents,
    refuse_large,
    refuse_large_archive,
)
from rlsim_plugins.sheets.delimited import open_delimited
from rlsim_plugins.sheets.sheet import Sheet, plain_name, refuse_long
from rlsim_plugins.sheets.workbook import open_workbook

MOST_WORKBOOK_BYTES = 500_000_000
_BROKEN = (
    *(OSError, EOFError, LookupError, NotImplementedError, csv.Error, pa.ArrowException),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def option(default: Any, help: str) -> Any:
    """A parameter that the command line offers as a flag, with this help."""
    return attrs.field(default=default, metadata={"help": help})


@contextlib.contextmanager
def reading(origin: object, *also: type[Exception]) -> Iterator[None]:
    """Turns the many errors of a broken file into one."""
    try:
        yield
    except rlsim.InputError:
        raise
    except RecursionError:
        raise rlsim.InputError(f"{origin} is nested too deeply to read") from None
    except (*_BROKEN, *also) as error:
        reason = getattr(error, "strerror", 0) or error
        raise rlsim.InputError(f"cannot read {origin}: {reason}") from None


@attrs.define(slots=False, kw_only=True)
class FileOptions:
    """The user's word on how their tables are written."""

    case: Literal["merge", "keep"] | None = option(
        None, "What to do with labels like Home and HOME."
    )
    """If labels in a text file or workbook differ only in case or by a no-break space, give "merge"
    to use the commonest spelling, or "keep" to tell them apart.
    """
    decimal: Literal[".", ","] | None = option(None, "The decimal mark, if in doubt.")
    """You need it only where a number such as `1,234` could be read in two ways."""
    encoding: str = option("utf-8", "How a text file is encoded, if not as UTF-8.")
    sheet: str | None = option(None, "Which sheet to read, if a workbook has several tables.")

    def answering(self, keywords: Mapping[str, Any]) -> Self:
        """A copy with some other options, which reads nothing by being made."""
        other = copy.copy(self)
        vars(other).update(keywords)
        return other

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
            with reading(file):
                sheet = _file(file, expected, self.encoding, None if is_policy else self.sheet)
        return self.applied_to(sheet)

    def applied_to(self, sheet: Sheet) -> Sheet:
        """The same table, to be read afresh with these options."""
        sheet = copy.copy(sheet)
        sheet.decimal, sheet.case, sheet.hints = self.decimal, self.case, {}
        return sheet


def _file(file: Path, expected: set[str], encoding: str, tab: str | None) -> Sheet:
    if file.is_dir() or parquet.is_parquet(file):
        return parquet.open_parquet(file)
    is_workbook = file.suffix.lower() in WORKBOOKS
    refuse_large(file, file.stat().st_size, MOST_WORKBOOK_BYTES if is_workbook else None)
    if is_workbook or file.suffix.lower() == ".npz":
        refuse_large_archive(file)
        return open_workbook(file, expected, tab) if is_workbook else _arrays(file, expected)
    contents = Contents.of(file)
    try:
        if contents.kind in JSON_LINES:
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
    unedited = frame.copy(deep=False)  # pandas copies the cells only if its owner changes them
    return Sheet(origin, list(map(str, frame.columns)), functools.partial(_of, unedited, rows))


def _of(
    frame: pd.DataFrame, numbers: Any, positions: list[int], limit: int | None
) -> tuple[pd.DataFrame, Any]:
    return typed.without_arrow(frame.iloc[:limit, positions]), numbers


def _arrays(file: Path, expected: set[str]) -> Sheet:
    """Each array is a column. Where it has more axes, each of its rows is one cell.

    An array may have one row more than the others, as observations do that end with the final one.
    """
    with np.load(file) as stored:
        try:
            arrays = {name: array for name in stored if getattr(array := stored[name], "ndim", 0)}
        except ValueError:
            raise rlsim.InputError(
                f"{file} holds Python objects, which are not safe to load; save plain arrays"
            ) from None
    lengths = {name: len(array) for name, array in arrays.items()}
    needed = {name: rows for name, rows in lengths.items() if plain_name(name) in expected}
    usual = min(needed.values(), default=max(lengths.values(), default=0))
    if max(needed.values(), default=0) > usual + 1:
        each = ", ".join(f"{name!r} has {rows:,}" for name, rows in needed.items())
        raise rlsim.InputError(f"{file}: the arrays differ in their number of rows: {each}")
    refuse_long(file, usual)
    names = [name for name in arrays if lengths[name] - usual in (0, 1)]
    longer = [at for at, name in enumerate(names) if lengths[name] > usual]

    def column(at: int, limit: int | None) -> Any:
        if at < len(names):
            return _column(arrays[names[at]][: limit or usual])
        (final,) = _column(arrays[names[longer[at - len(names)]]][-1:]).tolist()
        return pd.Series([*[None] * (usual - 1), final], dtype=object)

    def fetch(positions: list[int], limit: int | None) -> tuple[pd.DataFrame, Any]:
        return pd.DataFrame({at: column(at, limit) for at in positions}, copy=False), range(usual)

    others = ", ".join(f"{name!r} has {lengths[name]:,}" for name in arrays if name not in names)
    origin = f"{file} (whose arrays have {usual:,} rows, but {others})" if others else str(file)
    sequels = {at: len(names) + i for i, at in enumerate(longer)}
    return Sheet(origin, names + [""] * len(longer), fetch, sequels=sequels)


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
