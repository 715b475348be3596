"""xlsx workbooks. Each cell keeps its type, and a formula stands for its saved result."""

import contextlib
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import rlsim
from rlsim_plugins.sheets.sheet import Sheet, find_header

_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff])_")
"""How a workbook keeps a control character, or an underscore that might be taken for this."""


def open_workbook(file: Path, expected: set[str], tab: str | None) -> Sheet:
    with _pages(file, results=True) as pages:
        if tab is not None and tab not in pages:
            raise rlsim.unknown("sheet", tab, list(pages), where=f"in {file}")
        fits = {
            name: find_header(_texts(page.values), expected).fit[0]
            for name, page in pages.items()
            if tab in (None, name)
        }
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1 and fits[best[0]]:
            raise rlsim.InputError(f"{file} has several such tables; give sheet as one of {best}")
        others = [name for name in best[1:] if any(any(row) for row in pages[name].values)]
        rows = [list(map(_value, row)) for row in pages[best[0]].rows]
    _, at, names = find_header(_texts(rows), expected)
    body = [(row + [None] * len(names))[: len(names)] for row in rows[at + 1 :]]
    frame = pd.DataFrame(body, columns=range(len(names)), dtype=object)
    numbers = range(at + 2, len(rows) + 1)
    return Sheet(
        str(file),
        names,
        lambda chosen, limit: (frame.iloc[:limit, chosen], numbers),
        textual=True,
        raw=lambda: rows,
        other_tabs=others,
        uncalculated=_uncalculated(file, best[0], rows, at + 1),
    )


@contextlib.contextmanager
def _pages(file: Path, *, results: bool) -> Iterator[dict[str, Any]]:
    openpyxl = rlsim.require("openpyxl", extra="excel")
    with contextlib.closing(
        openpyxl.load_workbook(file, read_only=True, data_only=results)
    ) as book:
        for page in book.worksheets:
            page.reset_dimensions()  # some programs write wrong ones, which would hide rows
        yield {page.title: page for page in book.worksheets}


def _value(cell: Any) -> Any:
    """Empty text is a formula's result, where None is no result at all."""
    if isinstance(cell.value, str) and "_x00" in cell.value:
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell.value)
    return "" if cell.value is None and cell.data_type == "str" else cell.value


def _texts(rows: Iterable[Iterable[Any]]) -> Iterable[list[str]]:
    return (["" if cell is None else str(cell) for cell in row] for row in rows)


def _uncalculated(file: Path, tab: str, rows: list[list[Any]], above: int) -> dict[int, int]:
    """For each column that has one, the row number of a formula whose result was not saved."""
    with zipfile.ZipFile(file) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        if not any(re.search(rb"<(\w+:)?f[ >]", archive.read(part)) for part in parts):
            return {}
        # A library that cannot calculate may save 0 for every result, and leave this request.
        provisional = any(
            re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(part))
            for part in parts
            if part.endswith("workbook.xml")
        )
    results: dict[int, dict[int, Any]] = {}
    with _pages(file, results=False) as pages:
        for row in pages[tab].iter_rows(min_row=above + 1):
            for cell in (cell for cell in row if cell.data_type == "f"):
                saved = rows[cell.row - 1][cell.column - 1]
                results.setdefault(cell.column - 1, {})[cell.row] = saved
    found = {}
    for position, column in results.items():
        zeros = provisional and all(v == 0 and v is not False for v in column.values())
        if lacking := [number for number, saved in column.items() if zeros or saved is None]:
            found[position] = lacking[0]
    return found
