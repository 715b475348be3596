from typing import Any

import attrs

import rlsim


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class VarianceTD(rlsim.Learner):
    """Learns the variance of the return, as well as its mean V.

    The variance is learned as the value of the rewards δ² under the discount γ², where δ is V's TD
    error. It is the column `variance` of `result.values`. It works off-policy if both learners do.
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
        self.values = self.of_value.values

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, v = transition, self.values
        delta = t.reward + t.discount * v[t.next_state] - v[t.state]
        self.of_variance.feed(t._replace(reward=delta * delta, discount=t.discount**2))
        self.of_value.feed(t)
        self.values = self.of_value.values

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, rlsim.Floats]:
        return {"variance": self.variance}

    @property
    def variance(self) -> rlsim.Floats:
        return self.of_variance.values

    def informed_states(self) -> rlsim.Mask:
        return self.of_value.informed_states()

    def accept(self, run: rlsim.Run) -> None:
        rlsim.Children.accept([self.value_learner, self.variance_learner], run)
