"""The learners' tables at the checkpoints of one block."""

from typing import TypeAlias

from rlsim.core.arrays import Floats, Ints, read_only
from rlsim.streams.view import View

OwnColumns: TypeAlias = dict[tuple[str, bool], Floats]
"""The learners' own columns, by name and by whether there is a value for each entry."""


class Tables:
    """They are written side by side, team after team, and read in the order of the learners."""

    def __init__(self, by_team: Floats, order: Ints | None, view: View) -> None:
        self.by_team, self._order, self._view = by_team, order, view
        """Shaped [checkpoint, entry, setting]."""
        self.report: OwnColumns = {}
        """From the latest checkpoint that the learners have heard of."""

    def at(self, checkpoint: int) -> Floats:
        """A read-only copy, shaped [learner, entry]."""
        tables = self.by_team[checkpoint].T
        tables = tables.copy() if self._order is None else tables.take(self._order, axis=0)
        tables.setflags(write=False)
        return self._view.by_real_state(tables)

    def at_each(self) -> Floats:
        """Read-only, and shaped [checkpoint, learner, entry]."""
        tables = self.by_team if self._order is None else self.by_team.take(self._order, axis=2)
        return self._view.by_real_state(read_only(tables).transpose(0, 2, 1))
