"""Records one stream, and what each of its steps changed, as any recorder could."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints
from rlsim.core.transitions import Transition
from rlsim.events import Checkpoint, Run
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Recorder
from rlsim.replays import limits
from rlsim.streams.environments import has_room

_ROUNDING = 1e-12
"""A learner that solves for its table anew moves unrelated entries by less, relatively."""


class Moment(NamedTuple):
    """A step, and the entries that it changed, with their new values."""

    step: int
    episode: int
    transition: Transition
    learners: Ints
    entries: Ints
    values: Floats


@attrs.frozen(eq=False)
class History:
    run: Run
    first: Floats
    """The tables before the first moment, shaped [learner, entry]."""
    moments: list[Moment]
    last: Checkpoint

    def tables(self) -> Iterator[Floats]:
        """The first tables, and then those after each moment. They are one array, overwritten."""
        tables = self.first.copy()
        yield tables
        for moment in self.moments:
            tables[moment.learners, moment.entries] = moment.values
            yield tables


@attrs.define(slots=False, kw_only=True)
class HistoryRecorder(Recorder):
    skip: int
    """The episodes or steps that pass before it starts to record."""
    most_changes: int
    keep: Callable[[History], None]

    @hookimpl
    def on_run_start(self, run: Run) -> None:
        self.run, self.first = run, run.values
        self.before = self.now = self.first
        self.moments: list[Moment] = []
        self.counts = {"step": 0, "episode": 0}
        self.changes = 0
        self.finds_states = has_room(run.problem)

    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        counts, unit = self.counts, self.run.budget.unit
        done, episode = counts[unit], counts["episode"] + 1
        counts["step"] += 1
        counts["episode"] += transition.terminated or transition.truncated
        if done >= self.skip:
            self.before = self.now
            self._record(counts["step"], episode, transition, self.run.values)
            self._refuse_excess(done)
        elif counts[unit] == self.skip:
            self.first = self.now = self.run.values

    @hookimpl
    def on_checkpoint(self, checkpoint: Checkpoint) -> None:
        """What a learner changes in its own `on_checkpoint` belongs to the step before."""
        self.last = checkpoint
        if not self.moments:
            self.first = self.now = checkpoint.values
            return
        moment = self.moments.pop()
        self.changes -= len(moment.entries)
        self._record(moment.step, moment.episode, moment.transition, checkpoint.values)

    @hookimpl
    def on_run_end(self) -> None:
        self.keep(History(self.run, self.first, self.moments, self.last))

    def _record(self, step: int, episode: int, transition: Transition, tables: Floats) -> None:
        changed = ~np.isclose(tables, self.before, _ROUNDING, 0.0, equal_nan=True)
        if self.finds_states:  # its spare rows are no states yet, so their changes are not shown
            changed &= self.run.problem.entries.reachable
        self.now = np.where(changed, tables, self.before)
        learners, entries = changed.nonzero()
        self.moments.append(Moment(step, episode, transition, learners, entries, tables[changed]))
        self.changes += len(entries)

    def _refuse_excess(self, fitting: int) -> None:
        budget = self.run.budget
        # A final cut adds changes, so counting them would refuse the length that we advise.
        is_last = self.counts[budget.unit] == budget.total and budget.unit == "step"
        if len(self.moments) > limits.MOST_STEPS:
            limit = f"{limits.MOST_STEPS:,} steps"
        elif self.changes > self.most_changes and not is_last:
            is_shared = self.most_changes < limits.MOST_CHANGES
            limit = f"{self.most_changes:,} changes of entries{' for each controller' * is_shared}"
        else:
            return
        steps = range(self.moments[0].step - 1, self.moments[-1].step - 1)
        raise limits.passed(limit, budget, self.skip, fitting, steps)
