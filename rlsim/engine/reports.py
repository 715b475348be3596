"""Takes in the columns and tables that learners return, and notes which learner gave which."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlsim.core.arrays import Columns
from rlsim.core.errors import InputError
from rlsim.engine.origins import FLOAT, Schema, schema_of
from rlsim.engine.returned import checked_tables, tagged
from rlsim.engine.tables import OwnColumns
from rlsim.engine.teams import Member
from rlsim.events import Run


class Reports:
    def __init__(self, members: Sequence[Member], n_learners: int, run: Run) -> None:
        self._members, self._shape = members, (n_learners, run.n_values)
        self._shape_of_q = (run.n_states, run.n_actions) if run.is_control else None
        self._columns: dict[int, dict[tuple[str, bool], None]] = {}
        """The keys of `OwnColumns` that each member has given, by its turn."""
        self._tables: list[tuple[str, int, Schema]] = []

    def columns(self, returned: Iterable[tuple[int | None, Any]]) -> OwnColumns:
        """From what the members' `on_checkpoint` returned."""
        columns: OwnColumns = {}
        for turn, report in returned:
            spec, positions, *_ = self._members[turn or 0]
            own = self._columns.setdefault(turn or 0, {})
            try:
                for name, reported in report.items():
                    if self._shape_of_q and np.ndim(reported):
                        reported = _by_pair(reported, self._shape_of_q)
                    by_entry = np.ndim(reported) > (not isinstance(positions, int))
                    if (name, by_entry) not in columns:
                        columns[name, by_entry] = np.full(self._shape[: 1 + by_entry], np.nan)
                    columns[name, by_entry][positions] = np.transpose(reported)
                    own[name, by_entry] = None
            except (AttributeError, TypeError, ValueError):
                raise InputError(
                    f"{spec.label}: on_checkpoint must return "
                    "{column: a number, or one number for each state}"
                ) from None
        return columns

    def tables(self, returned: Iterable[tuple[int | None, Any]]) -> list[tuple[str, Columns]]:
        """From what their children and their `on_run_end` returned, in order of position."""
        owned = []
        for turn, tables in returned:
            if turn is None:
                raise InputError(
                    "a learner's wrapper of on_run_end hides whose tables are whose; "
                    "make it a plain hook"
                )
            spec, positions, *_ = self._members[turn]
            lanes = None if isinstance(positions, int) else len(positions)
            owned += [
                (position, name, tagged(table, "learner", position, lane))
                for name, table in checked_tables(tables, spec.label, lanes).items()
                for lane, position in enumerate(np.ravel(positions))
            ]
        owned.sort(key=operator.itemgetter(0))
        self._tables = [(name, int(p), schema_of(table)[1:]) for p, name, table in owned]
        return [each[1:] for each in owned]

    def schemas(self) -> list[tuple[str, int, Schema]]:
        """Each table's name, with a learner's position and the columns that it gave."""
        given = []
        for turn, names in self._columns.items():
            for table, by_entry in (("metrics", False), ("values", True)):
                if columns := tuple((name, FLOAT) for name, each in names if each == by_entry):
                    positions = np.ravel(self._members[turn].positions).tolist()
                    given += [(table, position, columns) for position in positions]
        return [*given, *self._tables]


def _by_pair(reported: Any, shape: tuple[int, int]) -> Any:
    """A controller may report a number for each state, or an array that is shaped like `q`."""
    return np.broadcast_to(np.reshape(reported, (shape[0], -1)), shape).ravel()
