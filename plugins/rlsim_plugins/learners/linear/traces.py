"""What the linear learners with a trace have in common."""

from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.learners.lambdas import lam_field


@attrs.define(slots=False, kw_only=True)
class TraceLearner(rlsim.ScheduledLinearLearner):
    """Keeps the trace `z`, and `fading`: its factor from the step before, or 0 if there is none."""

    uses_rho = True

    lam: float = lam_field(0.0)
    """λ, from 0 for one-step targets to 1 for whole returns."""

    @property
    def one_step(self) -> bool:  # type: ignore[override]
        return self.lam == 0

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.z, self.fading = np.zeros(len(self.weights)), 0.0

    @rlsim.hookimpl
    def on_episode_end(self) -> None:
        self.fading = 0.0

    def alpha_for(
        self,
        x: Floats,
        t: rlsim.Transition,
        weight: float,
        kept: float = 1.0,
        gradient: bool = False,
    ) -> Any:
        """α. The default allows for a trace that is cut, or of which only a share is `kept`."""
        lam = self.lam * kept * (not t.truncated)
        return self.step_size(x, t.discount, lam, weight, gradient)

    def terms(self, t: rlsim.Transition) -> tuple[Floats, Floats, Any]:
        """x, y = γx′ and δ = r + w·y − w·x."""
        x, y = self.features[t.state], t.discount * self.features[t.next_state]
        return x, y, t.reward + self.weights @ (y - x)
