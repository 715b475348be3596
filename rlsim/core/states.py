"""The labels behind the indices that learners see."""

import ast
import contextlib
import datetime
import functools
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, SupportsInt

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask
from rlsim.core.box import Box
from rlsim.core.errors import InputError, unknown

DIRECTIONS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""The actions that are drawn as moves on a grid, with the rows and columns that each moves by."""
_WHOLE = re.compile(r"(-?\d+)\.0+")
_DECIMAL = re.compile(r"[+-]?(\d*\.\d+([eE][+-]?\d+)?|\d+[eE][+-]?\d+)")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](.*)")


def as_labels(labels: Iterable[Hashable]) -> Array:
    """Labels as a flat array: numeric where all are numbers of one type, else of objects."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step)
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf":
        return labels
    plain = [_plain(label) if isinstance(label, np.generic) else label for label in labels]
    if (types := set(map(type, plain))) in ({int}, {float}, {bool}):
        numeric = np.array(plain)
        if types != {int} or numeric.dtype.kind != "f":  # NumPy rounds what no integer type spans
            return numeric
    return np.fromiter(plain, dtype=object, count=len(plain))


def as_tuple(label: Any) -> Any:
    """The tuple that a text such as "(0,1)" spells, or else the label as it is."""
    if isinstance(label, str) and label.strip().startswith("("):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            hash(spelt := ast.literal_eval(label.strip()))
            return spelt
    return label


def _plain(label: np.generic) -> Any:
    """`item` would turn a time in nanoseconds into a bare number."""
    if isinstance(label, np.datetime64 | np.timedelta64) and isinstance(label.item(), int):
        return pd.Index([label])[0]
    return label.item()


@attrs.frozen(slots=False, eq=False)
class States:
    """The labels of a problem's states, in the order of their indices.

    `States(["low", "high"])[1]` is "high". Under `predict="q"` each item is a (state, action) pair.
    """

    labels: Array = attrs.field(default=range(0), converter=as_labels)
    """The labels, which may be any hashable values."""
    parts: Mapping[str, Array] = attrs.field(factory=dict)
    """Named columns that describe each state, such as its `row` in a grid."""
    actions: Array | None = None
    """The actions' labels if the items are pairs, and otherwise None."""
    box: Box | None = None
    """The `rlsim.Box`, if the states are continuous. The items are then the probes, by number."""

    @classmethod
    def of_probes(cls, box: Box, vectors: Floats) -> Self:
        """Continuous states, of which those shaped [probe, part] are listed."""
        return cls(range(len(vectors)), dict(zip(box.names, vectors.T, strict=True)), box=box)

    @classmethod
    def from_parts(cls, names: Sequence[str], labels: Iterable[tuple[Hashable, ...]]) -> Self:
        """States whose labels are tuples, with a column for each named part."""
        tuples = list(labels)
        parts = {name: as_labels(label[i] for label in tuples) for i, name in enumerate(names)}
        return cls(tuples, parts)

    def __len__(self) -> int:
        return len(self.labels) * self._width

    def __getitem__(self, index: SupportsInt) -> Any:
        state, action = divmod(int(index), self._width)
        label = self.labels.item(state)
        return label if self.actions is None else (label, self.actions.item(action))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, label: Hashable) -> bool:
        return self._find(label) is not None

    def index(self, label: Hashable) -> int:
        """Return the index of a label or of its text. An unknown label is refused."""
        index = self._find(label)
        if index is None:
            raise unknown("state", label, self.labels[:1000].tolist())
        return index

    def find(self, label: Any) -> int | None:
        """Return the index of a label, however a file or pandas has spelt it, or else None.

        `3`, `"3"` and `"3.0"` match, as do `True` and `"TRUE"`, a day and its midnight, and texts
        that differ only in their spaces. An exact match wins. Two near matches give None.
        """
        for exact in (label, str(label)):
            if (index := self._find(exact)) is not None:
                return index
        # pandas turns None into NaN, and pads a short tuple with it.
        if _is_blank(label):
            return self._find(None)
        if isinstance(label, tuple) and label and _is_blank(label[-1]):
            return self.find(label[:-1])
        if (spelt := as_tuple(label)) is not label and (index := self._find(spelt)) is not None:
            return index
        return self._by_spelling.get(_spelling(label), self._by_label.get(_as_number(label)))

    def select(self, chosen: Mask) -> Self:
        """Some of the states, with their parts."""
        parts = {name: part[chosen] for name, part in self.parts.items()}
        return attrs.evolve(self, labels=self.labels[chosen], parts=parts)

    @functools.cached_property
    def depth(self) -> int:
        """The most parts in a label that is a tuple, or else 1."""
        labels = self.labels if self.labels.dtype == object else ()
        return max((len(label) for label in labels if isinstance(label, tuple)), default=0) or 1

    @functools.cached_property
    def vectors(self) -> Floats:
        """The states as numbers, shaped [state, part]. With no parts, the labels are used."""
        cells = np.array(list(self.parts.values())).T if self.parts else self.labels.tolist()
        with contextlib.suppress(ValueError):
            cells = np.array(np.asarray(cells).tolist())
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
            raise InputError("it needs states whose labels or parts are all numbers")
        width = len(self.parts) or self.depth
        return np.array(cells, float, order="C").reshape(len(self.labels), width)

    def columns(self, indices: Ints) -> Columns:
        """The frame columns that name these states: `state`, each part, and `action` if any."""
        state, action = np.divmod(indices, self._width)
        columns = {"state": self.labels[state]}
        columns.update((name, part[state]) for name, part in self.parts.items())
        if self.actions is not None:
            columns["action"] = self.actions[action]
        return columns

    def pandas_index(self, indices: Ints) -> "pd.Index[Any]":
        """These states as an index, with a level for each part of a tuple and for the action."""
        columns = self.columns(indices)
        made_of_parts = self.parts and isinstance(self.labels[0], tuple)
        names = list(self.parts) if made_of_parts else ["state"]
        if self.actions is not None:
            names.append("action")
        if names == ["state"]:
            return pd.Index(columns["state"], name="state", tupleize_cols=False)
        return pd.MultiIndex.from_arrays([columns[name] for name in names], names=names)

    @property
    def _width(self) -> int:
        return 1 if self.actions is None else len(self.actions)

    def _find(self, label: Hashable) -> int | None:
        found = self._by_label.get(label)
        if found is None and isinstance(label, datetime.date | np.datetime64):
            return self._by_time.get(pd.Timestamp(label))
        return self._by_text.get(label) if found is None and isinstance(label, str) else found

    @functools.cached_property
    def _by_label(self) -> dict[Hashable, int]:
        return {label: index for index, label in enumerate(self)}

    @functools.cached_property
    def _by_time(self) -> dict[Hashable, int]:
        """NumPy and pandas turn a day into a date or into its midnight, which are unequal."""
        labels = self._by_label.items()
        return {pd.Timestamp(day): index for day, index in labels if isinstance(day, datetime.date)}

    @functools.cached_property
    def _by_text(self) -> dict[str, int]:
        return {str(label): index for label, index in self._by_label.items()}

    @functools.cached_property
    def _by_spelling(self) -> dict[Hashable, int | None]:
        found: dict[Hashable, int | None] = {}
        for label, index in self._by_label.items():
            spelling = _spelling(label)
            found[spelling] = None if spelling in found else index
        return found


def _is_blank(label: Any) -> bool:
    return not isinstance(label, tuple) and bool(pd.isna(label))


def _spelling(label: Any) -> Hashable:
    if isinstance(label, tuple):
        return tuple(map(_spelling, label))
    text = " ".join(unicodedata.normalize("NFC", str(label)).split())
    if text.lower() in ("true", "false"):
        return text.lower()
    if day := _MOMENT.fullmatch(text):
        return day[1] if day[2] == "00:00:00" else day.groups()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _as_number(label: Any) -> Hashable:
    """`1.50` spells the number 1.5, though not the text `1.5`."""
    if isinstance(label, tuple):
        return tuple(map(_as_number, label))
    return float(label) if isinstance(label, str) and _DECIMAL.fullmatch(label) else label


def on_grid(labels: "pd.Series[Any]", width: int) -> pd.DataFrame:
    """The `row` and `column` of states that are numbered along the rows of a grid."""
    numbers = labels.infer_objects()
    if not pd.api.types.is_integer_dtype(numbers) or numbers.min() < 0:
        raise InputError("width needs states that are whole numbers from 0, counted along the rows")
    return pd.DataFrame({"row": numbers // width, "column": numbers % width})
