"""Finds a column that may say how episodes end, though it was given no role.

The sign is its shape: one value on the rows that go on, and another on some last rows. A name
counts only where the shape cannot tell, as when every episode has one row.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import rlsim
from rlsim import Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sources.log.ordering import Episodes
from rlsim_plugins.sources.log.roles import Roles

_SCREENED_ROWS = 2000
_ENDED = (
    "done|terminal|terminated|termination|end|ended|finished|over|last|final|churn|churned"
    "|episode_end|end_of_episode|episode_done|game_over"
)
_CUT = r"truncated|truncation|timed?_?out|time_?limit(\.?_?truncated)?|cut|censored"
_STILL_GOING = rf"{_CUT}|time_up|max_steps|unfinished|incomplete|ongoing|in_progress|active|running"
_NAMES = {"terminated": f"(is_?)?({_ENDED})s?", "truncated": f"(is_?)?({_CUT})s?"}
_CODES = "status|code|reason|event|flag"
_REMARKS = "(note|comment|remark)s?"


class _Marks(NamedTuple):
    rows: Mask
    test: str = ""
    """What follows the column's name in `terminated=` or `truncated=`."""


def refuse_endings(
    view: Episodes, roles: Roles, terminated: Mask | None, truncated: Mask | None
) -> None:
    """Refuse a spare column by which some episode would end otherwise than it does."""
    sheet, last = view.sheet, view.unsorted(view.last)
    if terminated is not None and roles.says_terminated:
        return
    role_of = {
        position: role
        for position, name in roles.spare.items()
        for role, pattern in _NAMES.items()
        if re.fullmatch(pattern, name)
    }
    suspects = [
        p for p, role in role_of.items() if not roles.all(role) and not _waived(roles, role)
    ]
    if terminated is None:
        terminated = view.last if truncated is None else view.last & ~truncated
        if not last.all() and not _waived(roles, None):
            suspects += _screened(view, roles, [p for p in roles.spare if p not in role_of], last)
    if not suspects:
        return
    ending, columns = view.unsorted(terminated), sheet.peek(suspects)
    for position in suspects:
        role, name, column = role_of.get(position), roles.spare[position], columns[position]
        marks = _named(view, column, name, last) if role else _shape(view, column, name, last)
        if marks is None:
            continue
        marked = marks.rows[ending]
        if role == "terminated":
            agrees = bool(marked.all())
        else:
            named_end = role is None and _mentions(name, _ENDED) and not _mentions(name, _CUT)
            agrees = not marked.any() or (
                bool(marked.all()) and (named_end or truncated is not None)
            )
        if not agrees or marks.rows[~last].any():
            raise _refusal(view, roles, sheet.names[position], marks.test, role)


def _waived(roles: Roles, role: str | None) -> bool:
    return all(roles.given[each] is False for each in ([role] if role else _NAMES))


def _refusal(
    view: Episodes, roles: Roles, name: str, test: str, role: str | None
) -> rlsim.InputError:
    given = repr(name + test)
    if role is None and roles.all("truncated"):
        remedy = f"terminated={given}, or ends='terminated' if it does not"
    elif role is None:
        remedy = (
            f"terminated={given} if those episodes terminated and the rest were cut, "
            f"truncated={given} for the reverse, or ends='terminated' if all terminated"
        )
    elif roles.all("terminated"):
        remedy = f"truncated={given} and ends='cut', or truncated=False if it does not"
    else:
        remedy = f"{role}={given}, or {role}=False if it does not"
    return rlsim.InputError(
        f"{view.sheet.origin}: the column {name!r} may say how episodes end; give {remedy}"
    )


def _mentions(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<![a-z])({words})s?(?![a-z])", text.lower().replace(" ", "_")))


def _screened(view: Episodes, roles: Roles, positions: list[int], last: Mask) -> list[int]:
    """Those that the first rows do not rule out, so that a long file is seldom read again."""
    positions = [p for p in positions if not re.fullmatch(_REMARKS, roles.spare[p])]
    if not positions:
        return []
    top = view.sheet.peek(positions, _SCREENED_ROWS)
    going = top[~last[: len(top)]]
    return [
        position
        for position in positions
        if _is_discount(roles.spare[position]) or _all_alike(cells.distinct(going[position])[1])
    ]


def _is_discount(name: str) -> bool:
    return _mentions(name, "discount|gamma")


def _all_alike(texts: "pd.Series[str]") -> bool:
    if len(texts) > 20:  # more than there are spellings of one value
        return False
    level = np.where(texts == "", 0, cells.levels(texts))
    return texts.str.casefold().nunique() <= 1 or bool((level == level[0]).all())


def _flagged(column: "pd.Series[Any]") -> _Marks | None:
    codes, texts = cells.distinct(column)
    level = np.where(texts == "", 0, cells.levels(texts))
    return _Marks((level == 1)[codes]) if np.isin(level, (0, 1)).all() else None


def _named(view: Episodes, column: "pd.Series[Any]", name: str, last: Mask) -> _Marks | None:
    """A column named like an ending is passed over only if it holds many values, such as times."""
    if marks := _flagged(column) or _shape(view, column, name, last):
        return marks
    codes, texts = cells.distinct(column)
    if len(texts) > 3:
        return None
    usual = min(texts, key=len) if last.all() else texts[codes[~last][0]]
    return _Marks(~cells.equal(column, usual), f"!={usual}")


def _shape(view: Episodes, column: "pd.Series[Any]", name: str, last: Mask) -> _Marks | None:
    """The last rows that stand out, if the other rows are all alike."""
    codes, texts = cells.distinct(column)
    going, level = np.bincount(codes[~last], minlength=len(texts)) > 0, cells.levels(texts)
    if not going.any():
        return None
    alike, usual = _all_alike(texts[going]), texts[going].iloc[0]
    if ((level[going] > 0) & (level[going] <= 1)).all() and (alike or _is_discount(name)):
        return _Marks((level == 0)[codes], "=0")
    if not alike:
        return None
    if flagged := _flagged(column):
        return flagged
    odd = ~going & (texts.str.casefold() != usual.casefold()).to_numpy()
    if np.isnan(level[going]).all() and np.isin(level[odd], (0, 1)).all():  # NA, then 0 or 1
        return _Marks((level == 1)[codes], "=1")
    amount = not np.isnan(level[odd]).all()
    by_chance = usual and np.count_nonzero(~last) < 3 and not _mentions(usual, _STILL_GOING)
    if (amount or by_chance) and not _mentions(name, _CODES):
        return None
    if usual and not view.changes(view(odd[codes])).any():  # a trait of whole episodes
        return None
    if not odd[codes][last].all():
        return _Marks(odd[codes], f"!={usual}")
    # Every episode has an outcome, such as win or loss, which matters only if one names a cut.
    cut = next((text for text in texts[odd][:100] if _mentions(text, _STILL_GOING)), None)
    return None if cut is None else _Marks(cells.equal(column, cut), f"={cut}")
