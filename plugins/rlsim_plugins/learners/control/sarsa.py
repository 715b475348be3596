import attrs
import numpy as np
from attrs import validators

import rlsim
from rlsim_plugins.learners.control.base import ScheduledController

_FADED = 1e-14
"""A trace below this is dropped, so that a step's cost does not grow with the states."""


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Sarsa(ScheduledController):
    """Sarsa(λ): Q(S, A) moves toward R + γ Q(S′, A′), and earlier pairs by replacing traces."""

    lam: float = attrs.field(default=0.0, validator=[validators.ge(0), validators.le(1)])

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.z, self.steps = np.zeros(self.q.shape), np.zeros(self.q.shape)
        self.traced, self.n_traced = np.zeros((self.q.size, 2), int), 0
        self.next_action = -1

    @rlsim.hookimpl
    def choose_action(self, state: int) -> int:
        return self.next_action if self.next_action >= 0 else super().choose_action(state)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q, z = transition, self.q, self.z
        following = (
            int(q[t.next_state].argmax()) if t.terminated else super().choose_action(t.next_state)
        )
        ended = t.terminated or t.truncated
        self.next_action = -1 if ended else following
        delta = t.reward + t.discount * q[t.next_state, following] - q[t.state, t.action]
        if not z[t.state, t.action]:
            self.traced[self.n_traced, 0], self.traced[self.n_traced, 1] = t.state, t.action
            self.n_traced += 1
        here, ahead = self.pair(t.state, t.action), self.pair(t.next_state, following)
        step = self.step_size(here, t.discount, ahead, 1.0, self.lam, True)
        z[t.state, t.action], self.steps[t.state, t.action] = 1.0, step
        self.spread(delta, 0.0 if ended else t.discount * self.lam)

    def spread(self, delta: float, fading: float) -> None:
        count, self.n_traced = self.n_traced, 0
        for s, a in self.traced[:count]:
            self.q[s, a] += self.steps[s, a] * delta * self.z[s, a]
            self.z[s, a] *= fading
            if self.z[s, a] < _FADED:
                self.z[s, a] = 0.0
            else:
                self.traced[self.n_traced, 0], self.traced[self.n_traced, 1] = s, a
                self.n_traced += 1
