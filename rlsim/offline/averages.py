"""Weighted means, and how many equal weights they are worth."""

import numpy as np
from scipy import sparse

from rlsim.core.arrays import Floats, Ints, sums


def effective_size(weights: Floats) -> float:
    """How many equal weights would be as good as these, by Kish's rule."""
    if not 0 < (most := weights.max()) < np.inf:
        return 0.0
    scaled = weights / most
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def effective_sizes(amounts: "sparse.csr_array[np.float64]") -> Floats:
    """The same for each row."""
    return ratio(amounts.sum(axis=1) ** 2, amounts.power(2).sum(axis=1))


def means(kinds: Ints, amounts: Floats, size: int = 0, weights: Floats | None = None) -> Floats:
    """The mean amount of each kind, or 0."""
    totals = sums(kinds, amounts if weights is None else weights * amounts, size)
    return ratio(totals, np.bincount(kinds, weights, size).astype(float))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Their quotient, or 0 where the bottom is."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom != 0)
