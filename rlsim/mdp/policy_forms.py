"""Reads the forms in which users give a policy: by position or by label, as chances or actions."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.alignment import aligned, has_labels, keys_along, places, strangers
from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.errors import InputError, unknown
from rlsim.core.files import is_path
from rlsim.core.states import States, as_labels
from rlsim.mdp.model import as_probabilities
from rlsim.specs import registry


def from_table(given: Any, states: States, actions: Array) -> Any:
    """A file, or a frame with a row for each action, as a mapping. Others stay as they are."""
    if isinstance(given, pd.DataFrame) or is_path(given):
        return registry.entry_points("rlsim.readers")["policy"].load()(given, states, actions)
    return given


def as_array(given: Any, states: States, actions: Array, acting: Mask, role: str) -> Floats:
    if has_labels(given):
        given = _tabulated(given, states, States(actions), f"the {role}")
    elif callable(given):
        raise InputError(f"{role} must be a name or an array of probabilities")
    elif _is_flat(given) and len(given) in (len(states), np.count_nonzero(acting)):
        given = _one_each(given, States(actions), acting, role)
    elif _is_flat(given):
        raise InputError(
            f"the {role} lists {len(given)} actions; give one for each of the "
            f"{np.count_nonzero(acting)} states that have any, or an array shaped "
            f"[n_states, n_actions] = {[len(states), len(actions)]}"
        )
    policy, shape = as_probabilities(given, role).copy(), (len(states), len(actions))
    if policy.shape != shape:
        raise InputError(
            f"{role} must be shaped [n_states, n_actions] = {list(shape)}, not "
            f"{list(policy.shape)}, or list one action for each state"
        )
    return policy


def _is_flat(given: Any) -> bool:
    listed = isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 1
    return listed and all(item is None or np.isscalar(item) for item in given)


def _one_each(given: Any, actions: States, acting: Mask, role: str) -> Floats:
    """From an action's label or index for each state, or for each that has actions."""
    items = as_labels(given).tolist()
    items = list(itertools.compress(items, acting)) if len(items) == len(acting) else items
    named: list[Any] = [*map(actions.find, items)]
    readings = [] if None in named else [named]
    if set(items) <= set(range(len(actions))):
        readings.append([*map(int, items)])
    if not readings:
        raise unknown("action", items[named.index(None)], actions.labels, where=f"in the {role}")
    if readings[0] != readings[-1]:
        raise InputError(
            f"the {role} could list labels or indices of actions; give the labels as text"
        )
    policy = np.zeros((len(acting), len(actions)))
    policy[np.flatnonzero(acting), readings[0]] = 1.0
    return policy


def labels_in(given: Any, states: States, actions: States) -> tuple[list[Any], list[Any]]:
    """The states and the actions that a policy names."""
    if isinstance(given, pd.Series) and not _is_by_action(given.index, states):
        named = keys_along(given.to_frame("x"), {"state": states, "action": actions})[0]
        choices = given.tolist()
    elif isinstance(given, Mapping):
        named, choices = list(given), list(given.values())
    else:
        return keys_along(given, {"state": states, "action": actions})
    chances = (_as_chances(choice, actions) for choice in choices)
    return named, [key for each in chances if hasattr(each, "keys") for key in each.keys()]  # noqa: SIM118


def with_states(states: States, named: list[Any]) -> States:
    others = strangers(named, states)
    if len(others) in (0, len(set(named))):  # where none is known, an error should name one
        return states
    widths = {len(label) if isinstance(label, tuple) else 0 for label in (states[0], *others)}
    if widths == {len(states.parts)} != {0}:
        return States.from_parts(list(states.parts), [*states, *others])
    return States([*states, *others])


def with_actions(actions: Array, taken: list[Any], role: str) -> Array:
    others = strangers(taken, States(actions))
    spellings = {str(action).strip().casefold() for action in actions.tolist()}
    for action in others:
        if str(action).strip().casefold() in spellings:
            raise unknown("action", action, actions, where=f"in the {role}")
    return as_labels([*actions.tolist(), *others]) if others else actions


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
    whole_states |= index.nlevels > 1 and "action" in index.names
    return whole_states or index.nlevels > levels_of_a_state


def _as_chances(choice: Any, actions: States) -> Any:
    """One state's choice, which is an action, a blank, or chances already."""
    if not isinstance(choice, Hashable) or (isinstance(choice, tuple) and choice not in actions):
        return choice
    return {} if choice not in actions and pd.isna(choice) else {choice: 1.0}
