"""Which plugins gave which columns, so that a run's tables can later be taken apart."""

import collections
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rlsim.core.arrays import Columns

Schema: TypeAlias = tuple[tuple[str, str], ...]
"""The names of some columns, each with its dtype."""
FLOAT = np.dtype(float).str


class Origin(NamedTuple):
    """Each of some plugins gave these columns of a table."""

    table: str
    kind: Literal["learner", "recorder"]
    numbers: tuple[int, ...]
    """Empty where a wrapper hides which recorder it was."""
    columns: Schema

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]


def schema_of(table: Columns) -> Schema:
    return tuple((name, column.dtype.str) for name, column in table.items())


def of_recorder(table: str, position: int | None, columns: Schema) -> Origin:
    return Origin(table, "recorder", () if position is None else (position,), columns)


def of_learners(given: Iterable[tuple[str, int, Schema]]) -> list[Origin]:
    """From a table's name, a learner's position and its columns. Like learners share one."""
    alike = collections.defaultdict(list)
    for table, position, columns in given:
        alike[table, columns].append(position)
    return [
        Origin(table, "learner", tuple(sorted(positions)), columns)
        for (table, columns), positions in alike.items()
    ]
