"""A model from arrays of transitions and rewards."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim import States
from rlsim_plugins.sources.model import matrices
from rlsim_plugins.sources.model.rewards import outcomes_with_rewards
from rlsim_plugins.sources.model.terminal import terminal_states


def from_arrays(
    transitions: Any = None,
    rewards: Any = None,
    terminal: Any = None,
    states: Any = None,
    actions: Any = None,
    start: Any = None,
) -> rlsim.Model:
    if transitions is None or rewards is None:
        raise rlsim.InputError("give transitions and rewards, or data, or a path")
    if isinstance(transitions, pd.DataFrame):
        transitions = [transitions]
    shape = matrices.shape_of(transitions)
    if len(shape) not in (2, 3) or 0 in shape or type(transitions) is dict:
        raise matrices.misshapen("transitions", shape)
    rewards, terminal = (_beside(states, column) for column in (rewards, terminal))
    if states is None:
        states = _shared_labels(transitions) or range(shape[-1])
    states = _labels(states, "states")
    actions = None if actions is None else _labels(actions, "actions")
    chances, by_action = _chances(transitions, states, actions)
    n_actions, left_over = divmod(chances.shape[0], chances.shape[1])
    if left_over:
        raise matrices.misshapen("transitions", shape)
    actions = States(range(n_actions)) if actions is None else actions
    for name, given, size in (
        ("states", states, chances.shape[1]),
        ("actions", actions, n_actions),
    ):
        if len(given) != size:
            raise rlsim.InputError(f"{name} must be {size} different labels")
    terminal = terminal_states(terminal, states, ordered=True)
    outcomes, reward = outcomes_with_rewards(chances, rewards, states, actions, terminal, by_action)
    state, action = np.divmod(outcomes.row.astype(np.int64), n_actions)
    model = rlsim.Model.from_outcomes(
        states,
        actions.labels,
        state=state,
        action=action,
        next_state=outcomes.col,
        probability=outcomes.data,
        reward=reward,
        terminal=terminal,
        start=start,
    )
    for s, a in np.argwhere(~model.available & ~model.terminal[:, None])[:1]:
        raise rlsim.InputError(f"{model.name(s, a)}: probabilities sum to 0, not 1")
    return model


def _chances(given: Any, states: States, actions: States | None) -> tuple[Any, bool]:
    """A sparse matrix shaped [s·a, s′], and whether it was given an action at a time."""
    if matrices.is_sparse(given):
        return matrices.by_pair(given, "transitions"), matrices.is_list(given)
    shape, labelled = matrices.shape_of(given), rlsim.has_labels(given)
    if not labelled and len(states) != shape[-1]:
        raise rlsim.InputError(f"states must be {shape[-1]} different labels")
    by_state = {"state": states, "action": actions or States(range(shape[1])), "next_state": states}
    by_action = False
    if len(shape) == 2:
        table = rlsim.aligned(given, matrices.flat_axes(shape[0], states), "transitions")
    elif matrices.is_list(given):
        first = {"action": actions or States(range(shape[0]))}
        flipped = first | {"state": states, "next_state": states}
        table, by_action = matrices.either_way(given, "transitions", by_state, flipped)
    elif labelled or shape[0] == shape[2]:
        table = rlsim.aligned(given, by_state, "transitions")
    else:
        raise matrices.misshapen("transitions", shape)
    if labelled:
        table = np.where(np.isnan(table), 0.0, table)
    return sparse.coo_array(table.reshape(-1, len(states))), by_action


def _labels(given: Any, name: str) -> States:
    if isinstance(given, set | frozenset) or not isinstance(given, Iterable):
        raise rlsim.InputError(f"{name} must be a list of labels, in the order of the arrays")
    if isinstance(given, range):
        return States(given)
    times = isinstance(given, np.ndarray) and given.dtype.kind in "mM"  # tolist may give ticks
    plain = given.tolist() if hasattr(given, "tolist") and not times else given
    labels = [tuple(label) if isinstance(label, list) else label for label in plain]
    if not labels or len(set(labels)) < len(labels):
        raise rlsim.InputError(f"{name} must be {len(labels) or 'some'} different labels")
    if isinstance(given, pd.MultiIndex) and all(isinstance(part, str) for part in given.names):
        return States.from_parts(list(map(str, given.names)), labels)
    return States(labels)


def _shared_labels(transitions: Any) -> list[Any]:
    """The states, where DataFrames all list them in one order, down and across."""
    if not (matrices.is_list(transitions) and isinstance(transitions[0], pd.DataFrame)):
        return []
    labels: list[Any] = transitions[0].index.tolist()
    axes = (axis for each in transitions for axis in getattr(each, "axes", ()))
    return labels if all(axis.tolist() == labels for axis in axes) else []


def _beside(states: Any, given: Any) -> Any:
    """Columns of the frame that `states` is a column of are labelled by that column."""
    both = isinstance(states, pd.Series) and isinstance(given, pd.Series | pd.DataFrame)
    if not (both and given.index.equals(states.index)):
        return given
    if set(states) == set(states.index) and states.tolist() != states.index.tolist():
        raise rlsim.InputError(
            "a column with the index of states could be read by that index or row by row; give "
            "list(states) for the first, or the column's .to_numpy() for the second"
        )
    return given.set_axis(pd.Index(states.tolist(), tupleize_cols=False))
