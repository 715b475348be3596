"""Quantiles of more resamples than would fit in memory together."""

import math

import numpy as np
from scipy import special

from rlsim.core import memory
from rlsim.core.arrays import Floats, Ints

_BLOCK = 4_000_000
"""About how many numbers a block of resamples holds."""


class LowQuantile:
    """A low quantile of each column, which holds on to no more samples than it needs."""

    def __init__(self, width: int, samples: int, tail: float) -> None:
        self._tail, self._kept = tail, np.empty((width, 0))
        self._most = max(math.floor((samples + 1) * tail), 1)
        # There is one for each tail, and sorting makes two copies.
        memory.refuse_oversize(4 * 8 * width * self._most, "the resamples; ask for fewer")
        self._count: Ints = np.zeros(width, np.int64)

    def add(self, samples: Floats) -> None:
        """Take samples shaped [sample, column], in which NaN is a missing one."""
        self._count += (~np.isnan(samples)).sum(axis=0)
        self._kept = np.sort(np.hstack([self._kept, samples.T]))[:, : self._most].copy()

    def bound(self, centre: Floats) -> Floats:
        """The quantile, or `centre` if that is lower. With under two samples it is NaN."""
        rank = np.maximum(np.floor((self._count + 1) * self._tail), 1).astype(int)
        found = self._kept[np.arange(len(rank)), rank - 1]
        # The least of a few samples is not yet that far out, so it is stretched as normal ones are.
        level = np.where(self._count > 1, rank / (self._count + 1), np.nan)
        stretch = np.maximum(special.ndtri(self._tail) / special.ndtri(level), 1.0)
        bound: Floats = centre - stretch * np.maximum(centre - found, 0.0)
        return bound


def block_sizes(samples: int, width: int) -> list[int]:
    """The samples in blocks that each fit in a little memory."""
    size = max(_BLOCK // width, 4)
    return [min(size, samples - done) for done in range(0, samples, size)]
