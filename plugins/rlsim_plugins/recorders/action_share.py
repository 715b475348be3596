from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.recorders.described import Described, of_the_stream, refuse_continuous


@attrs.define(slots=False, kw_only=True)
class ActionShare(Described):
    """`action_share`: the share of the steps from `state` that took `action`.

    It covers the steps since the last checkpoint, and needs controllers or `predict="q"`. Among
    continuous states it takes any learners, and no `state`.
    """

    spans_runs = spans_questions = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"action_share": of_the_stream(low=0, high=1)}

    state: Hashable | Sequence[Any] = None
    """A state's label. By default, every state."""
    action: Hashable | Sequence[Any] = None
    """An action's label. By default, the first action."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        states, self.column = self.places(run)
        self.has_visits, self.before = not run.problem.is_continuous, (0, 0)
        if self.has_visits:
            pairs = np.arange(run.n_values).reshape(-1, run.n_actions)[states]
            self.pairs = pairs[0, 0], pairs[-1, -1] + 1, self.column, run.n_actions

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        c = checkpoints
        if self.has_visits:
            shares, self.before = _shares(c.visits, c.restarts, *self.pairs, *self.before)
        else:
            shares, self.before = _of_steps(c.batch.action == self.column, c.stops, *self.before)
        return {"action_share": shares}

    def places(self, run: rlsim.Run) -> tuple[slice, int]:
        assert run.problem.actions is not None
        actions = rlsim.States(run.problem.actions)
        state, action = (
            tuple(x) if isinstance(x, Sequence) and not isinstance(x, str) else x
            for x in (self.state, self.action)
        )
        if action is not None and action not in actions:
            raise rlsim.unknown("action", action, actions)
        column = 0 if action is None else actions.index(action)
        if state is None:
            return slice(None), column
        row = attrs.evolve(run.states, actions=None).index(state)
        if run.problem.entries.terminal[row * len(actions) + column]:
            raise rlsim.InputError(f"the state {state!r} has no action {actions[column]!r}")
        return slice(row, row + 1), column

    def accept(self, run: rlsim.Run) -> None:
        if self.state is not None:
            refuse_continuous(run, "none is visited twice; leave out state")
        if run.predict != "q" and not run.problem.is_continuous:
            raise rlsim.InputError('it needs controllers, or predict="q"')
        if run.problem.hides_actions:
            raise rlsim.InputError("this source keeps its actions to itself")
        if self.state is not None and not run.n_states:
            raise rlsim.InputError("this source finds its states as it goes; leave out state")
        self.places(run)


def _of_steps(
    took_it: rlsim.Mask, stops: rlsim.Ints, taken_before: int, steps_before: int
) -> tuple[rlsim.Floats, tuple[int, int]]:
    """It is given, and returns, the two counts of the steps since the last checkpoint."""
    ends = np.append(stops, len(took_it))
    taken = np.diff(np.append(0, took_it.cumsum())[ends], prepend=-taken_before)
    steps = np.diff(ends, prepend=-steps_before)
    shares = taken / np.where(steps, steps, np.nan)
    return shares[:-1], (int(taken[-1]), int(steps[-1]))


@rlsim.kernel
def _shares(
    visits: rlsim.Ints,
    restarts: rlsim.Mask,
    begin: int,
    end: int,
    action: int,
    n_actions: int,
    taken_before: int,
    left_before: int,
) -> tuple[rlsim.Floats, tuple[int, int]]:
    """Over the pairs from `begin` to `end`. It also returns the last two counts."""
    shares = np.empty(len(visits))
    for k in range(len(visits)):
        taken = left = 0
        for first in range(begin, end, n_actions):
            taken += visits[k, np.uint64(first + action)]
        for pair in range(begin, end):
            left += visits[k, np.uint64(pair)]
        shares[k] = (taken - taken_before) / (left - left_before) if left > left_before else np.nan
        taken_before, left_before = (0, 0) if restarts[k] else (taken, left)
    return shares, (taken_before, left_before)
