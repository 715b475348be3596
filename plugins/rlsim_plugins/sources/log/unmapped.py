"""Refuses a log with a column that may say how episodes end, though it was given no role."""

import re

import numpy as np

import rlsim
from rlsim import Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.sheet import SCREENED_ROWS
from rlsim_plugins.sources.log import shapes
from rlsim_plugins.sources.log.ordering import ByEpisode
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.words import CUT, ENDED, GONE, mentioning, mentions

_NAMES = {"terminated": f"(is_?)?({ENDED})s?", "truncated": f"(is_?)?({CUT})s?"}
_REMARKS = "(note|comment|remark)s?"


def refuse_endings(
    view: ByEpisode, roles: Roles, terminated: Mask | None, truncated: Mask | None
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
    unsaid = terminated is None and (truncated is None or not truncated.any())
    if unsaid and not _waived(roles, None):
        _refuse_fatal_states(view, roles, last)
    if terminated is None:
        terminated = view.last if truncated is None else view.last & ~truncated
        if not _waived(roles, None):
            suspects += _screened(view, roles, [p for p in roles.spare if p not in role_of], last)
    if not suspects:
        return
    ending, columns = view.unsorted(terminated), sheet.peek(suspects)
    for position in suspects:
        role, name, column = role_of.get(position), roles.spare[position], columns[position]
        marks = (shapes.by_name if role else shapes.by_last_rows)(view, column, name, last)
        if marks is None and unsaid:
            marks = shapes.by_whole_episodes(view, roles, column, name)
        if marks is None:
            continue
        marked = marks.rows[ending]
        if role == "terminated":
            agrees = bool(marked.all())
        else:
            named_end = role is None and mentions(name, ENDED) and not mentions(name, CUT)
            agrees = not marked.any() or (
                bool(marked.all()) and (named_end or truncated is not None)
            )
        if not agrees or marks.rows[~last].any():
            raise _refusal(view, roles, sheet.names[position], marks.test, role)


def _refuse_fatal_states(view: ByEpisode, roles: Roles, last: Mask) -> None:
    """A state such as `churned` that closes some episodes suggests that the others were cut."""
    for position in roles.all("state"):
        column = view.sheet[position]
        if column.dtype.kind != "O":
            continue
        codes, texts = cells.distinct(column)
        closing = texts[np.bincount(codes[~last], minlength=len(texts)) == 0][:100]
        fatal = closing[mentioning(closing, f"{GONE}|default(ed)?")]
        others = last & ~np.isin(codes, closing.index)
        if len(fatal) and others.any():
            raise _refusal(view, roles, view.sheet.names[position], f"={'|'.join(fatal)}", None)


def _waived(roles: Roles, role: str | None) -> bool:
    return all(roles.given[each] is False for each in ([role] if role else _NAMES))


def _refusal(
    view: ByEpisode, roles: Roles, name: str, test: str, role: str | None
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
        remedy = f"truncated={given} and ends='truncated', or truncated=False if it does not"
    else:
        remedy = f"{role}={given}, or {role}=False if it does not"
    return rlsim.InputError(
        f"{view.sheet.origin}: the column {name!r} may say how episodes end; give {remedy}"
    )


def _screened(view: ByEpisode, roles: Roles, positions: list[int], last: Mask) -> list[int]:
    """Those that the first rows do not rule out, so that a long file is seldom read again."""
    positions = [p for p in positions if not re.fullmatch(_REMARKS, roles.spare[p])]
    if not positions:
        return []
    top = view.sheet.peek(positions, SCREENED_ROWS)
    last, episode = last[: len(top)], view.unsorted(view.rank)[: len(top)]
    return [p for p in positions if shapes.may_end(roles.spare[p], top[p], last, episode)]
