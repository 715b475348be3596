import attrs
from attrs import validators

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class EmphaticTD(TraceLearner):
    """Emphatic TD(λ): linear TD that reweights states for off-policy learning.

    With the symbols of `rlsim list linear-td`, and the follow-on trace F, a step does::

        F = 1 + g⁻ρ⁻F
        z = ρ(g⁻λz + (λ + (1 − λ)F)x)
        w += αδz
    """

    one_step = False  # F is carried from step to step

    beta: float | None = attrs.field(
        default=None, validator=validators.optional([validators.ge(0), validators.le(1)])
    )
    """Replaces g⁻ in F, except where g⁻ is 0. Lower gives less variance, and 0 gives linear TD."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        self.passed_on = 0.0  # ρ⁻F

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        x, _, delta = self.terms(t)
        b = self.fading if self.beta is None else self.beta
        follow_on = 1.0 + b * self.passed_on if self.fading else 1.0
        emphasis = self.lam + (1.0 - self.lam) * follow_on
        z[:] = t.rho * (self.fading * self.lam * z + emphasis * x)
        self.weights += self.alpha_for(x, t, t.rho * emphasis) * delta * z
        self.fading, self.passed_on = t.discount, t.rho * follow_on
