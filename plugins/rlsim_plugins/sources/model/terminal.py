"""Reads `terminal`, which may hold labels, indices or a flag for each state."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Mask


def terminal_states(given: Any, states: rlsim.States, *, ordered: bool) -> Mask:
    """`ordered` says that the user chose the states' order, so that positions mean something."""
    if isinstance(given, pd.DataFrame):
        raise rlsim.InputError("terminal must be a Series, not a DataFrame")
    if isinstance(given, Mapping):
        given = pd.Series(given)
    items = [] if given is None else _items(given)
    kind = pd.api.types.infer_dtype(items)
    if kind == "boolean" and isinstance(given, pd.Series):
        flagged: Mask = rlsim.aligned(given, {"state": states}, "terminal") == 1
        return flagged
    if kind == "boolean" and ordered and len(items) == len(states):
        return np.array(items, bool)
    if kind == "boolean" and not isinstance(states[0], bool):
        raise rlsim.InputError("terminal must name states, or be a Series of flags by state")
    if kind != "boolean" and _could_be_flags(given, items, len(states)):
        raise rlsim.InputError(
            "terminal could hold flags or states; give flags as True and False, or else a list "
            "that names each state once"
        )
    one_tuple = isinstance(given, tuple) and tuple(items) in states
    labels = [tuple(items)] if one_tuple else items
    # Indices may be nested, as np.nonzero gives them, unless the labels are tuples too.
    numbers = items if isinstance(states[0], tuple) else _flat(items)
    indexed = ordered and all(type(n) is int and 0 <= n < len(states) for n in numbers)
    if ordered and not indexed and kind == "integer" and not all(n in states for n in labels):
        raise rlsim.InputError(f"terminal must hold labels, or indices from 0 to {len(states) - 1}")
    terminal = np.zeros(len(states), bool)
    terminal[_chosen(labels, numbers if indexed else None, states)] = True
    return terminal


def never_paid(rewards: Floats, from_terminal: Mask) -> Mask:
    """Which outcomes of terminal states have a reward that no other state's outcome has."""
    unpaid: Mask = from_terminal & (rewards != 0) & ~np.isnan(rewards)
    if unpaid.any():
        unpaid[unpaid] = ~np.isin(rewards[unpaid], rewards[~from_terminal])
    return unpaid


def _chosen(labels: list[Any], indices: list[int] | None, states: rlsim.States) -> list[int]:
    """The one reading that is possible, of the labels and the indices."""
    if indices is not None and np.array_equal(states.labels, np.arange(len(states))):
        return indices
    named: list[Any] = [*map(states.find, labels)]
    if None in named:
        if indices is not None:
            return indices
        raise rlsim.unknown(
            "state", labels[named.index(None)], states.labels[:1000], where="in terminal"
        )
    if indices is not None and set(indices) != set(named):
        first, second = ([str(states[at]) for at in reading] for reading in (named, indices))
        raise rlsim.InputError(
            "terminal could hold labels or indices; name the states as text: "
            f"terminal={first!r:.200} if it holds labels, terminal={second!r:.200} if indices"
        )
    return named


def _could_be_flags(given: Any, items: list[Any], n_states: int) -> bool:
    if not items or not set(items) <= {0, 1}:
        return False
    if isinstance(given, pd.Series):
        return given.index.tolist() != items or len(items) == n_states
    return len(items) == n_states


def _items(given: Any) -> list[Any]:
    """Plain Python values, with any inner list as a tuple."""
    if isinstance(given, np.ndarray | np.generic):
        given = list(np.ravel(given)) if given.dtype.kind in "mM" else given.tolist()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    plain = rlsim.States(item.tolist() if isinstance(item, np.ndarray) else item for item in given)
    return [tuple(item) if isinstance(item, list) else item for item in plain.labels.tolist()]


def _flat(items: list[Any]) -> list[Any]:
    return [part for item in items for part in (item if isinstance(item, tuple) else [item])]
