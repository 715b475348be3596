import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.q_learning import QLearning


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class DynaQ(QLearning):
    """Dyna-Q: Q-learning, with extra updates from remembered outcomes.

    An extra update draws a state that it has seen and an action tried there, and uses that pair's
    latest outcome. It remembers only one, so it suits deterministic tasks best. See also
    `rlsim list q-learning`.
    """

    planning: int = attrs.field(default=10, validator=attrs.validators.ge(0))
    """The number of extra updates after each step."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        n_states, shape = len(self.q), self.q.shape
        self.seen, self.n_seen = np.zeros(n_states, int), 0
        self.tried, self.n_tried = np.zeros(shape, int), np.zeros(n_states, int)
        self.next_states, self.rewards = np.full(shape, -1), np.zeros(shape)
        self.discounts = np.zeros(shape)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        super().on_transition(transition)
        self.remember(transition)
        for _ in range(self.planning):
            s = int(self.seen[int(self.rng.random() * self.n_seen)])
            a = int(self.tried[s, int(self.rng.random() * self.n_tried[s])])
            outcome = self.rewards[s, a], int(self.next_states[s, a]), self.discounts[s, a]
            super().on_transition(rlsim.Transition(s, a, *outcome, False, False, 1.0))

    def remember(self, t: rlsim.Transition) -> None:
        s, a = t.state, t.action
        if not self.n_tried[s]:
            self.seen[self.n_seen] = s
            self.n_seen += 1
        if self.next_states[s, a] < 0:
            self.tried[s, self.n_tried[s]] = a
            self.n_tried[s] += 1
        self.rewards[s, a], self.discounts[s, a] = t.reward, t.discount
        self.next_states[s, a] = t.next_state
