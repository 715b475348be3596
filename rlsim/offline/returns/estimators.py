"""The five estimators of a policy's return. Each is a pure function of the episodes.

In the equations, wₜ = ρ₀ρ₁…ρₜ and an episode has T steps. V(S_T) is 0 where it terminated, and
the counted model's value where it was cut.
"""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints


@attrs.frozen(kw_only=True, eq=False)
class Episodes:
    """Steps end to end. Episode i is those from `bounds[i]` up to `bounds[i + 1]`."""

    bounds: Ints
    state: Ints
    rho: Floats
    reward: Floats
    discount: Floats
    after: Ints
    v: Floats
    q: Floats
    """The values of each step's state and of its action, in a model fitted on other folds."""

    def total(self, amounts: Floats, factors: Floats) -> tuple[Floats, Floats]:
        """For each episode, Σₜ (Π_{k<t} factorₖ) amountₜ, and the product of all its factors."""
        totals = np.empty((2, len(self.bounds) - 1))
        _total(self.bounds, amounts, factors, totals)
        return totals[0], totals[1]

    @property
    def ones(self) -> Floats:
        return np.ones(len(self.bounds) - 1)

    @property
    def last_state(self) -> Ints:
        return self.after[self.bounds[1:] - 1]


class Returns(NamedTuple):
    """An estimate is the weighted mean over the episodes of reward + discount · V(after)."""

    weight: Floats
    reward: Floats
    discount: Floats
    after: Ints

    def mean(self, values: Floats) -> float:
        return float(self.weight @ self.under(values) / self.weight.sum())

    def under(self, values: Floats) -> Floats:
        return self.reward + self.discount * values[self.after]


def model(e: Episodes) -> Returns:
    """The mean of V(S₀)."""
    return Returns(e.ones, 0 * e.ones, e.ones, e.state[e.bounds[:-1]])


def ordinary(e: Episodes) -> Returns:
    """The mean of w_{T−1} G, where G = Σₜ γᵗ Rₜ + γᵀ V(S_T)."""
    weight, rewards, discount, after = weighted(e)
    return Returns(e.ones, weight * rewards, weight * discount, after)


def weighted(e: Episodes) -> Returns:
    """Σ w_{T−1} G / Σ w_{T−1}, over the episodes."""
    _, weight = e.total(e.reward, e.rho)
    return Returns(weight, *e.total(e.reward, e.discount), e.last_state)


def per_decision(e: Episodes) -> Returns:
    """The mean of Σₜ γᵗ wₜ Rₜ + γᵀ w_{T−1} V(S_T)."""
    return Returns(e.ones, *e.total(e.rho * e.reward, e.rho * e.discount), e.last_state)


def doubly_robust(e: Episodes) -> Returns:
    """The mean of D₀, where Dₜ = v(Sₜ) + ρₜ (Rₜ + γ Dₜ₊₁ − q(Sₜ, Aₜ)) and D_T = V(S_T)."""
    corrected = e.rho * e.reward + (e.v - e.rho * e.q)
    return Returns(e.ones, *e.total(corrected, e.rho * e.discount), e.last_state)


def whole_weights(e: Episodes) -> Floats:
    """w_{T−1}: how much each episode counts where its whole return is weighted."""
    return weighted(e).weight


def stepwise_weights(e: Episodes) -> Floats:
    """The mean of each episode's wₜ, with each step counted by its share of the discounting."""
    ended, going_on = e.total(e.rho * (1 - e.discount), e.rho * e.discount)
    return ended + going_on


class Estimator(NamedTuple):
    returns: Callable[[Episodes], Returns]
    weights: Callable[[Episodes], Floats] | None
    """How much each episode counts. None where the behaviour's probabilities play no part."""
    is_centred: bool = True
    """A heavy episode moves it by how far its return is from the usual, and not by all of it."""


ESTIMATORS = {
    "model": Estimator(model, None),
    "doubly-robust": Estimator(doubly_robust, stepwise_weights),
    "per-decision": Estimator(per_decision, stepwise_weights, is_centred=False),
    "weighted": Estimator(weighted, whole_weights),
    "ordinary": Estimator(ordinary, whole_weights, is_centred=False),
}


@kernel
def _total(bounds: Ints, amounts: Floats, factors: Floats, out: Floats) -> None:
    for episode in range(len(bounds) - 1):
        total, product = 0.0, 1.0
        for t in range(bounds[episode], bounds[episode + 1]):
            total += product * amounts[t]
            product *= factors[t]
        out[0, episode], out[1, episode] = total, product
