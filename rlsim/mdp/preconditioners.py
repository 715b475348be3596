"""Quick, rough solutions of v = r + W v, which guide iteration where a chain mixes slowly.

Each takes the weights of the steps between different states, and the leaks.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from rlsim.core.arrays import Floats, Ints
from rlsim.mdp import elimination
from rlsim.mdp.graphs import Matrix, closed_classes

Guess: TypeAlias = Callable[[Floats], Floats]


def by_tree(moving: Matrix, leaks: Floats, transposed: bool) -> Guess:
    """For rings and corridors: keep the likeliest steps that form no loop, and leak the rest."""
    one_way: Matrix = csgraph.minimum_spanning_tree(-(moving + moving.T))
    tree = sparse.csr_array(one_way + one_way.T != 0)
    kept = moving * tree
    order = csgraph.reverse_cuthill_mckee(tree, symmetric_mode=True)
    found = elimination.factors(kept, leaks + (moving - kept).sum(axis=1), order)
    assert found is not None  # leaves go first, which adds no entries
    return (found.transposed() if transposed else found).solve


def by_clusters(moving: Matrix, leaks: Floats, transposed: bool) -> Guess | None:
    """For sets of states that only unlikely steps leave: solve for one value of each."""
    n, leaving = len(leaks), leaks + moving.sum(axis=1)
    likely = sparse.diags_array(1 / leaving) @ moving > 0.02
    classes = closed_classes(likely, np.zeros(n, bool))
    *_, nearest = csgraph.dijkstra(
        likely.T, indices=np.flatnonzero(classes >= 0), return_predecessors=True, min_only=True
    )
    _, cluster = np.unique(classes[nearest], return_inverse=True)
    if not cluster.any():
        return None
    members: Matrix = sparse.csr_array((np.ones(n), (np.arange(n), cluster)))
    visits = np.ones(n)
    for _ in range(100):
        visits = (visits + visits / leaving @ moving) / 2 + 1e-6
    weighted: Matrix = sparse.csr_array(members.T * (visits / leaving))
    order = np.arange(members.shape[1])
    found = elimination.factors(weighted @ moving @ members, weighted @ leaks, order, 1e9)
    if found is None:
        return None
    gather, spread = (members.T, weighted.T) if transposed else (weighted, members)
    solve = (found.transposed() if transposed else found).solve
    return lambda rewards: rewards / leaving + spread @ solve(gather @ rewards)


def by_superlu(moving: Matrix, leaks: Floats, transposed: bool, order: Ints) -> Guess | None:
    """For grids: ordinary elimination, which is fast but loses digits to long episodes."""
    system = sparse.csr_array(sparse.diags_array(leaks + moving.sum(axis=1)) - moving)
    try:
        found: Any = sparse_linalg.splu(
            system[order][:, order].tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0
        )
    except RuntimeError:  # singular, as far as it can tell
        return None
    rank = np.argsort(order)
    return lambda rewards: found.solve(rewards[order], "T" if transposed else "N")[rank]
