"""Smooth features: a term for each combination of the orders 0 to `order` along the axes."""

import functools
import itertools
from collections.abc import Iterable

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats
from rlsim_plugins.features.coordinates import OverCoordinates, named


@attrs.define(slots=False, kw_only=True)
class Series(OverCoordinates):
    order: int = attrs.field(default=3, validator=attrs.validators.ge(0))
    """The highest i along each axis."""

    def coordinates(self, states: rlsim.States) -> list[Floats]:
        axes = self.axes(states)
        rlsim.Basis.refuse_oversize(len(states), (self.order + 1) ** len(axes))
        return [axis.shares for axis in axes]

    def by_orders(self, states: rlsim.States, cells: Floats, n_axes: int) -> pd.DataFrame:
        return named(states, cells, itertools.product(range(self.order + 1), repeat=n_axes))


@attrs.define(slots=False, kw_only=True)
class Polynomial(Series):
    """The powers uⁱ of a state's position u, for i from 0 to `order`.

    Along an axis, u = (s − low) / (high − low), so the states 1 to 1,000 have u = s/1000. With
    several axes, the features are every product of such powers. In the table `weights`, each is
    named by its i, which is a tuple if there are several axes.
    """

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        powers = [np.vander(u, self.order + 1, increasing=True) for u in self.coordinates(states)]
        return self.by_orders(states, _combined(np.multiply, powers), len(powers))

    def same_span(self, states: rlsim.States) -> Floats:
        """High powers are too alike for floats to tell apart. Chebyshev's polynomials are not."""
        centred = (2 * (u - u.min()) / (np.ptp(u) or 1.0) - 1 for u in self.coordinates(states))
        terms = (np.polynomial.chebyshev.chebvander(u, self.order) for u in centred)
        return _combined(np.multiply, terms)


@attrs.define(slots=False, kw_only=True)
class Fourier(Series):
    """The cosines cos(π i·u) of a state's position u.

    Along each axis, u = (s − low) / (high − low), and i runs from 0 to `order`. In the table
    `weights`, each feature is named by its i, which is a tuple if there are several axes.
    """

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        phases = [np.outer(u, range(self.order + 1)) for u in self.coordinates(states)]
        cosines = np.cos(np.pi * _combined(np.add, phases))
        cosines[np.abs(cosines) < 1e-12] = 0.0  # or rounding would be a feature
        return self.by_orders(states, cosines, len(phases))


def _combined(operation: np.ufunc, tables: Iterable[Floats]) -> Floats:
    """A column for each choice of one column from each table. The last table's varies fastest."""
    return functools.reduce(
        lambda a, b: operation(a[:, :, None], b[:, None, :]).reshape(len(a), -1), tables
    )
