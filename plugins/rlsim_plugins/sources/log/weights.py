"""Episodes that each stand for several identical ones."""

import numpy as np

from rlsim import Floats, Ints
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sheets.sheet import MOST_ROWS, plain_name, refuse_long
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column, once_for_a_column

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
        raise Doubt("weight", text, [once, *answers])


@once_for_a_column
def _counts(column: Column) -> Floats | None:
    """For each episode, the whole number that is on all its rows. A few may be blank."""
    if plain_name(column.name) == "weight" and np.isfinite(column.numbers).any():
        return np.nan_to_num(column.numbers[column.last])  # a role's own name, whatever its shape
    has_fractions = column.cells.dtype.kind == "f" and (np.modf(column.numbers)[0] > 0).any()
    if has_fractions or not column.is_trait:
        return None
    codes, texts = column.coded
    is_whole = texts.str.fullmatch(_WHOLE).to_numpy()
    if not (is_whole | cells.blank(texts)).all() or is_whole[codes].mean() <= 0.5:
        return None
    digits = texts.where(is_whole, "0").str.replace(r"[.,]0\d?$|\D", "", regex=True)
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
