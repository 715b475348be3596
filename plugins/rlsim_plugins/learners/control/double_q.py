import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.base import OneStepController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class DoubleQ(OneStepController):
    """Double Q-learning: one table picks the best action, and another values it.

    On each step a coin says which table is Q₁, and Q₁(S, A) moves toward R + γQ₂(S′, argmaxₐ Q₁(S′,
    a)). It acts on the mean of the two, and reports that as Q.

    It underrates actions that it seldom tries, so it may keep a poor path for thousands of
    episodes. See also `rlsim list q-learning`.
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
