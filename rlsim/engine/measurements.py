"""Collects the columns and tables that one run's learners and recorders return."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rlsim.core.arrays import Columns, read_only
from rlsim.core.columns import OF_CHECKPOINT, OF_RUN, refuse_taken
from rlsim.core.errors import InputError
from rlsim.engine import frames
from rlsim.engine.dispatch import Dispatcher
from rlsim.engine.divergence import Divergence
from rlsim.engine.learners import Learners
from rlsim.engine.returned import checked_tables
from rlsim.events import Checkpoint, Run
from rlsim.streams.checker import StreamChecker
from rlsim.streams.view import View


class Measurements:
    """Make it just after `on_run_start`. `run` is the recorders'."""

    def __init__(
        self,
        run: Run,
        view: View,
        learners: Learners,
        recorders: Dispatcher,
        taken: Collection[str],
    ) -> None:
        self._run, self._view, self._learners = run, view, learners
        self._recorders, self._taken = recorders, taken
        truth = run.problem.true_values
        self._truth = None if truth is None else read_only(truth)
        scored = view.by_real_state(learners.scored())
        if run.problem.seen_as is not None:  # a look may hold states that are never reached
            scored = scored & run.problem.reachable
        self._scored = read_only(scored)
        self._values = run.values
        self._divergence = Divergence(run.problem, self._values)
        self._metrics: list[Columns] = []
        self._known: set[str] = set()
        self._by_state: Columns = {}

    def take_checkpoint(self, checker: StreamChecker) -> None:
        row: Columns = {}
        for (name, by_state), column in self._learners.reports().items():
            if by_state:
                refuse_taken(name, self._taken, "a learner returns")
                self._by_state[name] = self._view.by_real_state(column)
            else:
                self._enter(row, name, column, "a learner")
        self._values = values = self._run.values
        visits = read_only(checker.visits)
        diverged = self._divergence.judge(values, visits, checker)
        event = Checkpoint(values, self._truth, checker.episode, checker.step, visits, self._scored)
        for position, measured in self._recorders.call("on_checkpoint", event):
            owner = self._recorder(position)
            if not isinstance(measured, Mapping):
                raise InputError(f"{owner}: on_checkpoint must return {{column: values}}")
            for name, column in measured.items():
                self._enter(row, name, column, owner)
        episode, step = np.array([[checker.episode], [checker.step]]).repeat(len(values), axis=1)
        self._metrics.append({"episode": episode, "step": step, "diverged": diverged, **row})

    def finish(self, checker: StreamChecker) -> dict[str, Columns]:
        """End the run for the learners and then the recorders, and return all its tables."""
        own = self._learners.finish()
        for position, returned in self._recorders.call("on_run_end", self._run):
            owner = self._recorder(position)
            for name, table in checked_tables(returned, owner).items():
                if own.setdefault(name, table) is not table:
                    raise InputError(f"{owner} cannot name its table {name!r}: another plugin does")
        for name, table in own.items():
            taken = self._taken if "learner" in table else OF_RUN
            for column in table:
                if column != "learner":
                    refuse_taken(column, taken, f"the table {name!r} has")
        values = frames.values_table(
            self._run.problem,
            self._values,
            checker.visits,
            self._scored,
            lambda: self._view.by_real_state(self._learners.informed()) & checker.weighted,
            self._by_state,
        )
        return {"metrics": frames.metrics_table(self._metrics), "values": values, **own}

    def _recorder(self, position: int | None) -> str:
        return "a recorder" if position is None else self._recorders.labels[position]

    def _enter(self, row: Columns, name: str, measured: Any, owner: str) -> None:
        if name in row or name not in self._known:
            refuse_taken(name, {*row, *self._taken, *OF_CHECKPOINT}, f"{owner} returns")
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
