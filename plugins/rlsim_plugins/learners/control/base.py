import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class ScheduledController(rlsim.Controller, rlsim.ScheduledLearner):
    """A controller with `alpha` and `decay`, and without them the default step for each pair."""

    def pair(self, state: int, action: int) -> int:
        return state * int(self.q.shape[1]) + action

    def expected(self, state: int) -> float:
        """Σₐ π(a | S) Q(S, a), where π is ε-greedy."""
        row, available = self.q[state], self.available[state]
        mean = np.where(available, row, 0.0).sum() / available.sum()
        return float((1 - self.epsilon) * row.max() + self.epsilon * mean)

    def rate(self, t: rlsim.Transition, next_action: int, lam: float = 0.0) -> float:
        """Count an update whose target leans on `next_action`, and return its step size."""
        here, ahead = self.pair(t.state, t.action), self.pair(t.next_state, next_action)
        return self.step_size(here, t.discount, ahead, 1.0, lam, True)
