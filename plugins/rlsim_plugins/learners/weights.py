"""The importance weights of returns: products of ratios, kept as logarithms."""

import math
from collections.abc import Reversible

import numpy as np
from numba.extending import register_jitable

import rlsim

_NO_WEIGHT = 1e-12
"""Weights average 1, so unless they are rescaled, one this small teaches nothing."""

_FEWEST_JUDGED = 100
"""In a run with fewer returns, it may be chance that none had any weight."""


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def log_ratio(rho: float) -> float:
    if rho == 1.0:
        return 0.0
    return math.log(rho) if rho else -math.inf


def log_weights(steps: Reversible[rlsim.Transition]) -> list[float]:
    """log Πρ from each step to the last, in time order."""
    logs = [0.0]
    for t in reversed(steps):
        logs.append(logs[-1] + log_ratio(t.rho))
    return logs[:0:-1]


def has_spare_ratio(run: rlsim.Run) -> bool:
    """Whether a return that stops at a discount of 0 must leave out its last step's rho.

    Between pairs that is the ratio of the next action, which is no part of the return.
    """
    return run.problem.discount_varies and run.predict == "q"


class Evidence:
    """Notes which states have had a return with enough weight to learn from."""

    def __init__(
        self, learner: rlsim.ScheduledLearner, n_states: int, *, ordinary: bool = False
    ) -> None:
        # Where steps are divided by the sum of the weights, any weight above 0 will do.
        averages = (learner.adaptive or learner.decay == 1) and not ordinary
        self.least = -math.inf if averages else math.log(_NO_WEIGHT)
        self.returns = 0
        self.first = np.zeros(n_states, np.int64)
        """The number of each state's first such return, or 0."""

    def note(self, state: int, log_weight: float) -> None:
        self.returns += 1
        if log_weight > self.least and not self.first[state]:
            self.first[state] = self.returns

    @property
    def informed(self) -> rlsim.Mask:
        return self.first > 0

    def refuse_if_none(self) -> None:
        """The last few returns prove nothing: they are short only because the run stopped."""
        wasted = self.first.min(initial=self.returns + 1, where=self.informed) - 1
        if wasted >= max(_FEWEST_JUDGED, 0.9 * self.returns):
            raise rlsim.InputError(
                f"the first {wasted:,} of {self.returns:,} returns had no importance weight to "
                "learn from: the behaviour never follows the policy for so long; "
                "use td0 or td-lambda, which need only single steps"
            )
