import contextlib
import datetime
import os
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.formats import Reading
from rlsim_plugins.sheets.sheet import Sheet

_FLAGS = {"true": True, "false": False}


@attrs.define(slots=False, kw_only=True)
class Table(rlsim.Features):
    """Features from a CSV, TSV, Parquet, JSON Lines or xlsx file with a row for each state."""

    path: str | os.PathLike[str]
    state: str | Sequence[str] = "state"
    """The column of labels, or a column for each of their parts."""
    columns: str | Sequence[str] | None = None
    """Those that hold features. By default, all the others."""
    case: Literal["merge", "keep"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __attrs_post_init__(self) -> None:
        self.frame = self.read()  # now, so that later edits to the file cannot slip in

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        index = self.frame.index
        levels = [index.get_level_values(i) for i in range(index.nlevels)]
        examples = [states.parts.get(str(level.name), states.labels)[0] for level in levels]
        return self.frame.set_index(list(map(_typed_like, levels, examples)))

    def read(self) -> pd.DataFrame:
        keys, wanted = _listed(self.state), _listed(self.columns or ())
        reading = Reading(self.encoding, self.decimal, self.case, self.sheet)
        sheet = reading.open(None, self.path, [*keys, *wanted])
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


def _typed_like(level: "pd.Index[Any]", example: Any) -> "pd.Index[Any]":
    """Labels that were typed as text, such as 1.0, TRUE or a date, in the source's own type."""
    if level.dtype != "str" or level.name == "action":
        return level
    with contextlib.suppress(ValueError):
        if isinstance(example, datetime.date):
            return pd.to_datetime(level, format="ISO8601")
        if isinstance(example, bool | np.bool_):
            return level.map(lambda text: _FLAGS.get(str(text).lower(), text))
        if isinstance(example, np.number):
            return pd.Index(pd.to_numeric(level.to_numpy()), name=level.name)
    return level
