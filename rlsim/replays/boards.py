"""Decides where a page draws each state: on a grid, along a line, or in a table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Mask
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.mdp.model import Model
from rlsim.results import captions

_MOST_IN_A_CELL, _LONGEST_IN_A_CELL = 4, 8
"""Actions, and letters of a label. More need the rows of a table."""
_LONGEST_LINE = 64
"""A longer line is drawn as a curve alone."""
_LONGEST_SIDE, _MOST_GRIDS, _MOST_CELLS = 32, 4, 10_000
_SPARSEST = 4
"""Cells for each state, in a grid that is only a guess from the states' parts."""


def of(problem: Problem, moves: Iterable[tuple[int, int]], width: int | None) -> dict[str, Any]:
    """The states as the page's script needs them. `moves` are the run's, from state to state."""
    entries, labels = problem.entries, problem.states.labels.tolist()
    per_state = len(entries.states) // len(labels)
    is_live = np.asarray(~entries.terminal.reshape(len(labels), per_state).all(axis=1))
    names = [str(label) for label in labels]
    board = {
        "labels": names,
        "actions": None if problem.actions is None else list(map(str, problem.actions.tolist())),
        "ofPairs": entries.states.actions is not None,
        "lacking": entries.terminal.astype(int).tolist(),
        "truth": None if entries.true_values is None else entries.true_values.tolist(),
    }
    fits_cells = per_state <= _MOST_IN_A_CELL
    parts = _parts(problem, is_live, width)
    if (fits_cells or width) and (blocks := _grids(parts)):
        return board | {"shape": "grid", "blocks": blocks}
    live = np.flatnonzero(is_live).tolist()
    are_numbers = all(isinstance(labels[state], int | float) for state in live)
    if model := problem.model:
        is_a_line = _never_skips(model, is_live, are_numbers)
        order = list(range(len(labels)))
    else:  # a source that finds its states as they come has them in no order
        live = order = sorted(live, key=labels.__getitem__) if are_numbers else live
        place = {state: number for number, state in enumerate(live)}
        strides = {abs(place[a] - place[b]) for a, b in moves if a in place and b in place}
        is_a_line = are_numbers and strides - {0} == {1}
    is_long = len(order) > _LONGEST_LINE
    fits_a_line = per_state == 1 if is_long else fits_cells
    if is_a_line and fits_a_line and max(len(names[s]) for s in live) <= _LONGEST_IN_A_CELL:
        return board | {
            "shape": "line",
            "order": order,
            "blocks": [{"cells": order}] * (not is_long),
        }
    return board | {"shape": "table", "blocks": [{"cells": live}]}


def _parts(problem: Problem, is_live: Mask, width: int | None) -> pd.DataFrame:
    """A row for each state that has a place, and a column for each part."""
    states = problem.states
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


def _grids(parts: pd.DataFrame) -> list[dict[str, Any]]:
    """`row` and `column` are a map. Other parts go up the side, along the foot, and by grid."""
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


def _never_skips(model: Model, is_live: Mask, are_numbers: bool) -> bool:
    """Whether the states between each one and its successors are its successors too.

    That says nothing of named states that all lead to each other.
    """
    ranks = is_live.astype(int).cumsum()
    state, after = (ranks[ends[~model.terminated]] for ends in (model.state, model.next_state))
    pairs = pd.DataFrame({"state": np.tile(state, 2), "after": np.append(after, state)})
    reach = pairs.groupby("state")["after"].agg(["min", "max", "nunique"])
    spans = reach["max"] - reach["min"] + 1
    is_telling = are_numbers or spans.min() < is_live.sum()
    return bool(len(reach) and (spans == reach["nunique"]).all() and is_telling)
