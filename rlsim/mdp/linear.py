"""Solves v = r + W v, and checks the answer."""

import warnings
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from rlsim.arrays import Floats, Ints, Mask
from rlsim.errors import InputError

Matrix: TypeAlias = Any
"""A SciPy sparse array, or a dense one."""

LARGEST_DENSE = 300
_RESIDUAL = 1e-13
"""The largest residual accepted, relative to the size of the values and the rewards."""
_NARROW_BAND = 16
_ITERATIONS = 300


def fixed_point(weights: Matrix, rewards: Floats) -> Floats:
    """The v with v = rewards + weights @ v. No one method suits all chains, so each is checked."""
    for values in _attempts(weights, rewards):
        residual = np.abs(rewards + weights @ values - values).max(initial=0.0)
        scale = np.abs(values).max(initial=0.0) + np.abs(rewards).max(initial=0.0)
        if residual <= _RESIDUAL * scale < np.inf:
            return values
    raise InputError("the values cannot be computed accurately: episodes are too long; lower gamma")


def closed_classes(moves: Matrix, exits: Mask) -> Ints:
    """Each state's closed class, a set that is never left, or -1 if it is in none.

    `exits` marks the states from which an episode can end.
    """
    edges = graph(moves)
    count, component = csgraph.connected_components(edges, connection="strong")
    source = np.repeat(component, np.diff(edges.indptr))
    is_open = np.zeros(count, bool)
    is_open[source[source != component[edges.indices]]] = True
    is_open[component[exits]] = True
    return np.where(is_open[component], -1, component)


def reachable(moves: Matrix, origins: Mask) -> Mask:
    """The states that can be reached from any of `origins`, these included."""
    if origins.all() or not origins.any():
        return origins.copy()
    hops = csgraph.dijkstra(
        graph(moves), indices=np.flatnonzero(origins), unweighted=True, min_only=True
    )
    found: Mask = np.isfinite(hops)
    return found


def graph(moves: Matrix) -> Matrix:
    """The matrix as SciPy's graph routines need it: no repeated entries, and no stored zeros."""
    edges = sparse.csr_array(moves, copy=True)
    edges.sum_duplicates()
    edges.eliminate_zeros()
    return edges


def _attempts(weights: Matrix, rewards: Floats) -> Iterator[Floats]:
    n = len(rewards)
    if n <= LARGEST_DENSE:
        system = np.eye(n) - (weights if isinstance(weights, np.ndarray) else weights.toarray())
        try:
            yield np.linalg.solve(system, rewards).astype(float, copy=False)
        except np.linalg.LinAlgError:
            return
        return
    weights = sparse.csr_array(weights)
    width = _bandwidth(weights)
    if width <= _NARROW_BAND:
        yield from _banded(weights, rewards, width)
    else:  # elimination fills a well-mixed chain in, while iteration converges on it at once
        yield from _iterated(weights, rewards)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sparse_linalg.MatrixRankWarning)
        direct = sparse_linalg.spsolve((sparse.eye_array(n) - weights).tocsc(), rewards)
    yield np.asarray(direct)


def _bandwidth(weights: Matrix) -> int:
    """How far from the diagonal the entries lie, or any figure over the limit."""
    for rows in (weights[:64], weights):  # a sample settles it for most wide matrices
        entries = rows.tocoo()
        width = int(np.abs(entries.row - entries.col).max(initial=0))
        if width > _NARROW_BAND:
            break
    return width


def _banded(weights: Matrix, rewards: Floats, width: int) -> Iterator[Floats]:
    n = len(rewards)
    bands = np.zeros((2 * width + 1, n))
    for offset in range(-width, width + 1):
        bands[width - offset, max(offset, 0) : n + min(offset, 0)] = -weights.diagonal(offset)
    bands[width] += 1.0
    try:
        values = linalg.solve_banded((width, width), bands, rewards)
    except linalg.LinAlgError:
        return
    yield values


def _iterated(weights: Matrix, rewards: Floats) -> Iterator[Floats]:
    system = sparse_linalg.LinearOperator(weights.shape, lambda v: v - weights @ v, dtype=float)
    values = np.zeros(len(rewards))
    residual = rewards
    for _ in range(3):  # each round solves for what the last one left
        size = np.abs(residual).max() or 1.0  # BiCGSTAB's test for breakdown is not relative
        with np.errstate(all="ignore"):
            change, status = sparse_linalg.bicgstab(
                system, residual / size, rtol=1e-13, maxiter=_ITERATIONS
            )
        if status > 0 or not np.isfinite(change).all():
            return
        values = values + size * change
        yield values
        residual = rewards - system @ values
