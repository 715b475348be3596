import os
from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.formats import open_sheet
from rlsim_plugins.sheets.sheet import Sheet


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
        return self.frame

    def read(self) -> pd.DataFrame:
        keys, wanted = _listed(self.state), _listed(self.columns or ())
        sheet = open_sheet(None, self.path, [*keys, *wanted], self.encoding, self.sheet)
        sheet.decimal, sheet.case = self.decimal, self.case
        naming = [sheet.require(name, "the states") for name in keys]
        holding = [sheet.require(name, "the features") for name in wanted]
        holding = holding or [
            at for at, name in enumerate(sheet.names) if name and at not in naming
        ]
        sheet.load([*naming, *holding])
        if not wanted:
            _refuse_row_numbers(sheet, holding)
        states, rows, _ = labels.states(sheet, naming, [], np.zeros(len(sheet), bool))
        repeated = pd.Index(rows).duplicated()
        cells.refuse_any(sheet, naming[0], repeated, "this state has a row already; keep one")
        numbers = np.array([cells.numbers(sheet, at) for at in holding]).reshape(-1, len(sheet))
        return pd.DataFrame(numbers.T, states.pandas_index(rows), [sheet.names[i] for i in holding])


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _refuse_row_numbers(sheet: Sheet, positions: Sequence[int]) -> None:
    for name in (sheet.names[at] for at in positions):
        if name in ("index", "level_0") or name.startswith(("Unnamed: ", "__index_level_")):
            raise rlsim.InputError(
                f"{sheet.origin}: the column {name!r} may hold row numbers; "
                "remove it, or name the features in columns"
            )
