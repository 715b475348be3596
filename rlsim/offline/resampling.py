"""Intervals for the solution of a log's equations, by a Bayesian bootstrap of its groups."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from rlsim.core.arrays import Floats, Ints, sums
from rlsim.mdp.graphs import Matrix
from rlsim.offline.averages import effective_sizes, ratio
from rlsim.offline.equations import Equations
from rlsim.offline.quantiles import LowQuantile, block_sizes
from rlsim.offline.systems import many_at_once
from rlsim.offline.targets import Targets
from rlsim.offline.unseen import UnseenOutcome

_PROBES = 16
_MOST_CELLS = 4_000_000


class Spread(NamedTuple):
    """What makes the values of some nodes uncertain."""

    errors: Targets
    """Each target less what was expected of it."""
    groups: Floats
    """For each node, the effective number of groups behind it."""
    influence: Floats
    """For each node, the largest share of its value that one more observation could decide."""


def bounds(
    equations: Equations,
    unseen: UnseenOutcome,
    resamples: int,
    tail: float,
    seed: int,
    tick: Callable[[int], object],
) -> tuple[Floats, Floats]:
    """Each node's low and high bound."""
    spread = Spread(equations.errors, equations.effective_groups, _influence(equations))
    return around(equations.values, spread, unseen, resamples, tail, seed, tick)


def around(
    centre: Floats,
    spread: Spread,
    unseen: UnseenOutcome,
    resamples: int,
    tail: float,
    seed: int,
    tick: Callable[[int], object] = lambda _: None,
) -> tuple[Floats, Floats]:
    """The low and high bound of each node, whose value is `centre`.

    Each bound mixes in one more observation, at its own extreme of the returns. For 0/1 data this
    is Clopper and Pearson's interval, and the difference fades as 1/n.
    """
    errors, groups, influence = spread
    of_a_group = ratio(np.ones(len(groups)), groups)
    influence = influence + unseen.shared * np.maximum(of_a_group - influence, 0)
    mass = sums(errors.node, errors.weight, errors.n_nodes)
    of_groups, of_extra = np.random.default_rng(seed).spawn(2)
    lows, highs = (LowQuantile(len(centre), resamples, tail) for _ in range(2))
    for changes, masses in _reweighted(errors, resamples, of_groups):
        values = centre + changes
        extra = influence * mass * of_extra.standard_exponential((len(values), 1))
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
    episodes = effective_sizes(
        sparse.csr_array((t.weight, (t.node, t.episode)), (n, len(t.groups)))
    )
    largest = ratio(np.ones(n), episodes)
    of_one_target = ratio(equations.total(t.weight**2), equations.mass**2)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], n)
    signed = signs * (largest if t.overlap else of_one_target)
    solve, _ = many_at_once(equations.moves)
    for probe in range(min(n, _PROBES)):
        paid = signed * (np.arange(n) % _PROBES == probe)
        largest = np.maximum(largest, np.abs(solve(equations.moves.data[None], paid[None])[0]))
    return np.minimum(largest, 1.0)


def _reweighted(
    t: Targets, resamples: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """Blocks of changes and masses, shaped [sample, node], under exponential weights on groups.

    Unlike drawing groups, this never leaves a state, or the way out of one, without data.
    """
    n, onward = t.n_nodes, t.weight * t.discount
    linked = np.flatnonzero(onward)
    edge, edges = pd.factorize(t.node[linked] * n + t.after[linked], sort=True)
    origin, end = np.divmod(edges, n)
    pattern = end.astype(np.int32), np.searchsorted(origin, np.arange(n + 1)).astype(np.int32)
    by_group = (
        _summed(t.weight, t.node, t.group, (n, t.n_groups)),
        _summed(t.weight * t.reward, t.node, t.group, (n, t.n_groups)),
        _summed(onward[linked], edge, t.group[linked], (len(end), t.n_groups)),
    )
    moves = sparse.csr_array(
        (ratio(by_group[2].sum(axis=1), by_group[0].sum(axis=1)[origin]), *pattern), (n, n)
    )
    solve, width = many_at_once(moves)
    for size in block_sizes(resamples, max(t.n_groups, width)):
        weights = rng.standard_exponential((t.n_groups, size))
        masses, residuals, flows = (np.ascontiguousarray((m @ weights).T) for m in by_group)
        changes = ratio(residuals, masses)
        yield solve(flows / masses[:, origin], changes) if len(end) else changes, masses


def _summed(amounts: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Matrix:
    """A matrix of totals. Where it is well filled it is dense, which multiplies much faster."""
    if shape[0] * shape[1] > min(8 * len(amounts), _MOST_CELLS):
        return sparse.csr_array((amounts, (rows, columns)), shape)
    return sums(rows * shape[1] + columns, amounts, shape[0] * shape[1]).reshape(shape)
