"""A policy from a table of state, action and probability."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels, rounding, typed
from rlsim_plugins.sheets.formats import Reading
from rlsim_plugins.sheets.sheet import Sheet, plain_name


def read(
    given: Any, states: rlsim.States, actions: rlsim.Array, names: Sequence[Any], reading: Reading
) -> Any:
    """A path, or a frame with an action column, as a mapping. Any other policy is left as it is.

    The table's columns are `state` and `action`, or have the `names` of the user's own: those of
    the state, and then that of the action.
    """
    *of_state, of_action = names
    if isinstance(given, pd.DataFrame):
        if not {"action", plain_name(of_action)} & set(map(plain_name, given.columns)):
            return given
        data, path = given, None
    elif isinstance(given, os.PathLike) or (isinstance(given, str) and "." in given):
        data, path = None, given
    else:
        return given
    sheet = reading.open(data, path, ["state", "action", "probability", *names], is_second=True)
    is_own = all(sheet.find(name) is not None for name in of_state)
    now = [sheet.require(name, "the policy's states") for name in of_state if is_own]
    now = now or [sheet.require("state", "the policy's states")]
    acting = sheet.require("action" if sheet.find(of_action) is None else of_action, "its actions")
    chance = _chance_column(sheet, [*now, acting])
    sheet.load([*now, acting, *([] if chance is None else [chance])])

    known = [states.parts[name] for name in of_state] if now[1:] else [states.labels]
    parts = [_labels(sheet, at, own) for at, own in zip(now, known, strict=True)]
    state, action = (
        list(zip(*parts, strict=True)) if now[1:] else parts[0],
        _labels(sheet, acting, actions),
    )
    row = labels.keys(sheet, now)
    key = row if chance is None else labels.combined([row, labels.keys(sheet, [acting])])
    problem = "has this action twice" if chance else "is listed twice, with no probability column"
    cells.refuse_any(sheet, acting, pd.Index(key).duplicated(), f"this row's state {problem}")
    chances = np.ones(len(row)) if chance is None else cells.shares(sheet, chance)
    policy: dict[Any, dict[Any, float]] = {}
    for s, a, p in zip(state, action, rounding.normalised(chances, row).tolist(), strict=True):
        policy.setdefault(s, {})[a] = p
    return policy


def _chance_column(sheet: Sheet, used: list[int]) -> int | None:
    """None where the table names one action for each state."""
    if (found := sheet.find("probability")) is not None:
        return found
    sheet.load(used)
    if pd.Index(labels.keys(sheet, used[:-1])).has_duplicates:
        return sheet.require("probability", "the policy")
    return None


def _labels(sheet: Sheet, position: int, known: rlsim.Array) -> list[Any]:
    """Each row's label, spelt as the source's are."""
    codes, found = labels.labels(sheet, position)
    own = typed.index_of(pd.unique(known).tolist())
    listed: list[Any] = labels.spelt_like(own, found)[codes].tolist()
    return listed
