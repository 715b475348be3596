"""What an outcome that the log never saw could do. No resample of the log can show that."""

from typing import Self

import attrs
import numpy as np
import pandas as pd

from rlsim.arrays import Floats
from rlsim.recorded.evidence import Evidence
from rlsim.recorded.targets import Targets

_BEYOND = 10
"""With n episodes, an unseen return may lie `_BEYOND / n` times further out than any seen."""


@attrs.frozen
class Surprise:
    least: float
    most: float
    """The range of the returns to allow for."""
    shared: float
    """The correlation of a state's returns in one group: how far a surprise would be repeated."""

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        values, bounds = evidence.support("steps").equations.values, evidence.recording.bounds
        completed = evidence.returns.under(values)
        returns, if_ended = completed[: bounds[-1]], evidence.returns.reward[: bounds[-1]]
        outcomes = np.concatenate([returns, if_ended, values])
        least, mean, most = outcomes.min(), returns.mean(), outcomes.max()
        # Where returns seldom repeat, the next may lie beyond them all, as Good and Turing argued.
        counts = np.unique(returns[bounds[:-1]], return_counts=True)[1]
        novelty = max(int((counts == 1).sum()) - 2, 0) / max(len(bounds) - 3, 1)
        beyond = novelty * _BEYOND / (len(bounds) - 1)
        low, high = least - beyond * (mean - least), most + beyond * (most - mean)
        return cls(
            max(low, 0.0) if least >= 0 else low,
            min(high, 0.0) if most <= 0 else high,
            _correlation(evidence.returns, completed),
        )


def _correlation(t: Targets, returns: Floats) -> float:
    """Between the mean returns of a state in two episodes of one group."""
    if t.n_groups == len(t.groups):
        return 1.0
    visits = pd.DataFrame({"node": t.node, "group": t.group, "episode": t.episode, "x": returns})
    means = visits.groupby(["node", "group", "episode"], sort=False)["x"].mean()
    errors = means - means.groupby("node").transform("mean")
    cells, squares = (x.groupby(["node", "group"], sort=False) for x in (errors, errors**2))
    products = (cells.sum() ** 2 - squares.sum()).sum()
    if_equal = ((cells.size() - 1) * squares.sum()).sum()
    return float(np.clip(products / if_equal, 0, 1)) if if_equal > 0 else 1.0
