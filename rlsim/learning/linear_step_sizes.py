"""The step sizes of linear learners: a constant, or by default one for each feature."""

import functools
from typing import Any

import attrs
import numpy as np
from attrs import validators

from rlsim.core.arrays import Floats, Ints
from rlsim.plugin import LinearLearner

_STEPS, _LEAKS, _HEAVIEST, _MEAN_LAM, _LONGEST = range(5)


@attrs.define(slots=False, kw_only=True)
class ScheduledLinearLearner(LinearLearner):
    """A linear learner with the parameter `alpha`, and default step sizes.

    Subclass it, and call `step_size` once for each update. This is linear TD(0), for a transition
    `t` with the features `x` and the TD error `delta`::

        self.weights += self.step_size(x, t.discount) * delta * x
    """

    alpha: float | None = attrs.field(default=None, validator=validators.optional(validators.ge(0)))
    """A constant step size α. Without it, each feature has its own falling step, which does not
    depend on the feature's unit: see the manual's page on step sizes.
    """

    def step_size(
        self,
        x: Floats,
        discount: float,
        lam: float = 0.0,
        weight: float = 1.0,
        gradient: bool = False,
        among: Ints | None = None,
    ) -> Any:
        """Count an update, and return `alpha`, or else an array with each feature's step.

        The manual's page on step sizes gives the formula.

        Args:
            x: The features of the state being updated.
            discount: The target's factor on the estimate that it bootstraps from.
            lam: The factor by which the trace fades, beside the discount. Give 0 at a cut.
            weight: How many times the update counts, such as its importance ratio.
            gradient: Whether the rule follows a gradient of the Bellman error. Such a rule
                overshoots sooner and settles later, so it gets `8 m` and `c**1.5`.
            among: The places of the features whose steps to return, if not all. The time that it
                takes then follows the features that are on.
        """
        if self.alpha is not None:
            return self.alpha
        seen, counts = self._stream_so_far, self._counts
        seen[_STEPS] += 1.0
        seen[_LEAKS] += 1.0 - discount
        seen[_HEAVIEST] = max(seen[_HEAVIEST], weight)
        seen[_MEAN_LAM] += (lam - seen[_MEAN_LAM]) / seen[_STEPS]
        if among is None:
            before, per_square = counts, self._per_square
        else:
            on = np.flatnonzero(x)
            squares, before, per_square = np.square(x[on]), counts[among], self._per_square[among]
        if self._reachable is None:
            seen[_LONGEST] = max(seen[_LONGEST], x @ x if among is None else squares.sum())
        horizon, lam = seen[_STEPS] / max(seen[_LEAKS], 1.0), seen[_MEAN_LAM]
        c = 1.0 + 2.0 * (horizon - 1.0) * (1.0 - lam)
        m = seen[_LONGEST] * horizon / (horizon * (1.0 - lam) + lam) * seen[_HEAVIEST]
        if gradient:
            c, m = c * np.sqrt(c), 8.0 * m
        q = 1.0 + before * (1.0 / (c * m))
        if among is None:
            counts += weight * x * x * per_square
        else:
            counts[on] += weight * squares * self._per_square[on]
        return per_square / (m * np.minimum(q, 3.0 * np.sqrt(q * np.sqrt(q))))

    @functools.cached_property
    def largest_squares(self) -> Floats:
        """Each feature's largest square, over the states that the stream can reach.

        Among continuous states it is taken to be 1.
        """
        if self._reachable is None:
            return np.ones(self.features.shape[1])
        largest: Floats = self._squares().max(axis=0)
        return largest

    def _squares(self) -> Floats:
        squares: Floats = self.features[self._reachable] ** 2
        return squares

    @functools.cached_property
    def _per_square(self) -> Floats:
        largest = self.largest_squares
        return np.divide(1.0, largest, out=np.zeros(len(largest)), where=largest > 0)

    @functools.cached_property
    def _counts(self) -> Floats:
        return np.zeros(self.features.shape[1])

    @functools.cached_property
    def _stream_so_far(self) -> Floats:
        if self._reachable is None:
            return np.array([0.0, 0.0, 1.0, 0.0, 1.0])
        longest = (self._squares() * self._per_square).sum(axis=1).max(initial=1.0)
        return np.array([0.0, 0.0, 1.0, 0.0, longest])
