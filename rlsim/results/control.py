"""How a controller's run is scored. Its checkpoints hold unequal numbers of episodes and steps."""

import pandas as pd

from rlsim.core.columns import OF_CELL, unnumbered
from rlsim.storage.layout import Layout

_MEANS_OVER = {
    "episode_return": "episode",
    "episode_length": "episode",
    "reward_rate": "step",
    "running_return": "step",
}


def usual_metric(layout: Layout) -> str:
    """Counted in steps, a mean over the episodes that ended would pass over one that is stuck."""
    return "episode_return" if layout.unit == "episode" else "running_return"


def rescored(
    scores: pd.DataFrame, metrics: pd.DataFrame, layout: Layout, over: str
) -> pd.DataFrame:
    """`statistics.run_scores`, with means over all episodes or steps, or the last that there is.

    Where some of a learner's runs ended no episode, the others would flatter it, so all are blank.
    """
    runs = metrics.groupby(list(OF_CELL))
    number, rivals = runs.ngroup(), [layout.with_problems(scores)["_problem"], scores["learner"]]
    columns = {}
    for name in (name for name in metrics.columns if unnumbered(name) in _MEANS_OVER):
        if over == "mean":
            unit, column = _MEANS_OVER[unnumbered(name)], metrics[name]
            counts = runs[unit].diff().fillna(metrics[unit]).where(column.notna())
            score = (column * counts).groupby(number).sum() / counts.groupby(number).sum()
        else:
            score = metrics[name].groupby(number).last()
        columns[name] = score.mask(score.isna().groupby(rivals).transform("any"))
    return scores.assign(**columns)
