"""Records a stream, as one question has it, and what each step changed, as any recorder could."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints
from rlsim.core.transitions import Transition
from rlsim.events import Checkpoint, Run
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Recorder
from rlsim.replays import limits
from rlsim.specs.sweeps import as_specs
from rlsim.streams.environments import has_room

_ROUNDING = 1e-12
"""A learner that solves for its table anew moves unrelated entries by less, relatively."""


class Moment(NamedTuple):
    """A step, and the entries that it changed, with their new values."""

    step: int
    episode: int
    transition: Transition
    largest_return: float
    """In size, of the run so far. It is one of the scales by which divergence is judged."""
    learners: Ints
    entries: Ints
    values: Floats


@attrs.frozen(eq=False, slots=False)
class History:
    run: Run
    initial: Floats
    """The tables at the start of the run."""
    first: Floats
    """The tables before the first moment, shaped [learner, entry]."""
    moments: list[Moment]
    last: Checkpoint
    opens_mid_episode: bool

    def tables(self) -> Iterator[Floats]:
        """The first tables, and then those after each moment. They are one array, overwritten."""
        tables = self.first.copy()
        yield tables
        for moment in self.moments:
            tables[moment.learners, moment.entries] = moment.values
            yield tables

    @functools.cached_property
    def errors(self) -> Floats | None:
        """The `rmse` of each of `tables`, shaped [step, learner], if the truth is known."""
        if self.last.true_values is None:
            return None
        return np.array([self.errors_of(tables) for tables in self.tables()])

    def errors_of(self, tables: Floats) -> Floats:
        errors: Floats = self._rmse.errors(tables[None], self.last.true_values, self.last.scored)[0]
        return errors

    @functools.cached_property
    def _rmse(self) -> Any:
        return as_specs("rmse", Recorder)[0].build()


@attrs.define(slots=False, kw_only=True)
class HistoryRecorder(Recorder):
    skip: int
    """The episodes or steps that pass before it starts to record."""
    most_changes: int
    keep: Callable[[History], None]

    @hookimpl
    def on_run_start(self, run: Run) -> None:
        self.run, self.initial = run, run.values
        self.first = self.before = self.now = self.initial
        self.moments: list[Moment] = []
        self.counts = {"step": 0, "episode": 0}
        self.changes = 0
        self.gain = self.largest_return = 0.0
        self.opens_mid_episode = False
        self.finds_states = has_room(run.problem)

    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        counts, unit = self.counts, self.run.budget.unit
        done, episode = counts[unit], counts["episode"] + 1
        has_ended = transition.terminated or transition.truncated
        counts["step"] += 1
        counts["episode"] += has_ended
        gain = self.run.gamma * self.gain + transition.reward
        self.gain = 0.0 if has_ended else gain
        self.largest_return = max(self.largest_return, abs(gain))
        if done >= self.skip:
            self.before = self.now
            self._record(counts["step"], episode, transition, self.run.values)
            self._refuse_excess(done)
        elif counts[unit] == self.skip:
            self.first = self.now = self.run.values
            self.opens_mid_episode = not has_ended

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
        tables = self.initial, self.first
        self.keep(History(self.run, *tables, self.moments, self.last, self.opens_mid_episode))

    def _record(self, step: int, episode: int, transition: Transition, tables: Floats) -> None:
        changed = ~np.isclose(tables, self.before, _ROUNDING, 0.0, equal_nan=True)
        if self.finds_states:  # its spare rows are no states yet, so their changes are not shown
            changed &= self.run.problem.entries.reachable
        self.now = np.where(changed, tables, self.before)
        learners, entries = changed.nonzero()
        changes = learners, entries, tables[changed]
        self.moments.append(Moment(step, episode, transition, self.largest_return, *changes))
        self.changes += len(entries)

    def _refuse_excess(self, fitting: int) -> None:
        budget = self.run.budget
        # A final cut adds changes, so counting them would refuse the length that we advise.
        is_last = self.counts[budget.unit] == budget.total and budget.unit == "step"
        if len(self.moments) > limits.MOST_STEPS:
            limit = f"{limits.MOST_STEPS:,} steps"
        elif self.changes > self.most_changes and not is_last:
            is_shared = self.most_changes < limits.MOST_CHANGES
            each = f" for each {'controller' if self.run.is_control else 'question'}" * is_shared
            limit = f"{self.most_changes:,} changes of entries{each}"
        else:
            return
        steps = range(self.moments[0].step - 1, self.moments[-1].step - 1)
        raise limits.passed(limit, budget, self.skip, fitting, steps)
