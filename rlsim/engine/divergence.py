"""Tells which learners' tables have diverged, as they stand at one checkpoint."""

import sys

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.core.problem import Problem
from rlsim.streams.checker import StreamChecker

DIVERGENCE = 1e6
"""A value this many times the scale of the returns, the truth and the first table has diverged."""

_LARGEST = sys.float_info.max


class Divergence:
    def __init__(self, problem: Problem, first_tables: Floats) -> None:
        self._problem = problem
        sizes = np.where(np.isfinite(first_tables), np.abs(first_tables), 0.0)
        truth = (
            np.zeros(0) if problem.true_values is None else problem.true_values[problem.reachable]
        )
        self._scales = sizes.max(axis=1, initial=np.abs(truth).max(initial=0.0))

    def judge(self, values: Floats, visits: Ints, checker: StreamChecker) -> Mask:
        problem, plausible, flags = self._problem, 0.0, np.zeros(len(values), bool)
        if problem.true_values is None:
            # Values can far exceed the returns of cut episodes. No reward is above twice the scale.
            horizon = checker.step if problem.gamma == 1 else 1 / (1 - problem.gamma)
            plausible = 2 * checker.scale * horizon
        _mark(flags, values, problem.reachable, visits, self._scales, checker.scale, plausible)
        return flags


@kernel
def _mark(
    flags: Mask,
    values: Floats,
    reachable: Mask,
    visits: Ints,
    scales: Floats,
    returns: float,
    plausible: float,
) -> None:
    for learner in range(len(values)):
        limit = DIVERGENCE * max(scales[learner], returns) + plausible
        if not 0.0 < limit < _LARGEST:  # with no scale to judge by, any finite value will do
            limit = _LARGEST
        suspect = False
        for state in range(values.shape[1]):  # no branches, so that it vectorises
            suspect |= not abs(values[learner, state]) <= limit
        for state in range(values.shape[1] if suspect else 0):
            size = abs(values[learner, state])
            if reachable[state] and (size > limit or (np.isnan(size) and visits[state])):
                flags[learner] = True
