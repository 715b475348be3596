"""Collects what one run measures, and lays it out as tables."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Table, read_only
from rlsim.core.errors import InputError
from rlsim.engine.audience import Audience
from rlsim.engine.divergence import Divergence
from rlsim.engine.returned import checked_tables
from rlsim.engine.team import Team
from rlsim.events import Checkpoint, Run
from rlsim.streams.cursor import Cursor
from rlsim.streams.view import View

METRIC_COLUMNS = ("episode", "step", "diverged")
VALUE_COLUMNS = ("state", "seen_as", "value", "visits", "true_value")


class Ledger:
    """One run's measurements, from just after `on_run_start`. `learner` is a row number."""

    def __init__(
        self, run: Run, view: View, team: Team, recorders: Audience, taken: Collection[str]
    ) -> None:
        self._run, self._view, self._team = run, view, team
        self._recorders, self._taken = recorders, taken
        truth = run.problem.true_values
        self._truth = None if truth is None else read_only(truth)
        scored = view.by_real_state(team.lineup.scored(team.run))
        if run.problem.seen_as is not None:  # a look may hold states that are never reached
            scored = scored & run.problem.reachable
        self._scored = read_only(scored)
        self._values = run.values
        self._divergence = Divergence(run.problem, self._values)
        self._places: list[tuple[int, int]] = []
        self._metrics: list[Table] = []
        self._known: set[str] = set()
        self._by_state: Table = {}

    def checkpoint(self, cursor: Cursor) -> None:
        row: Table = {}
        for (name, by_state), column in self._team.reports().items():
            if not by_state:
                self._enter(row, name, column, "a learner")
            else:
                self._by_state[name] = column
        self._values = values = self._run.values
        visits = read_only(cursor.visits)
        self._divergence.judge(values, visits, cursor)
        event = Checkpoint(values, self._truth, cursor.episode, cursor.step, visits, self._scored)
        for position, measured in self._recorders.announce("on_checkpoint", event):
            owner = self._recorder(position)
            if not isinstance(measured, Mapping):
                raise InputError(f"{owner}: on_checkpoint must return {{column: values}}")
            for name, column in measured.items():
                self._enter(row, name, column, owner)
        self._places.append((cursor.episode, cursor.step))
        self._metrics.append(row)

    def close(self, cursor: Cursor, of_learners: dict[str, Table]) -> dict[str, Table]:
        """End the run for the recorders, and return all its tables."""
        own = dict(of_learners)
        for position, returned in self._recorders.announce("on_run_end", self._run):
            owner = self._recorder(position)
            for name, table in checked_tables(returned, owner).items():
                if own.setdefault(name, table) is not table:
                    raise InputError(f"{owner} cannot name its table {name!r}: another plugin does")
        for name, table in own.items():
            taken = self._taken if "learner" in table else ("run", "source")
            for column in table:
                if column != "learner":
                    _refuse_taken(column, taken, f"the table {name!r} has")
        return {"metrics": self._metrics_table(), "values": self._values_table(cursor), **own}

    def _recorder(self, position: int | None) -> str:
        return "a recorder" if position is None else self._recorders.labels[position]

    def _enter(self, row: Table, name: str, measured: Any, owner: str) -> None:
        if name in row or name not in self._known:
            _refuse_taken(name, {*row, *self._taken, *METRIC_COLUMNS}, f"{owner} returns")
            self._known.add(name)
        column = np.array(np.nan if measured is None else measured)
        if column.shape != self._values.shape[:1]:
            if column.ndim:
                raise InputError(
                    f"{owner}: the column {name!r} must be a scalar or one value for each of the "
                    f"{len(self._values)} learners, not shaped {column.shape}"
                )
            column = column.repeat(len(self._values))
        row[name] = column if column.dtype.kind in "biuf" else column.astype(object)

    def _metrics_table(self) -> Table:
        n_learners, n_checkpoints = len(self._values), len(self._places)
        episode, step = np.array(self._places).T[:, None].repeat(n_learners, axis=1).reshape(2, -1)
        table = {
            "learner": np.arange(n_learners).repeat(n_checkpoints),
            "episode": episode,
            "step": step,
            "diverged": np.array(self._divergence.flags).T.ravel(),
        }
        missing = np.full(n_learners, np.nan)
        for name in dict.fromkeys(name for row in self._metrics for name in row):
            table[name] = np.array([row.get(name, missing) for row in self._metrics]).T.ravel()
        return table

    def _values_table(self, cursor: Cursor) -> Table:
        problem = self._run.problem
        shown = np.flatnonzero(~problem.terminal)
        states = np.tile(shown, len(self._values))
        table = {
            "learner": np.arange(len(self._values)).repeat(len(shown)),
            **problem.states.columns(states),
        }
        if problem.seen_as is not None:
            looks = attrs.evolve(problem.states, labels=problem.seen_as)
            table["seen_as"] = looks.columns(states)["state"]
        table |= {
            "value": self._values.take(shown, axis=1).ravel(),
            "visits": cursor.visits[states],
            "_scored": self._scored.take(shown, axis=1).ravel(),
        }
        if self._truth is None:
            # With nothing to compare it with, an untouched initial value would pass for a result.
            table["value"][table["visits"] == 0] = np.nan
            if problem.off_policy:
                informed = self._view.by_real_state(self._team.informed()) & cursor.weighted
                table["value"][~informed[:, shown].ravel()] = np.nan
            if problem.unsupported is not None:
                table["value"][problem.unsupported[states]] = np.nan
        else:
            table["true_value"] = self._truth[states]
        for name, column in self._by_state.items():
            _refuse_taken(name, {*table, *self._taken}, "a learner returns")
            table[name] = self._view.by_real_state(column)[:, shown].ravel()
        return table


def _refuse_taken(column: object, taken: Collection[str], whose: str) -> None:
    if not isinstance(column, str) or column.startswith("_"):
        raise InputError(f"{whose} the column {column!r}; a name must be text, with no _ in front")
    if column in taken:
        raise InputError(f"{whose} the column {column!r}, and that name is taken")
