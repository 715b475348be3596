"""Places states on one grid or a few, by their parts. There are no grids if they do not fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Mask
from rlsim.core.errors import InputError
from rlsim.core.states import States
from rlsim.results import captions

_LONGEST_SIDE, _MOST_GRIDS, _MOST_CELLS = 32, 4, 10_000
_SPARSEST = 4
"""Cells for each state, in a grid that is only a guess from the states' parts."""


def of(states: States, is_live: Mask, width: int | None) -> list[dict[str, Any]]:
    """`row` and `column` are a map. Other parts go up the side, along the foot, and by grid."""
    parts = _parts(states, is_live, width)
    is_map = {"row", "column"} <= set(parts)
    names: list[Any] = list(parts)
    if is_map:
        others = [name for name in names if name not in ("row", "column")]
        names = ["row", "column", *others * bool(parts.duplicated(["row", "column"]).any())]
    if len(names) not in (2, 3) or parts.duplicated(names).any():
        return []
    down, across, *apart = (_levels(parts[name], is_map and name in names[:2]) for name in names)
    n_grids = len(apart[0]) if apart else 1
    n_cells = len(down) * len(across) * n_grids
    is_likely = max(len(down), len(across)) <= _LONGEST_SIDE and n_cells <= _SPARSEST * len(parts)
    if n_grids > _MOST_GRIDS or n_cells > _MOST_CELLS or not (is_map or is_likely):
        return []
    is_named = isinstance(names[0], str)
    if is_named and not is_map:  # as in plots; a bare tuple reads as (row, column)
        down = down[::-1]
    state_at = dict(zip(parts[names].itertuples(False, None), parts.index.tolist(), strict=True))
    blocks = []
    for level in [(each,) for each in apart[0]] if apart else [()]:
        title = []
        if is_named and not is_map:
            title.append(" by ".join(map(captions.of_part, names[:2])))
        if level:
            title.append(captions.of_level(names[2] if is_named else "third part", *level))
        blocks.append(
            {
                "title": ", ".join(title),
                "columns": len(across),
                "cells": [state_at.get((y, x, *level)) for y in down for x in across],
                "down": None if is_map else list(map(str, down)),
                "across": None if is_map else list(map(str, across)),
            }
        )
    return blocks


def _levels(part: "pd.Series[Any]", is_a_side: bool) -> Sequence[Any]:
    """A map's side keeps a row or column that holds no state, such as a wall."""
    if is_a_side and pd.api.types.is_integer_dtype(part):
        return range(part.min(), part.max() + 1)
    levels: list[Any] = part.drop_duplicates().tolist()
    return sorted(levels) if pd.api.types.is_numeric_dtype(part) else levels


def _parts(states: States, is_live: Mask, width: int | None) -> pd.DataFrame:
    """A row for each state that has a place, and a column for each part."""
    labels = pd.Series(states.labels, dtype=states.labels.dtype)
    if width:
        numbers = labels[is_live | labels.map(lambda x: isinstance(x, int))].infer_objects()
        if not pd.api.types.is_integer_dtype(numbers) or numbers.min() < 0:
            raise InputError("width needs states that are whole numbers, counted along the rows")
        if (numbers.max() // width + 1) * width > _MOST_CELLS:
            raise InputError(f"width={width} would make a grid of over {_MOST_CELLS:,} cells")
        return pd.DataFrame({"row": numbers // width, "column": numbers % width})
    if states.parts:
        parts = pd.DataFrame(dict(states.parts))
    else:
        tuples = labels[labels.map(lambda x: isinstance(x, tuple) and len(x) == states.depth)]
        parts = pd.DataFrame(tuples.tolist(), tuples.index)
    parts = parts.dropna().infer_objects()
    return parts if np.isin(np.flatnonzero(is_live), parts.index).all() else pd.DataFrame()
