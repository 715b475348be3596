"""The learners' tables at the stops of one block, and the columns that they report there."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from rlsim.core.arrays import Floats, Ints, read_only
from rlsim.core.entries import Entries
from rlsim.streams.blocks import Stops

OwnColumns: TypeAlias = dict[tuple[str, bool], Floats]
"""The learners' own columns, by name and by whether there is a value for each entry.

Those that have are shaped [learner, entry], and the others [checkpoint, learner].
"""
EVERY_ROW = slice(None)


class Report(NamedTuple):
    """One column of some learners' own."""

    name: str
    positions: Sequence[int] | Ints
    numbers: Floats
    """Shaped [checkpoint, setting] or [checkpoint, entry, setting]."""


class Tables:
    """They are written side by side, team after team, and read in the order of the learners."""

    def __init__(self, by_team: Floats, order: Ints | None, entries: Entries, stops: Stops) -> None:
        self.by_team, self._order, self._entries = by_team, order, entries
        """Shaped [stop, entry, setting]."""
        self.stops = stops
        rows = stops.are_checkpoints.nonzero()[0]
        self.n_sights = len(by_team) - len(rows)
        self._rows = rows if self.n_sights else None
        self.report: OwnColumns = {}
        """From the latest checkpoints that the learners have heard of."""

    @property
    def sights(self) -> Stops:
        """Of a block with one stretch, where they come before any checkpoint."""
        return Stops.at(self.stops.steps[: self.n_sights], False)

    def of(self, rows: slice) -> "Tables":
        """Those of some consecutive learners."""
        if rows is EVERY_ROW:
            return self
        if self._order is None:
            return Tables(self.by_team[:, :, rows], None, self._entries, self.stops)
        return Tables(self.by_team, self._order[rows], self._entries, self.stops)

    def room_at(self, checkpoint: int) -> Floats:
        """Shaped [entry, setting]."""
        table: Floats = self.by_team[checkpoint if self._rows is None else self._rows[checkpoint]]
        return table

    def at(self, checkpoint: int) -> Floats:
        """A read-only copy, shaped [learner, entry]."""
        tables = self.room_at(checkpoint)
        tables = (tables if self._order is None else tables.take(self._order, axis=1)).T.copy()
        tables.setflags(write=False)
        return self._entries.read(tables)

    def at_each(self) -> Floats:
        """Read-only, and shaped [checkpoint, learner, entry]."""
        return self._as_read(self.by_team if self._rows is None else self.by_team[self._rows])

    def at_each_stop(self) -> Floats:
        return self._as_read(self.by_team)

    def _as_read(self, tables: Floats) -> Floats:
        tables = tables if self._order is None else tables.take(self._order, axis=2)
        return self._entries.read(read_only(tables).transpose(0, 2, 1))
