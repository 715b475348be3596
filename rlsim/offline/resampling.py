"""Intervals for the solution of a log's equations, by a Bayesian bootstrap of its groups."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse, special
from scipy.sparse import linalg

from rlsim.core.arrays import Floats
from rlsim.mdp.graphs import Matrix
from rlsim.mdp.linear import fixed_point
from rlsim.offline.equations import Equations, kish, ratio
from rlsim.offline.quantiles import LowQuantile, block_sizes
from rlsim.offline.unseen import UnseenOutcome

_PROBES = 16
_LARGEST_DENSE = 200


def bounds(
    equations: Equations,
    unseen: UnseenOutcome,
    resamples: int,
    tail: float,
    seed: int,
    tick: Callable[[int], object],
) -> tuple[Floats, Floats]:
    """Each node's low and high bound.

    Each bound mixes in one more observation, at its own extreme of the returns. For 0/1 data this
    is Clopper and Pearson's interval, and the difference fades as 1/n.
    """
    centre, groups = equations.values, equations.effective_groups
    influence = _influence(equations)
    influence += unseen.shared * np.maximum(ratio(np.ones(len(groups)), groups) - influence, 0)
    of_groups, of_extra = np.random.default_rng(seed).spawn(2)
    lows, highs = (LowQuantile(len(centre), resamples, tail) for _ in range(2))
    for values, masses in _reweighted(equations, resamples, of_groups):
        extra = influence * equations.mass * of_extra.standard_exponential((len(values), 1))
        share = ratio(extra, extra + masses)
        lows.add(values - share * np.maximum(values - unseen.least, 0.0))
        highs.add(-values - share * np.maximum(unseen.most - values, 0.0))
        tick(len(values))
    low, high = lows.bound(centre), -highs.bound(-centre)

    # A few groups understate their spread. An extra one makes up for that, but not a part of one.
    whole = _student(ratio(np.ones(len(groups)), influence), tail)
    stretch = np.maximum(_student(groups, tail) / whole, 1.0)
    return (
        np.maximum(centre - stretch * (centre - low), np.minimum(low, unseen.least)),
        np.minimum(centre + stretch * (high - centre), np.maximum(high, unseen.most)),
    )


def _student(count: Floats, tail: float) -> Floats:
    """How far Student's interval reaches, in standard deviations of this bootstrap."""
    count = np.maximum(count, 2.0)
    return np.asarray(-special.stdtrit(count - 1, tail) * np.sqrt((count + 1) / (count - 1)), float)


def _influence(equations: Equations) -> Floats:
    """The largest share of each value that one more observation could decide.

    That is an episode through the node, or an outcome at any node that it leans on. Those nodes
    share a few solves, with random signs so that many small shares do not add up.
    """
    t, n = equations.targets, equations.targets.n_nodes
    episodes = kish(sparse.csr_array((t.weight, (t.node, t.episode)), (n, len(t.groups))))
    largest = ratio(np.ones(n), episodes)
    of_one_target = ratio(equations.total(t.weight**2), equations.mass**2)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], n)
    signed = signs * (largest if t.overlap else of_one_target)
    for probe in range(min(n, _PROBES)):
        reach = _solve_roughly(equations.moves, signed * (np.arange(n) % _PROBES == probe))
        largest = np.maximum(largest, np.abs(reach))
    return np.minimum(largest, 1.0)


def _reweighted(
    equations: Equations, resamples: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Blocks of values and masses, shaped [sample, node], under exponential weights on the groups.

    Unlike drawing groups, this never leaves a state, or the way out of one, without data.
    """
    t, n, centre = equations.targets, equations.targets.n_nodes, equations.values
    errors = (t.under(centre) - centre[t.node]) * t.weight * equations.solved[t.node]
    linked = np.flatnonzero(equations.flows)
    edges, edge = np.unique(t.node[linked] * n + t.after[linked], return_inverse=True)
    origin, end = np.divmod(edges, n)
    pattern = end.astype(np.int32), np.searchsorted(origin, np.arange(n + 1)).astype(np.int32)
    by_group = (
        equations.masses,
        equations.by_group(errors),
        sparse.csr_array(
            (equations.flows[linked], (edge, t.group[linked])), (len(end), t.n_groups)
        ),
    )
    dense = n <= _LARGEST_DENSE
    for size in block_sizes(resamples, max(t.n_groups, n * n if dense else n, len(end))):
        weights = rng.standard_exponential((t.n_groups, size))
        masses, residuals, flows = (np.ascontiguousarray((m @ weights).T) for m in by_group)
        changes, chances = ratio(residuals, masses), flows / masses[:, origin]
        if len(end) and dense:
            systems = np.tile(np.eye(n), (size, 1, 1))
            systems[:, origin, end] -= chances
            changes = np.linalg.solve(systems, changes[..., None])[..., 0].astype(float)
        elif len(end):
            for change, row in zip(changes, chances, strict=True):
                change[:] = _solve_roughly(sparse.csr_array((row, *pattern), (n, n)), change)
        yield centre + changes, masses


def _solve_roughly(moves: Matrix, rewards: Floats) -> Floats:
    """`fixed_point` to the few digits that a resample needs, at a small part of the cost."""
    size = np.abs(rewards).max()
    if not (moves.nnz and size):
        return rewards
    system = linalg.LinearOperator(moves.shape, lambda v: v - moves @ v, dtype=float)
    with np.errstate(all="ignore"):
        found, failed = linalg.bicgstab(system, rewards / size, rtol=1e-4, maxiter=100)
        failed = failed or not np.abs(system @ found - rewards / size).max() < 1e-2
    return fixed_point(moves, rewards) if failed else np.asarray(size * found, float)
