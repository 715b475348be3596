"""Solves v = rewards + moves @ v to the few digits that a resample needs."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from rlsim.core.arrays import Floats, Ints
from rlsim.mdp import elimination
from rlsim.mdp.graphs import Matrix, successors_first
from rlsim.mdp.solver import fixed_point

_ALWAYS_DENSE, _LARGEST_DENSE = 32, 200


def solve_roughly(moves: Matrix, rewards: Floats) -> Floats:
    """As `fixed_point`, at a small part of the cost where the chain mixes well."""
    size = np.abs(rewards).max()
    if not (moves.nnz and size):
        return rewards
    system = linalg.LinearOperator(moves.shape, lambda v: v - moves @ v, dtype=float)
    with np.errstate(all="ignore"):
        found, failed = linalg.bicgstab(system, rewards / size, rtol=1e-4, maxiter=100)
        failed = failed or not np.abs(system @ found - rewards / size).max() < 1e-2
    return fixed_point(moves, rewards) if failed else np.asarray(size * found, float)


def many_at_once(moves: Matrix) -> tuple[Callable[[Floats, Floats], Floats], int]:
    """A solver for systems with the entries of this CSR matrix, and how many numbers each takes.

    It is given their entries and their rewards, with a row for each system.
    """
    n = moves.shape[0]
    if n > _ALWAYS_DENSE:
        order = successors_first(moves)
        if (factors := elimination.factors(moves, _leaks(moves), order, 0.0)) is not None:
            return functools.partial(_eliminated, moves, order), 8 * (n + factors.rows.nnz)
    if n <= _LARGEST_DENSE:
        return functools.partial(_dense, moves), n * n
    return functools.partial(_iterated, moves), max(n, moves.nnz)


def _eliminated(moves: Matrix, order: Ints, entries: Floats, rewards: Floats) -> Floats:
    """As one system whose parts do not touch. Iteration would crawl along such a narrow chain."""
    copies = np.arange(len(rewards))[:, None]
    to = (moves.indices + len(order) * copies).ravel()
    first = np.append(0, moves.indptr[1:] + moves.nnz * copies)
    whole = sparse.csr_array((entries.ravel(), to, first), (rewards.size, rewards.size))
    in_order = (order + len(order) * copies).ravel()
    if (factors := elimination.factors(whole, _leaks(whole), in_order)) is None:
        return _iterated(moves, entries, rewards)
    return factors.solve(rewards.ravel()).reshape(rewards.shape)


def _dense(moves: Matrix, entries: Floats, rewards: Floats) -> Floats:
    systems = np.tile(np.eye(moves.shape[0]), (len(rewards), 1, 1))
    systems[:, *moves.tocoo().coords] -= entries
    return np.linalg.solve(systems, rewards[..., None])[..., 0].astype(float)


def _iterated(moves: Matrix, entries: Floats, rewards: Floats) -> Floats:
    each = (sparse.csr_array((row, moves.indices, moves.indptr), moves.shape) for row in entries)
    return np.array(list(map(solve_roughly, each, rewards)))


def _leaks(moves: Matrix) -> Floats:
    return np.asarray(np.maximum(1 - moves.sum(axis=1), 0.0), float)
