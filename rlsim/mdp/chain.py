"""An MDP under a fixed policy: a Markov chain with rewards."""

import functools
from collections.abc import Callable

import attrs
import numpy as np
from scipy import sparse

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints, Mask, sums
from rlsim.core.errors import InputError
from rlsim.mdp import graphs, solver
from rlsim.mdp.graphs import Matrix
from rlsim.mdp.model import Model, net_sums


@attrs.frozen(slots=False, eq=False)
class MarkovChain:
    """The Markov chain, with rewards, that a model becomes under a fixed policy.

    A closed class is a set of states that the chain never leaves.
    """

    model: Model
    """The `rlsim.Model`."""
    policy: Floats
    """The policy, shaped [state, action]."""

    @functools.cached_property
    def chances(self) -> Floats:
        """Each outcome's probability, given its state."""
        return self.policy.ravel()[self.model.pair] * self.model.probability

    @functools.cached_property
    def moves(self) -> Matrix:
        """The chances of the steps that do not terminate, sparse and shaped [state, next state]."""
        return self.matrix(~self.model.terminated)

    @property
    def pair_moves(self) -> Matrix:
        """The chances of moving from each (state, action) pair to each next pair."""
        model, (n, width) = self.model, self.policy.shape
        chances = model.probability * ~model.terminated
        to_state = sparse.csr_array((chances, (model.pair, model.next_state)), (n * width, n))
        pairs = np.arange(n * width)
        return to_state @ sparse.csr_array((self.policy.ravel(), (pairs // width, pairs)))

    @functools.cached_property
    def rewards(self) -> Floats:
        """Each state's mean reward."""
        return net_sums(self.model.state, self.chances * self.model.reward, len(self.policy))

    @functools.cached_property
    def exits(self) -> Floats:
        """Each state's chance of ending the episode in one step."""
        return self.expected(self.model.terminated) + self.model.terminal

    @functools.cached_property
    def classes(self) -> Ints:
        """Each state's closed class, or -1."""
        return graphs.closed_classes(self.moves, self.exits > 0)

    @functools.cached_property
    def absorbing(self) -> Mask:
        """The states of closed classes that never pay. They are worth 0."""
        paying = self.expected(self.model.reward != 0) > 0
        if (paying | self.model.terminal).all():
            return np.zeros(len(paying), bool)
        return (self.classes >= 0) & ~graphs.paying_for_ever(self.classes, paying)

    @functools.cached_property
    def ends(self) -> Mask:
        """The absorbing states, at which a stream's episodes end.

        A model that pays nothing anywhere has none: what is studied there is the learner.
        """
        return self.absorbing if self.model.reward.any() else np.zeros(len(self.policy), bool)

    @property
    def unending(self) -> Mask:
        """The states of closed classes that a stream stays in for ever."""
        return (self.classes >= 0) & ~self.ends

    @property
    def paying_for_ever(self) -> Mask:
        """The states of closed classes that pay for ever."""
        return (self.classes >= 0) & ~self.absorbing

    def may_never_end(self, visited: Mask) -> bool:
        if not (self.model.terminated.any() or self.ends.any()):
            return True  # which spares a large continuing model the search for classes
        return bool(self.unending[visited].any())

    def expected(self, by_outcome: Array) -> Floats:
        """The mean of a quantity over the outcomes of each state."""
        return sums(self.model.state, self.chances * by_outcome, len(self.policy))

    def matrix(self, by_outcome: Array) -> Matrix:
        """Return a quantity of each outcome times its chance, shaped [state, next state]."""
        n, model = len(self.policy), self.model
        index = np.int32 if len(model.state) < 2**31 else np.int64
        first = np.searchsorted(model.state, np.arange(n + 1)).astype(index)
        entries = self.chances * by_outcome, model.next_state.astype(index), first
        return sparse.csr_array(entries, shape=(n, n))

    def reachable(self, start: Floats) -> Mask:
        """Return a mask of the states that can be reached from a distribution of starts."""
        return graphs.reachable(self.moves, start > 0)

    def sweep(self, values: Floats, gamma: float, *, in_place: bool = False) -> Floats:
        """Return the values after one sweep of policy evaluation, leaving `values` unchanged.

        With `in_place`, each state already sees the new values of the states before it.
        """
        if values.shape != self.rewards.shape:
            raise InputError(f"a table needs {len(self.rewards)} values, not {values.shape}")
        moves, swept = self.moves, values.astype(float)
        read = swept if in_place else swept.copy()
        _sweep(moves.indptr, moves.indices, moves.data, self.rewards, gamma, read, swept)
        return swept

    def values(self, gamma: float, needed: Mask) -> Floats:
        """The exact values. At γ=1 those with no limit are NaN, or refused if `needed`."""
        if gamma == 1 and self.paying_for_ever.any():
            self.refuse_endless(needed)
        return self.total(self.rewards, gamma)

    def total(
        self, rewards: Floats, gamma: float, solve: Callable[..., Floats] = solver.fixed_point
    ) -> Floats:
        """The expected discounted sum of `rewards`, one for each state left, until the end."""
        if gamma < 1:
            return solve(gamma * self.moves, rewards, leaks=(1 - gamma) + gamma * self.exits)
        if (self.classes < 0).all():
            return solve(self.moves, rewards, leaks=self.exits)
        undefined = graphs.reachable(self.moves.T, self.paying_for_ever)
        live = ~undefined & ~self.absorbing
        moves, leaks = self._within(live)
        return np.where(undefined, np.nan, solve(moves, np.where(live, rewards, 0.0), leaks=leaks))

    def sizes(self, gamma: float) -> Floats:
        """What each value would be if no state's mean reward were negative."""
        return self.total(np.abs(self.rewards), gamma)

    def episode_length(self, start: Floats) -> float:
        """The mean number of steps in an episode, or infinity if it is too large to compute."""
        live = self.reachable(start) & ~self.ends
        moves, leaks = self._within(live)
        try:
            lengths = solver.fixed_point(moves, live.astype(float), leaks=leaks)
        except InputError:
            return np.inf
        return float(np.average(lengths, weights=start))

    def refuse_endless(self, origins: Mask) -> None:
        for state in np.flatnonzero(graphs.reachable(self.moves, origins) & self.paying_for_ever)[
            :1
        ]:
            label, model = self.model.states[state], self.model
            is_stuck = (model.next_state[model.state == state] == state).all()
            raise InputError(
                f"at gamma=1 state {label!r} has no finite value: under this policy its episode "
                "never ends, as when it walks into a wall, and rewards or costs keep coming; "
                "use another policy or a gamma below 1"
                + (f", or give terminal={[label]!r} if episodes end there" if is_stuck else "")
            )

    def visits(self, start: Floats, time_limit: int | None) -> Floats:
        """Each state's share of the steps of a long stream."""
        live = self.reachable(start) & ~self.ends
        if time_limit is None:
            visits = self._count_visits(start, live & ~self.unending)
            if self.unending[live].any():  # sooner or later an episode stays for ever
                visits = self._settled_shares(visits, live & self.unending)
        else:
            visits, now, onward = np.zeros(len(start)), start, self.moves.T
            for _ in range(time_limit):
                visits, now = visits + now, live * (onward @ now)
                if now.sum() < 1e-17:
                    break
        shares: Floats = live * visits / visits[live].sum()
        return shares

    def _settled_shares(self, arrivals: Floats, closed: Mask) -> Floats:
        """Each closed class's stationary distribution, times the chance of arriving in it.

        That distribution is the share of the visits between two to any one state. A busy state
        keeps those returns short.
        """
        roughly = self._count_visits(closed.astype(float), closed, leak=1e-6)
        busiest = np.flatnonzero(closed)[np.argsort(-roughly[closed])]
        _, first = np.unique(self.classes[busiest], return_index=True)
        home = np.isin(np.arange(len(closed)), busiest[first])
        visits = self._count_visits(home @ self.moves, closed & ~home)[closed]
        members, shares = self.classes[closed], np.zeros(len(closed))
        arrived, total = np.bincount(members, arrivals[closed]), np.bincount(members, visits)
        shares[closed] = arrived[members] * visits / total[members]
        return shares

    def _count_visits(self, start: Floats, live: Mask, leak: float = 0.0) -> Floats:
        """The mean number of visits to each state, up to the first that is not `live`."""
        moves, leaks = self._within(live)
        return solver.fixed_point(moves, start, leaks=leaks + leak, transposed=True)

    def _within(self, live: Mask) -> tuple[Matrix, Floats]:
        """The moves and leaks of this chain if it ended in every state that is not `live`."""
        return sparse.diags_array(live * 1.0) @ self.moves, np.where(live, self.exits, 1.0)


@kernel
def _sweep(
    first: Ints, to: Ints, chance: Floats, rewards: Floats, gamma: float, read: Floats, out: Floats
) -> None:
    for state in range(len(out)):
        future = 0.0
        for i in range(first[state], first[state + 1]):
            future += chance[i] * read[to[i]]
        out[state] = rewards[state] + gamma * future
