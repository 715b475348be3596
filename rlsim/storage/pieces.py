"""A result's tables, which are read piece by piece so that they need never be whole.

A piece is some consecutive jobs, with all their learners. A small result is one piece.
"""

import abc
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, first_rows, n_rows, text_bytes
from rlsim.core.columns import OF_LESSON, OF_RUN, OF_STATE, RUN_TABLES
from rlsim.storage import parts
from rlsim.storage.parts import Part, rows_of

HELD_PIECES = 16
"""A result of no more than so many pieces is held in memory, and is then one."""
_NEVER_DROPPED = (*OF_RUN, "learner", *set(OF_STATE) - {"seen_as", "true_value"})


class Pieces(abc.ABC):
    outline: Part
    """The jobs in order, the origins, and every table and column that a piece may have."""
    is_whole = False
    is_tidied = False
    """Whether it leaves out the tables and columns in which its own lessons have nothing."""

    @property
    @abc.abstractmethod
    def lessons(self) -> Mask:
        """Those that it holds, shaped [job, learner]."""

    @abc.abstractmethod
    def rows(self, name: str) -> Floats:
        """About how many rows of a table each job has."""

    @abc.abstractmethod
    def text_bytes(self, name: str) -> float:
        """About how much text a row of a table has."""

    @abc.abstractmethod
    def read(self, places: Ints, names: Collection[str]) -> dict[str, Columns]:
        """Those of these tables that the jobs in these places have. The places rise."""

    @abc.abstractmethod
    def cost(self, name: str) -> Floats:
        """About how many bytes of a table it takes to read each job."""

    def row_bytes(self, name: str) -> float:
        columns = self.outline.tables[name].values()
        return sum(column.itemsize for column in columns) + self.text_bytes(name)

    def n_rows(self, name: str) -> int:
        """About how many."""
        return round(float(self.rows(name).sum()))

    @functools.cached_property
    def jobs(self) -> Ints:
        """Shaped [job, 2]: sources and runs."""
        return np.array(self.outline.jobs)

    @functools.cached_property
    def names(self) -> list[str]:
        """Of its tables."""
        return [
            name
            for name in self.outline.tables
            if name in RUN_TABLES or not self.is_tidied or any(map(n_rows, self.of(name)))
        ]

    def each(self, *names: str, places: Ints | None = None) -> Iterator[dict[str, Columns]]:
        """These tables of each piece in turn: of all the jobs, or of those in these places."""
        places = np.arange(len(self.jobs)) if places is None else places
        costs = sum(map(self.cost, names), np.zeros(len(self.jobs)))[places]
        numbers = (np.cumsum(costs) - costs) // parts.PIECE_BYTES
        for own in np.split(places, first_rows(numbers)[1:]):
            yield self.read(own, names)

    def of(self, name: str, places: Ints | None = None) -> Iterator[Columns]:
        """One table of each piece that has it."""
        return (piece[name] for piece in self.each(name, places=places) if name in piece)

    def whole(self, name: str, places: Ints | None = None) -> Columns:
        """One table of all the jobs, or of those in these places."""
        return self._joined(name, [dict(table) for table in self.of(name, places)])

    def sample(self, name: str) -> tuple[Columns, int]:
        """A few rows with the whole table's columns and kinds of cell, and its number of rows."""
        samples, count = [], 0
        for table in self.of(name):
            examples = {column: _examples(cells) for column, cells in table.items()}
            length = max(map(len, examples.values()))
            samples.append({column: np.resize(cells, length) for column, cells in examples.items()})
            count += n_rows(table)
        return self._joined(name, samples), count

    def keeps(self, column: str, is_blank: bool) -> bool:
        return not (self.is_tidied and is_blank) or column in _NEVER_DROPPED

    def held_if_small(self, n_pieces: int = HELD_PIECES) -> "Pieces":
        """In memory, where it is read faster and outlives its folder."""
        size = sum(self.n_rows(name) * self.row_bytes(name) for name in self.outline.tables)
        return self.held() if size <= n_pieces * parts.PIECE_BYTES else self

    def held(self) -> "Whole":
        pieces = list(self.each(*self.outline.tables))
        tables = {}
        for name in self.outline.tables:
            own = [dict(piece.pop(name)) for piece in pieces if name in piece]
            if any(map(n_rows, own)) or (own and not self.is_tidied):
                tables[name] = self._joined(name, own)
        return Whole(Part(self.outline.jobs, tables, self.outline.origins), self.lessons.shape[1])

    def _joined(self, name: str, tables: Sequence[Columns]) -> Columns:
        """It empties the tables as it goes, so that it takes little more memory than they did."""
        joined, lengths = {}, list(map(n_rows, tables))
        for column, outline in self.outline.tables[name].items():
            if tables and not any(column in table for table in tables):
                continue
            cells = [
                table.pop(column) if column in table else np.full(length, np.nan)
                for table, length in zip(tables, lengths, strict=True)
            ] or [outline]
            if self.keeps(column, self.is_tidied and all(pd.isna(each).all() for each in cells)):
                joined[column] = np.concatenate(cells) if len(cells) > 1 else cells[0]
        return joined


class Whole(Pieces):
    """Tables that are in memory as they stand."""

    is_whole = True

    def __init__(self, part: Part, n_learners: int) -> None:
        self._part, self._n_learners, self.outline = part, n_learners, part.outline()

    @functools.cached_property
    def lessons(self) -> Mask:
        metrics = self._part.tables["metrics"]
        firsts = first_rows(*(metrics[column] for column in OF_LESSON))
        places = places_of(self.jobs, metrics["source"][firsts], metrics["run"][firsts])
        lessons = np.zeros((len(self.jobs), self._n_learners), bool)
        lessons[places, metrics["learner"][firsts]] = True
        return lessons

    def rows(self, name: str) -> Floats:
        return np.full(len(self.jobs), self.n_rows(name) / len(self.jobs))

    def text_bytes(self, name: str) -> float:
        return text_bytes(self._part.tables[name])

    def n_rows(self, name: str) -> int:
        return n_rows(self._part.tables[name])

    def cost(self, name: str) -> Floats:
        return np.zeros(len(self.jobs))

    def read(self, places: Ints, names: Collection[str]) -> dict[str, Columns]:
        tables = {name: table for name, table in self._part.tables.items() if name in names}
        if len(places) == len(self.jobs):
            return tables
        jobs = [self.outline.jobs[place] for place in places]
        return {name: rows_of(table, jobs) for name, table in tables.items()}

    def whole(self, name: str, places: Ints | None = None) -> Columns:
        return self._part.tables[name] if places is None else self.read(places, [name])[name]


def places_of(jobs: Ints, sources: Ints, runs: Ints) -> Ints:
    """Where those runs of those sources stand among `jobs`, which are in order."""
    most = np.int64(jobs[:, 1].max() + 1)
    return (jobs[:, 0] * most + jobs[:, 1]).searchsorted(sources * most + runs)


def _examples(cells: Array) -> Array:
    """A cell of each type, with the least and greatest whole numbers, and blank only if all are."""
    given = cells[~pd.isna(cells)]
    if cells.dtype != object or not len(given):
        return (given if len(given) else cells)[:1].copy()
    examples: list[Any] = list({type(cell): cell for cell in given}.values())
    whole = [cell for cell in given if isinstance(cell, int)]
    return np.fromiter([*examples, *([min(whole), max(whole)] if whole else [])], object)
