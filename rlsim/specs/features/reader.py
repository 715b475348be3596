"""Reads the features that a user or a plugin gives into a matrix, or says what is wrong."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.alignment import as_numbers, places
from rlsim.core.arrays import Array, Floats, Ints, Mask
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States, as_labels
from rlsim.specs.features.given import frame_of_rows

_ROW_NUMBERS = re.compile(r"index|level_0|Unnamed: \d+|__index_level_\d+__")


@attrs.define
class FeatureReader:
    """Reads an array by position, and a frame or a function by label."""

    problem: Problem
    plain: States
    offered: Mask
    needed: Mask
    by_pair: bool = False
    """Whether what was read has a row for each (state, action)."""

    def read(self, given: Any, *, in_order: bool) -> tuple[Floats, Array]:
        """The matrix, and the names of its columns.

        With `in_order`, a frame whose index pandas made up has a row for each offered state.
        """
        rows: Ints
        if callable(given):
            rows, cells = self.needed.nonzero()[0], self._called(given)
        elif in_order and _only_counts_rows(given, self.offered.sum()):
            self._refuse_two_orders()
            rows, cells = self.offered.nonzero()[0], given
        elif isinstance(given, pd.DataFrame):
            rows, cells = self._by_label(given)
        else:
            rows, cells = self._by_position(as_numbers(given, "it"))
        named = isinstance(cells, pd.DataFrame)
        names = as_labels(cells.columns if named else range(cells.shape[1]))
        states = self.problem.states if self.by_pair else self.plain
        needed = ~self.problem.terminal if self.by_pair else self.needed
        Basis.refuse_oversize(len(states), len(names))
        if not len(names):
            raise InputError("there are none; give each state at least one")
        for state in np.setdiff1d(needed.nonzero()[0], rows)[:1]:
            raise InputError(f"the state {states[state]!r} is missing; give a row for each state")
        matrix = np.zeros((len(states), len(names)))
        matrix[rows] = _numbers(cells) if named else cells
        matrix[~needed] = 0.0
        for state, column in np.argwhere(~np.isfinite(matrix))[:1]:
            raise InputError(
                f"feature {names.item(column)!r} of the state {states[state]!r} is "
                f"{matrix[state, column]}; give a finite number"
            )
        if not matrix.any():
            raise InputError("they are 0 in every state, so nothing could be learned")
        return matrix, names

    def _refuse_two_orders(self) -> None:
        labels = self.plain.labels[self.offered].tolist()
        numbers = list(range(len(labels)))
        if labels != numbers and set(labels) == set(numbers):
            raise InputError(
                "the frame's index could be row numbers or labels; give it index=states.labels, "
                'or rename_axis("state") if it holds labels already'
            )

    def _called(self, function: Callable[[Any], Any]) -> Any:
        labels = list(self.plain.select(self.needed))
        rows = [_row(function, labels[0])]
        Basis.refuse_oversize(len(labels), len(rows[0]))
        rows += (_row(function, label) for label in labels[1:])
        if all(isinstance(row, dict) for row in rows):
            return frame_of_rows(rows)
        for label, row in zip(labels, rows, strict=True):
            if isinstance(row, dict) or len(row) != len(rows[0]):
                raise InputError(
                    f"the state {labels[0]!r} gets {len(rows[0])} and the state {label!r} gets "
                    f"{len(row)}; return as many for each, in one form"
                )
        return np.array(rows)

    def _by_label(self, frame: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
        """A frame may describe more states than this problem has."""
        for name in frame.columns[frame.columns.duplicated()][:1]:
            raise InputError(f"two columns are named {name!r}; keep one")
        actions, frame = self.problem.states.actions, self._with_keys_in_index(frame)
        self.by_pair = "action" in frame.index.names and "action" not in self.plain.parts
        if self.by_pair and actions is None:
            raise InputError('they describe actions, which needs predict="q"')
        axes, parts = {"state": self.plain}, self.plain.parts
        if parts and parts.keys() <= set(frame.index.names) and self.plain.depth == 1:
            labels = list(zip(*(part.tolist() for part in parts.values()), strict=True))
            axes["state"] = States(labels if len(parts) > 1 else [x for (x,) in labels], parts)
        if self.by_pair and actions is not None:
            axes["action"] = States(actions)
        rows = places(frame.index, axes, "the rows", strict=False)
        return rows[rows >= 0], frame[rows >= 0]

    def _with_keys_in_index(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A column that says whose row it is must never pass for a feature."""
        keys, parts = _key_columns(frame), list(self.plain.parts)
        for name in filter(_ROW_NUMBERS.fullmatch, map(str, frame)):
            raise InputError(f"the column {name!r} may hold row numbers; drop it, or rename it")
        numbered = frame.index.names == [None] and frame.index.dtype.kind == "i"
        if numbered and "state" not in keys.values() and parts and set(parts) <= set(frame):
            raise InputError(
                f"the columns {parts} could name the states or be features; use "
                f'set_index({parts}) if they name them, or rename_axis("state") if the index does'
            )
        if not keys:
            return frame
        by_index = "state" not in keys.values() or "action" in frame.index.names
        return frame.rename(columns=keys).set_index(sorted(keys.values())[::-1], append=by_index)

    def _by_position(self, cells: Floats) -> tuple[Ints, Floats]:
        states, counts = self.problem.states, {len(self.plain), int(self.offered.sum())}
        pairs = states.actions is not None
        width = len(states) // len(self.plain)
        given = self.offered | (cells.shape[:1] == (len(self.plain),))
        if cells.ndim == 2 and len(cells) in counts:
            return np.flatnonzero(given), cells
        self.by_pair = pairs
        if pairs and cells.ndim == 2 and len(cells) == len(states):
            return np.arange(len(states)), cells
        if pairs and cells.ndim == 3 and len(cells) in counts and cells.shape[1] == width:
            return np.flatnonzero(given.repeat(width)), cells.reshape(len(cells) * width, -1)
        rows = f"{len(self.plain)} rows"
        rows += f", or {min(counts)} without the terminal states" * (len(counts) > 1)
        raise InputError(
            f"an array must be shaped [state, feature]{' or [state, action, feature]' * pairs} "
            f"with {rows}, not {list(cells.shape)}"
        )


def _only_counts_rows(given: Any, length: int) -> bool:
    if not (isinstance(given, pd.DataFrame) and given.index.names == [None]):
        return False
    return given.index.equals(pd.RangeIndex(length)) and not _key_columns(given)


def _key_columns(frame: pd.DataFrame) -> dict[Any, str]:
    """The columns that hold states or actions, with the plain name of each."""
    plain = {name: str(name).strip().casefold() for name in frame}
    return {name: key for name, key in plain.items() if key in ("state", "action")}


def _row(function: Callable[[Any], Any], label: Any) -> Any:
    try:
        row = function(label)
    except Exception as error:
        error.add_note(f"in the features of the state {label!r}")
        raise
    if isinstance(row, Mapping | pd.Series):
        return dict(row.items())
    cells = np.array(as_numbers(row, f"what the state {label!r} gets"), ndmin=1)
    if cells.ndim > 1:
        raise InputError(f"the state {label!r} gets the shape {list(cells.shape)}; make it flat")
    return cells


def _numbers(frame: pd.DataFrame) -> Floats:
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        if pd.api.types.infer_dtype(column) in ("string", "categorical", "mixed", "mixed-integer"):
            raise InputError(
                f"the column {name!r} does not hold numbers; make it the index if it names the "
                "states, or else drop it or use pandas.get_dummies"
            )
    return as_numbers(frame, "each")
