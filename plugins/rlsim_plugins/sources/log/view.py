"""A log's rows, seen episode by episode."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Array, Floats, Ints, Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.doubts import Contradiction
from rlsim_plugins.sheets.sheet import SCREENED_ROWS, Sheet

_T = TypeVar("_T")
FEW = 20
"""More values than a status has."""


@attrs.frozen(slots=False, eq=False)
class Column:
    """Some of a column's rows, episode by episode. Only its shape is to be judged."""

    name: str
    cells: "pd.Series[Any]"
    last: Mask
    verdicts: dict[Any, Any] = attrs.field(factory=dict, init=False)

    @functools.cached_property
    def coded(self) -> tuple[Ints, "pd.Series[str]"]:
        return cells.distinct(self.cells)

    @functools.cached_property
    def numbers(self) -> Floats:
        """NaN where a cell is neither a number nor a flag."""
        if self.cells.dtype.kind in "biuf":
            return self.cells.to_numpy(float, na_value=np.nan)
        codes, texts = self.coded
        return cells.levels(texts)[codes]

    @functools.cached_property
    def is_trait(self) -> bool:
        """Whether it is the same on all of an episode's rows."""
        return not np.diff(self.coded[0])[~self.last[:-1]].any()

    @functools.cached_property
    def flags(self) -> Mask | None:
        codes, texts = self.coded
        level = cells.levels_or_zero(texts.head(FEW))
        return (level == 1)[codes] if len(texts) <= FEW and np.isin(level, (0, 1)).all() else None


def once_for_a_column(judge: Callable[[Column], _T]) -> Callable[[Column], _T]:
    """A log is read again under each answer to a doubt, and its columns stay the same."""

    @functools.wraps(judge)
    def remembered(column: Column) -> _T:
        if judge not in column.verdicts:
            column.verdicts[judge] = judge(column)
        verdict: _T = column.verdicts[judge]
        return verdict

    return remembered


@attrs.frozen(slots=False, eq=False)
class ByEpisode:
    sheet: Sheet
    rows: Ints | None
    """None where they already stand so."""
    rank: Ints
    """For each row, its episode's place among the sorted labels."""
    order: Array | None = None
    """Each row's sort key, if there is an `order`."""

    @classmethod
    def of(cls, sheet: Sheet, rank: Ints) -> "ByEpisode":
        """Episodes in order of first appearance, with their rows as they stand."""
        if np.count_nonzero(rank[1:] != rank[:-1]) == rank.max():
            return cls(sheet, None, rank)
        rows = _stable_order(pd.factorize(rank)[0])
        return cls(sheet, rows, rank[rows])

    def sorted_by(self, key: Array) -> "ByEpisode":
        if not self.falls(own := self(key)).any():
            return attrs.evolve(self, order=own)
        ranks = pd.factorize(own, sort=True)[0]
        moved = np.argsort(self.first.cumsum() * (ranks.max() + 1) + ranks, kind="stable")
        return attrs.evolve(self, rows=self.places[moved], order=own[moved])

    def __call__(self, column: Array) -> Array:
        return column if self.rows is None else column[self.rows]

    def unsorted(self, column: Array) -> Array:
        restored = column.copy()
        if self.rows is not None:
            restored[self.rows] = column
        return restored

    @property
    def places(self) -> Ints:
        """Each row's place in the sheet."""
        return self(np.arange(len(self.rank)))

    @functools.cached_property
    def last(self) -> Mask:
        return np.append(self.rank[1:] != self.rank[:-1], True)

    @property
    def first(self) -> Mask:
        return np.roll(self.last, 1)

    @property
    def lengths(self) -> Ints:
        return np.diff(np.flatnonzero(self.last), prepend=-1)

    @property
    def tied(self) -> Mask:
        """The rows whose `order` is that of the row before."""
        return ~(self.first | (True if self.order is None else self.changes(self.order)))

    def changes(self, column: Array) -> Mask:
        """The rows that differ from the one before them in their episode."""
        return np.append(False, (column[1:] != column[:-1]) & ~self.last[:-1])

    def falls(self, column: Array) -> Mask:
        return np.append(False, (column[1:] < column[:-1]) & ~self.last[:-1])

    def columns(
        self, positions: Sequence[int], may_fit: Callable[[Column], object] = bool
    ) -> list[Column]:
        """Those that a sample does not rule out, so that a long file is seldom read again."""
        if positions and len(self.rank) > SCREENED_ROWS:
            sampled = zip(positions, self._read(positions, self._sample), strict=True)
            positions = [position for position, column in sampled if may_fit(column)]
        return self._read(positions, None) if positions else []

    @functools.cached_property
    def _sample(self) -> Ints:
        """The first rows, and the first of the episodes that have several."""
        half = SCREENED_ROWS // 2
        return np.union1d(np.arange(half), np.flatnonzero(~(self.first & self.last))[:half])

    @functools.cached_property
    def _columns(self) -> dict[tuple[int, bool], Column]:
        """Shared by all the readings that arrange the rows in this way."""
        arrangement = hash((self(self.sheet.places).tobytes(), self.last.tobytes()))
        columns: dict[tuple[int, bool], Column] = self.sheet.findings.setdefault(arrangement, {})
        return columns

    def _read(self, positions: Sequence[int], sample: Ints | None) -> list[Column]:
        rows, last = self.rows, self.last
        if sample is not None:
            rows, last = sample if rows is None else rows[sample], last[sample]
        if new := [at for at in positions if (at, sample is None) not in self._columns]:
            for at, found in zip(new, self.sheet.take(new, rows), strict=True):
                self._columns[at, sample is None] = Column(self.sheet.names[at], found, last)
        return [self._columns[at, sample is None] for at in positions]

    def where(self, faulty: Mask, position: int, problem: str) -> str:
        """`problem` may hold `{before}` and `{after}`, the neighbouring rows of the episode."""
        at = int(faulty.argmax())
        before, own, after = self.places[[at - 1, at, (at + 1) % len(faulty)]]
        for name, row in (("{before}", before), ("{after}", after)):
            problem = problem.replace(name, str(self.sheet.row_number(row)))
        return f"{self.sheet.place(own, position)}: {problem}"

    def refuse(self, faulty: Mask, position: int, problem: str) -> None:
        if faulty.any():
            raise Contradiction(self.sheet.hinted(position, self.where(faulty, position, problem)))


@rlsim.kernel
def _stable_order(codes: Ints) -> Ints:
    """A counting sort, whose time is linear in the rows."""
    places = np.zeros(codes.max() + 2, np.int64)
    for code in codes:
        places[code + 1] += 1
    for code in range(1, len(places)):
        places[code] += places[code - 1]
    order = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        order[places[code]] = row
        places[code] += 1
    return order
