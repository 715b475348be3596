"""An MDP under a fixed policy: a Markov chain with rewards."""

import functools

import attrs
import numpy as np
from scipy import sparse

from rlsim.arrays import Array, Floats, Ints, Mask, sums
from rlsim.errors import InputError
from rlsim.kernels import kernel
from rlsim.mdp import linear
from rlsim.mdp.linear import Matrix
from rlsim.mdp.model import Model


@attrs.frozen(slots=False, eq=False)
class MarkovChain:
    """A model under a policy shaped [state, action]."""

    model: Model
    policy: Floats

    @functools.cached_property
    def chances(self) -> Floats:
        """Each outcome's probability, given its state."""
        return self.policy.ravel()[self.model.pair] * self.model.probability

    @functools.cached_property
    def moves(self) -> Matrix:
        """Shaped [state, next state]: the probabilities of the steps that do not terminate."""
        return self.matrix(~self.model.terminated)

    @functools.cached_property
    def rewards(self) -> Floats:
        return self.expected(self.model.reward)

    @functools.cached_property
    def classes(self) -> Ints:
        """Each state's closed class, or -1."""
        exits = self.model.terminal | (self.expected(self.model.terminated) > 0)
        return linear.closed_classes(self.moves, exits)

    @functools.cached_property
    def absorbing(self) -> Mask:
        """The states of closed classes that never pay. They are worth 0, and count as terminal."""
        paying = self.expected(self.model.reward != 0) > 0
        if (paying | self.model.terminal).all():
            return np.zeros(len(paying), bool)
        return (self.classes >= 0) & ~np.isin(self.classes, self.classes[paying])

    @property
    def endless(self) -> Mask:
        """The states of closed classes that pay for ever."""
        return (self.classes >= 0) & ~self.absorbing

    def may_never_end(self, visited: Mask) -> bool:
        if not (self.model.terminated.any() or self.absorbing.any()):
            return True  # which spares a large continuing model the search for classes
        return bool(self.endless[visited].any())

    def expected(self, by_outcome: Array) -> Floats:
        """The mean of a quantity over the outcomes of each state."""
        return sums(self.model.state, self.chances * by_outcome, len(self.policy))

    def matrix(self, by_outcome: Array) -> Matrix:
        """Shaped [state, next state]: a quantity of each outcome, times its probability."""
        n, model = len(self.policy), self.model
        index = np.int32 if len(model.state) < 2**31 else np.int64
        first = np.searchsorted(model.state, np.arange(n + 1)).astype(index)
        entries = self.chances * by_outcome, model.next_state.astype(index), first
        return sparse.csr_array(entries, shape=(n, n))

    def reachable(self, start: Floats) -> Mask:
        return linear.reachable(self.moves, start > 0)

    def sweep(self, values: Floats, gamma: float, *, in_place: bool = False) -> Floats:
        """T^π V. With `in_place`, each state already sees the new values of those before it."""
        if values.shape != self.rewards.shape:
            raise InputError(f"a table needs {len(self.rewards)} values, not {values.shape}")
        moves, swept = self.moves, values.astype(float)
        read = swept if in_place else swept.copy()
        _sweep(moves.indptr, moves.indices, moves.data, self.rewards, gamma, read, swept)
        return swept

    def values(self, gamma: float, needed: Mask) -> Floats:
        """The exact values. At γ=1 those with no limit are NaN, or refused if `needed`."""
        if gamma == 1 and self.endless.any():
            self.refuse_endless(needed)
        return self.total(self.rewards, gamma)

    def total(self, rewards: Floats, gamma: float) -> Floats:
        """The expected discounted sum of `rewards`, one for each state left, until the end."""
        if gamma < 1:
            return linear.fixed_point(gamma * self.moves, rewards)
        if (self.classes < 0).all():
            return linear.fixed_point(self.moves, rewards)
        undefined = linear.reachable(self.moves.T, self.endless)
        live = np.flatnonzero(~undefined & ~self.absorbing)
        totals = np.where(undefined, np.nan, 0.0)
        totals[live] = linear.fixed_point(self.moves[live][:, live], rewards[live])
        return totals

    def refuse_endless(self, origins: Mask) -> None:
        for state in np.flatnonzero(linear.reachable(self.moves, origins) & self.endless)[:1]:
            raise InputError(
                f"at gamma=1 state {self.model.states[state]!r} has no finite value: under this "
                "policy its episode never ends and rewards keep coming; use a gamma below 1"
            )

    def visits(self, start: Floats, time_limit: int | None) -> Floats:
        """Each state's share of the steps of a long stream."""
        live = ~self.absorbing
        onward = sparse.diags_array(live * 1.0) @ self.moves.T
        if time_limit is None:
            # A trace of discount turns endless visits into the stationary distribution.
            visits = linear.fixed_point((1 - 1e-10 * self.endless.any()) * onward, start)
        else:
            visits, now = np.zeros(len(start)), start
            for _ in range(time_limit):
                visits, now = visits + now, onward @ now
                if now.sum() < 1e-17:
                    break
        shares: Floats = visits / visits.sum()
        return shares


@kernel
def _sweep(
    first: Ints, to: Ints, chance: Floats, rewards: Floats, gamma: float, read: Floats, out: Floats
) -> None:
    for state in range(len(out)):
        future = 0.0
        for i in range(first[state], first[state + 1]):
            future += chance[i] * read[to[i]]
        out[state] = rewards[state] + gamma * future
