from typing import ClassVar

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class ScheduledController(rlsim.Controller, rlsim.ScheduledLearner):
    """A controller with `alpha` and `decay`, and without them the default step for each pair."""

    def pair(self, state: int, action: int) -> int:
        return state * int(self.q.shape[1]) + action

    def best_pair(self, state: int) -> int:
        return self.pair(state, int(self.q[state].argmax()))

    def expected(self, state: int) -> float:
        """Σₐ π(a | S) Q(S, a), where π is the policy by which it explores."""
        return self.expected_score(state, self.q[state])


@attrs.define(slots=False, kw_only=True)
class OneStepController(ScheduledController):
    """One whose target depends on the step and the table alone, and on no later choice."""

    certain_step: ClassVar[float] = 1.0
    """The least default step of a pair that has had only one outcome, and so nothing to average."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.first_outcomes = np.full((self.q.size, 2), np.inf)
        """Each pair's next state and reward: inf before its first step, and NaN once they vary."""

    def alpha_for(self, t: rlsim.Transition, table: int = 0, other: int = 0) -> float:
        """Count an update of `table` that leans on `other`, and return its step size."""
        if self.alpha is not None and self.decay is None:
            return self.alpha
        here, ahead = self.pair(t.state, t.action), self.best_pair(t.next_state)
        step = self.step_size(table * self.q.size + here, t.discount, other * self.q.size + ahead)
        if not self.adaptive:
            return step
        first, entered = self.first_outcomes[here], t.next_state if t.discount else -1
        if first[0] == np.inf:
            first[0], first[1] = entered, t.reward
        elif first[0] != entered or first[1] != t.reward:
            first[0] = np.nan
        return max(step, self.certain_step) if first[0] == entered else step
