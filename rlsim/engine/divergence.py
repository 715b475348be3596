"""Tells which learners' tables have diverged, as they stand at each checkpoint."""

import functools
import sys

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints, Mask
from rlsim.core.entries import Entries

DIVERGENCE = 1e6
"""A value this many times the scale of the returns, the truth and the first table has diverged."""

_LARGEST = sys.float_info.max


class Divergence:
    def __init__(self, entries: Entries, gamma: float, first_tables: Floats) -> None:
        self._entries, self._gamma, self._first_tables = entries, gamma, first_tables
        self._least = 0.0
        """No learner's scale is lower. The scales are worked out only when this is not enough."""

    def judge(self, values: Floats, marks: Array, visits: Ints) -> Mask:
        """From values shaped [checkpoint, learner, state], a flag for each of the first two.

        `marks` and `visits` are those of a block with these checkpoints.
        """
        scale = marks["scale"]
        lowest_limit = min(DIVERGENCE * max(self._least, float(scale.min())), _LARGEST)
        if _all_within(values.ravel("K"), lowest_limit):
            return np.zeros(values.shape[:2], bool)
        entries, self._least = self._entries, float(self._scales.min())
        limits = DIVERGENCE * np.maximum(self._scales, scale[:, None])
        if entries.true_values is None:
            # Values can far exceed the returns of cut episodes. No reward is above twice the scale.
            horizon = marks["step"] if self._gamma == 1 else 1 / (1 - self._gamma)
            limits += (2 * scale * horizon)[:, None]
        # With no scale to judge by, any finite value will do.
        limits = np.where((limits > 0) & (limits < _LARGEST), limits, _LARGEST)
        wild = np.abs(values) > limits[:, :, None]
        wild |= np.isnan(values) & (visits > 0)[:, None]
        flags: Mask = np.any(wild & entries.reachable, axis=2)
        return flags

    @functools.cached_property
    def _scales(self) -> Floats:
        tables, truth = self._first_tables, self._entries.true_values
        largest = 0.0 if truth is None else np.abs(truth[self._entries.reachable]).max(initial=0.0)
        scales: Floats = np.abs(tables).max(axis=1, initial=largest, where=np.isfinite(tables))
        return scales


@kernel
def _all_within(values: Floats, limit: float) -> bool:
    within = True
    for i in range(len(values)):  # no branches, so that it vectorises
        within &= abs(values[i]) <= limit
    return within
