"""Reads the forms in which a number is given for each state, action and next state."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim import Floats, States

Axes: TypeAlias = Mapping[str, States]


def is_list(given: Any) -> bool:
    """Whether it is a list of arrays or pandas objects, and not just nested lists."""
    return isinstance(given, list | tuple) and any(getattr(item, "ndim", 0) for item in given)


def is_sparse(given: Any) -> bool:
    return sparse.issparse(given) or (is_list(given) and any(map(sparse.issparse, given)))


def shape_of(given: Any) -> tuple[int, ...]:
    """Going by the first item at each depth."""
    if isinstance(given, Mapping) and not is_sparse(given):
        given = list(given.values())
    if isinstance(given, list | tuple) and given:
        return len(given), *shape_of(given[0])
    return tuple(np.shape(given))


def flat_axes(n_rows: int, states: States) -> Axes:
    """The axes of [s·a, s′]. With one action, its rows are the states."""
    rows = {"state": states} if n_rows == len(states) else {"row": States(range(n_rows))}
    return rows | {"next_state": states}


def by_pair(given: Any, name: str) -> Any:
    """Sparse input as one matrix shaped [s·a, s′], in which repeated entries stay apart."""
    shape = shape_of(given)
    if not is_list(given):
        if len(shape) != 2 and (len(shape) != 3 or shape[0] != shape[2]):
            raise misshapen(name, shape)
        return sparse.coo_array(given).reshape((-1, shape[-1]))
    n_actions, n_states = shape[0], shape[-1]
    if any(
        shape_of(each) != (n_states, n_states) or isinstance(each, pd.DataFrame) for each in given
    ):
        raise rlsim.InputError(
            f"a list of sparse {name} needs a matrix [s, s′] for each action, all of one shape"
        )
    stacked = sparse.vstack([sparse.coo_array(each) for each in given], format="coo")
    action, state = np.divmod(stacked.row.astype(np.int64), n_states)
    at = state * n_actions + action, stacked.col
    return sparse.coo_array((stacked.data, at), stacked.shape)


def either_way(given: Any, name: str, by_state: Axes, by_action: Axes) -> tuple[Floats, bool]:
    """Items that are each state's or each action's, as an array with the states first.

    The flag says whether they were each action's.
    """
    readings, faults = [], []
    for axes in (by_state, by_action):
        flipped = axes is by_action
        try:
            readings.append((rlsim.aligned(given, axes, name).swapaxes(0, int(flipped)), flipped))
        except rlsim.InputError as fault:
            faults.append(fault)
    if not readings:
        raise faults[len(given) != len(by_state["state"])]
    if not np.array_equal(readings[0][0], readings[-1][0], equal_nan=True):
        first, second = _remedies(given, name)
        raise rlsim.InputError(
            f"{name} could hold an item for each state or for each action; give {first} if it is "
            f"by state, or {second} if by action"
            + ", which axes='action,state,next_state' says too"
            * (name == "transitions")
        )
    return readings[-1]


def _remedies(given: Any, name: str) -> tuple[str, str]:
    if isinstance(given[0], pd.Series | pd.DataFrame):
        renamed = f"[each.rename_axis({{!r}}) for each in {name}]"
        return renamed.format("action"), renamed.format("state")
    shape = shape_of(given)
    # Flat, because three dimensions may again follow either order.
    flat = f".reshape(-1, {shape[-1]})" if len(shape) == 3 else ""
    return f"np.stack({name}){flat}", f"np.stack({name}, axis=1){flat}"


def misshapen(name: str, shape: tuple[int, ...]) -> rlsim.InputError:
    by_action = len(shape) == 3 and shape[1] == shape[2]
    return rlsim.InputError(
        f"{name} must be shaped [s, a, s′] or [s·a, s′], or be a list of NumPy or sparse matrices "
        f"[s, s′] with one for each action, not {shape}"
        + "; give axes='action,state,next_state' if there is a matrix for each action"
        * by_action
    )
