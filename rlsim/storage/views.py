"""Pieces that are made as they are read: from stored parts, or from some of other pieces."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, first_rows, taken
from rlsim.storage import lessons
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.parts import Part
from rlsim.storage.pieces import Pieces, places_of
from rlsim.storage.stored import StoredTable


class Gathered(Pieces):
    """A selection's lessons, from the stored parts that hold them. See `lessons.gathered`.

    Each piece is passed through `amended`, if that is given.
    """

    def __init__(
        self,
        parts: Sequence[SavedPart],
        selection: Selection,
        as_saved: Collection[int] = (),
        amended: Callable[[Part], Part] | None = None,
    ) -> None:
        self._parts = list(filter(selection.can_use, parts))
        self._selection, self._as_saved, self._amended = selection, as_saved, amended
        outlines = [lessons.narrowed(saved, selection) for saved in self._parts]
        self._names = [tuple(own.tables) for own in outlines]
        joined = Part.join(outlines).arranged()
        outline = attrs.evolve(joined, jobs=sorted(set(joined.jobs)))
        self.outline = amended(outline) if amended else outline
        self._places = [places_of(self.jobs, *np.transpose(own.jobs)) for own in outlines]
        self._bounds = np.array([(own.min(), own.max()) for own in self._places])
        placed = (selection.places_of(saved.learners) for saved in self._parts)
        self._learners = [places[places >= 0] for places in placed]
        # Format 1 does not say which columns were those of the learners that are left out.
        self.is_tidied = any(
            not saved.has_origins and len(own) < len(saved.learners)
            for saved, own in zip(self._parts, self._learners, strict=True)
        )
        self._lessons = np.zeros((len(self.jobs), len(selection.learners)), bool)
        for places, learners in zip(self._places, self._learners, strict=True):
            self._lessons[places[:, None], learners] = True

    @property
    def lessons(self) -> Mask:
        return self._lessons

    def rows(self, name: str) -> Floats:
        rows, counted = np.zeros((2, len(self.jobs)))
        by_learner = "learner" in self.outline.tables[name]
        for places, learners in zip(self._places, self._learners, strict=True):
            counted[places] += len(learners)
        for number, table in self._stored(name):
            saved, places = self._parts[number], self._places[number]
            each = table.n_rows / len(saved.part.jobs)
            if by_learner:
                rows[places] += each * len(self._learners[number]) / len(saved.learners)
            else:
                rows[places] = np.maximum(rows[places], each)
        return rows * self._lessons.sum(axis=1) / counted if by_learner else rows

    def text_bytes(self, name: str) -> float:
        tables = [table for _, table in self._stored(name)]
        total = sum(table.text_bytes * table.n_rows for table in tables)
        return total / max(sum(table.n_rows for table in tables), 1)

    def cost(self, name: str) -> Floats:
        rows = np.zeros(len(self.jobs))
        for number, table in self._stored(name):
            rows[self._places[number]] += table.n_rows / len(self._parts[number].part.jobs)
        return rows * self.row_bytes(name)

    def read(self, places: Ints, names: Collection[str]) -> dict[str, Columns]:
        ids, filled = self._selection.sources, []
        near = (self._bounds[:, 0] <= places[-1]) & (self._bounds[:, 1] >= places[0])
        for number in np.flatnonzero(near):
            own = self.jobs[np.intersect1d(self._places[number], places, assume_unique=True)]
            if jobs := sorted((ids[source], run) for source, run in own.tolist()):
                filled.append(self._parts[number].read(jobs, names))
        piece = lessons.gathered(filled, self._selection, self._as_saved)
        return (self._amended(piece) if self._amended else piece).tables

    def _stored(self, name: str) -> Iterator[tuple[int, StoredTable]]:
        """The parts that give some of a table, by number, each with its own."""
        for number, (saved, names) in enumerate(zip(self._parts, self._names, strict=True)):
            if name in names:
                yield number, saved.stored[list(saved.part.tables).index(name)]


class Chosen(Pieces):
    """Some lessons of other pieces, with their learners and sources numbered anew.

    `wanted` is shaped as those pieces' `lessons`, and has none but of these learners and sources.
    """

    is_tidied = True

    def __init__(
        self, pieces: Pieces, wanted: Mask, learners: Sequence[int], sources: Sequence[int]
    ) -> None:
        self._pieces, self._wanted = pieces, wanted
        origins = (origin for origin in pieces.outline.origins if origin.kind == "recorder")
        recorders = range(max((n for origin in origins for n in origin.numbers), default=0) + 1)
        runs = int(pieces.jobs[:, 1].max()) + 1
        self._selection = Selection(tuple(sources), tuple(learners), tuple(recorders), runs)
        kept = np.flatnonzero(wanted.any(axis=1))
        ranks = [self._selection.source_places[each] for each in pieces.jobs[kept, 0].tolist()]
        self._places = kept[np.argsort(ranks, kind="stable")]
        """Of its jobs, among those of the other pieces."""
        self.outline = self._narrowed(kept, pieces.outline.tables)

    @property
    def lessons(self) -> Mask:
        return self._wanted[self._places][:, list(self._selection.learners)]

    def rows(self, name: str) -> Floats:
        rows = self._pieces.rows(name)
        if "learner" in self.outline.tables[name]:
            rows = rows * self._wanted.sum(axis=1) / self._pieces.lessons.sum(axis=1)
        return rows[self._places]

    def text_bytes(self, name: str) -> float:
        return self._pieces.text_bytes(name)

    def cost(self, name: str) -> Floats:
        return self._pieces.cost(name)[self._places]

    def read(self, places: Ints, names: Collection[str]) -> dict[str, Columns]:
        own = np.sort(self._places[places])
        tables = self._pieces.read(own, names)
        if not self._wanted[own].all():
            tables = {name: self._only_wanted(table) for name, table in tables.items()}
        tables = self._narrowed(own, tables).tables
        return {
            name: {column: _as_numbers(cells) for column, cells in table.items()}
            for name, table in tables.items()
        }

    def _only_wanted(self, table: Columns) -> Columns:
        if "learner" not in table or not len(table["learner"]):
            return table
        firsts = first_rows(table["source"], table["run"])
        places = places_of(self._pieces.jobs, table["source"][firsts], table["run"][firsts])
        places = places.repeat(np.diff(firsts, append=len(table["run"])))
        return taken(table, np.flatnonzero(self._wanted[places, table["learner"]]))

    def _narrowed(self, places: Ints, tables: dict[str, Columns]) -> Part:
        outline, everyone = self._pieces.outline, tuple(range(self._wanted.shape[1]))
        part = Part([outline.jobs[place] for place in places], tables, outline.origins)
        saved = SavedPart(part, everyone, self._selection.recorders)
        return lessons.gathered([saved], self._selection)


def _as_numbers(column: Array) -> Array:
    """Without the traces of other sources, whose labels had made objects of these."""
    if column.dtype != object:
        return column
    types = {"integer": int, "floating": float, "boolean": bool}
    with contextlib.suppress(OverflowError):
        return column.astype(types.get(pd.api.types.infer_dtype(column, skipna=False), object))
    return column
