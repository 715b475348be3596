"""The equations V(s) = the weighted mean of the targets of s, in which order plays no part."""

import functools

import numpy as np
from scipy import sparse

from rlsim.core.arrays import Floats, Mask, sums
from rlsim.mdp.graphs import Matrix, closed_classes, graph, paying_for_ever
from rlsim.mdp.linear import fixed_point
from rlsim.offline.targets import Targets


class Equations:
    """V = rewards + moves @ V, over the nodes of some targets."""

    def __init__(self, targets: Targets) -> None:
        self.targets = t = targets
        self.mass = self.total(t.weight)
        self.empty: Mask = self.mass == 0
        """The nodes that have no target of any weight."""

        onward = t.weight * t.discount
        links = sparse.csr_array((onward, (t.node, t.after)), shape=(t.n_nodes, t.n_nodes))
        classes = closed_classes(links, self.empty | (self.total(t.weight - onward) > 0))
        paying = self.total(t.weight * (t.reward != 0)) > 0
        self.endless = paying_for_ever(classes, paying)
        """The nodes of sets that pay, and were never seen to be left. The rest are worth 0."""
        self.solved: Mask = (classes < 0) & ~self.empty

        self.flows: Floats = onward * self.solved[t.node]
        """How much each target leans on the value of `after`."""
        entries = ratio(self.flows, self.mass[t.node]), (t.node, t.after)
        self.moves = graph(sparse.csr_array(entries, shape=(t.n_nodes, t.n_nodes)))
        self.leaks: Floats = np.where(self.solved, self.mean(1 - t.discount), 1.0)
        """What each row of `moves` lacks of 1."""

    def total(self, by_target: Floats) -> Floats:
        """The sum over each node's targets."""
        return sums(self.targets.node, by_target, self.targets.n_nodes)

    def mean(self, by_target: Floats) -> Floats:
        """The weighted mean over each node's targets, or 0."""
        return ratio(self.total(self.targets.weight * by_target), self.mass)

    def by_group(self, by_target: Floats) -> Matrix:
        """The sums, shaped [node, group]."""
        t = self.targets
        return sparse.csr_array((by_target, (t.node, t.group)), shape=(t.n_nodes, t.n_groups))

    @functools.cached_property
    def masses(self) -> Matrix:
        """Shaped [node, group]."""
        return self.by_group(self.targets.weight)

    @functools.cached_property
    def values(self) -> Floats:
        """The solution. A node that the data says nothing of stands at the mean of the others."""
        unknown = self.empty | self.endless
        known = self.solve(self.mean(self.targets.reward) * ~unknown)
        if not unknown.any():
            return known
        leaning = self.solve(unknown.astype(float))
        mass = self.mass * (np.arange(len(known)) < self.targets.n_states)
        seen = mass @ (1 - leaning)
        return known + leaning * (mass @ known / seen if seen > 1e-6 * mass.sum() else 0.0)

    def solve(self, rewards: Floats) -> Floats:
        return fixed_point(self.moves, rewards, leaks=self.leaks) if rewards.any() else rewards

    @functools.cached_property
    def effective_groups(self) -> Floats:
        return kish(self.masses)


def kish(amounts: Matrix) -> Floats:
    """For each row, how many equal amounts would be as good as its own, by Kish's rule."""
    return ratio(amounts.sum(axis=1) ** 2, amounts.power(2).sum(axis=1))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Their quotient, or 0 where the bottom is."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom != 0)
