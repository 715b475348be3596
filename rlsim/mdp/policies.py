"""Policies are arrays shaped [state, action]. This file checks the ones that users give."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.alignment import aligned, has_labels, places
from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import States
from rlsim.mdp.model import SUM_TOLERANCE, as_probabilities, uniform


def checked_policy(
    given: Any, states: States, actions: Array, available: Mask | None = None, role: str = "policy"
) -> Floats:
    """A user's policy as an array whose rows sum to 1. States with no action are ignored.

    It is "uniform", an array, a DataFrame, a Series of chances by state and action, or a mapping
    or Series from each state to an action or to {action: chance}.
    """
    if available is None:
        available = np.ones((len(states), len(actions)), bool)
    if isinstance(given, str):
        if given != "uniform":
            raise unknown(role, given, ["uniform"])
        return uniform(available)
    if has_labels(given):
        given = _tabulated(given, states, States(actions), f"the {role}")
    if callable(given):
        raise InputError(f"{role} must be a name or an array of probabilities")
    policy = as_probabilities(given, role).copy()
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
        (acting & (totals == 0), "takes no action"),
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


def _tabulated(given: Any, states: States, actions: States, what: str) -> Floats:
    if isinstance(given, pd.Series) and not _is_by_action(given.index, states):
        labels = (states[at] for at in places(given.index, {"state": states}, what))
        given = dict(zip(labels, given, strict=True))
    if isinstance(given, Mapping):
        given = {state: _as_chances(choice, actions) for state, choice in given.items()}
    table = aligned(given, {"state": states, "action": actions}, what)
    return np.where(np.isnan(table), 0.0, table)


def _is_by_action(index: "pd.Index[Any]", states: States) -> bool:
    levels_of_a_state = states.depth if isinstance(states[0], tuple) else 1
    whole_states = index.nlevels > 1 and any(key[0] in states for key in index[:1])
    return whole_states or index.nlevels > levels_of_a_state


def _as_chances(choice: Any, actions: States) -> Any:
    """One state's choice, which is an action, a blank, or chances already."""
    if not isinstance(choice, Hashable) or (isinstance(choice, tuple) and choice not in actions):
        return choice
    return {} if choice not in actions and pd.isna(choice) else {choice: 1.0}
