import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.base import ScheduledController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class DoubleQ(ScheduledController):
    """Double Q-learning: of two tables, one picks the best action and the other values it.

    A coin says which is updated. Q is their mean, so it acts as on their sum.
    """

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.tables = np.stack((self.q, self.q))

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, side = transition, int(self.rng.random() < 0.5)
        own, other = self.tables[side], self.tables[1 - side]
        best = self.best_action(t.next_state, own[t.next_state])
        target = t.reward + t.discount * other[t.next_state, best]
        own[t.state, t.action] += self.rate(t, best) * (target - own[t.state, t.action])
        self.q[t.state, t.action] = (own[t.state, t.action] + other[t.state, t.action]) / 2
