"""What the learners that wait for returns have in common."""

import math
import sys
from collections.abc import Iterable, Sequence

import rlsim

NEGLIGIBLE = 1e-6
"""On a continuing stream, returns are completed by bootstrapping at a discount this small."""
_MOST_OPEN_STEPS = 20_000_000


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
    if not (run.problem.continuing or _outlasts_memory(run)):
        return sys.maxsize // 2
    if fading == 1:
        raise rlsim.InputError(
            "a stream that never ends, or next to never, has no returns at gamma=1; lower gamma"
        )
    return math.ceil(math.log(NEGLIGIBLE, fading)) if fading > 0 else 1


def _outlasts_memory(run: rlsim.Run) -> bool:
    """Whether episodes, though they do end, are too long to be held until then."""
    length = run.problem.episode_length
    if run.budget.unit != "step" or run.budget.total <= _MOST_OPEN_STEPS or length is None:
        return False
    return length() > _MOST_OPEN_STEPS
