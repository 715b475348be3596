import math

import attrs

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class VTrace(TraceLearner):
    """V-trace: z = γλ·min(1, ρ⁻)z + x, and w moves by α·min(clip, ρ)δz."""

    clip: float = attrs.field(default=math.inf, validator=attrs.validators.gt(0))
    """Below the largest ρ, it evaluates another policy: one proportional to min(clip·μ, π)."""

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        x, _, delta = self.terms(t)
        z[:] = self.fading * self.lam * z + x
        rho, kept = min(self.clip, t.rho), min(1.0, t.rho)
        self.weights += self.alpha_for(x, t, rho, kept) * rho * delta * z
        self.fading = t.discount * kept
