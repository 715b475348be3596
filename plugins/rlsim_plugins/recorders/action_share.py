from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.recorders.described import Described, of_the_stream


@attrs.define(slots=False, kw_only=True)
class ActionShare(Described):
    """`action_share`: how often `action` was taken in `state`, since the last checkpoint."""

    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"action_share": of_the_stream(low=0, high=1)}

    state: Hashable | Sequence[Any] = None
    """A label. By default, every state."""
    action: Hashable | Sequence[Any] = None
    """A label. By default, the first."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.rows, self.column = self.places(run)
        self.width, self.before = run.n_actions, np.zeros((1, 2), int)

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, float]:
        return {"action_share": self.shares(checkpoint.visits[None]).item()}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        return {"action_share": self.shares(checkpoints.visits)}

    def shares(self, visits: rlsim.Ints) -> rlsim.Floats:
        by_action = visits.reshape(len(visits), visits.shape[1] // self.width, self.width)
        counts = by_action[:, self.rows].sum(axis=1)
        totals = np.vstack([self.before, np.c_[counts[:, self.column], counts.sum(axis=1)]])
        self.before, (taken, left) = totals[-1:], np.diff(totals, axis=0).T
        shares: rlsim.Floats = taken / np.where(left, left, np.nan)
        return shares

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
        if run.predict != "q":
            raise rlsim.InputError('it needs controllers, or predict="q"')
        if self.state is not None and not run.n_states:
            raise rlsim.InputError("this source finds its states as it goes; leave out state")
        self.places(run)
