"""Exact policy iteration, including the traps of γ=1."""

import collections
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph

from rlsim.arrays import Floats, Mask
from rlsim.errors import InputError
from rlsim.mdp import graphs
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.model import TIE, Model, uniform


def improvements(
    model: Model, gamma: float, policy: Floats | None = None
) -> Iterator[tuple[Floats, Floats]]:
    """Each policy of policy iteration, with its values. The last is optimal."""
    resting = _resting_actions(model) if gamma == 1 else np.zeros(model.shape, bool)
    if policy is None:
        policy = _safe_policy(model, resting) if gamma == 1 else uniform(model.available)
    before = None
    while True:
        chain = MarkovChain(model, policy)
        values = chain.total(chain.rewards, gamma)
        if before is None:
            if np.isnan(values[model.start > 0]).any():
                chain.refuse_endless(model.start > 0)
        elif (lost := np.isnan(values) & ~np.isnan(before)).any():
            raise InputError(
                "at gamma=1 there is no optimal policy: rewards can be gathered for ever from "
                f"state {model.states[lost.argmax()]!r}; use a gamma below 1"
            )
        yield policy, values
        better = model.greedy(model.action_values(values, gamma))
        size = np.nanmax(np.abs(values), initial=0.0)
        stalled = before is not None and not (values > before + 1e-13 * size).any()
        if stalled or np.array_equal(better, policy):
            # Idling for ever is worth 0, which no one-step comparison can reveal.
            idle = resting.any(axis=1) & (values < -TIE * size)
            if not idle.any():
                return
            better = np.where(idle[:, None], uniform(resting), policy)
        policy, before = better, values


def optimal_policy(model: Model, gamma: float) -> Floats:
    """An optimal policy, with ties between actions shared equally."""
    policy, _ = collections.deque(improvements(model, gamma), maxlen=1).pop()
    return policy


def _resting_actions(model: Model) -> Mask:
    """The actions by which a state can go round for ever with no reward."""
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
