import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.linear.lazy import LazyTrace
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

    @rlsim.hookimpl(specname="on_run_start")
    def choose_trace(self, run: rlsim.Run) -> None:
        """A lazy one leaves `z` and `weights` behind, so no subclass or parent may be looking."""
        is_alone = type(self) is LinearTD and not run.nested
        is_lazy = self.has_sparse_features and is_alone and self.lam > 0
        self.lazy = LazyTrace((1, len(self.weights))) if is_lazy else None
        self.needs_no_trace = self.has_sparse_features and type(self) is LinearTD and self.lam == 0

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        if self.lazy is not None:
            return self.learn_lazily(t, self.lazy)
        x, _, delta = self.terms(t)
        if self.needs_no_trace:
            return self.learn_at_once(t, x, delta)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        self.weights += self.alpha_for(x, t, t.rho) * delta * z
        self.fading = t.discount
        return None

    def learn_at_once(self, t: rlsim.Transition, x: rlsim.Floats, delta: float) -> None:
        """At λ = 0 the trace is ρx."""
        if self.alpha is not None:
            self.weights += self.alpha * delta * t.rho * x
        else:
            on = np.flatnonzero(x)
            steps = self.step_size(x, t.discount, 0.0, t.rho, among=on)
            self.weights[on] += steps * delta * t.rho * x[on]

    def learn_lazily(self, t: rlsim.Transition, z: LazyTrace) -> None:
        w, x = self.weights[None], self.features[t.state]
        delta = t.reward + z.value(w, 0, t.discount * self.features[t.next_state] - x)
        z.add(w, 0, x, 1.0)
        z.fade(w, t.rho)
        if self.alpha is not None:
            z.move(self.alpha * delta)
        else:
            live, lam = z.live[0, : z.n_live[0]], self.lam * (not t.truncated)
            steps = self.step_size(x, t.discount, lam, t.rho, among=live)
            self.weights[live] += steps * delta * z.scale * z.u[0][live]
        z.fade(w, 0.0 if t.truncated else t.discount * self.lam)

    @property
    def values(self) -> rlsim.Floats:  # type: ignore[override]
        lazy = self.lazy if hasattr(self, "lazy") else None
        weights = self.weights if lazy is None else lazy.weights(self.weights[None])[0]
        return np.asarray(self.features @ weights)
