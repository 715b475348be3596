import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.base import ScheduledController
from rlsim_plugins.learners.lambdas import lam_field

_FADED = 1e-14
"""A trace below this is dropped, so that a step's cost does not grow with the states."""


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Sarsa(ScheduledController):
    """Sarsa(λ): Q(S, A) moves toward R + γ Q(S′, A′), and earlier pairs by replacing traces.

    A step waits for the next one to show A′, so the rule holds however actions are chosen.
    """

    lam: float = lam_field(0.0)

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.z, self.alphas = np.zeros(self.q.shape), np.zeros(self.q.shape)
        self.traced, self.n_traced = np.zeros((self.q.size, 2), int), 0
        self.waiting: rlsim.Transition | None = None

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t = transition
        if self.waiting is not None:
            self.update(self.waiting, t.action, self.gamma * self.lam)
        self.waiting = None if t.terminated or t.truncated else t
        if t.terminated:
            self.update(t, int(self.q[t.next_state].argmax()), 0.0)  # any action that it has
        elif t.truncated:
            self.update(t, self.choose_action(t.next_state), 0.0)

    def update(self, t: rlsim.Transition, next_action: int, fading: float) -> None:
        q, z = self.q, self.z
        delta = t.reward + t.discount * q[t.next_state, next_action] - q[t.state, t.action]
        is_traced = bool(z[t.state, t.action])
        if not is_traced:
            self.traced[self.n_traced, 0], self.traced[self.n_traced, 1] = t.state, t.action
            self.n_traced += 1
        here, ahead = self.pair(t.state, t.action), self.pair(t.next_state, next_action)
        step = self.step_size(
            here, t.discount, ahead, lam=self.lam, replacing=is_traced, kept=1.0 - t.truncated
        )
        self.alphas[t.state, t.action] = step
        z[t.state, t.action], count, self.n_traced = 1.0, self.n_traced, 0
        for s, a in self.traced[:count]:
            q[s, a] += self.alphas[s, a] * delta * z[s, a]
            z[s, a] = z[s, a] * fading if z[s, a] * fading >= _FADED else 0.0
            if z[s, a]:
                self.traced[self.n_traced, 0], self.traced[self.n_traced, 1] = s, a
                self.n_traced += 1
