"""A recording at one discount, as each of the order-free estimators sees it."""

import functools
from typing import Literal, Self, TypeAlias

import attrs

from rlsim.core.arrays import Ints
from rlsim.offline.equations import Equations
from rlsim.offline.recording import Recording
from rlsim.offline.support import Support
from rlsim.offline.targets import Targets

Form: TypeAlias = Literal["steps", "returns", "first returns"]
"""The targets of batch TD, and of every-visit and first-visit Monte Carlo."""


@attrs.frozen(slots=False, eq=False)
class DiscountedRecording:
    recording: Recording
    gamma: float
    _supports: dict[Form, Support] = attrs.field(factory=dict, init=False)

    def of(self, episodes: Ints) -> Self:
        return type(self)(self.recording.select(episodes), self.gamma)

    @functools.cached_property
    def steps(self) -> Targets:
        return Targets.of_steps(self.recording, self.gamma)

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
