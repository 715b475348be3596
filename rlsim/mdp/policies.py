"""Policies are arrays shaped [state, action]. This file checks the ones that users give."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import States
from rlsim.mdp import policy_forms
from rlsim.mdp.model import SUM_TOLERANCE, uniform


def checked_policy(
    given: Any, states: States, actions: Array, available: Mask | None = None, role: str = "policy"
) -> Floats:
    """Return a user's policy as an array shaped [state, action], whose rows sum to 1.

    Args:
        given: "uniform", or a policy in any of the unnamed forms that `rlsim.run` lists.
        states: The `rlsim.States`.
        actions: The actions' labels, as an array.
        available: A mask of the actions that each state has. A state with none gets a row of 0.
        role: What to call the policy in errors.
    """
    if available is None:
        available = np.ones((len(states), len(actions)), bool)
    given = policy_forms.from_table(given, states, actions)
    if isinstance(given, str):
        if given != "uniform":
            raise unknown(role, given, ["uniform"])
        return uniform(available)
    acting: Mask = available.sum(axis=1) > 0
    policy = policy_forms.as_array(given, states, actions, acting, role)
    policy[~acting] = 0.0
    totals = policy.sum(axis=1)
    for faulty, fault in (
        (~(policy >= 0).all(axis=1), "has a negative or NaN probability"),
        (acting & (totals == 0), "takes no action"),
        (acting & ~(abs(totals - 1) <= SUM_TOLERANCE), "sums to {total:.9g}, not 1"),
    ):
        for state in np.flatnonzero(faulty)[:1]:
            fault = fault.format(total=totals[state])
            raise InputError(f"in state {states[state]!r} the {role} {fault}")
    for state, action in np.argwhere((policy > 0) & ~available)[:1]:
        raise InputError(
            f"in state {states[state]!r} the {role} takes an action that the state does not have, "
            f"{actions.item(action)!r}; it has {actions[available[state]].tolist()[:30]}"
        )
    scaled: Floats = policy / np.where(acting, totals, 1.0)[:, None]
    return scaled


def policy_for_data(
    given: Any, states: States, actions: Array, visited: Mask, role: str = "policy"
) -> tuple[Floats, Array]:
    """Return a checked policy for recorded data, and the labels of its actions.

    Data shows only part of a problem, so the policy may name other states, which are ignored, and
    other actions, which come after the data's.

    Args:
        given: The policy, as for `rlsim.checked_policy`.
        states: The data's `rlsim.States`.
        actions: The labels of the data's actions.
        visited: A mask of the states that the policy must cover.
        role: What to call the policy in errors.
    """
    everywhere, given = states, policy_forms.from_table(given, states, actions)
    if isinstance(given, pd.Series | pd.DataFrame | Mapping):
        named, taken = policy_forms.labels_in(given, states, States(actions))
        everywhere, actions = (
            policy_forms.with_states(states, named),
            policy_forms.with_actions(actions, taken, role),
        )
    if not isinstance(given, str):
        needed = np.append(visited, np.zeros(len(everywhere) - len(states), bool))
        given = policy_forms.as_array(given, everywhere, actions, needed, role)[: len(states)]
        given[~visited & ~given.any(axis=1)] = 1 / len(actions)
    return checked_policy(given, states, actions, role=role), actions


def refuse_uncovered(
    policy: Floats, behaviour: Floats, visited: Mask, states: States, actions: Array
) -> None:
    """Raise `rlsim.InputError` if the policy takes an action that the behaviour never takes.

    Args:
        policy: The policy to evaluate, shaped [state, action].
        behaviour: The policy that acts, in the same shape.
        visited: A mask of the states to check.
        states: The `rlsim.States`, for the message.
        actions: The actions' labels, as an array.
    """
    for state, action in np.argwhere(visited[:, None] & (policy > 0) & (behaviour == 0))[:1]:
        raise InputError(
            f"in state {states[state]!r} the policy takes action {actions.item(action)!r}, "
            "which the behaviour never takes"
        )
