"""What an interval needs to know of some samples, in a form that can take in more of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlsim.core.arrays import Array, Floats


class Moments(NamedTuple):
    """Of many sets of samples at once. NaN is a missing sample, and infinity is never skipped.

    Deviations are scaled before they are squared or cubed, since that could overflow.
    """

    size: Array
    mean: Floats
    spread: Floats
    """The root of the mean squared deviation."""
    skew: Floats
    least: Floats
    most: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, samples: Floats) -> "Moments":
        """Along the first axis."""
        missing = np.isnan(samples)
        size = len(samples) - missing.sum(axis=0)
        least, most = (each.reduce(samples, 0, initial=np.nan) for each in (np.fmin, np.fmax))
        offsets = np.where(missing, 0.0, samples)
        mean = offsets.sum(axis=0) / size
        scale = np.maximum(np.maximum(most - mean, mean - least), np.finfo(float).tiny)
        offsets -= mean
        offsets /= scale
        offsets[missing] = 0.0
        squares = offsets * offsets
        variance = squares.sum(axis=0) / size
        offsets *= squares
        skew = np.nan_to_num(offsets.sum(axis=0) / size / (variance * np.sqrt(variance)))
        return cls(size, mean, scale * np.sqrt(variance), skew, least, most)

    @np.errstate(all="ignore")
    def merged(self, other: "Moments") -> "Moments":
        """Those of both sets of samples together."""
        size = self.size + other.size
        shares = [each.size / size for each in (self, other)]
        gap = other.mean - self.mean
        # This form is exact for equal means, and the other is right for infinite ones.
        mean = np.where(np.isfinite(gap), self.mean + shares[1] * gap, self.mean + other.mean)
        sides = list(zip((self, other), shares, (-shares[1] * gap, shares[0] * gap), strict=True))
        spread = np.hypot(*(np.sqrt(share) * np.hypot(e.spread, at) for e, share, at in sides))
        skew = np.zeros_like(spread)
        for each, share, offset in sides:
            within, shift = each.spread / spread, offset / spread
            skew += share * (
                within * within * (each.skew * within + 3 * shift) + shift * shift * shift
            )
        least, most = np.fmin(self.least, other.least), np.fmax(self.most, other.most)
        both = Moments(size, mean, spread, np.nan_to_num(skew), least, most)
        if self.size.all() and other.size.all():
            return both
        lone = [self.size == 0, other.size == 0]
        return Moments(
            *(np.select(lone, [b, a], c) for a, b, c in zip(self, other, both, strict=True))
        )

    def map(self, change: Callable[[Array], Array]) -> "Moments":
        return Moments(*map(change, self))
