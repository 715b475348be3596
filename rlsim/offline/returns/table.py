"""`rlsim.estimate_return`: each estimator's value and interval, or why it has none."""

from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from rlsim.core.errors import checked_count
from rlsim.offline import resampling
from rlsim.offline.intervals import MOST_RESAMPLES, no_spread
from rlsim.offline.returns import reliability, spread
from rlsim.offline.returns.estimators import ESTIMATORS, Estimator
from rlsim.offline.returns.evidence import Case, Evidence
from rlsim.offline.returns.reliability import Gaps, Trust
from rlsim.offline.source import as_recorded, discounted
from rlsim.results.statistics import risk

_WRONG = "no interval: doubly-robust contradicts it, so the states do not hold all that matters"


class _Row(NamedTuple):
    value: float = np.nan
    value_low: float = np.nan
    value_high: float = np.nan
    effective_episodes: float = np.nan
    note: str = ""


def estimate_return(
    source: Any,
    *,
    gamma: float | None = None,
    policy: Any = None,
    behaviour: Any = None,
    resamples: int | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    **reading: Any,
) -> pd.DataFrame:
    """What a policy would earn in an episode that starts as the log's do: a row for each estimator.

    With no `policy`, it is the logged one, or the one that the log's ratios are for. The columns
    are `estimator`, `value`, `value_low`, `value_high`, `effective_episodes`, `unsupported` and
    `note`. What the data cannot support is left blank, and `note` says why. A DataFrame or a path
    is read as a log, with any other keywords as the log's parameters.
    """
    count = MOST_RESAMPLES if resamples is None else checked_count("resamples", resamples)
    tail, seed = risk(confidence) / 2, checked_count("seed", seed)
    data = discounted(as_recorded(source, reading), gamma, policy, behaviour)
    has_table = policy is not None and data.recording.policy is not None
    evidence = Evidence(data, has_table and "action" in data.recording.columns, seed)

    gaps = reliability.of_gaps(evidence)
    rows = {name: _row(evidence, gaps, each, count, tail) for name, each in ESTIMATORS.items()}
    # Where the states hide something that matters, more data only narrows a wrong interval.
    if reliability.contradicts(rows["model"].value, rows["doubly-robust"][:3], tail):
        rows["model"] = rows["model"]._replace(value_low=np.nan, value_high=np.nan, note=_WRONG)
    table = pd.DataFrame(rows.values()).astype({"note": "str"})
    table.insert(0, "estimator", list(rows))
    table.insert(5, "unsupported", evidence.unsupported)
    return table


def _row(evidence: Evidence, gaps: Gaps, estimator: Estimator, resamples: int, tail: float) -> _Row:
    if estimator.weights is None:
        trust = reliability.of_the_model(evidence)
    elif evidence.logged.recording.counted:
        return _Row(note="no value: it needs the logged actions' probabilities")
    else:
        trust = reliability.of_weights(evidence, estimator.weights)
    unseen, has_cases = gaps
    row = _Row(effective_episodes=trust.effective_episodes, note=unseen or trust.no_value)
    if trust.no_value or not has_cases:
        return row
    if not unseen:
        central = evidence.central
        row = row._replace(value=central.returns(estimator).mean(central.equations.values))
    if resamples == 0:
        return row

    groups = evidence.model.steps.n_groups
    (lacking,) = no_spread(np.array([groups]), groups, evidence.unseen, resamples)
    if lacking or trust.no_interval:
        return row._replace(note=unseen or lacking or f"no interval: {trust.no_interval}")
    found = [_bounds(evidence, case, estimator, trust, resamples, tail) for case in evidence.cases]
    return row._replace(
        value_low=np.fmin(found[0][0], row.value),
        value_high=np.fmax(found[-1][1], row.value),
        note=unseen and f"{unseen}; the interval spans the worst and the best case",
    )


def _bounds(
    evidence: Evidence, case: Case, estimator: Estimator, trust: Trust, resamples: int, tail: float
) -> tuple[float, float]:
    returns, unseen = case.returns(estimator), evidence.unseen
    value = returns.mean(case.equations.values)
    # Where the weights are not divided by their sum, a heavy episode adds all of its return.
    added = value * (np.ptp(trust.weights) > 0 and np.ptp(returns.weight) == 0)
    least, most = unseen.least.min() + min(added, 0), unseen.most.max() + max(added, 0)
    unseen = attrs.evolve(unseen, least=np.array([least]), most=np.array([most]))
    noise = spread.of(returns, trust.weights, trust.heaviest, case.equations, evidence.seed)
    centre = np.full(noise.errors.n_nodes, value)
    low, high = resampling.around(centre, noise, unseen, resamples, tail, evidence.seed)
    return low[0], high[0]
