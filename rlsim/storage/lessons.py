"""Which lessons some saved parts hold, and the tables of a selection of them.

A lesson is one learner on one run of one source. In a folder, plugins go by ids that never change;
in a selection, by their places in it.
"""

import collections
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Columns, Ints, taken
from rlsim.core.columns import RUN_TABLES
from rlsim.engine.origins import Origin
from rlsim.storage.overlay import overlay
from rlsim.storage.parts import Job, Part, rows_of
from rlsim.storage.stored import Folded, StoredTable


@attrs.frozen(eq=False)
class SavedPart:
    """A part whose sources are ids, and whose learners and recorders are places in these ids."""

    part: Part
    learners: tuple[int, ...]
    recorders: tuple[int, ...]
    has_origins: bool = True
    """Format 1 kept none."""
    checksums: Mapping[str, str] | None = None
    """Of its files, by name."""
    stored: Sequence[StoredTable] = ()
    """Where `part` is only an outline: the rows of its tables, in their order."""

    @property
    def is_separable(self) -> bool:
        """Whether one recorder's columns can be told from another's."""
        return self.has_origins and all(origin.numbers for origin in self.part.origins)

    def only(self, jobs: Sequence[Job]) -> "SavedPart":
        return attrs.evolve(self, part=self.part.only(jobs))

    def read(self, jobs: Sequence[Job], names: Collection[str] | None = None) -> "SavedPart":
        """With the stored rows of these jobs, which are in order: of all tables, or of some."""
        tables = {}
        for (name, columns), stored in zip(self.part.tables.items(), self.stored, strict=True):
            if names is None or name in names:
                rows = rows_of(stored.around(jobs[0], jobs[-1]), jobs)
                tables[name] = dict(zip(columns, rows.values(), strict=True))
        return attrs.evolve(self, part=Part(jobs, tables, self.part.origins), stored=())

    def folded(self) -> "SavedPart":
        jobs, n_learners = self.part.jobs, len(self.learners)
        stored = [Folded(table, jobs, n_learners) for table in self.part.tables.values()]
        return attrs.evolve(self, part=self.part.outline(), stored=stored)


@attrs.frozen(eq=False, slots=False)
class Selection:
    sources: tuple[int, ...]
    learners: tuple[int, ...]
    recorders: tuple[int, ...]
    runs: int
    comparing: Collection[int] = ()
    """The recorders that give a learner other numbers in other company."""
    _known_places: dict[tuple[int, ...], Ints] = attrs.field(factory=dict, init=False)

    @functools.cached_property
    def source_places(self) -> dict[int, int]:
        return _places(self.sources)

    @functools.cached_property
    def learner_places(self) -> dict[int, int]:
        return _places(self.learners)

    def places_of(self, learners: tuple[int, ...]) -> Ints:
        """Of a part's learners, or -1. Most parts have the same, and they may be thousands."""
        if learners not in self._known_places:
            self._known_places[learners] = np.array(
                [self.learner_places.get(i, -1) for i in learners]
            )
        return self._known_places[learners]

    def jobs_in(self, saved: SavedPart) -> list[Job]:
        places = self.source_places
        return [(places[s], run) for s, run in saved.part.jobs if s in places and run < self.runs]

    def can_use(self, saved: SavedPart) -> bool:
        """False also where the part's columns would bring along those of plugins left out."""
        if not saved.has_origins and any(s not in self.source_places for s, _ in saved.part.jobs):
            return False
        whole = set(saved.recorders) <= set(self.recorders)
        if not (saved.is_separable or (whole and self.recorders_in(saved) == saved.recorders)):
            return False
        return bool(self.jobs_in(saved)) and any(i in self.learner_places for i in saved.learners)

    def recorders_in(self, saved: SavedPart) -> tuple[int, ...]:
        same_company = saved.learners == self.learners
        return tuple(
            i
            for i in saved.recorders
            if i in self.recorders and (same_company or i not in self.comparing)
        )


def missing(parts: Sequence[SavedPart], selection: Selection) -> dict[tuple[int, ...], list[Job]]:
    """The jobs to play, by the learners that lack a lesson there, or some recorder's columns."""
    holders = collections.defaultdict(list)
    for saved in filter(selection.can_use, parts):
        held = saved.learners, selection.recorders_in(saved)
        for job in selection.jobs_in(saved):
            holders[job].append(held)

    @functools.cache
    def lacking(held: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]) -> tuple[int, ...]:
        complete = set(selection.learners)
        for recorder in selection.recorders:
            complete &= {i for learners, others in held if recorder in others for i in learners}
        return tuple(position for position, i in enumerate(selection.learners) if i not in complete)

    jobs = collections.defaultdict(list)
    for source in range(len(selection.sources)):
        for run in range(selection.runs):
            if learners := lacking(tuple(holders[source, run])):
                jobs[learners].append((source, run))
    return jobs


def gathered(
    parts: Sequence[SavedPart], selection: Selection, as_saved: Collection[int] = ()
) -> Part:
    """The selection's tables, as one play of it would give them. The first of a lesson counts.

    The recorders in `as_saved` are taken whichever learners the parts had beside the selected.
    """
    usable = list(filter(selection.can_use, parts))
    own = [narrowed(saved, selection) for saved in usable]
    jobs = [job for part in own for job in part.jobs]
    places, *others = (selection.places_of(saved.learners) for saved in usable)
    is_in_order = (np.diff(places[places >= 0]) > 0).all()
    if (
        is_in_order
        and all(np.array_equal(places, each) for each in others)
        and len(jobs) == len(set(jobs))
    ):
        return Part.join(own).arranged()
    ids = {*selection.comparing, *as_saved}
    undivided = {
        origin.table
        for part in own
        for origin in part.origins
        if origin.kind == "recorder" and ids & {selection.recorders[n] for n in origin.numbers}
    }
    return overlay(own, len(selection.learners), undivided - {"metrics"}).arranged()


def narrowed(saved: SavedPart, selection: Selection) -> Part:
    """What the selection takes from a part, numbered by its places, in the part's own order."""
    part, kept = saved.part, selection.recorders_in(saved)
    learners = selection.places_of(saved.learners)
    recorders = np.array(
        [selection.recorders.index(i) if i in kept else -1 for i in saved.recorders]
    )
    sources = np.full(max(source for source, _ in part.jobs) + 1, -1, np.int32)
    for source in {source for source, _ in part.jobs}:
        sources[source] = selection.source_places.get(source, -1)
    origins = list(_renumbered(part.origins, {"learner": learners, "recorder": recorders}))
    jobs, tables = selection.jobs_in(saved), {}
    for name, table in part.tables.items():
        before, now = ([o for o in each if o.table == name] for each in (part.origins, origins))
        if before and not now and name not in RUN_TABLES:
            continue
        gone = {c for each in before for c in each.names} - {c for each in now for c in each.names}
        table = {column: cells for column, cells in table.items() if column not in gone}
        table["source"] = _mapped(table["source"], sources)
        if "learner" in table:
            table["learner"] = _mapped(table["learner"], learners)
        if len(jobs) < len(part.jobs) or (learners < 0).any():
            wanted = (table["source"] >= 0) & (table["run"] < selection.runs)
            table = taken(table, wanted & (table.get("learner", 0) >= 0))
            if name not in RUN_TABLES and any(each.kind == "learner" for each in now):
                table = _retyped(table, now)
        tables[name] = table
    return Part(jobs, tables, origins)


def _places(ids: Sequence[int]) -> dict[int, int]:
    return {each: place for place, each in enumerate(ids)}


def _mapped(numbers: Ints, new: Ints) -> Ints:
    if not len(numbers) or (new == np.arange(len(new))).all():
        return numbers
    return new.take(numbers)


def _renumbered(origins: Sequence[Origin], new: dict[str, Ints]) -> Iterator[Origin]:
    for origin in origins:
        numbers = new[origin.kind][list(origin.numbers)] if origin.numbers else np.empty(0, int)
        if (numbers >= 0).any() or not origin.numbers:
            yield origin._replace(numbers=tuple(np.sort(numbers[numbers >= 0]).tolist()))


def _retyped(table: Columns, origins: Sequence[Origin]) -> Columns:
    """A learners' table without the wider types that learners now left out had forced on it."""
    schemas = [dict(origin.columns) for origin in origins]
    types = {
        name: np.result_type(*(schema.get(name, float) for schema in schemas))
        for schema in schemas
        for name in schema
    }
    return {name: cells.astype(types.get(name, cells.dtype)) for name, cells in table.items()}
