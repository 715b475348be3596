"""Smooth features: a term for each combination of the orders 0 to `order` along the axes."""

import functools
import itertools

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats
from rlsim_plugins.features.coordinates import OverCoordinates, as_names, named


@attrs.define(slots=False, kw_only=True)
class Series(OverCoordinates):
    order: int = attrs.field(default=3, validator=attrs.validators.ge(0))
    """The highest i along each axis."""

    def prepare(self, states: rlsim.States) -> None:
        super().prepare(states)
        shape = [self.order + 1] * len(self.axes)
        rlsim.Basis.refuse_oversize(len(states), (self.order + 1) ** len(self.axes))
        self.orders = np.indices(shape, float).reshape(len(shape), -1)
        """Shaped [axis, feature]."""

    def feature_names(self) -> list[object]:
        return as_names(itertools.product(range(self.order + 1), repeat=len(self.axes)))

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        own, everywhere = self.over(states)
        return named(states, own.encode(everywhere), own.feature_names())

    def share(self, axis: int, observation: Floats) -> Floats:
        """u, from 0 to 1. A state that is out of bounds counts as on them."""
        low, value = self.lows[axis], observation[self.places[axis]]
        share: Floats = (np.minimum(np.maximum(value, low), self.highs[axis]) - low) / self.lengths[
            axis
        ]
        return share


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Polynomial(Series):
    """The powers uⁱ of a state's position u, for i from 0 to `order`.

    Along an axis, u = (s − low) / (high − low), so the states 1 to 1,000 have u = s/1000. With
    several axes, the features are every product of such powers. In the table `weights`, each is
    named by its i, which is a tuple if there are several axes.
    """

    def encode(self, observation: Floats) -> Floats:
        terms: Floats = self.share(0, observation) ** self.orders[0]
        for axis in range(1, len(self.orders)):
            terms *= self.share(axis, observation) ** self.orders[axis]
        return terms

    def same_span(self, states: rlsim.States) -> Floats:
        """High powers are too alike for floats to tell apart. Chebyshev's polynomials are not."""
        own, everywhere = self.over(states)
        shares = (own.share(axis, everywhere).ravel() for axis in range(len(own.axes)))
        centred = (2 * (u - u.min()) / (np.ptp(u) or 1.0) - 1 for u in shares)
        terms = (np.polynomial.chebyshev.chebvander(u, self.order) for u in centred)
        return functools.reduce(
            np.multiply, (x[:, i] for x, i in zip(terms, own.orders.astype(int), strict=True))
        )


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Fourier(Series):
    """The cosines cos(π i·u) of a state's position u.

    Along each axis, u = (s − low) / (high − low), and i runs from 0 to `order`. In the table
    `weights`, each feature is named by its i, which is a tuple if there are several axes.
    """

    def encode(self, observation: Floats) -> Floats:
        phases = self.share(0, observation) * self.orders[0]
        for axis in range(1, len(self.orders)):
            phases += self.share(axis, observation) * self.orders[axis]
        cosines = np.cos(np.pi * phases)
        return np.where(np.abs(cosines) < 1e-12, 0.0, cosines)  # or rounding would be a feature
