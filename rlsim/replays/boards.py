"""Decides where a page draws each state: on a grid, along a line, or in a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Mask
from rlsim.core.problem import Problem
from rlsim.core.states import DIRECTIONS
from rlsim.mdp.model import Model
from rlsim.replays import grids
from rlsim.results import captions

_MOST_ROOMY_CELLS = 36
"""In a grid whose cells show the old value and the change too."""
_MOST_IN_A_CELL, _LONGEST_IN_A_CELL = 4, 8
"""Actions, and letters of a label. More need the rows of a table."""
_LONGEST_IN_A_CORNER = 3
"""Letters of a label that shares its line with a number."""
_LONGEST_LINE = 64
"""A longer line is drawn as a curve alone."""


@attrs.frozen(kw_only=True)
class Hints:
    """What a source with numbered states and actions cannot say itself."""

    width: int | None = attrs.field(validator=attrs.validators.optional(attrs.validators.ge(1)))
    actions: Sequence[str] | None


def of(problem: Problem, moves: Iterable[tuple[int, int, int]], hints: Hints) -> dict[str, Any]:
    """The states as the page's script needs them. A move is a state, an action and a state."""
    entries, names = problem.entries, _names(problem.states.labels.tolist())
    per_state = entries.width
    is_live = np.asarray(~entries.terminal.reshape(len(names), per_state).all(axis=1))
    actions = [] if problem.actions is None else problem.actions.tolist()
    actions = _names(captions.of_actions(actions, hints.actions))
    of_pairs = entries.states.actions is not None
    named = {(state, actions[a] if actions else None, after) for state, a, after in moves}
    layout = _layout(problem, is_live, per_state, named, hints.width)
    return {
        "labels": names,
        "actions": actions,
        "ofPairs": of_pairs,
        "width": per_state,
        "lacking": entries.terminal.astype(int).tolist(),
        "truth": None if entries.true_values is None else _without_rounding(entries.true_values),
        **layout,
        **_look(layout, names, actions if of_pairs else None),
    }


def _without_rounding(truth: Floats) -> list[float]:
    """Gains and losses that cancel leave a trace. Among values of one sign, a tiny one is real."""
    finite = truth[np.isfinite(truth)]
    cancelled = min(finite.max(initial=0), -finite.min(initial=0))
    return [0.0 if abs(value) < 1e-12 * cancelled else value for value in truth.tolist()]


def _names(labels: Sequence[object]) -> list[str]:
    """Text gets quotes where it would read as another label, as "1" would beside 1."""
    others = {str(label) for label in labels if not isinstance(label, str)}
    return [repr(x) if isinstance(x, str) and x in others else str(x) for x in labels]


def _layout(
    problem: Problem, is_live: Mask, per_state: int, moves: grids.Moves, width: int | None
) -> dict[str, Any]:
    """The shape, and its blocks of cells, each of which is a state or None."""
    fits_cells = per_state <= _MOST_IN_A_CELL
    if (fits_cells or width) and (blocks := grids.of(problem.states, is_live, moves, width)):
        return {"shape": "grid", "blocks": blocks}
    labels, live = problem.states.labels.tolist(), np.flatnonzero(is_live).tolist()
    are_numbers = all(isinstance(labels[state], int | float) for state in live)
    if model := problem.model_of_the_steps or problem.model:
        is_a_line = _never_skips(model, is_live, are_numbers)
        order = list(range(len(labels)))
    else:  # a source that finds its states as they come has them in no order
        live = order = sorted(live, key=labels.__getitem__) if are_numbers else live
        place = {state: number for number, state in enumerate(live)}
        strides = {abs(place[a] - place[b]) for a, _, b in moves if a in place and b in place}
        is_a_line = are_numbers and strides - {0} == {1}
    is_long = len(order) > _LONGEST_LINE
    fits_a_line = per_state == 1 if is_long else fits_cells
    if is_a_line and fits_a_line and max(len(str(labels[s])) for s in live) <= _LONGEST_IN_A_CELL:
        return {"shape": "line", "order": order, "blocks": [] if is_long else [{"cells": order}]}
    return {"shape": "table", "blocks": [{"cells": live}]}


def _look(
    layout: Mapping[str, Any], names: Sequence[str], actions: Sequence[str] | None
) -> dict[str, Any]:
    """The classes that style the cells, and the `room` in rem that the board would like."""
    shape, blocks = layout["shape"], layout["blocks"]
    if not blocks:
        return {"looks": ["long"], "room": 24}
    if actions is None:
        is_roomy = shape != "grid" or len(blocks[0]["cells"]) <= _MOST_ROOMY_CELLS
        looks = ["single", "roomy"] if is_roomy else ["single"]
        cell = 3.6 if is_roomy and shape == "grid" else 2.9
    elif shape != "table" and len(set(actions) & set(DIRECTIONS)) == len(actions):
        looks, cell = ["pairs", "compass"], 5.1
    else:
        looks, cell = ["pairs"], 5.4
    if shape == "table":
        return {"looks": looks, "room": 9 + 3.6 * len(actions) if actions else 18}
    columns = blocks[0].get("columns", len(blocks[0]["cells"]))
    letters = max(len(names[s]) for block in blocks for s in block["cells"] if s is not None)
    if letters > _LONGEST_IN_A_CORNER and not blocks[0].get("down"):
        looks, cell = [*looks, "named"], max(cell, min(1.2 + 0.35 * letters, 8))
    has_axis = blocks[0].get("down") or (shape == "line" and actions is None)
    return {"looks": looks, "room": cell * columns + (2.5 if has_axis else 0)}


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
