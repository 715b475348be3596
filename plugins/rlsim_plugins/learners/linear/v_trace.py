import math

import attrs

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class VTrace(TraceLearner):
    """Linear V-trace: TD(λ) with clipped importance ratios.

    With the symbols of `rlsim list linear-td`, a step does::

        z = g⁻λ·min(1, ρ⁻)z + x
        w += α·min(clip, ρ)δz

    Off-policy it can diverge at any constant `alpha`.
    """

    clip: float = attrs.field(default=math.inf, validator=attrs.validators.gt(0))
    """The cap on ρ, which is 1 in the original V-trace. If any ρ exceeds it, the values learned are
    those of a policy proportional to min(clip·μ, π), where μ is the behaviour. They are still
    scored against the policy π.
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        x, _, delta = self.terms(t)
        z[:] = self.fading * self.lam * z + x
        rho, kept = min(self.clip, t.rho), min(1.0, t.rho)
        self.weights += self.alpha_for(x, t, rho, kept) * rho * delta * z
        self.fading = t.discount * kept
