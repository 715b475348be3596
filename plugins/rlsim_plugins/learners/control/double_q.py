import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.base import OneStepController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class DoubleQ(OneStepController):
    """Double Q-learning: of two tables, one picks the best action and the other values it.

    A coin says which is updated. Q is their mean, so it acts as on their sum.
    """

    certain_step = 0.5  # at 1, each table's stale entries would pass whole to the other

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        self.tables = np.stack((self.q, self.q))

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, side = transition, int(self.rng.random() < 0.5)
        own, other = self.tables[side], self.tables[1 - side]
        best = self.best_action(t.next_state, own[t.next_state])
        target = t.reward + t.discount * other[t.next_state, best]
        step = self.alpha_for(t, side, 1 - side)
        own[t.state, t.action] += step * (target - own[t.state, t.action])
        self.q[t.state, t.action] = (own[t.state, t.action] + other[t.state, t.action]) / 2

    def new_schedule(self, n_states: int) -> rlsim.Floats:
        """Each table counts its own updates."""
        return super().new_schedule(2 * n_states)
