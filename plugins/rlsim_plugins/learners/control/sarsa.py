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
    """Sarsa(λ): Q(S, A) moves toward R + γQ(S′, A′), where A′ is the next action.

    A pair is updated during the next step, once A′ is known, so the rule follows a subclass's own
    `choose_action`. When an episode is cut, it draws an A′ that it does not take.

    It finds the best policy for an agent that keeps exploring. On `cliff` it stays away from the
    edge, and takes 15 or 17 steps in place of 13. See also `rlsim list q-learning`.
    """

    lam: float = lam_field(0.0)
    """Above 0, earlier pairs move too, by replacing traces that are cleared when an episode ends.

    With λ and γ both 1, each step lowers all the pairs of a loop alike, so a run can loop for ever.
    It is then marked as stuck.
    """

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
