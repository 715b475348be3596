import attrs

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LinearTD(TraceLearner):
    """Linear TD(λ): values are features times weights, learned by TD.

    A step does::

        z = ρ(g⁻λz + x)
        w += αδz

    Off-policy it can diverge at any constant `alpha`, as it does on `baird`. Give `alpha` to study
    this, since the default steps differ by feature and so change which problems diverge.

    The linear learners share these symbols:

    - w is the weights, z the trace, α the step size and r the reward.
    - x and x′ are the features of the step's state and of its next state.
    - g is the step's discount: γ, or 0 if it terminates. ρ is its importance ratio, 1 on-policy.
    - y = g·x′, and δ = r + w·y − w·x is the TD error.
    - ⁻ marks a value from the step before. g⁻ is 0 on an episode's first step.
    - h is the second weights of `tdc`, `tdrc`, `gtd2` and `htd`, with the step size ηα. They start
      at 0 and outlive episodes. Both changes in a step are worked out from the old w and h.

    All but `linear-mc` and `linear-true-online` work off-policy. Their rules follow Sutton and
    Barto's "Reinforcement Learning: An Introduction", Ghiassian et al. (2020) and Ghiassian and
    Sutton (2021).
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        x, _, delta = self.terms(t)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        self.weights += self.alpha_for(x, t, t.rho) * delta * z
        self.fading = t.discount
