"""Replays saved lessons, to show that an experiment's plugins still behave as they did."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from rlsim.compiler.kernels import working_clock
from rlsim.core.columns import OF_PROBE, TOTALS
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.engine.playing import Plan
from rlsim.experiment import definition
from rlsim.experiment.definition import Experiment
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner
from rlsim.specs.questions import Question
from rlsim.specs.spec import Spec
from rlsim.storage import lessons
from rlsim.storage.folder import Folder, as_saved
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.manifest import KINDS
from rlsim.storage.parts import Part
from rlsim.study import comparing_recorders, samples
from rlsim.study.catalog import Catalog
from rlsim.study.matching import Entry
from rlsim.study.remaking import Playable
from rlsim.study.samples import Sample
from rlsim.workers import comparison
from rlsim.workers.comparison import Comparer, Difference, Unrepeatable
from rlsim.workers.pools import play_runs

_SECONDS_AFTER_AN_EDIT, _SECONDS = 10.0, 1.0
"""Past these, the replay stops once it has covered the samples that it always takes."""


class Recheck:
    def __init__(self, experiment: Experiment, catalog: Catalog, folder: Folder) -> None:
        self._experiment, self._catalog, self._folder = experiment, catalog, folder
        self._playable = {kind: Playable(catalog, kind) for kind in KINDS}
        self._cohorts = list(samples.cohorts(folder.contents, catalog, self._playable))
        self._comparer = Comparer()
        self._plans: dict[Any, Plan] = {}

    def changes(self) -> Iterator[str]:
        """Why the saved lessons are not this experiment's. Only the first reason is sure."""
        catalog, asked = self._catalog, self._catalog.selection
        if any(saved.learners != asked.learners for saved in self._folder.contents.values()):
            places = comparing_recorders.among(self._experiment)
            catalog.note_comparing({asked.recorders[place] for place in places})
        edited = any(
            kind != "recorders" or self._has_lasting_columns(entry)
            for kind, playable in self._playable.items()
            for entry in playable.edited.values()
        )
        first, later = samples.samples(self._cohorts, edited)
        is_large = len(catalog.saved["learners"]) > samples.MANY_SETTINGS
        seconds = _SECONDS_AFTER_AN_EDIT if edited else 0.0 if is_large else _SECONDS
        deadline = working_clock() + seconds
        in_time = itertools.takewhile(lambda _: working_clock() < deadline, later)
        for sample in itertools.chain(first, in_time):
            yield from self._changes_in(sample)
        for kind, playable in self._playable.items():
            for i, entry in playable.edited.items():
                if remade := playable.made_anew(i):
                    catalog.note_harmless_edit(kind, entry, remade)

    def untried_edits(self) -> Iterator[str]:
        """The edits that could have changed saved lessons that cannot be replayed."""
        saved, tried = self._catalog.saved, [c for c in self._cohorts if c.learners]
        for i, entry in self._playable["sources"].edited.items():
            matters = entry.is_users or i in self._catalog.selection.source_places
            if matters and not any(i in cohort.sources for cohort in tried):
                yield _untried(entry, f"{saved['sources'][i].label} and a learner that ran on it")
        for entry in self._playable["recorders"].edited.values():
            ids = {each.identity.id for cohort in tried for each in cohort.recorders}
            if entry.is_users and entry.identity.id not in ids and self._has_lasting_columns(entry):
                yield _untried(entry, "a learner and a source that it ran with")
        learners, sources = self._playable["learners"], self._playable["sources"]
        for part in self._folder.contents.values():
            for i in (i for i in part.learners if i in learners.edited):
                if (entry := learners.edited[i]).is_users or entry.identity.held:
                    if not learners.made_anew(i):
                        yield _untried(entry, saved["learners"][i].label)
                    for source in {s for s, _ in part.part.jobs if not sources.made_anew(s)}:
                        yield _untried(entry, f"the source {saved['sources'][source].label}")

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
        if not sample.learners:
            yield from self._changes_in_stream(sample)
            return
        saved = self._folder.contents[sample.place]
        asked = self._catalog.selection.learner_places
        try:
            recorders, found, played = self._compared(sample, saved)
        except Exception as error:
            left_out = [entry for entry in sample.learners if entry.identity.id not in asked]
            if isinstance(error, InputError) or not left_out:
                raise
            group = left_out[0].identity.group
            yield f"the learner {group} now fails on saved settings ({error!r:.80})"
            return
        if found and len(sample.learners) < len(sample.cohort.learners) == len(saved.learners):
            whole = sample._replace(learners=sample.cohort.learners)
            if not self._compared(whole, saved)[1]:
                places = comparing_recorders.owners(found, [played], len(recorders))
                self._catalog.note_comparing({recorders[place].identity.id for place in places})
                found = {each for each in found if not places}
        if found:
            given = {(o.table, c) for o in played.origins if o.kind == "recorder" for c in o.names}
            if all(each[:2] in given for each in found):  # so the learners have learned as before
                places = comparing_recorders.owners(found, [played], len(recorders))
                recorders = [recorders[place] for place in sorted(places)]
                found = {each._replace(learner=None) for each in found}
            is_doubted = sample.job[0] in self._playable["sources"].edited
            yield self._blame(sample, recorders, found, "now behaves otherwise", is_doubted)

    def _changes_in_stream(self, sample: Sample) -> Iterator[str]:
        """Any learner will do to draw it."""
        if (saved := self._folder.job_at(sample.place, sample.job)) is None:
            return
        if TOTALS in saved.part.tables and sample.job[0] in self._catalog.selection.source_places:
            sample = sample._replace(learners=self._catalog.asked["learners"][:1])
            plan = self._plan(sample, ())
            parts = saved.part, _played(plan, sample.job[1])
            held, played = (_of_the_source(part, plan.run.problem) for part in parts)
            if found := comparison.differences(held, played, comparison.ROUNDING):
                yield self._blame(sample, (), found, "now behaves otherwise")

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
        replay = functools.partial(_played, self._plans[key], run, TOTALS in saved.part.tables)
        played = replay()
        if (filled := self._folder.job_at(sample.place, sample.job)) is None:
            return recorders, set(), played
        held = lessons.narrowed(filled, Selection((source,), *key[1:], run + 1))
        if not (saved.is_separable or (is_whole and recorder_ids == saved.recorders)):
            held = _with_columns_of(held, played)
        try:
            found = self._comparer.changes(held, played, replay, comparison.ROUNDING)
        except Unrepeatable as error:
            raise InputError(
                "the saved runs cannot be shown to be this experiment's, as "
                f"{self._blame(sample, recorders, error.found, 'never repeats a run')}; {error}, "
                "and choose another folder. rlsim.load still reads this one"
            ) from None
        return recorders, found, played

    def _plan(self, sample: Sample, recorders: Sequence[Entry]) -> Plan:
        source, places = sample.cohort.sources[sample.job[0]], self._catalog.selection.source_places
        specs, labels = zip(*((e.playable, e.label) for e in sample.learners), strict=True)
        if source.identity.id in places:
            number, question = self._experiment.places[places[source.identity.id]]
            plan = self._experiment.plans[number].for_questions([question])
        else:
            plan = self._plan_of_left_out(source, specs, labels)
        plan = attrs.evolve(plan, recorders=[entry.playable for entry in recorders])
        return plan.for_learners(specs, labels)

    def _plan_of_left_out(
        self, source: Entry, specs: Sequence[Spec[Learner]], labels: tuple[str, ...]
    ) -> Plan:
        experiment, terms = self._experiment, dict(source.terms)
        if not any(plan.run.problem.is_continuous for plan in experiment.plans):
            terms |= self._catalog.probing
        if are_lost := isinstance(terms.get("probes"), str):  # the folder has only their digest
            del terms["probes"]
        saved = Question.of_described(source.question) if source.question else None
        plan = definition.plan_of(
            source.playable.prototype,
            attrs.evolve(experiment.options, **terms),
            [saved] if saved else [],
            specs,
            (),
            labels,
            frozenset(),
            experiment.layout.is_control,
        )
        if are_lost and plan.run.problem.is_continuous:
            raise InputError(
                f"the saved runs cannot be replayed without the probes of {source.label}; include "
                "that source and its probes"
            )
        return plan

    def _blame(
        self,
        sample: Sample,
        recorders: Sequence[Entry],
        found: set[Difference],
        fault: str,
        or_source: bool = False,
    ) -> str:
        """Name what could make these differences: the user's own code, if there is any."""
        source = sample.cohort.sources[sample.job[0]]
        acts = any(isinstance(each.playable.prototype, Controller) for each in sample.learners)
        if not acts and (shown := [each for each in found if each.in_stream]):
            suspects = [source]
        elif shown := [each for each in found if each.in_values or each.in_stream]:
            suspects = [*_learners(sample, shown), source]
        else:
            shown = list(found)
            suspects = [*recorders, *_learners(sample, shown), source]
        own = [entry for entry in suspects if entry.is_users]
        policy = ["the function of the policy or behaviour"] * self._catalog.has_own_policy
        others = [entry for entry in suspects if entry is not source]
        if not (own or policy):
            own = others[:2] + [source] * or_source if others else suspects
        names = [f"the {e.playable.plugin.kind} {e.label}" for e in own[:3]] + policy
        table, column = min(each[:2] for each in shown)
        table = "stream" if table == TOTALS else table
        return (
            f"{' or '.join(names)} {fault} (see {column!r} in the {table} of run {sample.job[1]})"
        )


def _untried(entry: Entry, needed: str) -> str:
    return (
        f"the {entry.playable.plugin.kind} {entry.identity.group} may have changed, and the saved "
        f"runs cannot be replayed without {needed}; include that once if you can"
    )


def _played(plan: Plan, run: int, with_totals: bool = True) -> Part:
    part = as_saved(play_runs(plan, [(0, run)]))
    if not with_totals:  # format 1 has none
        part.tables.pop(TOTALS, None)
    return part


def _of_the_source(part: Part, problem: Problem) -> Part:
    """What no learner affects in one run: the stream's totals, and all that is known of probes."""
    totals = {c: cells for c, cells in part.tables.get(TOTALS, {}).items() if c != "source"}
    if not problem.is_continuous:
        return Part([], {TOTALS: totals})
    values, names = part.tables["values"], (*problem.states.parts, "true_value", *OF_PROBE)
    probes = {c: values[c][: len(problem.states)] for c in names if c in values}
    return Part([], {TOTALS: totals, "values": probes})


def _with_columns_of(part: Part, other: Part) -> Part:
    tables = {
        name: {column: cells for column, cells in table.items() if column in other.tables[name]}
        for name, table in part.tables.items()
        if name in other.tables
    }
    return attrs.evolve(part, tables=tables)


def _learners(sample: Sample, found: Sequence[Difference]) -> list[Entry]:
    positions = {each.learner for each in found if each.learner is not None}
    return [sample.learners[position] for position in sorted(positions)]
