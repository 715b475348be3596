import os
from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.formats import FileOptions
from rlsim_plugins.sheets.sheet import Sheet


@attrs.define(slots=False, kw_only=True)
class Table(rlsim.Features, FileOptions):
    """Features from a file with a row for each state.

    The file is read as `rlsim list log` describes. With a column `action`, each row describes a
    state and an action, for `predict="q"`.
    """

    path: str | os.PathLike[str]
    """A CSV, TSV, Parquet, JSON Lines or xlsx file."""
    state: str | Sequence[str] = "state"
    """The column of the states' labels, or a column for each of their parts."""
    columns: str | Sequence[str] | None = None
    """The columns that hold features. By default, all the others."""

    def __attrs_post_init__(self) -> None:
        self.frame = self.read()  # now, so that later edits to the file cannot slip in

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        return self.frame

    def read(self) -> pd.DataFrame:
        keys, wanted = _listed(self.state), _listed(self.columns or ())
        sheet = self.open(None, self.path, [*keys, *wanted])
        naming = {sheet.require(name, "the states"): name for name in keys}
        if (acting := sheet.find("action")) is not None:
            naming.setdefault(acting, "action")
        others = [at for at in range(len(sheet.names)) if at not in naming]
        holding = [sheet.require(name, "the features") for name in wanted] or others
        sheet.load([*naming, *holding])
        if not wanted:
            sheet.hints = dict.fromkeys(holding, "if it is no feature, name the others in columns")
        holding = [at for at in holding if _has_name(sheet, at)]
        repeated = pd.Index(labels.keys(sheet, list(naming))).duplicated()
        cells.refuse_any(sheet, min(naming), repeated, "this state has a row already; keep one")
        levels = [found[codes] for codes, found in (labels.labels(sheet, at) for at in naming)]
        names = ["state", *list(naming.values())[1:]] if len(keys) == 1 else naming.values()
        numbers = np.reshape([_numbers(sheet, at) for at in holding], (-1, len(sheet)))
        frame = pd.DataFrame(numbers.T, columns=[sheet.names[at] for at in holding])
        return frame.set_index([x.rename(name) for x, name in zip(levels, names, strict=True)])


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _has_name(sheet: Sheet, position: int) -> bool:
    """A column with none must be empty, or the first, where programs write row numbers."""
    if position and not sheet.names[position]:
        codes, texts = cells.distinct(sheet[position])
        problem = "this column has no name; give it one, or name the features in columns"
        cells.refuse_any(sheet, position, ~cells.blank(texts)[codes], problem)
    return bool(sheet.names[position])


def _numbers(sheet: Sheet, position: int) -> rlsim.Floats:
    """A blank is NaN, which is refused if its state turns out to be needed."""
    codes, texts = cells.distinct(sheet[position])
    blank = cells.blank(texts)
    if texts[~blank].str.fullmatch("true|false", case=False).all():
        return cells.levels(texts)[codes]
    return np.where(blank[codes], np.nan, cells.numbers(sheet, position, ~blank[codes]))
