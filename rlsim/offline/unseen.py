"""What an outcome that the log never saw could do. No resample of the log can show that."""

from typing import Self

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from rlsim.core.arrays import Floats, Ints
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.targets import Targets

_BEYOND = 10
"""Among n unusual returns, the next may lie `_BEYOND / n` times further out than any seen."""
_TAIL = 10
"""The number of returns by which the weight of a tail is judged."""
_SELF_SUFFICIENT = 30
"""States with this many unusual returns among them need not borrow from unconnected ones.

A count of episodes would not do: a thousand may hold two purchases, which show nothing of the rest.
"""


@attrs.frozen(eq=False)
class UnseenOutcome:
    least: Floats
    most: Floats
    """For each node, the range of the returns to allow for."""
    shared: float
    """The correlation of a state's returns in one group: how far such an outcome would repeat."""

    @classmethod
    def of(cls, data: DiscountedRecording) -> Self:
        t, values = data.steps, data.support("steps").equations.values
        completed, starts = data.returns.under(values), data.recording.bounds[:-1]
        # A cut episode may have been about to end, which would leave only its rewards.
        outcomes = np.array([completed, data.returns.reward, values[t.node]])
        outcomes[:, t.node >= t.n_states] = values[t.node[t.node >= t.n_states]]
        ranges = np.tile(return_range(outcomes, completed[starts]), (t.n_nodes, 1))

        links = sparse.csr_array((np.ones(len(t.node)), (t.node, t.after)), (t.n_nodes,) * 2)
        n_parts, part = csgraph.connected_components(links, connection="weak")
        if n_parts > 1:
            nodes, targets, episodes = (
                pd.Series(each).groupby(each).indices
                for each in (part, part[t.node], part[t.node[starts]])
            )
            for number, own in episodes.items():
                returns = completed[starts[own]]
                if len(own) > _SELF_SUFFICIENT and _unusual(returns).sum() >= _SELF_SUFFICIENT:
                    ranges[nodes[number]] = return_range(outcomes[:, targets[number]], returns)
        return cls(ranges[:, 0], ranges[:, 1], _correlation(data.returns, completed))


def return_range(outcomes: Floats, returns: Floats) -> tuple[float, float]:
    """The extremes of the outcomes, moved out as far as whole episodes' `returns` suggest."""
    least, mean, most = outcomes.min(), returns.mean(), outcomes.max()
    # Where returns seldom repeat, the next may lie beyond them all, as Good and Turing argued.
    counts = _unusual(returns)
    unusual, unique = int(counts.sum()), int((counts == 1).sum())
    beyond = _BEYOND * max(unique - 1, 0) / max(unusual**2 - 1, 1)
    low = least - (beyond + _tail_growth(mean - returns)) * (mean - least)
    high = most + (beyond + _tail_growth(returns - mean)) * (most - mean)
    return (max(low, 0.0) if least >= 0 else low), (min(high, 0.0) if most <= 0 else high)


def _unusual(returns: Floats) -> Ints:
    """How often each return occurs, leaving out the commonest."""
    return np.sort(np.unique(returns, return_counts=True)[1])[:-1]


def _tail_growth(offsets: Floats) -> float:
    """By what share a new record would beat the last, from Hill's estimate of the tail."""
    largest = np.sort(offsets[offsets > 0])[-_TAIL:]
    return float(np.expm1(min(np.log(largest / largest[0]).mean(), 1.0))) if len(largest) else 0.0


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
