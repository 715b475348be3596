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


@attrs.define
class _Kept:
    """What has been read of a table."""

    columns: dict[int, "pd.Series[Any]"] = attrs.field(factory=dict)
    rows: int = MOST_ROWS + 1
    numbers: Any = None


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
    sequels: Mapping[int, int] = attrs.field(factory=dict)
    """For an array with one more row than the others, the column whose last cell holds that row."""
    other_tabs: Sequence[str] = ()
    """Those of a workbook that fit as well as this one, since none has an expected name."""
    decimal: str | None = None
    case: str | None = None
    """Whether to "merge" or "keep" labels that differ only in case."""
    hints: dict[int, str] = attrs.field(factory=dict)
    """For a column's position, the remedy for a fault that names none of its own."""
    _columns: pd.DataFrame = attrs.field(factory=pd.DataFrame, init=False)
    """Indexed by each row's place among those that `fetch` gives."""
    findings: dict[Any, Any] = attrs.field(factory=dict, init=False)
    """What its readers have worked out, kept for their next reading."""
    _kept: _Kept = attrs.field(factory=_Kept, init=False)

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
        if (found := self.find(name)) is None:
            raise self.lacks(f"{name!r} for {role}")
        return found

    def lacks(self, column: str) -> rlsim.InputError:
        present = ", ".join(repr(own) for own in self.names if own)
        return rlsim.InputError(f"{self.origin} has no column {column}; its columns are {present}")

    def load(self, positions: Sequence[int]) -> None:
        """Read these columns. Rows that are blank from end to end are not rows."""
        self._refuse_uncalculated(positions)
        self._columns = self._fetched(positions)
        if (blank := _blank_rows(self._columns)).any():
            self.keep(~(blank & _blank_rows(self._fetched(range(len(self.names))))))
        if self._columns.empty:
            raise rlsim.InputError(f"{self.origin} has no rows")

    def load_rows(self, positions: Sequence[int], places: rlsim.Ints) -> None:
        """Read these columns, for the rows at these places and in their order."""
        self._refuse_uncalculated(positions)
        self._columns = self._fetched(positions).take(places)

    def _refuse_uncalculated(self, positions: Sequence[int]) -> None:
        for position in sorted(self.uncalculated.keys() & positions):
            raise rlsim.InputError(
                f"{self.origin}, row {self.uncalculated[position]}, column "
                f"{self.names[position]!r}: the formula has no saved result; recalculate and "
                "save the workbook in a spreadsheet program, or write values in place of formulas"
            )

    def unread(self) -> "Sheet":
        """The same table, without all that has been read of it."""
        return attrs.evolve(self, hints={})

    def keep(self, rows: rlsim.Mask | slice) -> None:
        self._columns = self._columns[rows]

    def take(
        self, positions: Sequence[int], rows: rlsim.Ints | None = None
    ) -> list["pd.Series[Any]"]:
        """More columns, for the loaded rows or some of them. The file is read no further."""
        places = self._columns.index if rows is None else self._columns.index[rows]
        frame = self._fetched(positions, None if rows is None else int(places.max()) + 1)
        return [
            frame[at] if frame.index.equals(places) else frame[at].iloc[places] for at in positions
        ]

    def rows(self) -> list[list[Any]]:
        """Every row's cells, from the very top, for a table that may have no plain header."""
        if self.raw:
            return self.raw()
        frame = self._fetched(range(len(self.names))).astype(object)
        return [list(self.names), *frame.where(frame.notna(), None).to_numpy().tolist()]

    def holding(self, columns: pd.DataFrame) -> "Sheet":
        """A sheet of other cells, under the same names and row numbers."""
        part = copy.copy(self)
        part._columns = columns
        return part

    def _fetched(self, positions: Iterable[int], limit: int | None = None) -> pd.DataFrame:
        """By position. Each column is read once, however many readings are tried."""
        chosen, kept = sorted(set(positions)), self._kept
        limit = None if limit is None or limit >= kept.rows else limit
        if new := [
            at for at in chosen if len(kept.columns.get(at, ())) < (limit or kept.rows or 1)
        ]:
            frame, numbers = self.fetch(new, limit)
            kept.columns |= {at: frame.iloc[:, i] for i, at in enumerate(new)}
            if limit is None:
                kept.rows, kept.numbers = len(frame), numbers
        return pd.DataFrame({at: kept.columns[at].iloc[:limit] for at in chosen}, copy=False)

    @property
    def size(self) -> int:
        """How many rows the table has, or a vast number until it has been read."""
        return self._kept.rows

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: int) -> "pd.Series[Any]":
        column: pd.Series[Any] = self._columns[position]
        return column

    @property
    def index(self) -> "pd.Index[int]":
        """The `places`, in a form that takes no memory while no row has been dropped."""
        return self._columns.index

    @property
    def places(self) -> rlsim.Ints:
        """Where each row stands among all that the table has."""
        return self._columns.index.to_numpy()

    @property
    def row_numbers(self) -> Any:
        """By place, the number that the table's owner sees."""
        return self._kept.numbers

    def row_number(self, row: int) -> object:
        return self.row_numbers[int(self._columns.index[row])]

    def place(self, row: int, position: int) -> str:
        return f"{self.origin}, row {self.row_number(row)}, column {self.names[position]!r}"

    def fault(self, row: int, position: int, problem: str) -> rlsim.InputError:
        return rlsim.InputError(self.hinted(position, f"{self.place(row, position)}: {problem}"))

    def hinted(self, position: int, message: str) -> str:
        needs_hint = position in self.hints and "; " not in message
        return f"{message}; {self.hints[position]}" if needs_hint else message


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
