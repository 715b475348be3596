import attrs

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LinearTD(TraceLearner):
    """Linear TD(λ): z = ρ(γλz + x), and w moves by αδz."""

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        x, _, delta = self.terms(t)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        self.weights += self.alpha_for(x, t, t.rho) * delta * z
        self.fading = t.discount
