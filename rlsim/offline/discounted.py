"""A recording under a discount, as each of the order-free estimators sees it."""

import functools
from typing import Literal, Self, TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints
from rlsim.offline.equations import Equations
from rlsim.offline.recording import Recording
from rlsim.offline.support import Support
from rlsim.offline.targets import Targets

Form: TypeAlias = Literal["steps", "returns", "first returns"]
"""The targets of batch TD, and of every-visit and first-visit Monte Carlo."""
DISCOUNT = "discount"
"""The name of each step's own, among a recording's `extras`."""


@attrs.frozen(slots=False, eq=False)
class DiscountedRecording:
    recording: Recording
    gamma: float
    """The discount or, where it varies, the largest."""
    entering: Floats | None = None
    """The discount of the steps into each state, if it varies in that way."""
    _supports: dict[Form, Support] = attrs.field(factory=dict, init=False)

    def of(self, episodes: Ints) -> Self:
        return attrs.evolve(self, recording=self.recording.select(episodes))

    @property
    def discounts(self) -> Floats | None:
        """Each step's, if they vary. It is NaN where it depends on a state that is unknown."""
        if self.entering is None:
            return self.recording.extras.get(DISCOUNT)
        return np.append(self.entering, np.nan)[self.recording.destinations]

    @functools.cached_property
    def steps(self) -> Targets:
        return Targets.of_steps(self.recording, self.gamma, self.discounts)

    @functools.cached_property
    def returns(self) -> Targets:
        return self.steps.to_episode_ends(self.recording.bounds)

    def support(self, form: Form) -> Support:
        """One estimator's equations, with how far the data supports them."""
        if form not in self._supports:
            if form == "steps":
                found = Support.of_steps(Equations(self.steps), self.recording)
            else:
                targets = self.returns if form == "returns" else self.returns.first_visits()
                found = self.support("steps").of_returns(Equations(targets))
            self._supports[form] = found
        return self._supports[form]
