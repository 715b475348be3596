"""What the learners that wait for returns have in common."""

import math
import sys
from collections.abc import Iterable, Sequence

import numpy as np
from numba.extending import register_jitable

import rlsim

NEGLIGIBLE = 1e-6
"""On a continuing stream, returns are completed by bootstrapping at a discount this small."""
_MOST_OPEN_STEPS = 20_000_000
_UNDISCOUNTED_WINDOW = 100_000
"""Bounds the memory, where a discount that varies may stay at 1 for ever."""
_OLDER, _LEFT, _ENOUGH = range(3)


def discounted_sum(steps: Iterable[rlsim.Transition]) -> tuple[float, float, float]:
    """Over consecutive steps: R₁ + γR₂ + …, the discount left for what follows, and Πρ."""
    rewards, discount, rho = 0.0, 1.0, 1.0
    for t in steps:
        rewards += discount * t.reward
        discount *= t.discount
        rho *= t.rho
    return rewards, discount, rho


def discounted_sums(steps: Sequence[rlsim.Transition]) -> list[tuple[float, float, float]]:
    """`discounted_sum` from each step to the last, in time order."""
    sums = [(0.0, 1.0, 1.0)]
    for t in reversed(steps):
        rewards, discount, rho = sums[-1]
        sums.append((t.reward + t.discount * rewards, t.discount * discount, t.rho and t.rho * rho))
    return sums[:0:-1]


def window(run: rlsim.Run, lam: float = 1.0) -> int:
    """W: when 2W steps are open, the oldest W are completed. Unlimited if episodes end."""
    fading = run.gamma * lam
    if not is_endless(run):
        return sys.maxsize // 2
    if fading == 1 and run.problem.discount_varies:
        return _UNDISCOUNTED_WINDOW
    if fading == 1:
        raise rlsim.InputError(
            "a stream that never ends, or next to never, has no returns at gamma=1; lower gamma"
        )
    return math.ceil(math.log(NEGLIGIBLE, fading)) if fading > 0 else 1


def new_watch(run: rlsim.Run, *, fades: bool = True) -> rlsim.Floats | None:
    """The memory with which `count_due` follows a discount that varies, or None if it does not.

    A return that `fades` need not wait for an end that may never come.
    """
    if not run.problem.discount_varies:
        return None
    return np.array([0.0, 1.0, NEGLIGIBLE if fades and is_endless(run) else -1.0])


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def count_due(
    waiting: int,
    span: int,
    count: int,
    watch: rlsim.Floats | None,
    discount: float,
    lam: float = 1.0,
) -> int:
    """How many of the oldest waiting steps to complete, after a step that ends no episode.

    That is `count` whenever `span` are waiting. A discount that varies may call for it sooner. At
    0 all are complete, and the older ones are once the discounts since then leave next to nothing.
    """
    due = count if waiting == span else 0
    if watch is None:
        return due
    if discount == 0.0:
        return waiting
    if waiting == 1:
        watch[_OLDER], watch[_LEFT] = 0.0, 1.0
    watch[_LEFT] *= discount * lam
    if due or watch[_LEFT] <= watch[_ENOUGH]:
        due = due or int(watch[_OLDER])
        watch[_OLDER], watch[_LEFT] = waiting - due, 1.0
    return due


def is_endless(run: rlsim.Run) -> bool:
    """Whether an episode may never end, or is too long to be held until it does."""
    if run.problem.continuing:
        return True
    if run.problem.is_continuous:  # no model tells whether the policy ever reaches an end
        return run.gamma < 1 and run.problem.time_limit is None
    length = run.problem.episode_length
    if run.budget.unit != "step" or run.budget.total <= _MOST_OPEN_STEPS or length is None:
        return False
    return length() > _MOST_OPEN_STEPS
