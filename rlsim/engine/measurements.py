"""Collects the columns and tables that one run's learners and recorders return."""

import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from rlsim.core.arrays import Array, Columns, Floats, read_only
from rlsim.core.columns import (
    OF_CHECKPOINT,
    OF_RUN,
    STUCK,
    TOTALS,
    refuse_alike_as_files,
    refuse_taken,
)
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import frames, origins
from rlsim.engine.dispatch import Dispatcher
from rlsim.engine.divergence import Divergence
from rlsim.engine.learners import Learners
from rlsim.engine.origins import Origin
from rlsim.engine.returned import checked_tables, tagged
from rlsim.engine.totals import Totals
from rlsim.events import Checkpoint, Checkpoints, Run
from rlsim.streams.checker import Block, StreamChecker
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
        entries = run.problem.entries
        truth = entries.true_values
        self._truth = None if truth is None else read_only(truth)
        scored = view.by_real_state(learners.scored())
        if run.problem.seen_as is not None:  # a look may hold states that are never reached
            scored = scored & entries.reachable
        self._scored = read_only(scored)
        self._values = run.values
        self._divergence = Divergence(entries, self._values)
        self._episodes: list[int] = []
        self._steps: list[int] = []
        self._metrics: list[Columns] = []
        self._known: set[str] = set()
        self._by_state: Columns = {}
        self._totals = Totals() if learners.shares_stream and not run.problem.data else None
        self._owners: dict[str, int | None] = {}
        """For each of the recorders' metrics, the position of the recorder."""

    def take_steps(self, batch: Transitions) -> None:
        if self._totals:
            self._totals.add(batch)

    def take_checkpoint(self, block: Block) -> None:
        """Measure the tables as they are now, at the end of a block with one checkpoint."""
        columns: Columns = {}
        for (name, by_state), column in self._learners.reports().items():
            if by_state:
                refuse_taken(name, self._taken, "a learner returns")
                self._by_state[name] = self._view.by_real_state(column)
            else:
                self._enter(columns, name, column[None], "a learner")
        values, visits = self._run.values, read_only(block.visits[0])
        episode, step = block.episode.item(), block.step.item()
        event = Checkpoint(values, self._truth, episode, step, visits, self._scored)
        for owner, name, measured in self._ask("on_checkpoint", event):
            column = np.array([np.nan if measured is None else measured])
            if column.shape[1:] not in ((), (len(values),)):
                raise InputError(
                    f"{owner}: the column {name!r} must be a scalar or one value for each of the "
                    f"{len(values)} learners, not shaped {column.shape[1:]}"
                )
            self._enter(columns, name, column, owner)
        self._keep(block, values[None], columns)

    def take_block(self, block: Block, values: Floats) -> None:
        """Measure tables that are shaped [checkpoint, learner, state]."""
        values = self._view.by_real_state(values)
        stops, episode, step, visits = map(
            read_only, (block.stops, block.episode, block.step, block.visits)
        )
        event = Checkpoints(
            block.batch, stops, values, self._truth, episode, step, visits, self._scored
        )
        self._recorders.step += len(block.batch)
        columns: Columns = {}
        for owner, name, measured in self._ask("on_checkpoints", event):
            column = np.array(measured)
            if column.shape not in (values.shape[:1], values.shape[:2]):
                raise InputError(
                    f"{owner}: on_checkpoints must shape the column {name!r} [checkpoint] or "
                    f"[checkpoint, learner], here {values.shape[:2]}, not {column.shape}"
                )
            self._enter(columns, name, column, owner)
        if len(stops):
            self._keep(block, values, columns)

    def finish(self, checker: StreamChecker) -> tuple[dict[str, Columns], list[Origin]]:
        """End the run for the learners and then the recorders, and return all its tables."""
        own = self._learners.finish()
        given = self._learners.origins()
        for position, returned in self._recorders.call("on_run_end", self._run):
            owner = self._recorder(position)
            for name, table in checked_tables(returned, owner).items():
                if not (self._learners.shares_stream or "learner" in table):
                    table = tagged(table, "learner", 0)
                if own.setdefault(name, table) is not table:
                    raise InputError(f"{owner} cannot name its table {name!r}: another plugin does")
                given.append(origins.of_recorder(name, position, origins.schema_of(table)))
        refuse_alike_as_files(own)
        for name, table in own.items():
            taken = self._taken if "learner" in table else OF_RUN
            for column in table:
                if column != "learner":
                    refuse_taken(column, taken, f"the table {name!r} has")
        values = frames.values_table(
            self._run.problem.entries,
            self._values,
            self._visits,
            self._scored,
            lambda: self._view.by_real_state(self._learners.informed()) & checker.weighted,
            self._by_state,
        )
        metrics = frames.metrics_table(self._episodes, self._steps, self._metrics)
        for name, position in self._owners.items():
            if name in metrics:
                given.append(
                    origins.of_recorder("metrics", position, ((name, metrics[name].dtype.str),))
                )
        if self._totals:
            own = {TOTALS: self._totals.table(), **own}
        return {"metrics": metrics, "values": values, **own}, given

    def _recorder(self, position: int | None) -> str:
        return "a recorder" if position is None else self._recorders.labels[position]

    def _ask(self, hook: str, event: object) -> Iterator[tuple[str, str, Any]]:
        """Each column that the recorders return, after its owner and its name."""
        for position, measured in self._recorders.call(hook, event):
            owner = self._recorder(position)
            if type(measured) is not dict and not isinstance(measured, Mapping):
                raise InputError(f"{owner}: {hook} must return {{column: values}}")
            for name, column in measured.items():
                self._owners[name] = position
                yield owner, name, column

    def _enter(self, columns: Columns, name: str, column: Array, owner: str) -> None:
        if name in columns or name not in self._known:
            refuse_taken(name, {*columns, *self._taken, *OF_CHECKPOINT}, f"{owner} returns")
            self._known.add(name)
        if column.ndim == 1:
            column = column[:, None].repeat(len(self._values), axis=1)
        columns[name] = column if column.dtype.kind in "biuf" else _numbers_or_objects(column)

    def _keep(self, block: Block, values: Floats, columns: Columns) -> None:
        self._values, self._visits = values[-1], block.visits[-1]
        self._episodes += block.episode.tolist()
        self._steps += block.step.tolist()
        flags: Columns = {"diverged": self._divergence.judge(values, block)}
        if block.is_stuck:
            flags[STUCK] = np.ones(values.shape[:2])
        self._metrics.append(flags | columns)


def _numbers_or_objects(column: Array) -> Array:
    """Among numbers, None is a blank."""
    are_numbers = all(each is None or isinstance(each, numbers.Real) for each in column.flat)
    return column.astype(float if are_numbers else object)
