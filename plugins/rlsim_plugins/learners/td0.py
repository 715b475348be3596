import attrs

import rlsim


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TD0(rlsim.ScheduledLearner):
    """TD(0): V(S) moves toward R + γV(S′).

    Each step does V(S) += αρδ, where α is the step size and δ = R + γV(S′) − V(S) is the TD error.
    γ counts as 0 on a step that terminates. The importance ratio ρ is the action's chance under the
    policy over its chance under the behaviour, so it is 1 on-policy.
    """

    uses_rho = True
    one_step = True

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, v = transition, self.values
        alpha = self.step_size(t.state, t.discount, t.next_state, t.rho)
        v[t.state] += alpha * t.rho * (t.reward + t.discount * v[t.next_state] - v[t.state])
