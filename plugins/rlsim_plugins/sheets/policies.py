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
    sheet = reading.open(data, path, ["state", "action", "probability", *names], is_policy=True)
    is_own = all(sheet.find(name) is not None for name in of_state)
    now = [sheet.require(name, "the policy's states") for name in of_state if is_own]
    now = now or [sheet.require("state", "the policy's states")]
    known = [states.parts[name] for name in of_state] if now[1:] else [states.labels]
    named = "action" if sheet.find(of_action) is None else of_action
    if sheet.find(named) is None and any(sheet.find(each) is not None for each in actions.tolist()):
        return _wide(sheet, now, known, actions)
    acting = sheet.require(named, "the policy's actions")
    chance = _chance_column(sheet, [*now, acting])
    sheet.load([*now, acting, *([] if chance is None else [chance])])

    state, action = _states(sheet, now, known), _labels(sheet, acting, actions)
    row = labels.keys(sheet, now)
    key = row if chance is None else labels.combined([row, labels.keys(sheet, [acting])])
    problem = "has this action twice" if chance else "is listed twice, with no probability column"
    cells.refuse_any(sheet, acting, pd.Index(key).duplicated(), f"this row's state {problem}")
    chances = np.ones(len(row)) if chance is None else cells.shares(sheet, chance)
    policy: dict[Any, dict[Any, float]] = {}
    for s, a, p in zip(state, action, rounding.normalised(chances, row).tolist(), strict=True):
        policy.setdefault(s, {})[a] = p
    return policy


def _wide(sheet: Sheet, now: list[int], known: list[rlsim.Array], actions: rlsim.Array) -> Any:
    """From a table with a row for each state and a column for each action."""
    across = [at for at, name in enumerate(sheet.names) if name and at not in now]
    sheet.load([*now, *across])
    repeated = pd.Index(labels.keys(sheet, now)).duplicated()
    cells.refuse_any(sheet, now[0], repeated, "this state has a row already")
    chances = cells.block_of_shares(sheet, across)
    rows = np.arange(len(chances)).repeat(len(across))
    chances = rounding.normalised(chances.ravel(), rows).reshape(chances.shape)
    own = typed.index_of(actions.tolist())
    heads = labels.headings(sheet, own, [sheet.names[at] for at in across])
    listed = zip(_states(sheet, now, known), list(chances), strict=True)
    return {state: dict(zip(heads, row, strict=True)) for state, row in listed}


def _states(sheet: Sheet, now: list[int], known: list[rlsim.Array]) -> list[Any]:
    parts = [_labels(sheet, at, own) for at, own in zip(now, known, strict=True)]
    return list(zip(*parts, strict=True)) if now[1:] else parts[0]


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
    whole = {str(label)[:-2]: label for label in own if str(label).endswith(".0")}
    spelt = [
        x if x in own else whole.get(str(x), x) for x in labels.spelt_like(own, found).tolist()
    ]
    return [spelt[code] for code in codes.tolist()]
