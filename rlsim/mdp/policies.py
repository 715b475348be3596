"""Policies are arrays shaped [state, action]. This file checks the ones that users give."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlsim.arrays import Array, Floats, Mask
from rlsim.errors import InputError, unknown
from rlsim.mdp.model import SUM_TOLERANCE, uniform
from rlsim.states import States


def checked_policy(
    given: Any, states: States, actions: Array, available: Mask | None = None, role: str = "policy"
) -> Floats:
    """A user's policy as an array whose rows sum to 1. States with no action are ignored.

    It is "uniform", an array, or a mapping from each state to an action or to {action: chance}.
    """
    if available is None:
        available = np.ones((len(states), len(actions)), bool)
    if isinstance(given, str):
        if given != "uniform":
            raise unknown(role, given, ["uniform"])
        return uniform(available)
    if isinstance(given, Mapping):
        given = _tabulated(given, states, actions, role)
    try:
        policy = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{role} must be a name or an array of probabilities") from None
    if policy.shape != available.shape:
        raise InputError(
            f"{role} must be shaped [n_states, n_actions] = {list(available.shape)}, "
            f"not {list(policy.shape)}"
        )
    acting = available.any(axis=1)
    policy[~acting] = 0.0
    totals = policy.sum(axis=1)
    for faulty, fault in (
        (~(policy >= 0).all(axis=1), "has a negative or NaN probability"),
        (acting & ~(abs(totals - 1) <= SUM_TOLERANCE), "sums to {total:.9g}, not 1"),
        (((policy > 0) & ~available).any(axis=1), "takes an action that the state does not have"),
    ):
        for state in np.flatnonzero(faulty)[:1]:
            fault = fault.format(total=totals[state])
            raise InputError(f"in state {states[state]!r} the {role} {fault}")
    scaled: Floats = policy / np.where(acting, totals, 1.0)[:, None]
    return scaled


def refuse_uncovered(
    policy: Floats, behaviour: Floats, visited: Mask, states: States, actions: Array
) -> None:
    """No amount of data can tell what follows an action that the behaviour never takes."""
    for state, action in np.argwhere(visited[:, None] & (policy > 0) & (behaviour == 0))[:1]:
        raise InputError(
            f"in state {states[state]!r} the policy takes action {actions.item(action)!r}, "
            "which the behaviour never takes"
        )


def _tabulated(given: Mapping[Any, Any], states: States, actions: Array, role: str) -> Array:
    table, names = np.zeros((len(states), len(actions)), object), States(actions)
    for state, choice in given.items():
        for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]:
            if action not in names:
                raise unknown("action", action, names, where=f"in the {role}")
            table[states.index(state), names.index(action)] = chance
    return table
