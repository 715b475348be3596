"""One stream under many questions: each step carries every question's reward, discount and rho."""

import collections
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from rlsim.core.arrays import Array, Floats, Ints, aligned_zeros
from rlsim.core.problem import Problem
from rlsim.core.transitions import ROW, Transitions
from rlsim.streams.lookups import Change, Found, Lookup

Changes: TypeAlias = Mapping[str, Change]
"""By the field of a step that each sets."""
_Columns: TypeAlias = Mapping[Change, tuple[int, int]]
"""For each change, the number of its lookup and its column there."""


@attrs.frozen(eq=False)
class Posed:
    """A question, put to one source. With none asked, the source's own problem stands as one."""

    problem: Problem
    """What the source's would be, if it were rewritten to match."""
    changes: Changes = attrs.field(factory=dict)
    described: dict[str, Any] = attrs.field(factory=dict)
    """The question as JSON data."""
    data: tuple[Any, ...] = ()
    """What decides its answer, beside the source. A saved study grows only if this is unchanged."""
    unchecked_labels: tuple[Any, ...] = ()
    """The states that it names, if no model or log can say whether they are ever left."""

    @property
    def form(self) -> Hashable:
        """Equal for the questions that can share vector lanes."""
        lookups: Any = tuple((field, change.lookup) for field, change in self.changes.items())
        return lookups, self.problem.off_policy, self.problem.discount_varies


class Lookups:
    """All that some questions look up, for the steps of one set-up."""

    def __init__(self, questions: Sequence[Posed], problem: Problem) -> None:
        alike: dict[tuple[str, type[Lookup]], dict[Change, str]] = collections.defaultdict(dict)
        for question in questions:
            for field, change in question.changes.items():
                alike[field, change.lookup].setdefault(change, question.problem.question)
        self._lookups = [kind(own, problem) for (_, kind), own in alike.items()]
        self._columns = {
            change: (number, column)
            for number, own in enumerate(alike.values())
            for column, change in enumerate(own)
        }

    def asked(self, steps: Transitions, places: Ints | None) -> "Asked":
        found = [lookup.find(steps, places) for lookup in self._lookups]
        return Asked(steps.rows, found, self._columns)


class Asked(Transitions):
    """The source's own steps, with what each question makes of them."""

    __slots__ = ("_columns", "_found")

    def __init__(self, rows: Array, found: Sequence[Found], columns: _Columns) -> None:
        super().__init__(rows)
        self._found, self._columns = found, columns

    def numbers(self, change: Change) -> Floats:
        """One for each step."""
        (keys, table), column = self.found(change), self.column(change)
        numbers: Floats = table[keys, column]
        return numbers

    def found(self, change: Change) -> Found:
        return self._found[self._columns[change][0]]

    def column(self, change: Change) -> int:
        return self._columns[change][1]

    def replace(self, **columns: ArrayLike) -> "Asked":
        return Asked(super().replace(**columns).rows, self._found, self._columns)

    def __getitem__(self, steps: slice | Array) -> "Asked":
        found = [Found(np.ascontiguousarray(keys[steps]), table) for keys, table in self._found]
        return Asked(super().__getitem__(steps).rows, found, self._columns)

    def one_by_one(self) -> Iterator[Transitions]:
        return (self[step : step + 1] for step in range(len(self)))


def rewritten(steps: Transitions, changes: Changes) -> Transitions:
    """The steps as one question has them."""
    if not (changes and len(steps)):
        return steps
    assert isinstance(steps, Asked)
    rows = steps.rows.view(np.uint8).copy().view(ROW)  # bytes copy faster than records
    for field, change in changes.items():
        rows[field] = steps.numbers(change)
    return Transitions(rows)


class InLanes:
    """Some changes that have one lookup. Their table has a column for each, in order."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self._changes = list(changes)
        self._whole: Floats | None = None
        self._own = np.empty((0, len(self._changes)))

    def find(self, steps: Transitions) -> Found:
        if not len(steps):
            return Found(np.empty(0, np.int64), self._own)
        assert isinstance(steps, Asked)
        keys, table = steps.found(self._changes[0])
        if table is not self._whole:  # most lookups have one table for all their steps
            self._whole, self._own = table, aligned_zeros((len(table), len(self._changes)))
            table.take(list(map(steps.column, self._changes)), axis=1, out=self._own, mode="clip")
        return Found(keys, self._own)
