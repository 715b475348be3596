"""Which states of a chain lead to which."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rlsim.core.arrays import Floats, Ints, Mask

Matrix: TypeAlias = Any
"""A SciPy sparse array, or a dense one."""


def closed_classes(moves: Matrix, exits: Mask) -> Ints:
    """Number the sets of states that a chain never leaves. Return each state's number, or -1.

    `moves` holds the chances, shaped [state, next state]. `exits` is a mask of the states from
    which an episode can end.
    """
    edges = graph(moves)
    count, component = csgraph.connected_components(edges, connection="strong")
    source = np.repeat(component, np.diff(edges.indptr))
    is_open = np.zeros(count, bool)
    is_open[source[source != component[edges.indices]]] = True
    is_open[component[exits]] = True
    return np.where(is_open[component], -1, component)


def paying_for_ever(classes: Ints, paying: Mask) -> Mask:
    """The states of the closed classes in which some state pays. The other classes are ends."""
    endless: Mask = (classes >= 0) & np.isin(classes, classes[paying])
    return endless


def reachable(moves: Matrix, origins: Mask) -> Mask:
    """The states that can be reached from any of `origins`, these included."""
    if origins.all() or not origins.any():
        return origins.copy()
    found: Mask = np.isfinite(hops(moves, origins))
    return found


def hops(moves: Matrix, origins: Mask) -> Floats:
    """The fewest steps to each state from any of `origins`."""
    return csgraph.dijkstra(
        graph(moves), indices=np.flatnonzero(origins), unweighted=True, min_only=True
    )


def successors_first(moves: Matrix) -> Ints:
    """An order in which a chain without cycles costs nothing to eliminate."""
    _, component = csgraph.connected_components(graph(moves), connection="strong")
    return np.argsort(component, kind="stable")


def graph(moves: Matrix) -> Matrix:
    """The matrix as SciPy's graph routines need it: no repeats, no stored zeros, 32-bit indices."""
    edges = sparse.csr_array(moves, copy=True)
    edges.sum_duplicates()
    edges.eliminate_zeros()
    edges.indices, edges.indptr = sparse.safely_cast_index_arrays(edges)
    return edges
