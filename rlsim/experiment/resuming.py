"""Replays saved cells, to show that an experiment's plugins still behave as they did."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from rlsim.compiler.kernels import working_clock
from rlsim.core.errors import InputError
from rlsim.experiment import company, comparison, definition, samples
from rlsim.experiment.catalog import Catalog
from rlsim.experiment.comparison import Comparer, Difference, Unrepeatable
from rlsim.experiment.definition import Experiment
from rlsim.experiment.matching import Entry
from rlsim.experiment.pools import play_runs
from rlsim.experiment.samples import Sample
from rlsim.loop import Plan
from rlsim.storage import cells
from rlsim.storage.cells import SavedPart, Selection
from rlsim.storage.folder import Folder, as_saved
from rlsim.storage.manifest import KINDS
from rlsim.storage.parts import Part

_SECONDS_AFTER_AN_EDIT, _SECONDS = 10.0, 1.0
"""Past these, the replay stops once it has covered the samples that it always takes."""


class Replay:
    def __init__(self, experiment: Experiment, catalog: Catalog, folder: Folder) -> None:
        self._experiment, self._catalog, self._folder = experiment, catalog, folder
        self._comparer = Comparer()
        self._covered: set[tuple[str, int]] = set()
        self._plans: dict[Any, Plan] = {}

    def changes(self) -> Iterator[str]:
        """Why the experiment's cells cannot join the saved ones. Only the first is sure."""
        catalog = self._catalog
        if any(
            saved.learners != catalog.selection.learners for saved in self._folder.contents.values()
        ):
            places = company.comparing_recorders(self._experiment)
            catalog.note_comparing({catalog.selection.recorders[place] for place in places})
        edited = list(self._edited())
        first, later = samples.samples(
            list(samples.cohorts(self._folder.contents, catalog)), bool(edited)
        )
        is_large = len(catalog.saved["learners"]) > samples.MANY_SETTINGS
        seconds = _SECONDS_AFTER_AN_EDIT if edited else 0.0 if is_large else _SECONDS
        deadline = working_clock() + seconds
        for sample in itertools.chain(
            first, itertools.takewhile(lambda _: working_clock() < deadline, later)
        ):
            yield from self._changes_in(sample)
        for kind, entry, kin in edited:
            if entry.is_users and self._covered.isdisjoint((kind, i) for i in kin):
                yield (
                    f"the {kind[:-1]} {entry.label} may have been edited, and none of its saved "
                    "runs can be replayed with what is given here; include a saved learner and "
                    "source that it ran with"
                )

    def _edited(self) -> Iterator[tuple[str, Entry, list[int]]]:
        """The plugins whose code or files are not as saved, with the ids that could show it."""
        for kind in KINDS:
            saved, seen = self._catalog.saved[kind], set()
            for entry in self._catalog.asked[kind]:
                now, before = entry.identity, saved.get(entry.identity.id)
                if kind == "recorders" and not (before and self._has_lasting_columns(entry)):
                    continue
                if before and before.identity.held not in (None, now.held):
                    yield kind, entry, [now.id]
                elif (entry.family, now.code) not in seen:
                    seen.add((entry.family, now.code))
                    kin = [e.identity for e in saved.values() if e.family == entry.family]
                    if kin and all(each.code != now.code for each in kin):
                        yield kind, entry, [each.id for each in kin]

    def _has_lasting_columns(self, recorder: Entry) -> bool:
        """Whether what it has saved would stand beside what it gives next."""
        return not recorder.identity.compares_learners and any(
            not saved.is_separable
            or any(
                origin.kind == "recorder"
                and saved.recorders[origin.numbers[0]] == recorder.identity.id
                for origin in saved.part.origins
            )
            for saved in self._folder.contents.values()
            if recorder.identity.id in saved.recorders
        )

    def _changes_in(self, sample: Sample) -> Iterator[str]:
        saved = self._folder.part_at(sample.cohort.places[sample.job])
        if saved is None:
            return
        recorders, found, played = self._compared(sample, saved)
        if found and len(sample.learners) < len(sample.cohort.learners) == len(saved.learners):
            whole = sample._replace(learners=sample.cohort.learners)
            if not self._compared(whole, saved)[1]:
                places = company.owners(found, [played], len(recorders))
                self._catalog.note_comparing({recorders[place].identity.id for place in places})
                found = {each for each in found if not places}
        if found:
            yield _blame(sample, recorders, found, "now behaves otherwise")
        plugins = [sample.cohort.sources[sample.job[0]]], sample.learners, recorders
        for kind, entries in zip(KINDS, plugins, strict=True):
            self._covered.update((kind, entry.identity.id) for entry in entries)

    def _compared(
        self, sample: Sample, saved: SavedPart
    ) -> tuple[list[Entry], set[Difference], Part]:
        """The recorders that can be replayed on the sample, what differs, and the replay."""
        (source, run), is_whole = sample.job, len(sample.learners) == len(saved.learners)
        apart = () if is_whole else self._catalog.selection.comparing
        recorders = [entry for entry in sample.cohort.recorders if entry.identity.id not in apart]
        learner_ids, recorder_ids = (
            tuple(entry.identity.id for entry in each) for each in (sample.learners, recorders)
        )
        key = source, learner_ids, recorder_ids
        if key not in self._plans:
            self._plans[key] = self._plan(sample, recorders)
        replay = functools.partial(_played, self._plans[key], run)
        played = replay()
        held = cells.narrowed(saved.only(sample.job), Selection((source,), *key[1:], run + 1))
        if not (saved.is_separable or (is_whole and recorder_ids == saved.recorders)):
            held = _with_columns_of(held, played)
        try:
            found = self._comparer.changes(held, played, replay, comparison.ROUNDING)
        except Unrepeatable as error:
            raise InputError(
                "the saved runs cannot be shown to be this experiment's, as "
                f"{_blame(sample, recorders, error.found, 'never repeats a run')}; {error}, and "
                "choose another folder. rlsim.load still reads this one"
            ) from None
        return recorders, found, played

    def _plan(self, sample: Sample, recorders: Sequence[Entry]) -> Plan:
        source, places = sample.cohort.sources[sample.job[0]], self._catalog.selection.source_places
        if source.identity.id in places:
            plan = self._experiment.plans[places[source.identity.id]]
        else:
            options = attrs.evolve(self._experiment.options, **source.terms)
            plan = definition.plan_of(source.playable.prototype, options, (), (), (), frozenset())
        specs, labels = zip(*((e.playable, e.label) for e in sample.learners), strict=True)
        plan = attrs.evolve(plan, recorders=[entry.playable for entry in recorders])
        return plan.for_learners(specs, labels)


def _played(plan: Plan, run: int) -> Part:
    return as_saved(play_runs(plan, [(0, run)]))


def _with_columns_of(part: Part, other: Part) -> Part:
    tables = {
        name: {column: cells for column, cells in table.items() if column in other.tables[name]}
        for name, table in part.tables.items()
        if name in other.tables
    }
    return attrs.evolve(part, tables=tables)


def _blame(sample: Sample, recorders: Sequence[Entry], found: set[Difference], fault: str) -> str:
    """Name the plugins that could make these differences: the user's own, if any of them are."""
    source = sample.cohort.sources[sample.job[0]]
    if shown := [each for each in found if each.in_stream]:
        suspects = [source]
    elif shown := [each for each in found if each.in_values]:
        suspects = [*_learners(sample, shown), source]
    else:
        shown = list(found)
        suspects = [*recorders, *_learners(sample, shown), source]
    own = [entry for entry in suspects if not entry.is_built_in]
    if source not in own and source.is_users:  # it draws from code that it was given
        own.append(source)
    suspects = own or [entry for entry in suspects if entry is not source] or suspects
    names = " or ".join(f"the {e.playable.plugin.kind} {e.label}" for e in suspects[:3])
    table, column = min(each[:2] for each in shown)
    return f"{names} {fault} (see {column!r} in the {table} of run {sample.job[1]})"


def _learners(sample: Sample, found: Sequence[Difference]) -> list[Entry]:
    rows = {each.learner for each in found if each.learner is not None}
    return [sample.learners[row] for row in sorted(rows)]
