"""The equations V(s) = the weighted mean of the targets of s, in which order plays no part."""

import functools

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from rlsim.core.arrays import Floats, Mask, sums
from rlsim.mdp.graphs import Matrix, closed_classes, graph, paying_for_ever
from rlsim.mdp.solver import LARGEST_DENSE, fixed_point
from rlsim.offline.averages import effective_sizes, means, ratio
from rlsim.offline.targets import Targets


class Equations:
    """V = rewards + moves @ V, over the nodes of some targets."""

    def __init__(self, targets: Targets, *, rough: bool = False) -> None:
        """With `rough`, a large system's values need be right to only a few digits."""
        self.targets = t = targets
        self._rough = rough and t.n_nodes > LARGEST_DENSE
        self.mass = self.total(t.weight)
        self.empty: Mask = self.mass == 0
        """The nodes that have no target of any weight."""

        onward = t.weight * t.discount
        links = graph(sparse.csr_array((onward, (t.node, t.after)), shape=(t.n_nodes, t.n_nodes)))
        classes = closed_classes(links, self.empty | (self.total(t.weight - onward) > 0))
        paying = self.total(t.weight * (t.reward != 0)) > 0
        self.paying_for_ever = paying_for_ever(classes, paying)
        """The nodes of sets that pay, and were never seen to be left. The rest are worth 0."""
        self.solved: Mask = (classes < 0) & ~self.empty

        of_row = np.repeat(np.where(self.solved, self.mass, np.inf), np.diff(links.indptr))
        links.data /= of_row
        self.moves = graph(links)
        self.leaks: Floats = np.where(self.solved, self.mean(1 - t.discount), 1.0)
        """What each row of `moves` lacks of 1."""

    def total(self, by_target: Floats) -> Floats:
        """The sum over each node's targets."""
        return sums(self.targets.node, by_target, self.targets.n_nodes)

    def mean(self, by_target: Floats) -> Floats:
        """The weighted mean over each node's targets, or 0."""
        return ratio(self.total(self.targets.weight * by_target), self.mass)

    @functools.cached_property
    def masses(self) -> Matrix:
        """Shaped [node, group]."""
        return self.targets.by_group(self.targets.weight)

    @functools.cached_property
    def values(self) -> Floats:
        """The solution. A node that the data says nothing of stands at the mean of the others."""
        unknown = self.empty | self.paying_for_ever
        known = self.solve(self.mean(self.targets.reward) * ~unknown)
        if not unknown.any():
            return known
        leaning = self.solve(unknown.astype(float))
        mass = self.mass * (np.arange(len(known)) < self.targets.n_states)
        seen = mass @ (1 - leaning)
        return known + leaning * (mass @ known / seen if seen > 1e-6 * mass.sum() else 0.0)

    @functools.cached_property
    def errors(self) -> Targets:
        """The targets less what the solution expects of them. They solve for its changes."""
        t, solved = self.targets, self.solved[self.targets.node]
        errors = t.under(self.values) - self.values[t.node]
        if t.pairs is not None:  # which action was logged is then no part of the noise
            steps = slice(len(t.pairs))
            errors[steps] -= means(t.pairs, errors[steps], 0, t.weight[steps])[t.pairs]
        return attrs.evolve(t, reward=errors * solved, discount=t.discount * solved)

    def visits(self, arrivals: Floats) -> Floats:
        """The discounted visits to each node that follow from these first ones, to a few digits."""
        if not arrivals.any():
            return arrivals
        if len(arrivals) > LARGEST_DENSE:
            return solve_roughly(self.moves.T, arrivals)
        return fixed_point(self.moves, arrivals, leaks=self.leaks, transposed=True)

    def parts(self, visits: Floats) -> Floats:
        """Each node's visits, shared among its targets by their weights."""
        return ratio(visits, self.mass)[self.targets.node] * self.targets.weight

    def solve(self, rewards: Floats) -> Floats:
        if self._rough:
            return solve_roughly(self.moves, rewards)
        return fixed_point(self.moves, rewards, leaks=self.leaks) if rewards.any() else rewards

    @functools.cached_property
    def effective_groups(self) -> Floats:
        return effective_sizes(self.masses)


def solve_roughly(moves: Matrix, rewards: Floats) -> Floats:
    """`fixed_point` to the few digits that a resample needs, at a small part of the cost."""
    size = np.abs(rewards).max()
    if not (moves.nnz and size):
        return rewards
    system = linalg.LinearOperator(moves.shape, lambda v: v - moves @ v, dtype=float)
    with np.errstate(all="ignore"):
        found, failed = linalg.bicgstab(system, rewards / size, rtol=1e-4, maxiter=100)
        failed = failed or not np.abs(system @ found - rewards / size).max() < 1e-2
    return fixed_point(moves, rewards) if failed else np.asarray(size * found, float)
