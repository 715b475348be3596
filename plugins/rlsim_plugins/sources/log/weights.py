"""Episodes that each stand for several identical ones."""

import numpy as np

from rlsim import Floats, Ints
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.questions import Question, answer
from rlsim_plugins.sheets.sheet import MOST_ROWS, plain_name, refuse_long
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column

_WHOLE = r"\d+([.,]0+)?|[1-9]\d{0,2}([,.' \xa0\u202f]\d{3})+([.,]0\d?)?"


def copies(view: ByEpisode, roles: Roles) -> Ints:
    """For each episode, how many it stands for."""
    sheet, position = view.sheet, roles.one("weight")
    if position is None:
        _ask(view, roles)
        return np.ones(np.count_nonzero(view.last), np.int64)
    weight = cells.numbers(sheet, position)
    problem = (
        "{cell} is not a whole number of episodes; multiply shares by the number of episodes "
        "that were observed and round them, since the intervals take each as observed"
    )
    cells.refuse_any(sheet, position, (weight < 0) | (weight % 1 != 0), problem)
    problem = "row {before} of the same episode has another weight"
    view.refuse(view.changes(view(weight)), position, problem)
    refuse_long(f"{sheet.origin}, with its episodes repeated,", int(np.minimum(weight, 1e18).sum()))
    return view(weight)[view.last].astype(np.int64)


def _ask(view: ByEpisode, roles: Roles) -> None:
    if not roles.is_empty("weight"):
        return
    answers = [
        answer(f"{counts.sum():,.0f} episodes in all", weight=column.name)
        for column in view.columns(roles.spare, lambda column: _counts(column) is not None)
        if (counts := _counts(column)) is not None and _could_count(column, counts)
    ]
    if answers:
        once = answer(f"each of the {np.count_nonzero(view.last):,} counts once", weight=False)
        text = f"{view.sheet.origin}: an unused column may count identical episodes."
        raise Question("weight", text, [once, *answers])


def _counts(column: Column) -> Floats | None:
    """For each episode, the whole number that is on all its rows."""
    if plain_name(column.name) == "weight" and np.isfinite(column.numbers).any():
        return np.nan_to_num(column.numbers[column.last])  # a role's own name, whatever its shape
    if column.cells.dtype.kind in "iuf":
        number = column.numbers
        is_whole = (number >= 0).all() and np.isfinite(number).all() and not (number % 1).any()
        return number[column.last] if is_whole and column.is_trait else None
    codes, texts = column.coded
    if not (column.is_trait and texts.str.fullmatch(_WHOLE).all()):
        return None
    digits = texts.str.replace(r"[.,]0\d?$|\D", "", regex=True)
    return np.asarray(digits, float)[codes[column.last]]


def _could_count(column: Column, counts: Floats) -> bool:
    """Flags, long identifiers and serial numbers count nothing."""
    if plain_name(column.name) == "weight":
        return bool((counts != 1).any())
    is_serial = (np.diff(np.sort(counts)) == 1).all() or np.isin(np.diff(counts), (0, 1)).all()
    numbers_them = is_serial and (np.ptp(counts) > FEW or 0 in counts)
    return bool(
        np.ptp(counts) and counts.max() > 1 and counts.min() < MOST_ROWS and not numbers_them
    )
