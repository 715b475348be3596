"""`rlsim.estimate_return`: each estimator's value and interval, or why it has none."""

from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats
from rlsim.core.errors import checked_count
from rlsim.offline.intervals import MOST_RESAMPLES, no_spread
from rlsim.offline.returns import markov, reliability, spread
from rlsim.offline.returns.estimators import ESTIMATORS, Episodes, Estimator
from rlsim.offline.returns.evidence import Evidence
from rlsim.offline.returns.printing import COLUMNS, ReturnTable
from rlsim.offline.returns.reliability import Gaps, Trust
from rlsim.offline.source import as_recorded, discounted
from rlsim.offline.support import MOST_UNSEEN
from rlsim.results.statistics import risk
from rlsim.specs import keywords
from rlsim.specs.source_keywords import OfALog

_CASES = "; the interval spans the worst and the best case"


class _Row(NamedTuple):
    value: float = np.nan
    value_low: float = np.nan
    value_high: float = np.nan
    effective_episodes: float = np.nan
    unsupported: float = 0.0
    note: str = ""

    def without_interval(self, reason: str) -> "_Row":
        notes = filter(None, [self.note.removesuffix(_CASES), f"no interval: {reason}"])
        return self._replace(value_low=np.nan, value_high=np.nan, note="; ".join(notes))

    def without_value(self, reason: str) -> "_Row":
        return _Row(
            np.nan, np.nan, np.nan, self.effective_episodes, self.unsupported, f"no value: {reason}"
        )


@keywords.checked
def estimate_return(
    source: Any,
    *,
    gamma: float | None = None,
    policy: Any = None,
    behaviour: Any = None,
    resamples: int | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    **reading: Unpack[OfALog],
) -> pd.DataFrame:
    """What a policy would earn in an episode that starts as the log's episodes do.

    The table has a row for each `estimator`. Read `doubly-robust` if it has an interval, and
    otherwise `model`. The manual's page "Estimates from logs" defines all five. The columns are:

    - `value`, `value_low` and `value_high`: the expected return and its interval.
    - `effective_episodes`: how many episodes of the policy itself would be as informative.
    - `unsupported`: the policy's chance of reaching an action that the log lacks, or a state that
      is never seen to be left.
    - `note`: why something is blank. Notes are printed below the table.

    Args:
        source: A recorded source, or a DataFrame or path to read as a log.
        gamma: The discount. By default it is the source's, which is 1 for a log.
        policy: The policy to evaluate. By default it is the logged policy, or the one that the
            log's `rho` or `target_probability` describes.
        behaviour: The policy that took the logged actions. It overrides a `probability` column.
        resamples: The size of the bootstrap: 2,000 by default, or 0 for no intervals.
        confidence: The level of the intervals.
        seed: Fixes the resamples and the folds.
        **reading: The remaining keywords, such as `episode` and `state`, say how to read a
            DataFrame or path. `rlsim list log` describes each.

    Policies:
        Any form that `rlsim.run` takes will do, such as a DataFrame or file with the columns
        `state`, `action` and `probability`. The first two may be named as in the log. Leave out
        `probability` to give one action for each state. A file may instead have a column for each
        action. Probabilities may be rounded or in percent.

        The policy must cover every state that the log acts in. Other states are ignored, and
        actions that the log lacks count as `unsupported`.

    Logged probabilities:
        Rounded ones, such as three of 0.33, are rescaled. A log whose importance ratios average
        well above 1 is refused. With no probabilities, only `model` has a value, and it is right
        only if the state holds everything that the logged choices depended on.
    """
    count = MOST_RESAMPLES if resamples is None else checked_count("resamples", resamples)
    tail, seed = risk(confidence) / 2, checked_count("seed", seed)
    data = discounted(as_recorded(source, reading), gamma, policy, behaviour)
    evidence = Evidence.of(data, policy, seed)

    gaps = {each: reliability.of_gaps(evidence, by_ratios=each) for each in (False, True)}
    trusts = {weigh: _trust(evidence, weigh) for weigh in {e.weights for e in ESTIMATORS.values()}}
    rows = {
        name: _row(evidence, gaps[e.weights is not None], trusts[e.weights], e, count, tail)
        for name, e in ESTIMATORS.items()
    }
    for name, reason in _refuted(evidence, rows, tail).items():
        rows[name] = rows[name].without_value(reason)
    return ReturnTable([(name, *row) for name, row in rows.items()], columns=COLUMNS)


def _trust(evidence: Evidence, weigh: Callable[[Episodes], Floats] | None) -> Trust | None:
    """None where the log has no probabilities to weigh by."""
    if weigh is None:
        return reliability.of_the_model(evidence)
    return None if evidence.logged.recording.counted else reliability.of_weights(evidence, weigh)


def _row(
    evidence: Evidence,
    gaps: Gaps,
    trust: Trust | None,
    estimator: Estimator,
    resamples: int,
    tail: float,
) -> _Row:
    row = _Row(unsupported=evidence.unsupported)
    if trust is None:
        return row._replace(note="no value: it needs the logged actions' probabilities")
    if estimator.weights is not None:
        row = _Row(
            unsupported=min(row.unsupported + evidence.reach_of_unavailable(discounted=False), 1.0)
        )
    no_value = gaps.no_value or trust.no_value
    row = row._replace(
        effective_episodes=trust.effective_episodes, note=no_value and f"no value: {no_value}"
    )
    if not gaps.has_cases or (trust.no_value and not gaps.no_value):
        return row
    if not no_value:
        central = evidence.central
        row = row._replace(value=central.returns(estimator).mean(central.equations.values))
    if resamples == 0:
        return row

    groups = evidence.model.steps.n_groups
    (lacking,) = no_spread(np.array([groups]), groups, np.ravel(evidence.whole_returns), resamples)
    if reason := lacking or trust.no_value or trust.no_interval:
        return row.without_interval(reason)
    found = [
        spread.bounds(evidence, case, estimator, trust.weights, trust.heaviest, resamples, tail)
        for case in evidence.cases(by_ratios=estimator.weights is not None)
    ]
    return row._replace(
        value_low=np.fmin(found[0][0], row.value),
        value_high=np.fmax(found[-1][1], row.value),
        note=row.note and row.note + _CASES,
    )


def _refuted(evidence: Evidence, rows: dict[str, _Row], tail: float) -> dict[str, str]:
    """The estimators that lean on a model which the log shows to be wrong, with the reason."""
    recording, central = evidence.logged.recording, evidence.central
    is_a_mean = not (evidence.has_table or recording.off_policy) and evidence.logged.gamma == 1
    leaning = [] if is_a_mean else ["model"]
    if central.returns(ESTIMATORS["weighted"]).discount.mean() > MOST_UNSEEN:  # by their cuts
        leaning = list(rows)
    leaning = [name for name in leaning if not np.isnan(rows[name][:3]).all()]
    if leaning and (reason := markov.Surprises.of(evidence).refutation):
        return dict.fromkeys(leaning, reason)
    if reliability.contradicts(rows["model"].value, rows["doubly-robust"][:3], tail):
        return {"model": "doubly-robust contradicts it, so the states do not hold all that matters"}
    return {}
