import collections

import attrs

import rlsim
from rlsim_plugins.learners.returns import discounted_sum


@attrs.define(slots=False, kw_only=True)
class NStep(rlsim.ScheduledLearner):
    """n-step TD: V(Sₜ) moves toward Rₜ₊₁ + γRₜ₊₂ + … + γⁿV(Sₜ₊ₙ)."""

    uses_rho = True

    n: int = attrs.field(default=4, validator=attrs.validators.ge(1))

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.waiting: collections.deque[rlsim.Transition] = collections.deque()

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        self.waiting.append(transition)
        estimate = self.values[transition.next_state]
        if transition.terminated or transition.truncated:
            while self.waiting:
                self.update_oldest(estimate)
        elif len(self.waiting) == self.n:
            self.update_oldest(estimate)

    def update_oldest(self, estimate: float) -> None:
        rewards, discount, rho = discounted_sum(self.waiting)
        last_state = self.waiting[-1].next_state
        state = self.waiting.popleft().state
        alpha = self.step_size(state, discount, last_state, rho)
        self.values[state] += alpha * rho * (rewards + discount * estimate - self.values[state])
