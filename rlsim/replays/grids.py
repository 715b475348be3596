"""Places states on one grid or a few, by their parts. There are no grids if they do not fit."""

import math
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rlsim.core.arrays import Mask
from rlsim.core.errors import InputError
from rlsim.core.states import DIRECTIONS, States, on_grid
from rlsim.results import captions

Moves: TypeAlias = Collection[tuple[int, str | None, int]]
"""Those seen in the run, as a state, the name of an action and a next state."""
_Levels: TypeAlias = dict[Any, Sequence[Any]]

_LONGEST_SIDE, _MOST_GRIDS, _MOST_CELLS = 32, 4, 10_000
_SPARSEST = 4
"""Cells for each state, in a grid that is only a guess from the states' parts."""


def of(states: States, is_live: Mask, moves: Moves, width: int | None) -> list[dict[str, Any]]:
    """`row` and `column` are a map. Other parts go on the side, along the foot, and by grid."""
    parts = _parts(states, is_live, width)
    is_map = {"row", "column"} <= set(parts)
    names: list[Any] = list(parts)
    if is_map:
        others = [name for name in names if name not in ("row", "column")]
        names = ["row", "column", *others * bool(parts.duplicated(["row", "column"]).any())]
    if len(names) not in (2, 3) or parts.duplicated(names).any():
        return []
    is_terminal = ~is_live[parts.index]
    is_apart = [~parts[name].isin(parts[name][~is_terminal]) for name in names[:2]]
    parts = parts[~(is_terminal & is_apart[0] & is_apart[1])]  # such as (-1, -1), for "the end"
    levels = {name: _levels(parts[name], is_map and name in names[:2]) for name in names}
    sizes = [len(each) for each in levels.values()]
    is_likely = max(sizes[:2]) <= _LONGEST_SIDE and math.prod(sizes) <= _SPARSEST * len(parts)
    if max(sizes[2:], default=1) > _MOST_GRIDS or math.prod(sizes) > _MOST_CELLS:
        return []
    if not is_map:
        names, levels = _turned(parts, names, levels, moves)
    return _blocks(parts[names], levels, is_map) if is_map or is_likely else []


def _turned(
    parts: pd.DataFrame, names: list[Any], levels: _Levels, moves: Moves
) -> tuple[list[Any], _Levels]:
    """So that actions named for directions move that way on the screen.

    Without any, a bare tuple reads as (row, column), and a named part rises as in plots.
    """
    ranks = {name: parts[name].map({x: i for i, x in enumerate(levels[name])}) for name in names}
    place = dict(zip(parts.index, pd.DataFrame(ranks).to_numpy(int)[:, :2], strict=True))
    agreement = np.zeros((2, 2))  # of down and right with each part
    for state, action, after in moves:
        if action in DIRECTIONS and state in place and after in place:
            agreement += np.outer(DIRECTIONS[action], np.sign(place[after] - place[state]))
    if np.abs(agreement[:, ::-1]).trace() > np.abs(agreement).trace():
        names, agreement = [names[1], names[0], *names[2:]], agreement[:, ::-1]
    down, right = agreement.diagonal()
    flips = {names[0]: down < 0 if down else isinstance(names[0], str), names[1]: right < 0}
    return names, {name: own[::-1] if flips.get(name) else own for name, own in levels.items()}


def _blocks(parts: pd.DataFrame, levels: _Levels, is_map: bool) -> list[dict[str, Any]]:
    names: list[Any] = list(parts)
    down, across, *apart = (levels[name] for name in names)
    state_at = dict(zip(parts.itertuples(False, None), parts.index.tolist(), strict=True))
    is_named, blocks = isinstance(names[0], str), []
    for level in [(each,) for each in apart[0]] if apart else [()]:
        words = [captions.of_part(n) if is_named else f"part {n + 1}" for n in names]
        title = [] if is_map else [f"{words[0]} by {words[1]}"]
        title += [
            captions.of_level(words[2], x) if is_named else f"{words[2]} = {x}" for x in level
        ]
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
        spacing = math.gcd(*(part - part.min()).tolist())
        return range(part.min(), part.max() + 1, spacing if spacing > 2 else 1)
    levels: list[Any] = part.drop_duplicates().tolist()
    return sorted(levels) if pd.api.types.is_numeric_dtype(part) else levels


def _parts(states: States, is_live: Mask, width: int | None) -> pd.DataFrame:
    """A row for each state that has a place, and a column for each part."""
    labels = pd.Series(states.labels, dtype=states.labels.dtype)
    if width:
        places = on_grid(labels[is_live | labels.map(lambda x: isinstance(x, int))], width)
        if (places["row"].max() + 1) * width > _MOST_CELLS:
            raise InputError(f"width={width} would make a grid of over {_MOST_CELLS:,} cells")
        return places
    if states.parts:
        parts = pd.DataFrame(dict(states.parts))
    else:
        tuples = labels[labels.map(lambda x: isinstance(x, tuple) and len(x) == states.depth)]
        parts = pd.DataFrame(tuples.tolist(), tuples.index)
    parts = parts.dropna().infer_objects()
    return parts if np.isin(np.flatnonzero(is_live), parts.index).all() else pd.DataFrame()
