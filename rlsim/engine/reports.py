"""Takes in the columns and tables that learners return, and notes which learner gave which."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlsim.core.arrays import Columns
from rlsim.core.errors import InputError
from rlsim.engine.origins import FLOAT, Schema, schema_of
from rlsim.engine.returned import checked_tables, tagged
from rlsim.engine.tables import OwnColumns, Report
from rlsim.engine.teams import Member
from rlsim.events import Run


class Reports:
    def __init__(self, members: Sequence[Member], n_learners: int, run: Run) -> None:
        self._members, self._shape = members, (n_learners, run.n_values)
        self._shape_of_q = (run.n_states, run.n_actions) if run.is_control else None
        self._columns: dict[int, dict[tuple[str, bool], None]] = {}
        """The keys of `OwnColumns` that each member has given, by its turn."""
        self._tables: list[tuple[str, int, Schema]] = []

    def columns(
        self, returned: Iterable[tuple[int | None, Any]], compiled: Iterable[Report]
    ) -> OwnColumns:
        """From what the members' `on_checkpoint` returned, in Python or in their kernels."""
        columns: OwnColumns = {}
        reports = [each for turn, report in returned for each in self._taken(turn or 0, report)]
        if compiled:
            reports = sorted([*reports, *compiled], key=lambda each: self._turns[each.positions[0]])
        for name, positions, numbers in reports:
            key = name, numbers.ndim > 2
            if key not in columns:
                shape = self._shape if key[1] else (len(numbers), self._shape[0])
                columns[key] = np.full(shape, np.nan)
            if key[1]:
                columns[key][positions] = numbers[-1].T
            else:
                columns[key][:, positions] = numbers
            for position in positions:
                self._columns.setdefault(self._turns[position], {})[key] = None
        return columns

    def _taken(self, turn: int, returned: Any) -> list[Report]:
        spec, own, *_ = self._members[turn]
        is_twin, reports = not isinstance(own, int), []
        own_rows: Any = slice(None) if is_twin else 0
        positions = [own] if isinstance(own, int) else own
        try:
            for name, given in returned.items():
                if self._shape_of_q and np.ndim(given):
                    given = _by_pair(given, self._shape_of_q)
                entries = self._shape[1:] if np.ndim(given) > is_twin else ()
                numbers = np.empty((1, *entries, len(positions)))
                numbers[0].T[own_rows] = np.transpose(given)
                reports.append(Report(name, positions, numbers))
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                f"{spec.label}: on_checkpoint must return "
                "{column: a number, or one number for each state}"
            ) from None
        return reports

    @functools.cached_property
    def _turns(self) -> dict[int, int]:
        """By position."""
        members = enumerate(self._members)
        return {int(p): turn for turn, member in members for p in np.ravel(member.positions)}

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
