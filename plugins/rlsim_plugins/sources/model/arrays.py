"""A model from arrays of transitions and rewards."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim import Floats, Ints, Mask, States
from rlsim_plugins.sheets import rounding
from rlsim_plugins.sources.model import matrices
from rlsim_plugins.sources.model.axes import ask_about_a_cube, axis_names, in_usual_order
from rlsim_plugins.sources.model.rewards import by_state, outcomes_with_rewards
from rlsim_plugins.sources.model.shortfall import model_of
from rlsim_plugins.sources.model.terminal import terminal_states


def from_arrays(
    transitions: Any = None,
    rewards: Any = None,
    terminal: Any = None,
    states: Any = None,
    actions: Any = None,
    start: Any = None,
    axes: Any = None,
    reward_on: str = "departure",
    shortfall: str | None = None,
) -> rlsim.Model:
    if transitions is None or rewards is None:
        raise rlsim.InputError("give transitions and rewards, or data, or a path")
    transitions, rewards = map(_unboxed, (transitions, rewards))
    if type(transitions) is dict and all(isinstance(row, Mapping) for row in transitions.values()):
        transitions = pd.DataFrame(list(transitions.values()), list(transitions))
    listed_by_action = False
    if axes is None:
        ask_about_a_cube(transitions, rewards)
    else:
        names = axis_names(axes)
        listed_by_action = names[0] == "action" and len(matrices.shape_of(rewards)) == 2
        transitions, rewards = in_usual_order(names, transitions, rewards)
    if is_frame := isinstance(transitions, pd.DataFrame):
        transitions = [transitions]
    shape = matrices.shape_of(transitions)
    if len(shape) not in (2, 3) or 0 in shape or type(transitions) is dict:
        raise matrices.misshapen("transitions", shape)
    rewards, terminal = (_beside(states, column) for column in (rewards, terminal))
    if states is None:
        states = _shared_labels(transitions, rewards) or range(shape[-1])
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
    if axes is None and chances.dtype.kind in "biuf":
        _refuse_transposed(chances, terminal)
    if reward_on == "arrival":
        outcomes = chances.tocsr().tocoo()
        reward, lacking = by_state(rewards, states)[outcomes.col], np.zeros((1, 1), bool)
    else:
        outcomes, reward, lacking = outcomes_with_rewards(
            chances, rewards, states, actions, terminal, by_action or listed_by_action
        )
    lacking = np.broadcast_to(lacking, (len(states), n_actions))
    state, action = np.divmod(outcomes.row.astype(np.int64), n_actions)
    probability = np.where(lacking[state, action], 0.0, outcomes.data)
    _refuse_stuck(states, state[probability != 0], terminal, lacking, is_frame)
    model = model_of(
        states,
        actions.labels,
        shortfall,
        state=state,
        action=action,
        next_state=outcomes.col,
        probability=probability,
        reward=reward,
        terminated=False,
        terminal=terminal,
        start=start,
        on_arrival=reward_on == "arrival",
    )
    for s, a in np.argwhere(~model.available & ~lacking & ~model.terminal[:, None])[:1]:
        raise rlsim.InputError(
            f"{model.name(s, a)}: probabilities sum to 0, not 1; if the state lacks that action, "
            "give it the reward -inf"
        )
    return model


def _refuse_stuck(
    states: States, left: Ints, terminal: Mask, lacking: Mask, is_frame: bool
) -> None:
    """`left` holds the state of each outcome. A state that has none must be terminal."""
    for s in np.flatnonzero(~terminal & (np.bincount(left, minlength=len(states)) == 0))[:1]:
        if lacking[s].all():
            raise rlsim.InputError(f"state {states[s]!r} has the reward -inf for every action")
        raise rlsim.InputError(
            f"state {states[s]!r} has no row, or its probabilities sum to 0, not 1; if episodes "
            f"end there, name it in terminal, as in terminal={[states[s]]!r}"
            + ", or in ignore if it is no state"
            * is_frame
        )


def _unboxed(given: Any) -> Any:
    """pymdptoolbox keeps sparse matrices in an array of objects."""
    is_boxed = isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    return list(given) if is_boxed else given


def _refuse_transposed(chances: Any, terminal: Mask) -> None:
    n_states, n_actions = len(terminal), chances.shape[0] // len(terminal)
    (state, action), given = np.divmod(chances.row, n_actions), chances.data.astype(float)
    live, columns = ~terminal[state], chances.col * np.int64(n_actions) + action
    if _sum_to_one(given[live], chances.row[live]) or len(np.unique(columns)) <= n_states / 2:
        return
    if _sum_to_one(given, columns):
        order = "next_state,state" if n_actions == 1 else "next_state,action,state"
        raise rlsim.InputError(
            "the columns of the transitions sum to 1, and the rows do not; transpose them, so "
            f"that each row is a state's next states, or give their axes, as in axes={order!r}"
        )


def _sum_to_one(chances: Floats, bins: Ints) -> bool:
    totals = np.bincount(bins, rounding.normalised(chances, bins))
    return bool(np.allclose(totals[totals != 0], 1, rtol=0, atol=1e-6))


def _chances(given: Any, states: States, actions: States | None) -> tuple[Any, bool]:
    """A sparse matrix shaped [s·a, s′], and whether it was given an action at a time."""
    if matrices.is_sparse(given):
        return matrices.by_pair(given, "transitions"), matrices.is_list(given)
    shape, labelled = matrices.shape_of(given), rlsim.has_labels(given)
    if not labelled and len(states) != shape[-1]:
        raise rlsim.InputError(f"states must be {shape[-1]} different labels")
    usual = {"state": states, "action": actions or States(range(shape[1])), "next_state": states}
    by_action = False
    if len(shape) == 2:
        table = rlsim.aligned(given, matrices.flat_axes(shape[0], states), "transitions")
    elif matrices.is_list(given):
        first = {"action": actions or States(range(shape[0]))}
        flipped = first | {"state": states, "next_state": states}
        table, by_action = matrices.either_way(given, "transitions", usual, flipped)
    elif labelled or shape[0] == shape[2]:
        table = rlsim.aligned(given, usual, "transitions")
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


def _shared_labels(transitions: Any, rewards: Any) -> list[Any]:
    """The states of DataFrames, unless they stand in two orders and the rewards need one."""
    if not (matrices.is_list(transitions) and isinstance(transitions[0], pd.DataFrame)):
        return []
    axes = [axis for each in transitions for axis in getattr(each, "axes", ())]
    down, across = ({str(label): label for label in axis} for axis in axes[:2])
    if not down.keys() <= across.keys():
        if down.keys() & across.keys():
            odd = down[next(text for text in down if text not in across)]
            raise rlsim.unknown("state", odd, across, where="in the rows of the transitions")
        return []
    orders = ([str(label) for label in axis] for axis in axes)
    in_one_order = all(order == [x for x in across if x in set(order)] for order in orders)
    is_free = rlsim.has_labels(rewards) or not matrices.shape_of(rewards)
    is_numbered = all(isinstance(label, int) for label in (*down.values(), *across.values()))
    if not (in_one_order or is_free or is_numbered):
        raise rlsim.InputError(
            "the transitions list the states in two orders, so the rewards could follow either; "
            "give states in the rewards' order, or give the rewards by label"
        )
    return list((across | down).values()) if in_one_order or is_free else []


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
