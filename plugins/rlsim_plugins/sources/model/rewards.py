"""Finds the reward of each outcome, from any of the shapes that rewards may have."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Ints, Mask, States
from rlsim_plugins.sources.model import matrices
from rlsim_plugins.sources.model.terminal import never_paid

_READINGS: tuple[tuple[str, ...], ...] = (
    (),
    ("state",),
    ("state", "action"),
    ("state", "next_state"),
    ("state", "action", "next_state"),
)
"""In order of preference."""


def outcomes_with_rewards(
    chances: Any, given: Any, states: States, actions: States, terminal: Mask, by_action: bool
) -> tuple[Any, Floats, Mask]:
    """The entries of `chances`, which is shaped [s·a, s′], and the reward of each.

    Last comes a mask that spreads over [state, action]: the actions whose reward is −inf.
    """
    outcomes = chances.tocsr().tocoo()
    if matrices.is_sparse(given):
        given = matrices.by_pair(given, "rewards")
        if given.tocsr().nnz < given.nnz:
            outcomes = _same_entries(chances, given)
        elif given.shape != chances.shape:
            given = _as_dense(given, len(states), len(actions))
    state, action = np.divmod(outcomes.row, len(actions))
    if matrices.is_sparse(given):
        refuse_unpaid(_with_own_reward(given.row // len(actions), given.data, terminal), states)
        entries = given.data if outcomes is chances else given.tocsr()[outcomes.row, outcomes.col]
        return outcomes, np.asarray(entries), np.zeros((1, 1), bool)
    table = _table(given, states, actions, by_action)
    lacking: Mask = table.max(axis=2) == -np.inf
    table = np.where(lacking[..., None], 0.0, table) if lacking.any() else table
    refuse_unpaid(_paying_terminals(table, terminal), states)
    whole = np.broadcast_to(table, (len(states), len(actions), len(states)))
    reward = whole[state, action, outcomes.col]
    if rlsim.has_labels(given):
        for i in np.flatnonzero(np.isnan(reward) & ~terminal[state] & (outcomes.data > 0))[:1]:
            raise rlsim.InputError(
                f"rewards has no number for state {states[state[i]]!r}, action "
                f"{actions[action[i]]!r}, next state {states[outcomes.col[i]]!r}; give one, or 0"
            )
    return outcomes, reward, lacking


def by_state(given: Any, states: States) -> Floats:
    """One reward for each state. Those that a mapping leaves out have none."""
    depth = len(matrices.shape_of(given))
    if depth > 1:
        raise rlsim.InputError("these rewards must be one number, or one for each state")
    table = rlsim.aligned(
        given, {"state": states} if depth or isinstance(given, Mapping) else {}, "rewards"
    )
    if isinstance(given, Mapping):
        named = rlsim.aligned(dict.fromkeys(given, 1.0), {"state": states}, "rewards") == 1
        table[~named] = 0.0
    return np.broadcast_to(table, len(states))


def _same_entries(chances: Any, rewards: Any) -> Any:
    """SciPy adds entries that repeat. That suits probabilities, but not their rewards."""
    if rewards.shape != chances.shape or not np.array_equal(rewards.coords, chances.coords):
        raise rlsim.InputError(
            "sparse rewards repeat an entry; give rewards.tocsr() if those add up, or else give "
            "transitions and rewards as COO matrices of the same entries, one for each outcome"
        )
    return chances


def _as_dense(rewards: Any, n_states: int, n_actions: int) -> Any:
    if rewards.shape != (n_states, n_actions):
        raise _misshapen(n_states, n_actions)
    if n_states == n_actions and rewards.count_nonzero():
        raise rlsim.InputError(
            "square sparse rewards could be [s, a] or [s, s′]; give rewards.toarray() for the "
            f"first, or [rewards] * {n_actions} for the second"
        )
    return rewards.toarray()


def _table(given: Any, states: States, actions: States, by_action: bool) -> Floats:
    """Shaped [state, action, next state], with a length of 1 where the reward does not vary."""
    labels = {"state": states, "action": actions, "next_state": states}
    if isinstance(given, Mapping) and all(map(np.isscalar, given.values())):
        return by_state(given, states).reshape(-1, 1, 1)
    if isinstance(given, pd.DataFrame) and given.shape[1] == len(actions) == 1:
        given = given.iloc[:, 0] if given.columns[0] not in states else given
    if isinstance(given, pd.Series | pd.DataFrame):
        _refuse_shared_names(given, states, actions)
    shape = matrices.shape_of(given)
    if shape == (len(states) * len(actions), len(states)) and not isinstance(given, pd.DataFrame):
        table = rlsim.aligned(given, matrices.flat_axes(shape[0], states), "rewards")
        return table.reshape(len(states), len(actions), -1)
    faults = []
    for reading in _readings(given, states):
        axes = {name: labels[name] for name in reading}
        try:
            if "action" in axes and _may_be_by_action(given, by_action):
                table = matrices.either_way(given, "rewards", axes, {"action": actions} | axes)[0]
            else:
                table = rlsim.aligned(given, axes, "rewards")
        except rlsim.InputError as fault:
            faults.append(fault)
        else:
            return table.reshape([len(axes.get(name, [0])) for name in labels])
    raise faults[0] if faults else _misshapen(len(states), len(actions))


def _refuse_shared_names(given: Any, states: States, actions: States) -> None:
    """As where each action is named after the state that it aims for."""
    names = [name for axis in given.axes for name in axis.names]
    unnamed = len(names) == 2 and not {"action", "next_state"}.intersection(names)
    if unnamed and isinstance(actions[0], str) and set(actions) == set(states):
        raise rlsim.InputError(
            "rewards could be by action or by next state, since those have the same labels; name "
            "its last axis 'action' or 'next_state', with rename_axis"
        )


def _readings(given: Any, states: States) -> list[tuple[str, ...]]:
    """Those with as many axes as `given` has. Only labels can say that it is [s, s′]."""
    if not isinstance(given, pd.Series | pd.DataFrame):
        depth = len(matrices.shape_of(given))
        return [reading for reading in _READINGS if len(reading) == depth][:1]
    depth = given.index.nlevels + given.ndim - 1
    if isinstance(states[0], tuple):  # which may fill several levels
        return [reading for reading in _READINGS if given.ndim <= len(reading) <= depth]
    return [reading for reading in _READINGS if len(reading) == depth]


def _may_be_by_action(given: Any, transitions_are: bool) -> bool:
    if isinstance(given, pd.Series | pd.DataFrame | dict):
        return False
    if len(matrices.shape_of(given)) == 3:
        return transitions_are or matrices.is_list(given)
    return transitions_are and matrices.is_list(given)


def _paying_terminals(table: Floats, terminal: Mask) -> Ints:
    """The terminal states whose rows hold a reward of their own, and not just a pattern's."""
    if (table == table[0]).all() or not np.nan_to_num(table[terminal]).any():
        return np.array([], np.int64)
    paying = _with_own_reward(np.arange(table.size) // table[0].size, table.ravel(), terminal)
    if (table[..., 1:] != table[..., :1]).any():
        return paying
    rows = np.nan_to_num(table[..., 0])
    one_reward = (rows[:, 0] != 0) & (rows == rows[:, :1]).all(axis=1)
    return np.union1d(paying, np.flatnonzero(terminal & one_reward))


def _with_own_reward(state: Ints, rewards: Floats, terminal: Mask) -> Ints:
    """The terminal states with one reward that no other state has, or with all that there are.

    Many such rewards come from a formula that was applied to every row.
    """
    unpaid = never_paid(rewards, terminal[state])
    counts = pd.Series(rewards[unpaid]).groupby(state[unpaid]).nunique()
    others_pay = np.nan_to_num(rewards[~terminal[state]]).any()
    return (counts[counts == 1] if others_pay else counts).index.to_numpy()


def refuse_unpaid(unpaid: Ints, states: States) -> None:
    """A reward for being in a terminal state is a sign that rewards are meant on arrival."""
    for state in unpaid[:1]:
        raise rlsim.InputError(
            f"the reward of state {states[state]!r} is never paid, since rewards come on leaving "
            "a state and it is terminal; make it 0 or, to pay each state's reward on arrival, give "
            "reward_on='arrival'"
        )


def _misshapen(n_states: int, n_actions: int) -> rlsim.InputError:
    return rlsim.InputError(
        f"rewards must be shaped like transitions, or [s, a] = {[n_states, n_actions]}, or [s]"
    )
