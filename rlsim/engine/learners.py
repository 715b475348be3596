"""One run's learners, whichever way each group of them is played."""

import copy
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Columns, Floats, Ints, Mask
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import origins
from rlsim.engine.dispatch import Dispatcher, blame
from rlsim.engine.groups import Group
from rlsim.engine.initial import initial_table
from rlsim.engine.origins import FLOAT, Origin, Schema
from rlsim.engine.returned import checked_tables, joined, tagged
from rlsim.engine.weights import Weights
from rlsim.events import Run
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs import identity
from rlsim.specs.spec import Spec


class Learners:
    """Arrays that it returns have a row for each learner.

    `initial` gives a learner's first table, or None to leave that to its parameter. `seeds` gives
    the seeds of the learner in a row, if they are not to come from its own identity.
    """

    shares_stream = True
    """False where they make the stream themselves, so that what is measured of it is theirs."""

    def __init__(
        self,
        groups: Sequence[Group],
        run: Run,
        initial: Callable[[Spec[Learner]], Any] | None = None,
        seeds: Callable[[int], np.random.SeedSequence] | None = None,
        in_blocks: bool = False,
    ) -> None:
        self._run, self._initial, self._seeds = run, initial, seeds
        self._groups = groups = [copy.copy(group) for group in groups]
        self.linear = Weights(run, {row: b for group in groups for row, b in group.bases.items()})
        self._reported: dict[int, dict[tuple[str, bool], None]] = {}
        self._returned: list[tuple[str, int, Schema]] = []
        for group in groups:
            group.start(run, self._equip)
        self.instances = [each for group in groups for each in group.instances]
        self._shares = [each for group in groups for each in group.shares]
        labels = [each for group in groups for each in group.labels]
        self._hooks = Dispatcher(self.instances, labels, run.index)

        # Tables are gathered side by side, group after group, and then put in order of rows.
        rows = [row for group in groups for row in group.rows]
        edges = itertools.accumulate((len(group.rows) for group in groups), initial=0)
        columns = itertools.starmap(slice, itertools.pairwise(edges))
        self._placed = list(zip(groups, columns, strict=True))
        self._order = None if rows == sorted(rows) else np.argsort(rows)
        self._shape = len(rows), run.n_values

        self._by_block = [each for each in self._placed if in_blocks and each[0].takes_blocks]
        self._by_hook = [each for each in self._placed if not (in_blocks and each[0].takes_blocks)]
        steppers = [group.stepper for group, _ in self._by_hook]
        self.steps = Dispatcher(steppers, [g.labels[0] for g, _ in self._by_hook], run.index)
        """Takes the stream, unless the run is `in_blocks`; then `learn_block` does."""

    def start(self) -> None:
        self._call("on_run_start", self._run)
        for group in self._groups:
            group.after_start()

    def learn_block(self, batch: Transitions, stops: Ints) -> Floats:
        """Learn from a batch. Return the tables at its stops, shaped [stop, learner, state]."""
        out = np.empty((len(stops), self._shape[1], self._shape[0]))
        first, last = self.steps.step, self.steps.step + len(batch)
        for group, columns in self._by_block:
            try:
                group.learn_block(batch, stops, out[:, :, columns])
            except Exception as error:
                blame(error, group.labels[0], self._run.index, f"steps {first + 1} to {last}")
                raise
        if self._by_hook:
            for k, (begin, end) in enumerate(itertools.pairwise([0, *stops.tolist(), len(batch)])):
                if begin < end:
                    self.steps.feed(batch[begin:end])
                for group, columns in self._by_hook if k < len(stops) else ():
                    group.write_values(out[k, :, columns])
        self.steps.step = last
        if self._order is not None:
            out = out.take(self._order, axis=2)
        out.setflags(write=False)
        return out.transpose(0, 2, 1)

    def values(self) -> Floats:
        """A read-only copy of every table as it is now, shaped [learner, state]."""
        tables = np.empty(self._shape)
        for group, columns in self._placed:
            group.write_values(tables[columns].T)
        if self._order is not None:
            tables = tables[self._order]
        tables.setflags(write=False)
        return tables

    def scored(self) -> Mask:
        """Shaped [learner, state]: where each learner's error is measured."""
        masks = np.empty(self._shape, bool)
        for spec, rows in self._shares:
            masks[rows] = spec.prototype.scored_states(self._run)
        return masks

    def informed(self) -> Mask:
        """Shaped [learner, state]: where the data has told each something. Ask after `finish`."""
        masks = np.empty(self._shape, bool)
        for (_, rows), instance in zip(self._shares, self.instances, strict=True):
            masks[rows] = instance.informed_states()
        return masks

    def reports(self) -> dict[tuple[str, bool], Floats]:
        """Their columns at a checkpoint, by name and by whether there is a value for each state."""
        columns: dict[tuple[str, bool], Floats] = {}
        if not self._hooks.subscribed["on_checkpoint"]:
            return columns
        for position, report in self._call("on_checkpoint", None):
            spec, rows = self._shares[position or 0]
            own = self._reported.setdefault(position or 0, {})
            try:
                for name, reported in report.items():
                    reported = self._flat(reported)
                    by_state = np.ndim(reported) > (not isinstance(rows, int))
                    if (name, by_state) not in columns:
                        columns[name, by_state] = np.full(self._shape[: 1 + by_state], np.nan)
                    columns[name, by_state][rows] = np.transpose(reported)
                    own[name, by_state] = None
            except (AttributeError, TypeError, ValueError):
                raise InputError(
                    f"{spec.label}: on_checkpoint must return "
                    "{column: a number, or one number for each state}"
                ) from None
        return columns

    def _flat(self, reported: Any) -> Any:
        return reported

    def finish(self) -> dict[str, Columns]:
        """End the run for each learner's children, then for the learners. Return their tables."""
        returns = [
            (rows, children.finish())
            for (_, rows), instance in zip(self._shares, self.instances, strict=True)
            for children in vars(instance).get("_rlsim_children", ())
        ]
        for position, returned in self._call("on_run_end", self._run):
            if position is None:
                raise InputError(
                    "a learner's wrapper of on_run_end hides whose tables are whose; "
                    "make it a plain hook"
                )
            spec, rows = self._shares[position]
            lanes = None if isinstance(rows, int) else len(rows)
            returns.append((rows, checked_tables(returned, spec.label, lanes)))
        owned = [
            (row, name, tagged(table, "learner", row, lane))
            for rows, tables in returns
            for name, table in tables.items()
            for lane, row in enumerate(np.ravel(rows))
        ]
        owned.sort(key=operator.itemgetter(0))
        self._returned = [(name, int(row), origins.schema_of(t)[1:]) for row, name, t in owned]
        return joined([*self.linear.tables(), *(each[1:] for each in owned)])

    def origins(self) -> list[Origin]:
        """Of all the columns that the learners gave. Ask after `finish`."""
        given = self.linear.schemas()
        for position, names in self._reported.items():
            for table, by_state in (("metrics", False), ("values", True)):
                if columns := tuple((name, FLOAT) for name, each in names if each == by_state):
                    rows = np.ravel(self._shares[position][1]).tolist()
                    given += [(table, row, columns) for row in rows]
        return origins.of_learners([*given, *self._returned])

    def _call(self, hook: str, event: object) -> list[tuple[int | None, Any]]:
        for group in self._groups:
            try:
                group.before_hook(hook)
            except Exception as error:
                blame(error, group.labels[0], self._run.index, f"step {self.steps.step}")
                raise
        self._hooks.step = self.steps.step
        return self._hooks.call(hook, event)

    def _equip(self, instance: Any, spec: Spec[Learner], row: int, values: Floats) -> None:
        run = self._run
        first = self._initial(spec) if self._initial else None
        states = run.problem.entries.states
        values.T[:] = initial_table(spec.prototype.initial, states) if first is None else first
        try:
            instance.gamma, instance._rlsim_initial = run.gamma, values
        except attrs.exceptions.FrozenInstanceError:
            raise InputError(
                f"{spec.label} is frozen, so cannot learn; use @attrs.define"
            ) from None
        instance.seed_sequence = (
            functools.partial(self._seeds, row)
            if self._seeds
            else functools.partial(_own_seeds, spec, run)
        )
        self._hand_table(instance, spec, row, values, first)

    def _hand_table(
        self, instance: Any, spec: Spec[Any], row: int, values: Floats, first: Any
    ) -> None:
        if isinstance(instance, LinearLearner):
            self.linear.equip(instance, spec, row, values, first)
        else:
            instance.values = values


def _own_seeds(spec: Spec[Learner], run: Run) -> np.random.SeedSequence:
    return run.seed_sequence(1, identity.seed_key(spec))
