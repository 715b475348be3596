"""Solves v = r + W v to nine digits of each value's size, or refuses."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.mdp import elimination, preconditioners
from rlsim.mdp.bicgstab import Iteration
from rlsim.mdp.graphs import Matrix, graph, successors_first

ACCURACY = 1e-9
LARGEST_DENSE = 300
_ROUNDING = float(np.finfo(float).eps)
_LONGEST = 1e280
"""In episodes longer than this, chances too small for a float could matter."""
_LARGE = 2_000_000
_DENSE_FOR_MANY = 3000

_Method: TypeAlias = Callable[[Floats], Floats | None]


def fixed_point(
    weights: Matrix, rewards: Floats, *, leaks: Floats | None = None, transposed: bool = False
) -> Floats:
    """Solve v = rewards + weights @ v, with the exact solver behind `rlsim.solve`.

    Each value is right to 10⁻⁹ of what it would be with all rewards positive, or else the system is
    refused.

    Args:
        weights: A square matrix such as γP, dense or sparse, with no negative entries.
        rewards: One number for each row.
        leaks: 1 minus the sum of each row of `weights`. Give it if you can find it without that
            subtraction, which loses digits where episodes are long.
        transposed: Whether to solve v = rewards + weights.T @ v instead.
    """
    labels = [axis for given in (weights, rewards, leaks) for axis in getattr(given, "axes", ())]
    if not all(axis.equals(labels[0]) for axis in labels):
        raise InputError("the weights and rewards must have the same labels in the same order")
    rewards = np.asarray(rewards, float)
    leaks = None if leaks is None else np.asarray(leaks, float)
    n = rewards.size
    if np.shape(weights) != (n, n) or any(
        x.shape != (n,) for x in (rewards, leaks) if x is not None
    ):
        raise InputError("the weights must be square, with one reward and one leak for each row")
    if not np.isfinite(rewards).all():
        raise InputError("the rewards must be finite")
    solve = _solver(weights, leaks, transposed)
    values = solve(rewards)
    if rewards.min(initial=0.0) < 0 < rewards.max(initial=0.0):
        paid = np.abs(rewards)
        most = max(np.abs(values).max(), paid.max()) * (2 * ACCURACY / _ROUNDING)
        brief = leaks is not None and not transposed and paid.max() <= most * leaks.min()
        if not brief and solve(paid).max() > most:
            raise _inaccurate("gains and losses cancel over very long episodes")
    return values


def correction(weights: Matrix, rewards: Floats, *, leaks: Floats) -> Floats:
    """As `fixed_point`, for rewards that are rounding errors, and so are bound to cancel."""
    return _solver(weights, leaks)(rewards)


def fixed_points(weights: Matrix, columns: Floats, *, leaks: Floats) -> Floats:
    """For each column c, the v with v = c + weights.T @ v."""
    if len(columns) <= _DENSE_FOR_MANY and leaks.min() > 1e-4:
        return np.linalg.solve(np.eye(len(columns)) - weights.T, columns)
    return np.transpose([*map(_solver(weights, leaks, True), columns.T)])


def _solver(
    weights: Matrix, leaks: Floats | None = None, transposed: bool = False
) -> Callable[[Floats], Floats]:
    """A function from rewards to values, which keeps to the first method that works."""
    n = np.shape(weights)[0]
    if n <= LARGEST_DENSE:
        weights = np.asarray(weights.toarray() if hasattr(weights, "toarray") else weights, float)
    else:
        weights = sparse.csr_array(weights, dtype=float)
    if (weights if n <= LARGEST_DENSE else weights.data).min(initial=0.0) < 0:
        return _signed_solver(sparse.csr_array(weights.T if transposed else weights))
    if leaks is None:
        leaks = _leaks(weights)
        if (leaks < 0).any() and ((by_column := _leaks(weights.T)) >= 0).all():
            return _solver(weights.T, by_column, not transposed)
    methods = _methods(weights, leaks, transposed)
    method: _Method | None = next(methods)

    def solve(rewards: Floats) -> Floats:
        nonlocal method
        # Small rewards are scaled up, by a power of 2, to keep them clear of underflow.
        unit = min(math.ldexp(0.5, math.frexp(np.abs(rewards).max(initial=0.0))[1]), 1.0)
        while method:
            with np.errstate(all="ignore"):
                values = method(rewards / unit)
            if values is not None:
                if not np.isfinite(values).all():
                    raise InputError("the values are too large for a float; scale the rewards down")
                return unit * values
            method = next(methods, None)
        raise _inaccurate("the model is too large for how slowly it mixes")

    return solve


def _methods(weights: Matrix, leaks: Floats, transposed: bool) -> Iterator[_Method]:
    """Ways to solve, the cheapest first. Each is abandoned once it has used its allowance.

    Elimination suits chains with few paths between their parts, and fills a well-mixed one in.
    Iteration converges at once on a well-mixed chain, and crawls on the others.
    """

    def iterated(steps: int, guess: preconditioners.Guess | None = None) -> _Method:
        return Iteration(sparse.csr_array(weights), leaks, transposed, steps, guess).solve

    def eliminated(found: elimination.Factors | elimination.DenseFactors) -> _Method:
        solve = (found.transposed() if transposed else found).solve
        if leaks.min(initial=1.0) * _LONGEST < 1:
            steps = found.solve(np.ones(len(leaks)))
            if not (steps.min() > 0 and steps.max() < _LONGEST):
                raise _inaccurate("episodes never end, or last over 1e280 steps")
        # Where rows sum to more than 1, elimination does subtract, so its answer needs checking.
        return iterated(100, solve) if (leaks < 0).any() else solve

    if isinstance(weights, np.ndarray):
        yield eliminated(elimination.dense_factors(weights, leaks))
        return
    if found := elimination.factors(weights, leaks, np.arange(len(leaks))):
        yield eliminated(found)
    if large := weights.nnz > _LARGE:  # where sorting would take as long as iterating
        yield iterated(200)
    if found := elimination.factors(weights, leaks, successors_first(weights)):
        yield eliminated(found)
    if not large:
        yield iterated(200)
    moving = graph(weights - sparse.diags_array(weights.diagonal()))
    similar = [preconditioners.by_tree(moving, leaks, transposed)]
    yield iterated(60, similar[0])
    if clustered := preconditioners.by_clusters(moving, leaks, transposed):
        similar.insert(0, clustered)
        yield iterated(150, clustered)
    allowed = 1e10 + 20 * weights.nnz**1.5  # which a flat grid of any size is within
    if (order := elimination.affordable_order(moving, allowed)) is not None:
        if rough := preconditioners.by_superlu(moving, leaks, transposed, order):
            yield iterated(20, rough)
        if found := elimination.factors(moving, leaks, order, 2 * allowed):
            yield eliminated(found)
    for guess in (*similar, None):
        yield iterated(2000, guess)


def _leaks(weights: Matrix) -> Floats:
    """What each row lacks of 1. A row that sums to 1 but for rounding lacks nothing."""
    coarse = np.rint(weights * 2.0**40) / 2.0**40  # whose sums are exact
    leaks = (1.0 - coarse.sum(axis=1)) - (weights - coarse).sum(axis=1)
    terms = (weights != 0).sum(axis=1)
    return np.where(np.abs(leaks) <= _ROUNDING * np.sqrt(terms), 0.0, leaks)


def _signed_solver(weights: Matrix) -> Callable[[Floats], Floats]:
    """A negative weight on v is a positive one on −v, which gets states of its own."""
    gains, losses = weights.maximum(0), (-weights).maximum(0)
    solve = _solver(sparse.block_array([[gains, losses], [losses, gains]]))
    return lambda rewards: solve(np.append(rewards, -rewards))[: len(rewards)]


def _inaccurate(reason: str) -> InputError:
    return InputError(f"the values cannot be computed accurately: {reason}; lower gamma")
