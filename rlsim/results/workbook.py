"""Writes a table as an Excel workbook."""

import datetime
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from rlsim.core.errors import InputError, require
from rlsim.results import scores
from rlsim.results.flat import records

_CELL_CHARACTERS = 32_767
_CELL_DIGITS = 15
_WIDE_COLUMN = 22


def write(pieces: Iterable[pd.DataFrame], path: Path) -> None:
    """One sheet, from one or more frames with the same columns. Each is read once, in turn."""
    later = iter(pieces)
    frame = next(later)
    rows = itertools.chain.from_iterable(map(records, itertools.chain([frame], later)))
    with require("xlsxwriter", extra="excel").Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        forms = {
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
        }
        names = list(frame.columns)
        marks = {names.index(n): names.index(f"{n}_mark") for n in scores.marked_columns(frame)}
        if marks:
            sheet.set_column(0, len(names) - 1, _WIDE_COLUMN)
        marked = {
            scores.BEST: book.add_format({"bold": True}),
            scores.TIED: book.add_format({"num_format": 'General"†"'}),
        }
        for number, row in enumerate(itertools.chain([names], rows)):
            for place, cell in enumerate(map(_sheet_cell, row)):
                if not isinstance(cell, str):
                    form = marked.get(row[marks[place]]) if place in marks else None
                    sheet.write(number, place, cell, form or forms.get(type(cell)))
                elif len(cell) > _CELL_CHARACTERS:
                    raise InputError(
                        f"row {number} of the column {frame.columns[place]!r:.60} has "
                        f"{len(cell):,} characters and a cell holds {_CELL_CHARACTERS:,}; "
                        "use csv or parquet"
                    )
                elif cell.startswith("<r>"):  # write_string would take it for its own markup
                    sheet.write_rich_string(number, place, *cell[:2], cell[2:])
                else:
                    sheet.write_string(number, place, cell)


def _sheet_cell(cell: Any) -> Any:
    """Text for what a sheet would change: long integers, and times that its dates cannot hold."""
    if isinstance(cell, int) and abs(cell) >= 10**_CELL_DIGITS:
        return str(cell)
    if isinstance(cell, datetime.datetime):
        moment = pd.Timestamp(cell)
        fits = moment.tz is None and moment.microsecond % 1000 == moment.nanosecond == 0
        return moment.to_pydatetime() if fits and cell.year > 1900 else cell.isoformat(" ")
    return str(cell) if isinstance(cell, datetime.date) and cell.year <= 1900 else cell
