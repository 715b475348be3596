"""Puts arrays whose axes stand in another order into [state, action, next state]."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sources.model import matrices

_USUAL = ("state", "action", "next_state")


def ask_about_a_cube(transitions: Any, rewards: Any) -> None:
    """NumPy's users put states first or actions first. With as many of each, no shape tells."""
    shape = matrices.shape_of(transitions)
    is_array = getattr(transitions, "ndim", 0) == 3
    is_list = matrices.is_list(transitions) and not matrices.is_sparse(transitions)
    if not (is_array or (is_list and not rlsim.has_labels(transitions))) or shape != shape[:1] * 3:
        return
    cubes = [transitions, rewards] if getattr(rewards, "shape", ()) == shape else [transitions]
    dense = [x.toarray() if matrices.is_sparse(x) else _array(x) for x in cubes]
    if all(np.array_equal(x, x.swapaxes(0, 1), equal_nan=True) for x in dense):
        return
    usual = answer("the first axis is the state", axes="state,action,next_state")
    other = answer("it is the action, as in pymdptoolbox", axes="action,state,next_state")
    text = f"the transitions are shaped {shape}, with as many actions as states."
    raise Doubt("axes", text, [usual, other], usual)


def axis_names(given: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in ",".join(np.ravel(given).astype(str)).split(",")]
    if sorted(names) not in (sorted(_USUAL), ["next_state", "state"]):
        raise rlsim.InputError(
            "axes must list state, next_state and any action in the order of the transitions, as "
            f"in 'action,state,next_state', not {given!r}"
        )
    return names


def in_usual_order(names: list[str], transitions: Any, rewards: Any) -> tuple[Any, Any]:
    """The rewards follow the axes too, where they have as many as the transitions."""
    if len(shape := matrices.shape_of(transitions)) != len(names):
        raise rlsim.InputError(f"axes names {len(names)} axes, but the transitions are {shape}")
    order = [names.index(name) for name in _USUAL if name in names]
    is_alike = matrices.shape_of(rewards) == shape
    return _moved(transitions, order), _moved(rewards, order) if is_alike else rewards


def _moved(given: Any, order: list[int]) -> Any:
    if isinstance(given, pd.DataFrame):
        moved = given if order == [0, 1] else given.T
        return moved.rename_axis(index=None, columns=None) if moved.index.nlevels == 1 else moved
    if matrices.is_list(given) and (matrices.is_sparse(given) or rlsim.has_labels(given)):
        if order[1] != 0:  # the list is not by action
            return _listed_by_state(given, order)
        each = [_moved(item, [0, 1] if order[0] == 1 else [1, 0]) for item in given]
        return [x.rename_axis("state") if isinstance(x, pd.DataFrame) else x for x in each]
    if matrices.is_sparse(given) and len(order) == 2:
        return given if order == [0, 1] else given.T
    return (given.tocoo() if matrices.is_sparse(given) else _array(given)).transpose(order)


def _listed_by_state(given: Any, order: list[int]) -> Any:
    if order != [0, 1, 2]:
        raise rlsim.InputError("a list of sparse or labelled matrices must be by state or action")
    if matrices.is_sparse(given):
        return sparse.vstack([sparse.coo_array(each) for each in given], format="coo")
    return [each.rename_axis("action") for each in given]


def _array(given: Any) -> rlsim.Floats:
    shape = matrices.shape_of(given)
    return rlsim.aligned(
        given, {str(i): rlsim.States(range(n)) for i, n in enumerate(shape)}, "each array"
    )
