"""What makes an estimate of the return uncertain: its episodes, and the model that it leans on."""

import numpy as np

from rlsim.core.arrays import Floats, Ints, sums
from rlsim.offline.equations import Equations
from rlsim.offline.resampling import Spread
from rlsim.offline.returns.estimators import Returns
from rlsim.offline.targets import Targets

_MOST_CLASSES = 16
_MOST_POOLS = 2048
"""More groups are pooled at random, which changes an interval's width by about 2%."""


def of(
    returns: Returns, weights: Floats, heaviest: float, equations: Equations, seed: int
) -> Spread:
    """The estimate is node 0, and the others are classes of the model's nodes.

    Each of the model's targets is weighted by its part in the estimate. A resample then changes
    the estimate as a new fit would, to first order at least, at a cost that ignores the states.
    """
    t, values = equations.errors, equations.values
    share = returns.weight / returns.weight.sum()
    visits = equations.visits(sums(returns.after, share * returns.discount, t.n_nodes))
    visits = visits * (equations.solved & (visits > 1e-12 * visits.max()))
    part = equations.parts(visits)
    rows, classes = np.flatnonzero(part), _classes(visits, values)
    after = classes[np.append(returns.after, t.after[rows])]
    pools = np.random.default_rng(seed).permutation(t.n_groups) % _MOST_POOLS
    errors = Targets(
        n_states=1,
        n_nodes=int(classes.max()) + 1,
        groups=pools[t.groups],
        node=np.append(np.zeros(len(share), np.int64), classes[t.node[rows]]),
        episode=np.append(np.arange(len(share)), t.episode[rows]),
        weight=np.append(share, part[rows]),
        reward=np.append(returns.under(values) - returns.mean(values), t.reward[rows]),
        discount=np.append(returns.discount, t.discount[rows]) * (after > 0),
        after=after,
    )
    groups = effective(sums(t.groups, weights, t.n_groups))
    influence = min(max(heaviest / weights.sum(), part.max()), 1.0)
    return Spread(errors, np.full(errors.n_nodes, groups), np.full(errors.n_nodes, influence))


def effective(weights: Floats) -> float:
    """How many equal weights would be as good as these, by Kish's rule."""
    if not 0 < (most := weights.max()) < np.inf:
        return 0.0
    scaled = weights / most
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def _classes(visits: Floats, values: Floats) -> Ints:
    """From 1 up for the visited nodes, and otherwise 0. Nodes of like value may share a class."""
    visited, classes = np.flatnonzero(visits), np.zeros(len(visits), np.int64)
    visited = visited[np.argsort(values[visited], kind="stable")]
    places = np.arange(len(visited))
    if len(visited) > _MOST_CLASSES:
        sizes = np.abs(values[visited])
        stake = visits[visited] * (sizes + (np.average(sizes, weights=visits[visited]) or 1.0))
        middles = (stake.cumsum() - stake / 2) / stake.sum()
        places = np.unique((middles * _MOST_CLASSES).astype(int), return_inverse=True)[1]
    classes[visited] = 1 + places
    return classes
