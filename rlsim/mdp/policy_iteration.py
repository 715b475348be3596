"""Policy iteration: with exact values, including the traps of γ=1, and with learned ones."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csgraph

from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError
from rlsim.mdp import graphs, solver
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.model import ROUNDING, Model, uniform

_SAME = 1e-10
"""Two policies whose values are this close, relative to their size, are as good as each other."""
_EXPLORE_OFF_POLICY, _EXPLORE_ON_POLICY = 0.5, 0.2
"""The default shares. On-policy, exploration is part of what is evaluated, so there is less."""


def with_exact_values(
    model: Model, gamma: float, policy: Floats | None = None
) -> Iterator[tuple[Floats, Floats]]:
    """Each policy of policy iteration, with its values. The last is optimal.

    Over long episodes a difference too small to tell from a tie can add up to a large one, so a
    new policy is judged by its own values, and is passed over if it is worse.
    """
    resting = resting_actions(model, gamma)
    if policy is None:
        chain, values = _first(model, gamma, resting)
    else:
        chain, values = _evaluated(model, policy, gamma)
    if np.isnan(values[model.start > 0]).any():
        chain.refuse_endless(model.start > 0)
    record, gained = values, True
    while True:
        yield chain.policy, values
        for policy in _proposals(chain, values, gamma, resting):
            if np.array_equal(policy, chain.policy):
                continue
            proposed, found = _evaluated(model, policy, gamma)
            for state in np.flatnonzero(np.isnan(found) & ~np.isnan(values))[:1]:
                raise InputError(
                    "at gamma=1 there is no optimal policy: rewards can be gathered for ever from "
                    f"state {model.states[state]!r}; use a gamma below 1"
                )
            shortfall = record - found
            if (shortfall > _SAME * np.abs(found)).any() and (
                shortfall > _SAME * np.maximum(proposed.sizes(gamma), chain.sizes(gamma))
            ).any():
                continue
            gains = bool((-shortfall > ROUNDING * np.abs(found)).any())
            if gains or gained:  # one step that gains nothing is taken, since it shares the ties
                chain, values, record, gained = proposed, found, np.fmax(record, found), gains
                break
        else:
            return


def optimum(model: Model, gamma: float) -> tuple[Floats, Floats]:
    """An optimal policy, with ties between actions shared equally, and its values."""
    return collections.deque(with_exact_values(model, gamma), maxlen=1).pop()


def with_learned_values(
    model: Model,
    gamma: float,
    policy: Floats,
    explore: float | None,
    seeds: range,
    learn: Callable[..., Floats],
    label: str,
) -> Iterator[tuple[Floats, Floats]]:
    """A policy for each seed, with its V, or its Q with NaN for what was never tried.

    The learner called `label` finds them, as `learn(seed, policy, behaviour, **parameters)`.
    """

    def exploring(default: float) -> Floats:
        share = default if explore is None else explore
        return (1 - share) * policy + share * uniform(model.available)

    for seed in seeds:
        try:
            evaluate = functools.partial(learn, seed, policy, exploring(_EXPLORE_OFF_POLICY))
            table = evaluate()
        except InputError:  # it cannot learn off-policy, or only exploration ends the episodes
            evaluate = functools.partial(learn, seed, exploring(_EXPLORE_ON_POLICY), None)
            table = evaluate()
        if np.isinf(table).any() or np.isnan(table).all():
            raise InputError(f"{label} diverged; give it a smaller step size")
        yield policy, table
        # The same experience again, from a start so low that it favours no rarely tried action.
        tables = table, evaluate(initial=float(2 * np.nanmin(table) - np.nanmax(table)))
        usual, low = (
            each if each.ndim == 2 else model.action_values(each, gamma) for each in tables
        )
        policy = _improved(model, policy, usual, low, gamma)


def _improved(model: Model, policy: Floats, usual: Floats, low: Floats, gamma: float) -> Floats:
    """Greedy, among the actions that match the policy's from the usual start and from a low one."""
    candidates = np.isfinite(usual)
    taken = candidates & (policy > 0)
    for table in (usual, low):
        candidates &= table >= np.where(taken, table, np.inf).min(axis=1, keepdims=True)
    better = model.greedy(np.where(candidates, low, np.nan), gamma)
    return np.where(candidates.any(axis=1, keepdims=True), better, policy)


def _evaluated(model: Model, policy: Floats, gamma: float) -> tuple[MarkovChain, Floats]:
    chain = MarkovChain(model, policy)
    return chain, chain.total(chain.rewards, gamma)


def _proposals(chain: MarkovChain, values: Floats, gamma: float, resting: Mask) -> Iterator[Floats]:
    """Policies that may be better: the greedy one, and then those that it can overlook."""
    model = chain.model
    greedy = model.greedy(model.action_values(values, gamma), gamma)
    yield greedy
    if ((greedy > 0).sum(axis=1) > 1).any():
        yield _ties_broken(chain, values, gamma)
    # Idling for ever is worth 0, which no one-step comparison can reveal.
    idle = resting.any(axis=1) & (values < 0)
    if idle.any():
        idle &= values < -ROUNDING * chain.sizes(gamma)
        yield np.where(idle[:, None], uniform(resting), chain.policy)


def _ties_broken(chain: MarkovChain, values: Floats, gamma: float) -> Floats:
    """The policy, changed wherever an action is better by however little.

    Q − V is summed from differences between values, and those are corrected for their rounding.
    """
    model, known = chain.model, np.nan_to_num(values)
    going_on = gamma * ~model.terminated

    def terms(table: Floats) -> tuple[Floats, Floats]:
        here = table[model.state]
        return going_on * (table[model.next_state] - here), -(1 - going_on) * here

    moved, lost = terms(known)
    gain = model.reward + moved + lost
    rounding = np.nan_to_num(chain.total(chain.expected(gain), gamma, solver.correction))
    gain = model.expected(gain + np.add(*terms(rounding)))
    blur = ROUNDING * (ROUNDING * np.abs(known) + np.abs(rounding))
    doubt = ROUNDING * model.expected(np.abs(model.reward) + np.abs(moved) + np.abs(lost))
    doubt += blur[:, None]
    comparable = model.available & ~np.isnan(model.action_values(values, gamma) + values[:, None])
    undecided = (comparable & (np.abs(gain) <= doubt)).sum(axis=1) > 1
    if (chain.total(blur * undecided, gamma) > solver.ACCURACY * chain.sizes(gamma)).any():
        raise InputError("episodes are too long to tell which actions are best; lower gamma")
    sure = comparable * (gain - doubt)
    best = (sure > 0) & (sure == sure.max(axis=1, keepdims=True))
    return np.where(best.any(axis=1, keepdims=True), uniform(best), chain.policy)


def _first(model: Model, gamma: float, resting: Mask) -> tuple[MarkovChain, Floats]:
    """The uniform policy, or if that wanders too long to evaluate, one that heads for an end."""
    policy = _safe_policy(model, resting) if gamma == 1 else uniform(model.available)
    with contextlib.suppress(InputError):
        return _evaluated(model, policy, gamma)
    chain = MarkovChain(model, policy)
    hops = np.minimum(graphs.hops(chain.moves.T, (chain.exits > 0) | chain.absorbing), len(policy))
    ahead = np.where(
        policy > 0, model.expected(~model.terminated * (1 + hops[model.next_state])), np.inf
    )
    return _evaluated(
        model, uniform((policy > 0) & (ahead == ahead.min(axis=1, keepdims=True))), gamma
    )


def resting_actions(model: Model, gamma: float) -> Mask:
    """The actions by which a state can go round for ever with no reward. They matter at γ=1."""
    if gamma < 1:
        return np.zeros(model.shape, bool)
    resting: Mask = model.available & (model.expected(model.terminated | (model.reward != 0)) == 0)
    while resting.any():
        moves = MarkovChain(model, uniform(resting)).moves
        _, component = csgraph.connected_components(graphs.graph(moves), connection="strong")
        leaving = model.expected(component[model.state] != component[model.next_state]) > 0
        if not (resting & leaving).any():
            break
        resting &= ~leaving
    return resting


def _safe_policy(model: Model, resting: Mask) -> Floats:
    """A policy whose values are finite wherever any policy's are."""
    allowed = model.available
    while True:
        chain = MarkovChain(model, uniform(allowed))
        can_end = graphs.reachable(chain.moves.T, chain.expected(model.terminated) > 0)
        can_stop = graphs.reachable(chain.moves.T, can_end | resting.any(axis=1))
        risky = model.expected(~model.terminated & ~can_stop[model.next_state]) > 0
        if not (allowed & risky).any():
            break
        allowed = allowed & ~risky
    allowed = np.where((~can_end & resting.any(axis=1))[:, None], resting, allowed)
    return uniform(np.where(can_stop[:, None], allowed, model.available))
