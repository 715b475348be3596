"""A policy from a table of state, action and probability."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels, rounding
from rlsim_plugins.sheets.formats import Reading
from rlsim_plugins.sheets.sheet import Sheet, plain_name


def read(
    given: Any, states: rlsim.States, actions: rlsim.Array, names: Sequence[Any], reading: Reading
) -> Any:
    """A path, or a frame with an action column, as a mapping. Any other policy is left as it is.

    The table's columns are `state` and `action`, or have the `names` of the user's own: those of
    the state, and then those of the action and of its probability.
    """
    *of_state, of_action, of_chance = names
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
    if sheet.find(named) is None and set(_spelt_like(actions, [*sheet.names])) & {
        *actions.tolist()
    }:
        return _wide(sheet, now, known, actions)
    acting = sheet.require(named, "the policy's actions")
    chance = _chance_column(sheet, [*now, acting], of_chance)
    sheet.load([*now, acting, *([] if chance is None else [chance])])

    state, action = _states(sheet, now, known), _labels(sheet, acting, actions)
    row = labels.keys(sheet, now)
    key = labels.combined([row, labels.keys(sheet, [acting])])
    problem = "this row's state has this action twice"
    cells.refuse_any(sheet, acting, pd.Index(key).duplicated(), problem)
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
    heads = _spelt_like(actions, [sheet.names[at] for at in across])
    listed = zip(_states(sheet, now, known), list(chances), strict=True)
    return {state: dict(zip(heads, row, strict=True)) for state, row in listed}


def _states(sheet: Sheet, now: list[int], known: list[rlsim.Array]) -> list[Any]:
    parts = [_labels(sheet, at, own) for at, own in zip(now, known, strict=True)]
    return list(zip(*parts, strict=True)) if now[1:] else parts[0]


def _chance_column(sheet: Sheet, used: list[int], own: str) -> int | None:
    """None where the table names one action for each state."""
    for name in ("probability", own):
        if (found := sheet.find(name)) is not None:
            return found
    sheet.load(used)
    if pd.Index(labels.keys(sheet, used[:-1])).has_duplicates:
        return sheet.require("probability", "the policy")
    others = [at for at, name in enumerate(sheet.names) if name and at not in used]
    for at in others:
        texts = cells.distinct(sheet.peek([at])[at])[1]
        level = cells.levels(texts.str.rstrip("% ")) / np.where(texts.str.endswith("%"), 100, 1)
        if ((level >= 0) & (level <= 1)).all() and not np.isin(level, (0, 1)).all():
            raise rlsim.InputError(
                f"{sheet.origin}: the column {sheet.names[at]!r} may hold probabilities; name it "
                "'probability' if it does, or else leave it out"
            )
    return None


def _labels(sheet: Sheet, position: int, known: rlsim.Array) -> list[Any]:
    """Each row's label, spelt as the source's are."""
    codes, found = labels.labels(sheet, position)
    spelt = _spelt_like(known, found.tolist())
    return [spelt[code] for code in codes.tolist()]


def _spelt_like(known: rlsim.Array, found: list[Any]) -> list[Any]:
    """Formats differ in how they write a whole number, a flag or a day."""
    own = dict.fromkeys(rlsim.States(known).labels.tolist())
    by_text = {_plainly(label): label for label in own} | {str(label): label for label in own}
    return [x if x in own else by_text.get(str(x), by_text.get(_plainly(x), x)) for x in found]


def _plainly(label: Any) -> str:
    text = re.sub(r"(?<=\d)(\.0|[ T]00:00:00)$", "", str(label))
    return text.lower() if text.lower() in ("true", "false") else text
