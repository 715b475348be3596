"""The base class of controllers whose action values are features times weights."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from rlsim.core.arrays import Floats, read_only
from rlsim.core.errors import InputError
from rlsim.learning.controller import Controller
from rlsim.plugin import Labelled, LinearLearner


@attrs.define(slots=False, kw_only=True)
class LinearController(Controller, LinearLearner):
    """The base class of controllers that have a row of weights for each action.

    It takes the features of an `rlsim.LinearLearner`, on finite or continuous states, and explores
    as an `rlsim.Controller` does. It has no `q`. This is Q-learning::

        t, x = transition, self.features[transition.state]
        target = t.reward + t.discount * self.action_values(t.next_state).max()
        self.weights[t.action] += self.alpha * (target - self.weights[t.action] @ x) * x

    The final weights are in `result.tables["weights"]`. `rlsim new linear-controller NAME` starts
    one.
    """

    # A sequence of anything, so that a list of rows is one setting and not a sweep.
    initial_weights: float | Sequence[Any] | Labelled | None = None
    """The first weights, shaped [action, feature], or those of one action for them all. A Series by
    action and feature, or a mapping by feature, has 0 for the rest. To go on from an earlier run,
    give one learner's rows of `result.tables["weights"]`. By default they follow from `initial`.
    """

    if TYPE_CHECKING:
        weights: Floats = attrs.field(init=False)
        """The weights, shaped [action, feature]."""
    else:

        @property
        def values(self) -> Floats:
            return read_only((self.features @ self.weights.T).ravel())

        @values.setter
        def values(self, table: Floats) -> None:
            raise AttributeError("a linear controller's values are read-only; change self.weights")

        @property
        def q(self) -> Floats:
            raise InputError("a linear controller has no q; call self.action_values(state)")

    def action_values(self, state: int) -> Floats:
        """Return the value of each action, which is −∞ where the state lacks it."""
        return np.where(self.available[state], self.weights @ self.features[state], -np.inf)

    def _scores(self, state: int) -> Floats:
        return self.action_values(state)
