from typing import Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.base import ScheduledController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class MonteCarloControl(ScheduledController):
    """On-policy Monte Carlo control: at an episode's end, Q(S, A) moves toward the return."""

    visit: Literal["first", "every"] = "first"
    window: int = attrs.field(default=10_000, validator=attrs.validators.ge(1))
    """After so many steps it learns as at a cut, or a policy that loops would never be mended."""
    c: float = 1.0

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.states, self.actions = np.zeros(self.window, int), np.zeros(self.window, int)
        self.returns, self.length = np.zeros(self.window), 0
        self.met = np.zeros(self.q.shape, bool)
        self.n = np.zeros(self.q.shape)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, i = transition, self.length
        self.states[i], self.actions[i], self.returns[i] = t.state, t.action, t.reward
        self.length += 1
        if t.terminated or t.truncated or self.length == self.window:
            self.complete(0.0 if t.terminated else self.expected(t.next_state))

    def complete(self, following: float) -> None:
        for i in reversed(range(self.length)):
            self.returns[i] = following = self.returns[i] + self.gamma * following
        for i in range(self.length):
            s, a = self.states[i], self.actions[i]
            if self.visit == "every" or not self.met[s, a]:
                self.met[s, a] = True
                self.n[s, a] += 1
                self.q[s, a] += (
                    self.c / (self.c + self.n[s, a] - 1) * (self.returns[i] - self.q[s, a])
                )
        for i in range(self.length):
            self.met[self.states[i], self.actions[i]] = False
        self.length = 0
