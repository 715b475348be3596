"""A transition matrix as it is published: states down the side and across the top."""

from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels, typed
from rlsim_plugins.sheets.sheet import SCREENED_ROWS, Sheet

_NOTHING = ("", "-", "\N{EN DASH}", "\N{EM DASH}", ".")
"""How tables show a probability of 0."""


def side_of(sheet: Sheet) -> int | None:
    """The column that labels the rows, if most of its labels head a column too."""
    last = len(sheet.names) - 1  # which is where Parquet keeps a frame's index
    top = sheet.peek_top([*range(min(last, 5)), last], SCREENED_ROWS)
    across = {name.strip().casefold().removesuffix(".0") for name in sheet.names}
    filled = {}
    for position in (*range(min(last, 5)), last):
        texts = cells.distinct(top[position])[1].str.casefold().str.removesuffix(".0")
        if len(named := texts[texts != ""]):
            filled[position] = 2 * named.isin(across).sum() > len(named)
    ends = [*filled][:1] + [last] * (not sheet.textual and last in filled)
    return next((position for position in ends if filled[position]), None)


def matrix_of(sheet: Sheet, side: int, ignore: Any) -> pd.DataFrame:
    """Its rows' states come first among its columns."""
    if sheet.other_tabs:
        raise rlsim.InputError(
            f"{sheet.origin} has other sheets, such as {sheet.other_tabs[0]!r}; give sheet, to say "
            "which holds the matrix"
        )
    ignored = [sheet.require(name, "ignore") for name in np.ravel(ignore).tolist()]
    across = [at for at, name in enumerate(sheet.names) if name and at not in (side, *ignored)]
    sheet.load([side, *across])
    empty = np.transpose([_is_nothing(sheet[position]) for position in across])
    heads = [sheet.names[position] for position in across]
    is_state = cells.distinct(sheet[side])[1].isin(heads).to_numpy()[cells.distinct(sheet[side])[0]]
    is_note = (empty.all(axis=1) & ~is_state) | sheet[side].isin(np.ravel(ignore)).to_numpy()
    sheet.drop(is_note)
    empty = empty[~is_note]

    codes, found = labels.labels(sheet, side)
    cells.refuse_any(sheet, side, pd.Index(codes).duplicated(), "{cell} has a row already")
    columns = labels.headings(sheet, found, heads)
    known = found.isin(columns)[codes]
    problem = "{cell} heads no column; correct it, or give it as ignore if it is no state"
    cells.refuse_any(sheet, side, ~known, problem)
    chances = np.where(empty, 0.0, cells.block_of_shares(sheet, across, ~empty))
    return pd.DataFrame(chances, found[codes], typed.index_of(columns))


def _is_nothing(column: "pd.Series[Any]") -> rlsim.Mask:
    codes, texts = cells.distinct(column)
    return texts.isin(_NOTHING).to_numpy()[codes]
