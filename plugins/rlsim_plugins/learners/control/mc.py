from typing import Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.control.base import ScheduledController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class MonteCarloControl(ScheduledController):
    """On-policy Monte Carlo control: Q(S, A) moves toward the return.

    It updates at an episode's end, in time order, and `decay=1` gives the plain mean of the
    returns. A cut return is completed with Σₐ π(a|S′)Q(S′, a), where π is ε-greedy. Like `sarsa`,
    it finds the best policy for an agent that keeps exploring. See also `rlsim list q-learning`.
    """

    visit: Literal["first", "every"] = "first"
    """Which of an episode's visits to a pair count. On a task with no end, every visit does."""
    period: int = attrs.field(default=1000, validator=attrs.validators.ge(1))
    """After this many steps of one episode it learns as at a cut, to mend a policy that loops."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.pairs, self.returns = np.zeros(self.period + 1, int), np.zeros(self.period)
        self.length, self.met = 0, np.zeros(self.q.size, bool)

    @rlsim.hookimpl(specname="on_run_start")
    def choose_visits(self, run: rlsim.Run) -> None:
        """A task with no end has no episodes to be first in."""
        self.takes_every_visit = self.visit == "every" or run.problem.continuing

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, i = transition, self.length
        self.pairs[i], self.returns[i], self.length = self.pair(t.state, t.action), t.reward, i + 1
        if t.terminated or t.truncated or self.length == self.period:
            self.pairs[i + 1] = self.best_pair(t.next_state)
            self.complete(self.expected(t.next_state), t.discount)

    def bytes_needed(self, run: rlsim.Run, basis: rlsim.Basis | None) -> int:
        return 16 * self.period

    def complete(self, following: float, last_discount: float) -> None:
        discount, last = last_discount, self.length - 1
        for i in reversed(range(self.length)):
            self.returns[i] = following = self.returns[i] + discount * following
            discount = self.gamma
        for i in range(self.length):
            pair, discount = self.pairs[i], last_discount if i == last else self.gamma
            if self.takes_every_visit or not self.met[pair]:
                s, a = divmod(pair, self.q.shape[1])
                # A return rests on later choices that still change, so it ages as TD's target does.
                step = self.step_size(pair, discount, self.pairs[i + 1])
                self.q[s, a] += step * (self.returns[i] - self.q[s, a])
                self.met[pair] = True
        for i in range(self.length):
            self.met[self.pairs[i]] = False
        self.length = 0
