import attrs

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LinearTrueOnline(TraceLearner):
    """True online TD(λ) with linear features.

    It is on-policy only. With the symbols of `rlsim list linear-td`, a step does::

        z = g⁻λz + α(1 − g⁻λz·x)x
        D = (w − w⁻)·x
        w += (δ + D)z − αDx

    The trace includes α, so that α may vary.
    """

    uses_rho = False

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        self.old = 0.0  # the estimate of this step's state, as it was a step ago

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, w, z = transition, self.weights, self.z
        x, _, delta = self.terms(t)
        alpha = self.alpha_for(x, t, 1.0)
        value = w @ x
        drift = value - self.old if self.fading else 0.0
        self.old = w @ self.features[t.next_state]
        z *= self.fading * self.lam
        z += alpha * (1.0 - z @ x) * x
        w += (delta + drift) * z - alpha * drift * x
        self.fading = t.discount
