"""The reader of policy tables, for every source."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Ints
from rlsim_plugins.sheets import cells, labels, rounding
from rlsim_plugins.sheets.formats import FileOptions
from rlsim_plugins.sheets.sheet import Sheet, plain_name

_UNNAMED_INDEX = "__index_level_0__"
"""As Parquet has it."""
_USUAL = ("state", "action", "probability")


def read(
    given: Any,
    states: rlsim.States,
    actions: rlsim.Array,
    names: Sequence[Any] = _USUAL,
    options: FileOptions | None = None,
) -> Any:
    """A path, or a frame that is such a table, as a mapping. Any other policy is left as it is.

    Its columns have the usual names, or the source's own `names`: those of the state, and then
    those of the action and of its probability.
    """
    *of_state, of_action, of_chance = names
    if isinstance(given, pd.DataFrame):
        if not _is_table(given, names):
            is_turned = given.index.name == of_action or given.columns.names == of_state
            return given.T if is_turned else given
        data, path = _with_index(given, {*of_state, "state", *states.parts}), None
    elif isinstance(given, os.PathLike) or (isinstance(given, str) and "." in given):
        data, path = None, given
    else:
        return given
    sheet = (options or FileOptions()).open(data, path, [*_USUAL, *names], is_policy=True)
    refuses_case, sheet.case = sheet.textual and not sheet.case, sheet.case or "keep"
    now = _columns(sheet, of_state, ["state"], list(states.parts), [_UNNAMED_INDEX])
    now = now or [0 if sheet.names[0] == "" else sheet.require("state", "the policy's states")]
    acting, known = _columns(sheet, [of_action], ["action"]), rlsim.States(actions)
    if acting or all(known.find(name) is None for name in sheet.names):
        rows, taken, chances = _long(sheet, now, acting, of_chance)
    else:
        rows, taken, chances = _wide(sheet, now)

    parts = [found[codes].tolist() for codes, found in (labels.labels(sheet, at) for at in now)]
    keys = list(zip(*parts, strict=True)) if now[1:] else parts[0]
    if now[1:] and now == _columns(sheet, list(states.parts)):  # as a grid's row and column
        by_parts = rlsim.States(
            zip(*(part.tolist() for part in states.parts.values()), strict=True)
        )
        keys = [key if (at := by_parts.find(key)) is None else states[at] for key in keys]
    spelt = labels.spelt_like(states, keys)
    if refuses_case:  # or it would pass for a state that the source lacks
        folded = {str(label).casefold() for label in states}
        for label in (x for x in spelt if x not in states and str(x).casefold() in folded):
            raise rlsim.unknown("state", label, states, where=f"in {sheet.origin}")
    state = [spelt[row] for row in rows.tolist()]
    chances = rounding.normalised(chances, pd.Series(state, dtype=object).factorize()[0])
    policy: dict[Any, dict[Any, float]] = {label: {} for label in spelt}
    for row, s, a, p in zip(rows, state, labels.spelt_like(known, taken), chances, strict=True):
        if a in policy[s]:
            raise sheet.fault(row, now[0], f"this row's state has the action {a!r} twice")
        policy[s][a] = p
    return policy


def _is_table(frame: pd.DataFrame, names: Sequence[Any]) -> bool:
    """Whether some column plays a role, where otherwise each column is an action or a state."""
    return bool(set(map(plain_name, [*_USUAL, *names])) & set(map(plain_name, frame.columns)))


def _with_index(frame: pd.DataFrame, naming: set[Any]) -> pd.DataFrame:
    """A frame that has no column for its states has them as its index."""
    present = set(map(plain_name, [*frame.columns, *frame.index.names]))
    if present & set(map(plain_name, naming)) or isinstance(frame.index, pd.RangeIndex):
        return frame
    return frame.reset_index(drop=True).assign(state=frame.index.to_flat_index())


def _columns(sheet: Sheet, *choices: Sequence[Any]) -> list[int]:
    """The positions of the first of the choices whose columns are all there, or none."""
    for names in choices:
        if names and all(sheet.find(name) is not None for name in names):
            return [sheet.require(name, "the policy") for name in names]
    return []


def _long(
    sheet: Sheet, now: list[int], acting: list[int], of_chance: Any
) -> tuple[Ints, list[Any], Floats]:
    """The row, action and chance of each entry, from a table with a row for each."""
    acting = acting or [sheet.require("action", "the policy's actions")]
    chance = _columns(sheet, ["probability"], [of_chance])
    sheet.load([*now, *acting, *chance])
    codes, found = labels.labels(sheet, acting[0], needed=False)
    rows = np.flatnonzero(codes >= 0)  # a state in which episodes end has no action
    if not chance:
        _refuse_other_chances(sheet, now, acting)
    chances = cells.block_of_shares(sheet, chance)[rows, 0] if chance else np.ones(len(rows))
    return rows, found[codes[rows]].tolist(), chances


def _wide(sheet: Sheet, now: list[int]) -> tuple[Ints, list[Any], Floats]:
    """The same, from a table with a row for each state and a column for each action."""
    across = [
        at
        for at, name in enumerate(sheet.names)
        if name not in ("", _UNNAMED_INDEX) and at not in now
    ]
    sheet.load([*now, *across])
    taken = [sheet.names[at] for at in across] * len(sheet)
    rows = np.arange(len(sheet)).repeat(len(across))
    return rows, taken, cells.block_of_shares(sheet, across).ravel()


def _refuse_other_chances(sheet: Sheet, now: list[int], acting: list[int]) -> None:
    """A table with no probabilities must name one action for each state."""
    if pd.Index(labels.keys(sheet, now)).has_duplicates:
        sheet.require("probability", "the policy")
    others = [at for at, name in enumerate(sheet.names) if name and at not in now + acting]
    for at, column in zip(others, sheet.take(others), strict=True):
        level = cells.levels(cells.distinct(column)[1])
        if ((level >= 0) & (level <= 1)).all() and not np.isin(level, (0, 1)).all():
            raise rlsim.InputError(
                f"{sheet.origin}: the column {sheet.names[at]!r} may hold probabilities; name it "
                "'probability' if it does, or else leave it out"
            )
