"""The equations V(s) = the weighted mean of the targets of s, in which order plays no part."""

import functools

import attrs
import numpy as np
from scipy import sparse

from rlsim.core.arrays import Floats, Mask, sums
from rlsim.mdp.graphs import Matrix, closed_classes, graph, paying_for_ever, reachable
from rlsim.mdp.solver import LARGEST_DENSE, fixed_point
from rlsim.offline.averages import effective_sizes, means, ratio
from rlsim.offline.staying import ENOUGH_STAYS, doubtful_stays
from rlsim.offline.systems import solve_roughly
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
        """The nodes of sets that pay, and were never seen to be left."""
        self._classes = classes
        self._idle: Mask = (classes >= 0) & ~self.paying_for_ever
        self.solved: Mask = (classes < 0) & ~self.empty

        of_row = np.repeat(np.where(self.solved, self.mass, np.inf), np.diff(links.indptr))
        links.data /= of_row
        self.moves = graph(links)
        self.leaks: Floats = np.where(self.solved, self.mean(1 - t.discount), 1.0)
        """What each row of `moves` lacks of 1."""

    @functools.cached_property
    def unseen_exits(self) -> Floats:
        """The share of a visit that is unseen, for nodes that may have stayed put by chance."""
        t = self.targets
        taken = (t.weight > 0).astype(float)
        chance, _ = doubtful_stays(t.n_nodes, t.node, t.after, t.ends, t.reward, taken)
        if not chance.any():
            return chance
        # With no discount, a way out is taken sooner or later.
        return (
            np.where(self.solved, chance * self.mean(t.discount), chance > 0)
            * ~self.paying_for_ever
        )

    @property
    def infinite(self) -> Mask:
        """The nodes with any chance of reaching a set that was seen to pay for very long."""
        t, endless = self.targets, self.paying_for_ever
        within = endless[t.node] & (t.weight > 0) & (t.node < t.n_states)
        stays = np.bincount(self._classes[t.node[within]], minlength=t.n_nodes)
        return reachable(self.moves.T, endless & (stays[self._classes] >= ENOUGH_STAYS))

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
        if self._idle.any():  # such a set is an end, and worth 0, if the log shows that it is one
            unknown = unknown | (self._idle & (self.unseen_exits > 0))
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
