from typing import Any

import attrs
import numpy as np

import rlsim


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class VarianceTD(rlsim.Learner):
    """Learns the variance of the return, as well as its mean V.

    The variance is learned as the value of the rewards δ² under the discount γ², where δ is V's TD
    error. It is the column `variance` of `result.values`. It works off-policy if both learners do.

    Among continuous states, `value_learner` must be linear or have `predict`.
    """

    value_learner: Any = "td0"
    """The learner of V."""
    variance_learner: Any = "td0"
    """The learner of the variance."""

    uses_rho = one_step = True  # each child is still checked for both

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.of_value = rlsim.Child(self, self.value_learner, run)
        self.of_variance = rlsim.Child(
            self, self.variance_learner, run, gamma=run.gamma**2, initial=0
        )
        child = self.of_value.learner
        self.is_continuous = run.problem.is_continuous
        self.is_linear = isinstance(child, rlsim.LinearLearner)
        if self.is_continuous and not (self.is_linear or hasattr(child, "predict")):
            raise rlsim.InputError(
                "variance-td needs the value of each state that it meets, so among continuous "
                "states value_learner must be linear or have predict(self, observations)"
            )

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t = transition
        value, ahead = self.values_across(t)
        delta = t.reward + t.discount * ahead - value
        self.of_variance.feed(t._replace(reward=delta * delta, discount=t.discount**2))
        self.of_value.feed(t)

    def values_across(self, t: rlsim.Transition) -> tuple[float, float]:
        """V(S) and V(S′). Among continuous states, `values` has only those of the probes."""
        if not self.is_continuous:
            v = self.of_value.values
            return v[t.state], v[t.next_state]
        child = self.of_value.learner
        if self.is_linear:
            w = child.weights
            return w @ child.features[t.state], w @ child.features[t.next_state]
        v = np.ravel(child.predict(self.observations[np.array([t.state, t.next_state])]))
        return v[0], v[1]

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, rlsim.Floats]:
        return {"variance": self.variance}

    @property
    def values(self) -> rlsim.Floats:
        return self.of_value.values if hasattr(self, "of_value") else self._initial

    @values.setter
    def values(self, table: rlsim.Floats) -> None:
        self._initial = table

    @property
    def variance(self) -> rlsim.Floats:
        return self.of_variance.values

    def informed_states(self) -> rlsim.Mask:
        return self.of_value.informed_states()

    def accept(self, run: rlsim.Run) -> None:
        rlsim.Children.accept([self.value_learner, self.variance_learner], run)
