"""Collects what one run measures, and lays it out as tables."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rlsim.arrays import Array, Floats, Table, read_only
from rlsim.errors import InputError
from rlsim.events import Checkpoint, Run
from rlsim.kernels import kernel
from rlsim.streams.cursor import Cursor
from rlsim.wiring.audience import Audience
from rlsim.wiring.team import Team

DIVERGENCE = 1e6
"""A value this many times the scale of the returns and of the initial table has diverged."""

METRIC_COLUMNS = ("episode", "step", "diverged")
VALUE_COLUMNS = ("state", "value", "visits", "true_value")


class Ledger:
    """One run's measurements. In its tables, `learner` is a row number."""

    def __init__(self, run: Run, team: Team, recorders: Audience, taken: Collection[str]) -> None:
        self._run, self._team, self._recorders, self._taken = run, team, recorders, taken
        truth = run.problem.true_values
        self._truth = None if truth is None else read_only(truth)
        self._scored = read_only(team.lineup.scored(run))
        self._values = team.values()
        self._scales = np.abs(self._values).max(axis=1)
        if truth is not None:
            largest = np.abs(truth[run.problem.reachable]).max(initial=0.0)
            self._scales = np.fmax(self._scales, largest)
        self._diverged_at = np.full(len(self._values), np.iinfo(np.int64).max)
        self._places: list[tuple[int, int]] = []
        self._metrics: list[Table] = []
        self._by_state: Table = {}

    def checkpoint(self, cursor: Cursor) -> None:
        row: Table = {}
        for (name, by_state), column in self._team.reports().items():
            if not by_state:
                self._enter(row, name, column, "a learner")
            else:
                self._by_state[name] = column
        self._values = values = self._team.values()
        _mark_diverged(values, self._scales, cursor.scale, len(self._places), self._diverged_at)
        visits = read_only(cursor.visits)
        event = Checkpoint(values, self._truth, cursor.episode, cursor.step, visits, self._scored)
        for position, measured in self._recorders.announce("on_checkpoint", event):
            owner = "a recorder" if position is None else self._recorders.labels[position]
            if not isinstance(measured, Mapping):
                raise InputError(f"{owner}: on_checkpoint must return {{column: values}}")
            for name, column in measured.items():
                self._enter(row, name, column, owner)
        self._places.append((cursor.episode, cursor.step))
        self._metrics.append(row)

    def close(self, cursor: Cursor) -> dict[str, Table]:
        """End the run for the recorders, and return all its tables."""
        tables = {"metrics": self._metrics_table(), "values": self._values_table(cursor.visits)}
        for _, returned in self._recorders.announce("on_run_end", self._run):
            for name, table in returned.items():
                if name in (*tables, "summary") or not str(name).isidentifier():
                    raise InputError(f"a recorder cannot name its table {name!r}")
                tables[name] = self._own_table(name, table)
        return tables

    def _enter(self, row: Table, name: str, measured: Any, owner: str) -> None:
        if name in row or name in self._taken or name in METRIC_COLUMNS:
            raise InputError(f"{owner} returns the column {name!r}, and that name is taken")
        column = np.array(np.nan if measured is None else measured)
        if column.shape != self._scales.shape:
            if column.ndim:
                raise InputError(
                    f"{owner}: the column {name!r} must be a scalar or one value for each of the "
                    f"{len(self._scales)} learners, not shaped {column.shape}"
                )
            column = column.repeat(len(self._scales))
        row[name] = column if column.dtype.kind in "biuf" else column.astype(object)

    def _metrics_table(self) -> Table:
        n_learners, n_checkpoints = len(self._values), len(self._places)
        episode, step = np.array(self._places).T[:, None].repeat(n_learners, axis=1).reshape(2, -1)
        table = {
            "learner": np.arange(n_learners).repeat(n_checkpoints),
            "episode": episode,
            "step": step,
            "diverged": (self._diverged_at[:, None] <= np.arange(n_checkpoints)).ravel(),
        }
        missing = np.full(n_learners, np.nan)
        for name in dict.fromkeys(name for row in self._metrics for name in row):
            table[name] = np.array([row.get(name, missing) for row in self._metrics]).T.ravel()
        return table

    def _values_table(self, visits: Array) -> Table:
        shown = np.flatnonzero(~self._run.problem.terminal)
        states = np.tile(shown, len(self._values))
        table = {
            "learner": np.arange(len(self._values)).repeat(len(shown)),
            **self._run.states.columns(states),
            "value": self._values.take(shown, axis=1).ravel(),
            "visits": visits[states],
            "_scored": self._scored.take(shown, axis=1).ravel(),
        }
        if self._truth is None:
            # With nothing to compare it with, an untouched initial value would pass for a result.
            table["value"][table["visits"] == 0] = np.nan
        else:
            table["true_value"] = self._truth[states]
        for name, column in self._by_state.items():
            if name in table or name in self._taken:
                raise InputError(f"a learner returns the column {name!r}, and that name is taken")
            table[name] = column[:, shown].ravel()
        return table

    def _own_table(self, name: str, table: Mapping[str, Any]) -> Table:
        columns = {column: np.array(values) for column, values in table.items()}
        shapes = {values.shape for values in columns.values()}
        if len(shapes) != 1 or len(shapes.pop()) != 1:
            raise InputError(f"the columns of the table {name!r} must be flat and of one length")
        for column in columns:
            if column in ("run", "source") or (
                "learner" in columns and column != "learner" and column in self._taken
            ):
                raise InputError(f"the table {name!r} has a column {column!r}; that name is taken")
        return {c: v if v.dtype.kind in "biuf" else v.astype(object) for c, v in columns.items()}


@kernel
def _mark_diverged(
    values: Floats, scales: Floats, returns: float, now: int, diverged_at: Array
) -> None:
    for learner in range(len(values)):
        scale = max(scales[learner], returns)
        limit = DIVERGENCE * (scale if scale > 0.0 else 1.0)
        wild = False
        for state in range(values.shape[1]):
            wild |= not abs(values[learner, state]) <= limit
        if wild:
            diverged_at[learner] = min(diverged_at[learner], now)
