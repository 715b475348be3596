"""The one description of a table of values: what each number is of, and how it is scored."""

import functools
from collections.abc import Hashable, Sequence
from typing import Self

import attrs
import numpy as np

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, read_only
from rlsim.core.states import States


@attrs.frozen(slots=False, kw_only=True, eq=False)
class Entries:
    """What the numbers in a table of values stand for, as `run.problem.entries` gives it.

    Each is a state, or a state with an action. Among continuous states, the probes stand for them.
    Every array has an item for each entry.
    """

    states: States
    """Their labels, with any further axis."""
    terminal: Mask
    """Those that have no value, and no row in results."""
    reachable: Mask
    """Those over which errors are measured."""
    start: Mask
    """Those with which an episode can start."""
    true_values: Floats | None = None
    """The exact values, if known."""
    true_value_errors: Floats | None = None
    """Their standard errors, where they are the means of rollouts from probes."""
    returns: Floats | None = None
    """Where probes have no true values, the return that followed each in its own episode."""
    unsupported: Mask | None = None
    """Where the truth is unknown, those to leave blank for lack of data."""
    seen_as: Array | None = None
    """For each state, the label under which learners see it, if they cannot tell some apart."""

    @property
    def width(self) -> int:
        """How many entries each state has."""
        return 1 if self.states.actions is None else len(self.states.actions)

    def by_action(
        self, actions: Array, available: Mask, taken: Mask, true_values: Floats | None
    ) -> Self:
        """With an entry for each action of each state. The arrays are shaped [state, action]."""
        terminal = self.terminal[:, None] | ~available
        return type(self)(
            states=attrs.evolve(self.states, actions=actions),
            terminal=terminal.ravel(),
            reachable=(self.reachable[:, None] & taken & ~terminal).ravel(),
            start=(self.start[:, None] & taken & ~terminal).ravel(),
            true_values=None if true_values is None else read_only(true_values.ravel()),
            seen_as=self.seen_as,
        )

    @staticmethod
    def by_learner(questions: Sequence["Entries"], n_learners: int) -> "Entries":
        """Those of some questions, with a first axis over each one's learners for what differs.

        The truth is NaN for a question that has none.
        """
        first = questions[0]
        if len(questions) == 1:
            return first

        def stacked(name: str, absent: float) -> Array | None:
            rows = [getattr(each, name) for each in questions]
            if all(row is None for row in rows):
                return None
            rows = [np.full(len(first.states), absent) if row is None else row for row in rows]
            # Learners are the last axis in memory, as they are in their tables.
            return read_only(np.column_stack(rows).repeat(n_learners, axis=1).T)

        truth, unsupported = stacked("true_values", np.nan), stacked("unsupported", False)
        return attrs.evolve(first, true_values=truth, unsupported=unsupported)

    @functools.cached_property
    def lacks_truth(self) -> Mask:
        """One flag, or one for each learner."""
        if self.true_values is None:
            return np.ones(1, bool)
        return np.atleast_1d(np.isnan(self.true_values).all(axis=-1))

    @functools.cached_property
    def places(self) -> Ints | None:
        """Where a learner's table holds each entry's estimate, unless each has its own place."""
        if self.seen_as is None:
            return None
        looks: Ints = np.array([self._looks[label] for label in self.seen_as.tolist()])
        return (looks[:, None] * self.width + np.arange(self.width)).ravel()

    @functools.cached_property
    def seen(self) -> "Entries":
        """Those of a learner's own table. If some states share a place in it, it has no truth."""
        if (places := self.places) is None:
            return self
        return Entries(
            states=States(self._looks, actions=self.states.actions),
            terminal=np.bincount(places, ~self.terminal) == 0,
            reachable=np.bincount(places, self.reachable) > 0,
            start=np.bincount(places, self.start) > 0,
        )

    def read(self, tables: Array) -> Array:
        """From a last axis over the places in a learner's table to one over these entries."""
        return tables if self.places is None else read_only(tables.take(self.places, axis=-1))

    def scored(self, chosen: Mask) -> Mask:
        """Where errors count, given the places that learners have chosen to be scored on."""
        # A shared place may also hold entries that are never reached.
        return chosen if self.places is None else self.read(chosen) & self.reachable

    def columns(self, indices: Ints) -> Columns:
        """The frame columns that name these entries."""
        columns = self.states.columns(indices)
        if self.seen_as is not None:
            columns["seen_as"] = self.seen_as[indices // self.width]
        return columns

    @functools.cached_property
    def _looks(self) -> dict[Hashable, int]:
        labels = () if self.seen_as is None else dict.fromkeys(self.seen_as.tolist())
        return {label: number for number, label in enumerate(labels)}
