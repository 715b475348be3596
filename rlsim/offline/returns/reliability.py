"""When an estimate of the return is not to be believed."""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

from rlsim.core.arrays import Floats, Ints, sums
from rlsim.offline.averages import effective_size, means, ratio
from rlsim.offline.equations import Equations
from rlsim.offline.intervals import FEWEST_GROUPS
from rlsim.offline.returns.estimators import Episodes
from rlsim.offline.returns.evidence import Evidence
from rlsim.offline.support import MOST_UNSEEN, Cause

_ENOUGH = 20
"""An interval needs this many effective episodes, unless half of all are effective."""
_TOO_FEW = "too few episodes followed the policy for their weights to be trusted"
_TOO_RARE = "the policy often takes paths too rare for the log to hold, so the weights mislead"
_GAPS = {
    Cause.UNLEFT: "episodes were cut in states that the log never shows being left",
    Cause.DEAD_END: "some steps went on, and no like step says where to; give next_state",
    Cause.ENDLESS: "rewards were never seen to stop; use a gamma below 1",
}


class Trust(NamedTuple):
    """How far one estimator can be believed."""

    weights: Floats
    """How much each episode counts."""
    effective_episodes: float
    heaviest: float = 1.0
    """The weight to allow for in an episode that has not been seen."""
    no_value: str = ""
    no_interval: str = ""
    """Reasons, which are empty where there is nothing wrong."""


class Gaps(NamedTuple):
    no_value: str = ""
    """The reason, if too much is unseen."""
    has_cases: bool = True
    """There is a worst and a best case, for an interval to span."""


def of_gaps(evidence: Evidence, *, by_ratios: bool) -> Gaps:
    shares = evidence.shares_for(by_ratios=by_ratios)
    if sum(shares[cause] for cause in _GAPS) > MOST_UNSEEN:
        return Gaps(_GAPS[max(_GAPS, key=lambda cause: shares[cause])], has_cases=False)
    unavailable = evidence.reach_of_unavailable(discounted=True) if by_ratios else 0.0
    if sum(shares.values()) + unavailable <= MOST_UNSEEN:
        return Gaps()
    if shares[Cause.STAYING] > max(unavailable, shares[Cause.UNLOGGED]):
        return Gaps("the policy takes steps that the log shows too seldom, and only staying put")
    if unavailable > shares[Cause.UNLOGGED]:
        return Gaps("the policy takes other actions where the logged one had probability 1")
    return Gaps(f"the policy takes actions that the log lacks{_example(evidence)}")


def _example(evidence: Evidence) -> str:
    """The unlogged action that the policy meets most."""
    recording = evidence.model.recording
    if not evidence.has_table or recording.policy is None or recording.actions is None:
        return ""
    visits = _visits(evidence, evidence.support.equations)[: len(recording.states), None]
    met = visits * recording.policy * (recording.counts == 0)
    state, action = np.unravel_index(met.argmax(), met.shape)
    return f", such as {recording.actions.item(action)!r} in state {recording.states[state]!r}"


def _visits(evidence: Evidence, equations: Equations) -> Floats:
    starts = np.bincount(evidence.first, minlength=equations.targets.n_nodes).astype(float)
    return np.maximum(equations.visits(starts), 0.0)


def of_the_model(evidence: Evidence) -> Trust:
    """The episodes, times Kish's share of steps weighted by how much the policy needs them."""
    ones, t = evidence.central.episodes.ones, evidence.model.steps
    if not evidence.model.recording.off_policy:
        return Trust(ones, float(len(ones)))
    logged = Equations(attrs.evolve(t, weight=np.ones(len(t.node))))
    had, needed = (
        each.parts(_visits(evidence, each))[t.node < t.n_states]
        for each in (logged, evidence.support.equations)
    )
    squares = had.sum() * (needed @ ratio(needed, had))
    trust = Trust(ones, len(ones) * needed.sum() ** 2 / squares if squares else 0.0)
    if trust.effective_episodes < FEWEST_GROUPS and sum(evidence.shares.values()) <= MOST_UNSEEN:
        return trust._replace(no_interval="the log holds too little of what the policy would do")
    return trust


def of_weights(evidence: Evidence, weigh: Callable[[Episodes], Floats]) -> Trust:
    """Resamples cannot show heavy weights that were never drawn, so those must matter little.

    The weights of the log may all be light by luck. So each episode is also given the weight that
    it would have had with ratios typical of the policy's own steps in its states.
    """
    episodes = evidence.central.episodes
    weights = weigh(episodes)
    n, seen = len(weights), effective_size(weights)
    trust = Trust(
        weights, effective_size(weigh(attrs.evolve(episodes, rho=evidence.logged.recording.rho)))
    )
    if not seen:
        return trust._replace(no_value="no episode followed the policy to its end")
    kinds = 2 * episodes.state
    kinds[episodes.bounds[:-1]] += 1  # in an A/B test, only first steps are drawn

    def likely(power: int) -> Floats:
        high, low = (means(kinds, episodes.rho**p) for p in (power, power - 1))
        return weigh(attrs.evolve(episodes, rho=ratio(high, low)[kinds]))

    with np.errstate(over="ignore", invalid="ignore"):
        expected, heavy = n / likely(2).mean(), np.quantile(likely(3), 0.9, method="lower")
    trust = trust._replace(heaviest=float(np.fmax(weights.max(), min(heavy, 4 * weights.max()))))
    if seen < n / 2 and not (seen >= _ENOUGH and expected >= _ENOUGH):
        reason = _TOO_FEW if seen < _ENOUGH else _TOO_RARE
        has_value = seen >= n / 10 and expected >= 1
        trust = trust._replace(no_interval=reason, no_value="" if has_value else reason)
    if not trust.no_value and _misses_one(weights, evidence.logged.recording.groups):
        reason = (
            f"the weights average {weights.mean():.3g}, not 1, so the heaviest episodes are "
            "missing from the log, or some probabilities are wrong"
        )
        is_far = abs(weights.mean() - 1) > MOST_UNSEEN
        trust = trust._replace(no_interval=reason, no_value=reason if is_far else "")
    return trust


def _misses_one(weights: Floats, groups: Ints) -> bool:
    """Whether their mean is further from 1 than chance or rounding explains."""
    deviations = weights - weights.mean()
    noise = max(np.linalg.norm(deviations), np.linalg.norm(sums(groups, deviations, 0)))
    return bool(abs(weights.mean() - 1) > max(4 * (noise + weights.max()) / len(weights), 1e-3))


def contradicts(value: float, other: tuple[float, float, float], tail: float) -> bool:
    """Whether a value lies beyond another's interval, and three standard errors from its centre."""
    centre, low, high = other
    reach = max(3 / -special.ndtri(tail), 1.0)
    beyond = max(reach * (low - centre) + centre - value, value - centre - reach * (high - centre))
    return bool(beyond > 1e-9 * abs(centre))
