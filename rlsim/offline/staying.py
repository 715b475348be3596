"""Tells a state that is never left from one that the log only happens not to show being left."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rlsim.core.arrays import Floats, Ints, Mask, sums
from rlsim.mdp.graphs import closed_classes, graph

_BY_CHANCE = 0.001
_STAYING_BESIDE_A_WAY_OUT = 0.5
"""The least chance of staying to assume where other actions are seen to leave."""


def doubtful_stays(
    n: int, node: Ints, after: Ints, ends: Mask, weight: Floats, logged: Floats | float = 1.0
) -> Floats:
    """For each of `n` nodes, the chance of a way out that the steps do not show, or else 0.

    That is for a set of nodes which the steps of some `weight` never leave, unless they stay more
    often than chance explains, going by how often the other nodes' steps stay. Each step stands
    for `logged` like ones.
    """
    taken = weight > 0
    moving = taken & ~ends
    links = graph(sparse.csr_array((weight[moving], (node[moving], after[moving])), (n, n)))
    classes = closed_classes(links, (sums(node, taken & ends, n) > 0) | (sums(node, taken, n) == 0))
    closed = classes >= 0
    if not closed.any():
        return np.zeros(n)
    classes = np.where(closed, classes, n)
    own, elsewhere = classes[node], weight * ~closed[node]
    component = csgraph.connected_components(links, connection="strong")[1]
    in_place, within = (
        elsewhere @ (same & ~ends) / (elsewhere.sum() or 1.0)
        for same in (after == node, component[after] == component[node])
    )
    usual = np.where(np.bincount(classes, minlength=n + 1) == 1, in_place, within)
    has_way_out = sums(own, ends | (classes[after] != own), n + 1) > 0
    usual = np.maximum(usual, _STAYING_BESIDE_A_WAY_OUT * has_way_out)
    stays = sums(own, taken * logged, n + 1)
    return np.where(usual**stays > _BY_CHANCE, 1 / (stays + 1), 0.0)[classes] * closed
