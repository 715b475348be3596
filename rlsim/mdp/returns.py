"""The exact return of many policies on one model, fast enough to follow a learner."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints
from rlsim.core.errors import InputError
from rlsim.core.problem import checked_gamma
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.evaluation import checked_horizon, scored_start
from rlsim.mdp.model import SUM_TOLERANCE, Model
from rlsim.mdp.policy_iteration import optimum

_LARGEST_DENSE = 500
_NO_GAIN = 1e-9
"""A loop whose rewards cancel to this share of their size neither gains nor loses."""

_Outcomes = tuple[Ints, Ints, Ints, Floats, Floats, Array]


class PolicyReturns:
    """Computes `rlsim.expected_return` for many policies at once, fast enough for a recorder.

    Call it with an array shaped [policy, state, action]. At γ=1, a policy that loops for ever gets
    −∞ or ∞, or NaN if its return has no limit.

    Args:
        model: The `rlsim.Model`.
        gamma: The discount.
        horizon: Count only the rewards of this many steps.
        patience: Follow a policy that loops for this many steps, and then an optimal policy.
    """

    def __init__(
        self, model: Model, gamma: float, horizon: int | None = None, patience: int | None = None
    ) -> None:
        self._model, self._gamma, self._start = model, checked_gamma(gamma), scored_start(model)
        self._horizon = 0 if horizon is None else checked_horizon(horizon)
        self._patience = 0 if patience is None else checked_horizon(patience)
        first = np.searchsorted(model.state, np.arange(len(model.states) + 1))
        columns = model.action, model.next_state, model.probability, model.reward, model.terminated
        self._outcomes: Any = first, *map(np.array, columns)

    def __call__(self, policies: ArrayLike) -> Floats:
        policies = np.array(policies, float, order="C")
        if policies.shape[1:] != self._model.shape:
            raise InputError(
                f"policies must be shaped [policy, state, action], not {policies.shape}"
            )
        totals = np.einsum("psa,sa->ps", policies, self._model.available)[:, ~self._model.terminal]
        if not (policies.min(initial=0) >= 0 and (np.abs(totals - 1) <= SUM_TOLERANCE).all()):
            raise InputError("in each state, a policy's chances of the actions there must sum to 1")
        task, nothing = (self._outcomes, self._start, self._gamma), np.zeros(len(self._start))
        returns, left = _returns(*task, policies, self._horizon, nothing)
        for k in np.flatnonzero(left):
            is_repeated = k and np.array_equal(policies[k], policies[k - 1])
            returns[k] = returns[k - 1] if is_repeated else self._of_large(policies[k])
        if self._patience and (loops := ~np.isfinite(returns)).any():
            returns[loops] = _returns(*task, policies[loops], self._patience, self._best)[0]
        return returns

    @functools.cached_property
    def _best(self) -> Floats:
        """The optimal values, or 0 where there are none."""
        try:
            return np.nan_to_num(optimum(self._model, self._gamma)[1], posinf=0.0, neginf=0.0)
        except InputError:
            return np.zeros(len(self._start))

    def _of_large(self, policy: Floats) -> float:
        chain, starts = MarkovChain(self._model, policy), self._start > 0
        if (
            self._gamma < 1
            or not (loops := chain.reachable(self._start) & chain.paying_for_ever).any()
        ):
            return float(self._start[starts] @ chain.values(self._gamma, starts)[starts])
        shares = chain.visits(loops / loops.sum(), None)
        net, gross = (
            np.bincount(chain.classes[loops], (shares * each)[loops])
            for each in (chain.rewards, chain.expected(np.abs(self._model.reward)))
        )
        return float(sum(map(_for_ever, net.tolist(), gross.tolist())))


@kernel
def _returns(
    outcomes: _Outcomes, start: Floats, gamma: float, policies: Floats, horizon: int, then: Floats
) -> tuple[Floats, Array]:
    """The returns, and which policies reach too many states to be solved here.

    What follows a `horizon` is worth the values in `then`.
    """
    returns, left = np.zeros(len(policies)), np.zeros(len(policies), np.bool_)
    reached: Ints = np.empty(0, np.int64)
    for k, policy in enumerate(policies):
        if k and _agree(policy, policies[k - 1], reached):
            returns[k], left[k] = returns[k - 1], left[k - 1]
            continue
        reached = _reached(outcomes, start, policy)
        if horizon:
            returns[k] = _within(outcomes, start, policy, gamma, reached, horizon, then)
        elif len(reached) <= _LARGEST_DENSE:
            returns[k] = _eliminated(outcomes, start, policy, gamma, reached)
        else:
            left[k] = True
    return returns, left


@kernel
def _agree(policy: Floats, other: Floats, states: Ints) -> bool:
    for s in states:
        for a in range(policy.shape[1]):
            if policy[s, a] != other[s, a]:
                return False
    return True


@kernel
def _reached(outcomes: _Outcomes, start: Floats, policy: Floats) -> Ints:
    """The states that the policy can reach, the nearest first."""
    first, action, entered, _, _, terminated = outcomes
    seen, queue = start > 0, list(np.flatnonzero(start))
    for s in queue:
        for i in range(first[s], first[s + 1]):
            if policy[s, action[i]] and not (terminated[i] or seen[entered[i]]):
                seen[entered[i]] = True
                queue.append(entered[i])
    return np.array(queue)


@kernel
def _within(
    outcomes: _Outcomes,
    start: Floats,
    policy: Floats,
    gamma: float,
    reached: Ints,
    horizon: int,
    then: Floats,
) -> float:
    first, action, entered, probability, reward, terminated = outcomes
    now, ahead, total = start.copy(), np.zeros(len(start)), 0.0
    for _ in range(horizon):
        for s in reached:
            for i in range(first[s], first[s + 1] if now[s] else 0):
                chance = now[s] * policy[s, action[i]] * probability[i]
                total += chance * reward[i]
                ahead[entered[i]] += 0.0 if terminated[i] else gamma * chance
            now[s] = 0.0
        now, ahead = ahead, now
    for s in reached:
        total += now[s] * then[s]
    return total


@kernel
def _eliminated(
    outcomes: _Outcomes, start: Floats, policy: Floats, gamma: float, reached: Ints
) -> float:
    """As in `elimination`, the farthest state first, until only row 0, the start, is left.

    A state that nothing leaves is the last of a closed class, and holds the rewards of a round.
    """
    first, action, entered, probability, reward, terminated = outcomes
    n, place = len(reached) + 1, np.zeros(len(start), np.int64)
    place[reached] = np.arange(1, n)
    moves, leaks, net, gross = np.zeros((n, n)), np.zeros(n), np.zeros(n), np.zeros(n)
    for s in reached:
        row = place[s]
        moves[0, row] = start[s]
        for i in range(first[s], first[s + 1]):
            chance, going_on = policy[s, action[i]] * probability[i], gamma * (not terminated[i])
            moves[row, place[entered[i]]] += chance * going_on
            leaks[row] += chance * (1 - going_on)
            net[row] += chance * reward[i]
            gross[row] += chance * abs(reward[i])
    for k in range(n - 1, 0, -1):
        pivot = leaks[k] + moves[k, :k].sum()
        if not pivot:
            net[k], leaks[k], pivot = _for_ever(net[k], gross[k]), 1.0, 1.0
        for i in range(k):
            if moves[i, k]:
                share = moves[i, k] / pivot
                leaks[i] += share * leaks[k]
                net[i] += share * net[k]
                gross[i] += share * gross[k]
                for j in range(k):
                    moves[i, j] += share * moves[k, j]
    return float(net[0])


@kernel
def _for_ever(net: float, gross: float) -> float:
    """The undiscounted worth of a loop, from the sums of a round's rewards and of their sizes."""
    if not gross:
        return 0.0
    return net * np.inf if abs(net) > _NO_GAIN * gross else np.nan
