import collections

import attrs

import rlsim
from rlsim_plugins.learners.returns import discounted_sum, new_watch
from rlsim_plugins.learners.weights import Evidence, has_spare_ratio, log_weights


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class NStep(rlsim.ScheduledLearner):
    """n-step TD: V(Sₜ) moves toward Rₜ₊₁ + γRₜ₊₂ + … + γⁿV(Sₜ₊ₙ).

    A state is updated once its n-th reward is seen. When an episode ends, the states still waiting
    are updated earliest first, all from the value that the last state had at that moment. Where
    the discount varies, they are also updated at a step whose discount is 0.

    Off-policy, the step size is multiplied by the product of the return's importance ratios.
    `rlsim list mc` explains why that fails for long returns.
    """

    uses_rho = True

    n: int = attrs.field(default=4, validator=attrs.validators.ge(1))
    """The number of rewards in a target. At 1 this is TD(0)."""

    @property
    def one_step(self) -> bool:  # type: ignore[override]
        return self.n == 1

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.watch, self.has_spare_ratio = new_watch(run, fades=False), has_spare_ratio(run)
        self.waiting: collections.deque[rlsim.Transition] = collections.deque()
        self.evidence = Evidence(self, len(self.values))

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, estimate = transition, self.values[transition.next_state]
        stops = self.watch is not None and t.discount == 0.0
        self.waiting.append(t._replace(rho=1.0) if stops and self.has_spare_ratio else t)
        if t.terminated or t.truncated or stops:
            while self.waiting:
                self.update_oldest(estimate)
        elif len(self.waiting) == self.n:
            self.update_oldest(estimate)

    @rlsim.hookimpl
    def on_run_end(self) -> None:
        self.evidence.refuse_if_none()

    def update_oldest(self, estimate: float) -> None:
        rewards, discount, rho = discounted_sum(self.waiting)
        log_rho = 0.0 if rho == 1 else log_weights(self.waiting)[0]
        last_state = self.waiting[-1].next_state
        state = self.waiting.popleft().state
        self.evidence.note(state, log_rho)
        alpha = self.step_size(state, discount, last_state, log_rho=log_rho)
        self.values[state] += alpha * (rewards + discount * estimate - self.values[state])

    def informed_states(self) -> rlsim.Mask:
        return self.evidence.informed
