"""Rows that tie in `order`, as where two exports overlap."""

import numpy as np

import rlsim
from rlsim import Mask
from rlsim_plugins.sheets import typed
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode, Column


def differing(view: ByEpisode, roles: Roles, rows: Mask) -> Mask:
    """Those of the rows that differ from the one before, in some column that is used."""
    among, differs = rows | np.roll(rows, -1), np.zeros_like(rows)
    for position in set(roles.used) - set(roles.all("order")):
        codes = typed.coded(view.sheet[position].take(view.places[among]))[0]
        differs[among] |= rows[among] & (codes != np.roll(codes, 1))
    return differs


def _is_repeated(column: Column) -> bool:
    return 2 * len(column.coded[1]) <= len(column.cells)


def to_drop(view: ByEpisode, roles: Roles) -> Mask:
    asked, later = roles.options.duplicates, view.tied
    if asked not in (None, "keep") and view.order is None:
        raise rlsim.InputError(f"duplicates={asked!r} needs order, to tell a copy from a like step")
    if asked == "keep" or not later.any():
        return np.zeros_like(later)
    if asked in ("first", "last"):  # as they stand in the file
        return (
            later if (asked == "first") != bool(roles.options.newest_first) else np.roll(later, -1)
        )
    differs = differing(view, roles, later)
    if asked == "drop" and not differs.any():
        return later

    count = f"{np.count_nonzero(later):,} of {len(later):,} rows"
    answers = [answer(f"{count} are copies, and would be dropped", duplicates="drop")]
    problem = "it ties with row {before}, and all rows that tie are alike."
    if differs.any():
        answers = [
            answer(
                f"the {which} of each tie is right, and {count} would be dropped", duplicates=which
            )
            for which in ("last", "first")
        ]
        problem = (
            "it ties with row {before}, though they differ. If another column tells which came "
            "first, add it to order."
        )
    if roles.all("episode") and roles.is_empty("environment"):
        answers += [
            answer("episodes are numbered within each of its streams", environment=x.name)
            for x in view.columns(roles.spare, _is_repeated)
            if _is_repeated(x) and view.changes(x.coded[0])[later].all()
        ]
    position = roles.all("order")[-1]
    text = view.where(differs if differs.any() else later, position, problem)
    if position in view.sheet.hints:  # it was taken by its name alone
        text += " If this column is no order, give order=False."
    raise Doubt("order", text, [answer("each row is a step", duplicates="keep"), *answers])
