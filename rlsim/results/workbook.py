"""Writes a table as an Excel workbook."""

import datetime
import functools
import itertools
import math
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlsim.core.errors import InputError, require
from rlsim.results import scores
from rlsim.results.flat import records

_CELL_CHARACTERS = 32_767
_CELL_DIGITS = 15
_WIDEST_TEXT = 80
_MARGIN = 2
"""Room for a mark, for bold digits and for another font."""
_DATES = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd"}
_SCIENTIFIC = "0.000E+00"
_SHOWN_DIGITS = 4
_TYPED_DIGITS = 8
_SMALLEST_FIXED = 1e-4
_LARGEST_FIXED = 1e9
_SAMPLE = 1000


class _Column(NamedTuple):
    decimals: int
    is_exact: bool
    """Its numbers are short, as parameters are, so 0.99999 must not be shown as 1.000."""


class _AllDigits(float):
    """XlsxWriter spells a number with 16 digits, and some need 17 to be read back the same."""

    def __format__(self, _: str) -> str:
        return repr(self).upper().removesuffix(".0")


def write(pieces: Iterable[pd.DataFrame], path: Path) -> None:
    """One sheet, from one or more frames with the same columns. Each is read once, in turn.

    The first sets each column's decimals. A number that they do not suit gets its own.
    """
    later = iter(pieces)
    frame = next(later)
    rows = itertools.chain.from_iterable(map(records, itertools.chain([frame], later)))
    names = list(frame.columns)
    marks = {names.index(n): names.index(f"{n}_mark") for n in scores.marked_columns(frame)}
    columns = [_column(frame, name) for name in names]
    sides = ["right" if dtype.kind in "iufM" else "" for dtype in frame.dtypes]
    widths = [0] * len(names)
    with require("xlsxwriter", extra="excel").Workbook(path, {"constant_memory": True}) as book:

        @functools.cache
        def style(form: str, is_bold: bool, side: str) -> Any:
            return book.add_format({"num_format": form, "bold": is_bold, "align": side})

        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(itertools.chain([names], rows)):
            for place, cell in enumerate(map(_sheet_cell, row)):
                if cell is None:
                    continue
                if isinstance(cell, str) and len(cell) > _CELL_CHARACTERS:
                    raise InputError(
                        f"row {number} of the column {names[place]!r:.60} has "
                        f"{len(cell):,} characters and a cell holds {_CELL_CHARACTERS:,}; "
                        "use csv or parquet"
                    )
                form, width = _appearance(cell, columns[place])
                widths[place] = max(widths[place], width)
                mark = row[marks[place]] if place in marks else None
                if mark == scores.TIED:
                    form += '"†"'
                is_bold = number == 0 or mark == scores.BEST
                _put(sheet, number, place, cell, style(form, is_bold, sides[place]))
        for place, width in enumerate(widths):
            sheet.set_column(place, place, width + _MARGIN)


def _put(sheet: Any, row: int, place: int, cell: Any, style: Any) -> None:
    if isinstance(cell, float):
        sheet.write_number(row, place, _AllDigits(cell), style)
    elif not isinstance(cell, str):
        sheet.write(row, place, cell, style)
    elif cell.startswith("<r>"):  # write_string would take it for its own markup
        sheet.write_rich_string(row, place, *cell[:2], cell[2:], style)
    else:
        sheet.write_string(row, place, cell, style)


def _sheet_cell(cell: Any) -> Any:
    """Text for what a sheet would change: numbers and times that it cannot hold."""
    if isinstance(cell, float):
        return str(cell) if 0 < abs(cell) < sys.float_info.min else cell
    if isinstance(cell, int) and abs(cell) >= 10**_CELL_DIGITS:
        return str(cell)
    if isinstance(cell, datetime.datetime):
        moment = pd.Timestamp(cell)
        fits = moment.tz is None and moment.microsecond % 1000 == moment.nanosecond == 0
        return moment.to_pydatetime() if fits and cell.year > 1900 else cell.isoformat(" ")
    return str(cell) if isinstance(cell, datetime.date) and cell.year <= 1900 else cell


def _column(frame: pd.DataFrame, name: str) -> _Column:
    """A mean and the ends of its interval are judged together, so they share their decimals."""
    mean = name.removesuffix("_low").removesuffix("_high")
    family = [mean, f"{mean}_low", f"{mean}_high"]
    if name not in family or not all(each in frame for each in family):
        family = [name]
    sample = frame[family].iloc[:: 1 + len(frame) // _SAMPLE].to_numpy(object).ravel()
    sizes = [abs(x) for x in sample if isinstance(x, float)]
    sizes = [size for size in sizes if _SMALLEST_FIXED <= size < _LARGEST_FIXED]
    exact = [decimals for decimals in map(_exact_decimals, sizes) if decimals is not None]
    if len(exact) == len(sizes):
        return _Column(max(exact, default=0), is_exact=True)
    return _Column(max(2, _decimals_for(float(np.median(sizes)), _SHOWN_DIGITS)), is_exact=False)


def _appearance(cell: Any, column: _Column) -> tuple[str, int]:
    """A cell's number format, and how many digits wide it then is."""
    if isinstance(cell, str):
        return "General", _text_width(cell)
    if isinstance(cell, bool):
        return "General", len("VERDADERO")  # a sheet shows it in the reader's language
    if isinstance(cell, int):
        return "0", len(str(cell))
    if isinstance(cell, float):
        if (decimals := _decimals(abs(cell), column)) is None:
            return _SCIENTIFIC, len(f"{cell:.3E}")
        return f"{0:.{decimals}f}", len(f"{cell:.{decimals}f}")
    form = _DATES[datetime.datetime if isinstance(cell, datetime.datetime) else datetime.date]
    return form, len(form)


def _decimals(size: float, column: _Column) -> int | None:
    """The column's, or more where those would hide the number. None calls for a power of ten."""
    if size == 0 or (column.is_exact and size.is_integer() and size < 10**_CELL_DIGITS):
        return column.decimals
    if not _SMALLEST_FIXED <= size < _LARGEST_FIXED:
        return None
    if not column.is_exact:
        return max(column.decimals, _decimals_for(size, 2))
    return max(column.decimals, _exact_decimals(size) or _decimals_for(size, _SHOWN_DIGITS), 1)


def _decimals_for(size: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(size))


def _exact_decimals(size: float) -> int | None:
    """Those of a number that is short enough to have been typed, but for rounding error."""
    if size.is_integer():
        return 0
    short = f"{size:.{_TYPED_DIGITS}g}"
    is_typed = "e" not in short and short == f"{size:.{_CELL_DIGITS}g}"
    return len(short.partition(".")[2]) if is_typed else None


@functools.lru_cache(maxsize=4096)
def _text_width(text: str) -> int:
    def in_digits(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF":
            return 2
        return 1.5 if character.isupper() or character in "mw@%" else 1

    return min(math.ceil(sum(map(in_digits, text[:_WIDEST_TEXT]))), _WIDEST_TEXT)
