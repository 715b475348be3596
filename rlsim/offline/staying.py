"""Tells a state that is never left from one that the log only happens not to show being left."""

import numpy as np
from scipy import sparse

from rlsim.core.arrays import Floats, Ints, Mask, sums
from rlsim.mdp.graphs import closed_classes, paying_for_ever

ENOUGH_STAYS = 100
"""So many steps that stay are taken to show that there is no way out."""


def doubtful_stays(
    n: int, node: Ints, after: Ints, ends: Mask, reward: Floats, taken: Floats
) -> tuple[Floats, Mask]:
    """For each of `n` nodes, the chance of a way out that the steps do not show, or else 0.

    That is for a set of nodes which the steps never leave. `taken` says how often each step was
    logged, with 0 for those that the policy does not take. The mask marks the sets that pay.
    """
    moving = (taken > 0) & ~ends
    links = sparse.csr_array((taken[moving], (node[moving], after[moving])), (n, n))
    stays = sums(node, taken, n)
    classes = closed_classes(links, (sums(node, taken * ends, n) > 0) | (stays == 0))
    closed, pays = classes >= 0, paying_for_ever(classes, sums(node, taken * (reward != 0), n) > 0)
    is_left = (closed[node] & (classes[after] != classes[node])).any()
    if not closed.any():
        return np.zeros(n), pays
    # A task that never ends settles in one set, which pays or else is all that there is.
    is_alone = not (ends.any() or is_left or np.ptp(classes[closed]))
    if is_alone and (pays.any() or closed[node].all()):
        return np.zeros(n), pays
    # To be worth nothing, a set must have no way out of even its rarest node.
    total, fewest = sums(classes[closed], stays[closed], n), np.full(n, np.inf)
    np.minimum.at(fewest, classes[closed], stays[closed])
    seen = np.where(pays, total[classes], fewest[classes])
    return np.where(closed & (seen < ENOUGH_STAYS), 1 / (seen + 1), 0.0), pays
