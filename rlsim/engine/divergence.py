"""Tells which learners' tables have diverged, as they stand at each checkpoint."""

import functools
import sys

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.core.entries import Entries

DIVERGENCE = 1e6
"""A value this many times the scale of the returns, the truth and the first table has diverged."""

_LARGEST = sys.float_info.max


class Divergence:
    """`gammas` has one for each learner, or one for them all."""

    def __init__(self, entries: Entries, gammas: Floats, first_tables: Floats) -> None:
        self._entries, self._gammas, self._first_tables = entries, gammas, first_tables
        self._least = 0.0
        """No learner's scale is lower. The scales are worked out only when this is not enough."""

    def is_calm(self, values: Floats) -> bool:
        """Whether it is plain that none has diverged, however large the returns have been."""
        return _all_within(values.ravel("K"), min(DIVERGENCE * self._scales.min(), _LARGEST))

    def judge(self, values: Floats, steps: Ints, sizes: Floats, visits: Ints) -> Mask:
        """From values shaped [checkpoint, learner, state], a flag for each of the first two.

        The rest are as they stood at each checkpoint. `sizes` has those of the returns so far, with
        an axis for the learners.
        """
        lowest_limit = min(DIVERGENCE * max(self._least, float(sizes.min())), _LARGEST)
        if _all_within(values.ravel("K"), lowest_limit):
            return np.zeros(values.shape[:2], bool)
        entries, gammas, self._least = self._entries, self._gammas, float(self._scales.min())
        limits = DIVERGENCE * np.maximum(self._scales, sizes)
        if entries.lacks_truth.any():
            # Values can far exceed the returns of cut episodes. No reward is above twice the size.
            horizon = np.where(gammas == 1, steps[:, None], 1 / (1 - gammas % 1))
            limits += 2 * sizes * horizon * entries.lacks_truth
        # With no scale to judge by, any finite value will do.
        limits = np.where((limits > 0) & (limits < _LARGEST), limits, _LARGEST)
        wild = np.abs(values) > limits[:, :, None]
        wild |= np.isnan(values) & (True if entries.states.box else (visits > 0)[:, None])
        flags: Mask = np.any(wild & entries.reachable, axis=2)
        return flags

    @functools.cached_property
    def _scales(self) -> Floats:
        tables, truth = self._first_tables, self._entries.true_values
        scales: Floats = np.abs(tables).max(axis=1, initial=0.0, where=np.isfinite(tables))
        if truth is not None:
            is_known = self._entries.reachable & np.isfinite(truth)
            scales = np.maximum(scales, np.abs(truth).max(axis=-1, initial=0.0, where=is_known))
        return scales


@kernel
def _all_within(values: Floats, limit: float) -> bool:
    within = True
    for i in range(len(values)):  # no branches, so that it vectorises
        within &= abs(values[i]) <= limit
    return within
