"""Where a learner starts: its `initial`, read by label into a table."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.alignment import is_named_sideways, names_of, ordered_levels
from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.core.states import States


def initial_table(initial: Any, states: States, *, strict: bool = False) -> float | Floats:
    """Labels that the table lacks are an error if `strict`: a run may just not have met them."""
    if isinstance(initial, int | float):
        return initial
    plain = states if states.actions is None else States(states.labels)
    actions = States() if states.actions is None else States(states.actions)
    of_states, of_pairs = np.full(len(plain), np.nan), np.full(len(states), np.nan)
    for label, value in _entries(initial, states, actions):
        if not (isinstance(value, int | float | np.number) and np.isfinite(value)):
            raise InputError(
                f"the initial value of {label!r} must be a finite number; leave out a state that "
                "has none, and it starts at 0"
            )
        if plain is not states and (pair := _as_pair(label, plain, actions)) in states:
            table, index = of_pairs, states.index(pair)
        elif strict or label in plain:
            table, index = of_states, plain.index(label)
        else:
            continue
        if not np.isnan(table[index]):
            raise InputError(f"initial gives {label!r} more than once; keep one value for it")
        table[index] = value
    by_state = np.nan_to_num(of_states).repeat(len(states) // len(plain))
    return np.where(np.isnan(of_pairs), by_state, of_pairs)


def refuse_read_only(cls: type, name: str) -> None:
    if isinstance(table := getattr(cls, name, None), property) and table.fset is None:
        raise InputError(f"its property {name} needs a @{name}.setter, to take the initial table")


def _entries(initial: Any, states: States, actions: States) -> Iterable[tuple[Hashable, Any]]:
    if isinstance(initial, pd.Series | pd.DataFrame):
        initial = _states_first(initial, states)
    if not isinstance(initial, pd.DataFrame):
        entries: Mapping[Hashable, Any] = initial
        return entries.items()
    if {"state", "value"} <= set(initial):
        keys = ["state", "action"] if "action" in initial else ["state"]
        return initial.set_index(keys)["value"].items()
    # pandas calls a column with no name 0, which may be an action too.
    is_unnamed = initial.columns.name is None and list(map(str, initial)) == ["0"]
    if not is_unnamed and all(column in actions for column in initial):
        return [((s, a), value) for a, column in initial.items() for s, value in column.items()]
    if initial.shape[1] == 1:
        return initial.iloc[:, 0].items()
    raise InputError(
        "a frame given as initial needs the columns state and value, or states as its index with "
        'one column or, under predict="q", a column for each action'
    )


def _states_first(initial: Any, states: States) -> Any:
    """With its axes and levels in order, as far as their names tell."""
    if isinstance(initial, pd.DataFrame) and is_named_sideways(initial, "state", "action"):
        initial = initial.T
    names = names_of(initial.index)
    if names == ["action"]:
        raise InputError("initial must be labelled by state, or by state and action")
    if len(names) == 1:
        return initial
    if states.actions is not None and names[1:] == ["state"]:
        names[0] = "action"
    order = sorted(range(len(names)), key=lambda level: names[level] == "action")
    index = initial.index.reorder_levels(order)
    axes = {"state": states} | ({"action": States()} if "action" in index.names else {})
    return initial.set_axis(pd.MultiIndex.from_arrays(ordered_levels(index, axes)))


def _as_pair(label: Hashable, states: States, actions: States) -> Hashable:
    """An index spreads a state's parts over several levels, and a file makes either half text."""
    if isinstance(label, tuple) and len(label) > 1:
        state, action = label[:-1] if len(label) > 2 else label[0], label[-1]
        if state in states and action in actions:
            return states[states.index(state)], actions[actions.index(action)]
    return label
