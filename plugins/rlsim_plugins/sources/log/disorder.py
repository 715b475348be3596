"""Finds a column of times that contradicts the order of the rows, though it was given no role."""

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Ints, Mask
from rlsim_plugins.sheets import cells, times
from rlsim_plugins.sheets.sheet import SCREENED_ROWS, Sheet
from rlsim_plugins.sources.log import words
from rlsim_plugins.sources.log.roles import Roles

_DATE = r"\d{4}[-/]\d\d?\b|\d\d?([-/.])\w{1,3}\1\d\d|(\d\d? )?[A-Za-z]{3,9} (\d\d?, )?\d{4}"
_DATE += r"|\d{4}-?Q[1-4]|Q[1-4][- ]\d{4}|\d\d?/\d{4}$"
_DATE += r"|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-\d\d(\d\d)?$"
_TIME = r"\d\d?:\d\d:\d\d"

# The share of its changes within episodes that may be falls, for each kind of column.
_NEVER = 0.0
_WRAPPING = 1 / 3  # such as a month, from 12 to 1
_UNSTEADY = 0.8  # such as a response time, which is no order unless it falls steadily


def refuse(sheet: Sheet, roles: Roles, rows: Ints, same: Mask) -> None:
    """`rows` go episode by episode, and `same` marks those that follow one of their episode."""
    if not roles.spare or not same.any():
        return
    moves = {p: (_NEVER, _moves(sheet, p, rows, same)) for p in roles.maybe_order}
    others = [position for position in roles.spare if position not in moves]
    if others:
        sample = np.flatnonzero(same | np.roll(same, -1))[: SCREENED_ROWS // 2]
        moves |= _sampled(sheet, roles, others, rows[sample], (~same).cumsum()[sample])
    confirmed = any(len(moved) and (moved > 0).all() for _, moved in moves.values())
    years = [moved for p, (_, moved) in moves.items() if re.fullmatch(words.YEAR, roles.spare[p])]
    for position, (allowed, moved) in moves.items():
        falls = moved.index[moved < 0]
        for year in years if allowed == _WRAPPING else ():
            falls = falls.difference(year.index[year > 0], sort=False)
        if len(falls) > (_UNSTEADY if confirmed else allowed) * np.count_nonzero(moved):
            before = rows[np.argmax(rows == falls[0]) - 1]
            raise sheet.fault(
                falls[0],
                position,
                f"it is lower than in row {sheet.row_number(before)} of the same episode; give "
                "this column as order, or order=False if the rows stand in order",
            )


def _sampled(
    sheet: Sheet, roles: Roles, positions: list[int], rows: Ints, episode: Ints
) -> dict[int, tuple[float, "pd.Series[int]"]]:
    """For each column that may hold times, the share of falls allowed, and its moves."""
    frame = sheet.peek(positions, SCREENED_ROWS)
    shares = {p: _allowed(roles.spare[p], frame[p]) for p in positions}
    allowed = {position: share for position, share in shares.items() if share is not None}
    if allowed and rows.max() >= len(frame):
        frame = sheet.peek(list(allowed))
    found = {}
    for position, share in allowed.items():
        codes, texts = cells.distinct(frame[position].iloc[rows])
        filled = ~cells.blank(texts)[codes]
        part = sheet.holding(frame[[position]].iloc[rows[filled]])
        same = np.diff(episode[filled], prepend=-1) == 0
        moved = _moves(part, position, np.arange(len(part)), same)
        found[position] = share, moved.set_axis(rows[filled][moved.index])
    return found


def _allowed(name: str, column: "pd.Series[Any]") -> float | None:
    """None for a column that holds no times."""
    filled = column[column.notna()].head(20) if column.dtype.kind in "OM" else ()
    example = next((text for cell in filled if (text := str(cell).strip())[:1].isalnum()), "")
    if re.match(_DATE, example):
        return _NEVER
    if re.fullmatch(words.PERIODS, name):
        return _WRAPPING
    timed = re.fullmatch(words.TIMES, name) or re.match(_TIME, example)
    return _UNSTEADY if timed and not words.mentions(name, words.COUNTDOWNS) else None


def _moves(sheet: Sheet, position: int, rows: Ints, same: Mask) -> "pd.Series[int]":
    """By row, 1 where the column rises within an episode, -1 where it falls, and otherwise 0."""
    readings = []
    with contextlib.suppress(rlsim.InputError):
        readings = times.orders(sheet, position) if same.any() else []
    if not readings:
        return pd.Series(0, index=rows[:0])
    now, before = rows[same], rows[:-1][same[1:]]
    signs = [
        (key[now] > key[before]).astype(np.int8) - (key[now] < key[before]) for key in readings
    ]
    fewest = min(signs, key=lambda sign: np.count_nonzero(sign < 0))
    moves: pd.Series[int] = pd.Series(fewest, index=now)
    return moves
