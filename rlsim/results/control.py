"""How a controller's run is scored. Its checkpoints hold unequal numbers of episodes and steps."""

import numpy as np
import pandas as pd

from rlsim.core.arrays import Columns
from rlsim.storage.layout import Layout

_MEANS_OVER = {
    "episode_return": "episode",
    "episode_length": "episode",
    "reward_rate": "step",
    "running_return": "step",
}


def usual_metric(layout: Layout, metrics: Columns) -> str:
    """Counted in steps, a mean over the episodes that ended would pass over one that is stuck."""
    if layout.unit == "episode" or "running_return" not in metrics:
        return "episode_return"
    ending = metrics["source"][metrics["episode"] > 0]
    return "running_return" if np.isin(metrics["source"], ending).all() else "reward_rate"


def rescored(
    scores: pd.DataFrame, metrics: pd.DataFrame, layout: Layout, over: str
) -> pd.DataFrame:
    """`statistics.run_scores`, with means over all episodes or steps, or the last that there is.

    Where some of a learner's runs ended no episode, the others would flatter it, so all are blank.
    """
    runs = metrics.groupby(["source", "run", "learner"])
    number, rivals = runs.ngroup(), [layout.with_problems(scores)["_problem"], scores["learner"]]
    columns = {}
    for name in _MEANS_OVER.keys() & metrics.keys():
        if over == "mean":
            unit, column = _MEANS_OVER[name], metrics[name]
            counts = runs[unit].diff().fillna(metrics[unit]).where(column.notna())
            score = (column * counts).groupby(number).sum() / counts.groupby(number).sum()
        else:
            score = metrics[name].groupby(number).last()
        columns[name] = score.mask(score.isna().groupby(rivals).transform("any"))
    return scores.assign(**columns)
