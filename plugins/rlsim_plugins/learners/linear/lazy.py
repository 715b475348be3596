"""A trace whose cost at each step follows the features that are on."""

import numpy as np

from rlsim import Floats

_LEAST_SCALE, _GREATEST_SCALE = 1e-3, 1e3
"""Between these, a sum loses no more than three digits."""
_FADED = 1e-15
"""An entry that has shrunk by this factor since it was last added to is dropped."""


class LazyTrace:
    """The trace is `scale * u`, and the true weights are `w + pending * u`.

    So to fade the trace, or to move the weights along it, changes one number. Both arrays are
    shaped [row, feature], and the caller keeps `w`.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.u, self.scale, self.pending = np.zeros(shape), 1.0, 0.0
        self.left = np.zeros(shape)
        """The share of each entry's last addition that settling has left. It is 0 unless live."""
        self.live, self.n_live = np.zeros(shape, int), np.zeros(len(self.u), int)
        """For each row, the features whose entries may not be 0."""

    def weights(self, w: Floats) -> Floats:
        return w + self.pending * self.u

    def values(self, w: Floats, x: Floats) -> Floats:
        return w @ x + self.pending * (self.u @ x)

    def value(self, w: Floats, row: int, x: Floats) -> float:
        value: float = w[row] @ x + self.pending * (self.u[row] @ x)
        return value

    def along(self, row: int, x: Floats) -> float:
        """z·x."""
        product: float = self.scale * (self.u[row] @ x)
        return product

    def add(self, w: Floats, row: int, x: Floats, factor: float) -> None:
        """z += factor·x."""
        for feature in np.flatnonzero(x):
            self.enliven(row, feature)
        change = factor / self.scale
        self.u[row] += change * x
        w[row] -= self.pending * change * x

    def replace(self, w: Floats, row: int, x: Floats) -> None:
        """z = 1 where x is on."""
        u, own, one = self.u[row], w[row], 1.0 / self.scale
        for feature in np.flatnonzero(x):
            self.enliven(row, feature)
            own[feature] -= self.pending * (one - u[feature])
            u[feature] = one

    def move(self, factor: float) -> None:
        """w += factor·z."""
        self.pending += factor * self.scale

    def fade(self, w: Floats, factor: float) -> None:
        """z *= factor."""
        self.scale *= factor
        if not _LEAST_SCALE <= self.scale <= _GREATEST_SCALE:
            self.settle(w)

    def settle(self, w: Floats) -> None:
        """Make `w` the true weights, and `u` the trace."""
        for row in range(len(w)):
            own, u, left, live, kept = w[row], self.u[row], self.left[row], self.live[row], 0
            for feature in live[: self.n_live[row]]:
                own[feature] += self.pending * u[feature]
                share = left[feature] * self.scale
                if share > _FADED:
                    u[feature], left[feature], live[kept] = u[feature] * self.scale, share, feature
                    kept += 1
                else:
                    u[feature] = left[feature] = 0.0
            self.n_live[row] = kept
        self.scale, self.pending = 1.0, 0.0

    def enliven(self, row: int, feature: int | np.integer) -> None:
        if not self.left[row, feature]:
            self.live[row, self.n_live[row]] = feature
            self.n_live[row] += 1
        self.left[row, feature] = 1.0 / self.scale
