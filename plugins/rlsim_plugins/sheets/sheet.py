"""A table's columns, with the names and row numbers that its owner sees."""

import copy
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

import rlsim

MOST_ROWS = 100_000_000
HEADER_WITHIN = 100
"""Rows from the top."""
SCREENED_ROWS = 2000
"""How many show what an unused column is like, so that a long file is seldom read again."""


class Header(NamedTuple):
    fit: tuple[int, int]
    """How many expected names it has or, failing any, how far its cells reach."""
    position: int
    names: list[str]


def plain_name(name: object) -> str:
    """A column name without its case, padding or choice of separator."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def find_header(rows: Iterable[Sequence[str]], expected: set[str]) -> Header:
    """The first of the rows that fit best."""
    best = Header((0, 0), 0, [])
    for position, row in enumerate(itertools.islice(rows, HEADER_WITHIN)):
        names = [cell.strip() for cell in row]
        matches = len(expected.intersection(map(plain_name, names)))
        fit = matches, 0 if matches else max((i + 1 for i, x in enumerate(names) if x), default=0)
        if fit > best.fit:
            best = Header(fit, position, names)
    return best


def refuse_long(origin: object, rows: int) -> None:
    if rows > MOST_ROWS:
        raise rlsim.InputError(f"{origin} has {rows:,} rows; the limit is {MOST_ROWS:,}")


@attrs.define(eq=False)
class Sheet:
    origin: str
    """The file's name, for messages."""
    names: Sequence[str]
    fetch: Callable[[list[int], int | None], tuple[pd.DataFrame, Any]]
    """Reads the columns at some positions, up to a limit of rows, and gives each row's number."""
    delimiter: str | None = None
    textual: bool = False
    """People may have typed its text, with stray spaces and capitals."""
    uncalculated: Mapping[int, int] = attrs.field(factory=dict)
    """For a column's position, the row number of a formula that has no result."""
    raw: Callable[[], list[list[Any]]] | None = None
    """Reads all the rows as they stand, where there may be others above the header."""
    partitions: Sequence[int] = ()
    """The positions of the columns by whose values the rows were put in folders."""
    other_tabs: Sequence[str] = ()
    """Those of a workbook that fit as well as this one, since none has an expected name."""
    decimal: str | None = None
    case: str | None = None
    """Whether to "merge" or "keep" labels that differ only in case."""
    hints: dict[int, str] = attrs.field(factory=dict)
    """For a column's position, the remedy for a fault that names none of its own."""
    _columns: pd.DataFrame = attrs.field(init=False)
    """Indexed by each row's place among those that `fetch` gives."""
    _row_numbers: Any = attrs.field(init=False)

    def find(self, name: object) -> int | None:
        """A column's position. An exact match wins over one that differs in case or spaces."""
        for same in (str, plain_name):
            found = [i for i, own in enumerate(self.names) if same(own) == same(name)]
            if len(found) > 1:
                raise rlsim.InputError(f"{self.origin} has {len(found)} columns named {name!r}")
            if found:
                return found[0]
        return None

    def require(self, name: object, role: str) -> int:
        found = self.find(name)
        if found is None:
            present = ", ".join(repr(own) for own in self.names if own)
            raise rlsim.InputError(
                f"{self.origin} has no column {name!r} for {role}; its columns are {present}"
            )
        return found

    def load(self, positions: Sequence[int]) -> None:
        """Read these columns. Rows that are blank from end to end are not rows."""
        for position in sorted(self.uncalculated.keys() & positions):
            raise rlsim.InputError(
                f"{self.origin}, row {self.uncalculated[position]}, column "
                f"{self.names[position]!r}: the formula has no saved result; recalculate and "
                "save the workbook in a spreadsheet program, or write values in place of formulas"
            )
        self._columns, self._row_numbers = self._fetched(positions)
        if (blank := _blank_rows(self._columns)).any():
            self.drop(blank & _blank_rows(self._fetched(range(len(self.names)))[0]))
        if self._columns.empty:
            raise rlsim.InputError(f"{self.origin} has no rows")

    def drop(self, rows: rlsim.Mask) -> None:
        self._columns = self._columns[~rows]

    def peek(self, positions: Sequence[int], limit: int | None = None) -> pd.DataFrame:
        """More columns, by position, for the loaded rows or the first few of them."""
        frame, places = self._fetched(positions, limit)[0], self._columns.index
        return frame.loc[places[: places.searchsorted(len(frame))]]

    def rows(self) -> list[list[Any]]:
        """Every row's cells, from the very top, for a table that may have no plain header."""
        if self.raw:
            return self.raw()
        frame = self._fetched(range(len(self.names)))[0].astype(object)
        return [list(self.names), *frame.where(frame.notna(), None).to_numpy().tolist()]

    def holding(self, columns: pd.DataFrame) -> "Sheet":
        """A sheet of some rows that `peek` gave, under the same names and row numbers."""
        part = copy.copy(self)
        part._columns = columns
        return part

    def _fetched(
        self, positions: Iterable[int], limit: int | None = None
    ) -> tuple[pd.DataFrame, Any]:
        chosen = sorted(set(positions))
        frame, numbers = self.fetch(chosen, limit)
        return frame.set_axis(chosen, axis="columns"), numbers

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> "pd.Series[Any]":
        column: pd.Series[Any] = self._columns[position]
        return column

    def row_number(self, row: int) -> object:
        return self._row_numbers[int(self._columns.index[row])]

    def fault(self, row: int, position: int, problem: str) -> rlsim.InputError:
        place = f"row {self.row_number(row)}, column {self.names[position]!r}"
        if position in self.hints and "; " not in problem:
            problem += f"; {self.hints[position]}"
        return rlsim.InputError(f"{self.origin}, {place}: {problem}")


def _blank_rows(frame: pd.DataFrame) -> rlsim.Mask:
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        cells = column if blank.all() else column[blank]
        empty = cells.isna()
        if isinstance(cells.dtype, pd.StringDtype):
            empty |= (cells == "") | cells.str.isspace()
        elif cells.dtype == object:
            empty |= np.array([isinstance(cell, str) and not cell.strip() for cell in cells], bool)
        blank[blank] = empty.to_numpy()
        if not blank.any():
            break
    return blank
