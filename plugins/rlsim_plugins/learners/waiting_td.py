import attrs

import rlsim


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class WaitingTD(rlsim.ScheduledLearner):
    """TD(0) that takes V(S′) from a frozen copy of the values.

    V(S) moves toward R + γ·copy(S′). It is on-policy only.
    """

    one_step = True

    period: int = attrs.field(default=100, validator=attrs.validators.ge(1))
    """The number of steps between refreshes of the copy."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.frozen = self.values.copy()
        self.steps = 0

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, v = transition, self.values
        alpha = self.step_size(t.state, t.discount, t.next_state)
        v[t.state] += alpha * (t.reward + t.discount * self.frozen[t.next_state] - v[t.state])
        self.steps += 1
        if self.steps % self.period == 0:
            self.frozen = v.copy()
