"""Enters an experiment's plugins in a folder's manifest, beside those that it leaves out."""

import collections
import functools
import json
import secrets
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from rlsim.core.columns import OF_LEARNER
from rlsim.core.files import is_path
from rlsim.experiment import rows
from rlsim.experiment.definition import Experiment
from rlsim.specs import inner, problems
from rlsim.specs.copying import SCALARS
from rlsim.specs.identity import describe, label_for, unique_labels
from rlsim.specs.problems import TERMS, one_or_each
from rlsim.storage import checksums
from rlsim.storage.layout import Layout
from rlsim.storage.lessons import Selection
from rlsim.storage.manifest import KINDS, Manifest
from rlsim.study import fingerprint
from rlsim.study.matching import Entry, matched

_OF_PROBES = ("probes", "rollouts")
"""The options that an experiment lists only if some source is continuous."""


class Catalog:
    """`saved` is what the folder lists, and `used` the ids that have lessons there.

    With `renames`, a new label may be that of a saved group.
    """

    def __init__(
        self,
        experiment: Experiment,
        saved: Manifest | None,
        used: Mapping[str, Collection[int]],
        renames: bool,
    ) -> None:
        self._experiment, self._manifest = experiment, saved
        self._resolved, self._policies = experiment.resolved(), fingerprint.of_policies(experiment)
        asked = _entries(self._resolved, experiment.layout, fingerprint.identities(experiment))
        listed = _entries(saved.experiment, saved.layout, saved.identities) if saved else {}
        self.saved = {
            kind: {e.identity.id: e for e in listed.get(kind, ()) if e.identity.id in used[kind]}
            for kind in KINDS
        }
        """By kind and id."""
        self.asked: dict[str, list[Entry]] = {}
        """By kind, with the ids that they have or will have in the folder."""
        self._ids_used = dict(saved.ids_used) if saved else dict.fromkeys(KINDS, 0)
        sources = [experiment.sources[plan] for plan, _ in experiment.places]
        specs: list[Any] = [sources, experiment.learners, experiment.recorders]
        for kind, own in zip(KINDS, specs, strict=True):
            entries = [attrs.evolve(e, spec=spec) for e, spec in zip(asked[kind], own, strict=True)]
            current = [e for e in self.saved[kind].values() if not e.identity.outdated]
            found = matched(entries, current, renames)
            token = self._token_for(kind, [e for i, e in enumerate(entries) if i not in found])
            self.asked[kind] = [
                self._entered(kind, entry, found.get(i), token) for i, entry in enumerate(entries)
            ]

    @functools.cached_property
    def selection(self) -> Selection:
        sources, learners, recorders = (tuple(e.identity.id for e in self.asked[k]) for k in KINDS)
        comparing = {e.identity.id for e in self.asked["recorders"] if e.identity.compares_learners}
        return Selection(sources, learners, recorders, self._experiment.options.runs, comparing)

    @functools.cached_property
    def probing(self) -> dict[str, Any]:
        """The options of the saved sources that are continuous, if there are any."""
        saved = self._manifest.experiment if self._manifest and self.saved["learners"] else {}
        return {name: saved[name] for name in _OF_PROBES if name in saved}

    @property
    def has_own_policy(self) -> bool:
        """Whether a policy is a function, whose changes only a replay can show."""
        options = self._experiment.options
        return callable(options.policy) or callable(options.behaviour)

    @property
    def has_renames(self) -> bool:
        pairs = (
            (e, self.saved[kind].get(e.identity.id, e)) for kind in KINDS for e in self.asked[kind]
        )
        return any(now.identity.group != before.identity.group for now, before in pairs)

    def note_comparing(self, ids: Collection[int]) -> None:
        """These recorders have been seen to compare learners."""
        self.asked["recorders"] = [
            attrs.evolve(e, identity=attrs.evolve(e.identity, compares_learners=True))
            if e.identity.id in ids
            else e
            for e in self.asked["recorders"]
        ]
        vars(self).pop("selection", None)

    def note_harmless_edit(self, kind: str, edited: Entry, remade: Entry) -> None:
        """A saved plugin, `remade` with the code of one that was `edited`, behaves as before."""
        saved = self.saved[kind][remade.identity.id]
        own, described = saved.identity, describe(remade.playable)
        if saved.name == edited.name:
            own = attrs.evolve(own, code=edited.identity.code)
        if saved.opaque_names == edited.opaque_names:
            own = attrs.evolve(own, held=edited.identity.held)
        gained = {name: v for name, v in described.items() if name not in saved.described}
        cells = {
            name: v for name, v in gained.items() if kind == "learners" and isinstance(v, SCALARS)
        }
        self.saved[kind][own.id] = attrs.evolve(
            saved, identity=own, described=saved.described | gained, row=saved.row | cells
        )

    def conflicts(self) -> Iterator[str]:
        """The settings and data that keep the experiment's lessons from joining the saved ones."""
        if self._manifest is None or not self.saved["learners"]:
            return
        if (is_control := self._manifest.layout.is_control) != self._experiment.layout.is_control:
            yield f"its learners {'are' if is_control else 'are not'} controllers"
            return
        apart = *KINDS, *TERMS, "runs", "questions", *(() if self.probing else _OF_PROBES)
        shared = {name: value for name, value in self._resolved.items() if name not in apart}
        yield from _changes(shared, self._manifest.experiment)
        if fingerprint.differ(self._policies, self._manifest.policies):
            yield "the policies changed"
        for kind in KINDS:
            for entry in self.asked[kind]:
                if before := self.saved[kind].get(entry.identity.id):
                    yield from _changes(entry.terms, before.terms)
                    if fingerprint.differ(entry.identity.data, before.identity.data):
                        yield f"the input data changed for the {kind[:-1]} {entry.label}"
                    if fingerprint.differ(entry.identity.question, before.identity.question):
                        yield f"the question {entry.asked} changed"
        # Results pool a question's rows over sources by its label.
        meanings = {e.asked: e.question for e in self.saved["sources"].values() if e.question}
        for entry in self.asked["sources"]:
            if meanings.get(entry.asked, entry.question) != entry.question:
                yield f"the question {entry.asked} changed"

    def manifest(self, versions: dict[str, str], report: Mapping[str, Any] | None) -> Manifest:
        saved = self._manifest if self.saved["learners"] else None
        whole = {kind: self._all(kind) for kind in KINDS}
        experiment = self._resolved | {
            **self.probing,
            "runs": max(self._resolved["runs"], saved.experiment["runs"] if saved else 0),
            **{term: one_or_each(e.terms[term] for e in whole["sources"]) for term in TERMS},
            **{kind: [entry.described for entry in whole[kind]] for kind in KINDS},
            **problems.listing_questions(entry.question for entry in whole["sources"]),
        }
        layout = self._experiment.layout
        if len(whole["learners"]) > len(layout.learners):
            layout = attrs.evolve(layout, learners=self._learner_rows(whole["learners"]))
        if len(whole["sources"]) > len(layout.sources):
            layout = _with_sources(layout, whole["sources"])
            layout = attrs.evolve(layout, landmarks=self._landmarks(layout, whole["sources"]))
        if saved and any(len(whole[kind]) > len(self.asked[kind]) for kind in KINDS[1:]):
            layout = attrs.evolve(layout, metrics=saved.layout.metrics | layout.metrics)
        return Manifest(
            experiment=experiment,
            layout=layout,
            identities={kind: [entry.identity for entry in whole[kind]] for kind in KINDS},
            ids_used=self._ids_used,
            policies=self._policies,
            versions=versions | (saved.versions if saved else {}),
            report=report or (saved.report if saved else None),
            format_1=saved.format_1 if saved else None,
        )

    def _token_for(self, kind: str, new: Sequence[Entry]) -> str:
        """Copies of a study that gain the same built-in plugins agree on it, so they can be synced.

        A user's code may differ between them in ways that no digest shows.
        """
        if self._manifest is None or any(entry.is_users for entry in new):
            return secrets.token_hex(8)
        study = min(self._manifest.identities["sources"], key=lambda each: each.id).token
        added = [(e.settings, e.terms, e.asked, e.identity) for e in new]
        return checksums.of(repr((study, self._ids_used[kind], added)).encode())[:16]

    def _entered(self, kind: str, entry: Entry, before: Entry | None, token: str) -> Entry:
        if before is None:
            identity = attrs.evolve(entry.identity, id=self._ids_used[kind], token=token)
            self._ids_used[kind] += 1
        else:
            old = before.identity
            compares = entry.identity.compares_learners or old.compares_learners
            identity = attrs.evolve(
                entry.identity, id=old.id, token=old.token, compares_learners=compares
            )
        return attrs.evolve(entry, identity=identity)

    def _all(self, kind: str) -> list[Entry]:
        """In the order asked for, unless some are left out: then the new ones come last."""
        asked = {entry.identity.id: entry for entry in self.asked[kind]}
        left_out = [entry for i, entry in self.saved[kind].items() if i not in asked]
        if all(entry.identity.outdated for entry in left_out):
            return [*asked.values(), *left_out]
        return list((self.saved[kind] | asked).values())

    def _landmarks(self, layout: Layout, sources: Sequence[Entry]) -> dict[str, Any]:
        """Under the labels that the sources have in this layout of them all."""
        saved = self._manifest.layout.landmarks if self._manifest else {}
        asked = self._experiment.layout.landmarks
        return {
            row["source"]: cells
            for row, entry in zip(layout.sources, sources, strict=True)
            if (cells := (saved if entry.spec is None else asked).get(entry.row["source"]))
        }

    def _learner_rows(self, entries: Sequence[Entry]) -> list[dict[str, Any]]:
        """A group that no one experiment has named in full is named by what varies in it."""
        groups = collections.defaultdict(list)
        for entry in entries:
            groups[entry.family].append(entry)
        labels = {entry: entry.label for entry in entries}
        for (name, group), members in groups.items():
            is_mixed = len({entry.spec is None for entry in members}) > 1
            if is_mixed and (name != group or len({e.label for e in members}) < len(members)):
                names = inner.independent(dict.fromkeys(n for entry in members for n in entry.row))
                varied = [
                    n
                    for n in names
                    if n not in OF_LEARNER and len({e.row.get(n) for e in members}) > 1
                ]
                for entry in members:
                    labels[entry] = label_for(group, {n: entry.row.get(n) for n in varied})
        unique = unique_labels(labels.values())
        return [e.row | {"learner": label} for e, label in zip(entries, unique, strict=True)]


def _entries(
    experiment: Mapping[str, Any], layout: Layout, identities: Mapping[str, Sequence[Any]]
) -> dict[str, list[Entry]]:
    cells = {"sources": layout.sources, "learners": layout.learners}
    return {
        kind: [
            Entry(
                identity,
                experiment[kind][place],
                cells[kind][place] if kind in cells else {},
                problems.terms_of(experiment, place) if kind == "sources" else {},
                problems.question_of(experiment, place) if kind == "sources" else None,
            )
            for place, identity in enumerate(identities[kind])
        ]
        for kind in KINDS
    }


def _changes(now: Mapping[str, Any], before: Mapping[str, Any]) -> Iterator[str]:
    for name, value in now.items():
        # A policy's file may have moved. Playing some runs again shows whether it has changed.
        both = (PurePath(str(x)).name if is_path(x) else x for x in (value, before.get(name)))
        texts = {json.dumps(each, sort_keys=True) for each in both}
        # A policy given as a function or a table is only named here.
        if len(texts) > 1 and not all(text.startswith('"<') for text in texts):
            yield f"{name} was {before.get(name)!r:.60}, now {value!r:.60}"


def _with_sources(layout: Layout, entries: Sequence[Entry]) -> Layout:
    """Entries that differ only in their question are of one source."""
    copies: collections.Counter[Hashable] = collections.Counter()
    numbers: dict[Hashable, int] = {}
    sources, asked = list[Entry](), list[rows.Row]()
    for entry in entries:
        own = entry.identity
        key = entry.unnamed, entry.family, own.data, own.held, *entry.terms.values()
        copies[key, entry.asked] += 1
        number = numbers.setdefault((key, copies[key, entry.asked]), len(numbers))
        asked.append(rows.Row(number, entry.question))
        if number == len(sources):
            sources.append(entry)
    groups = [entry.identity.group for entry in sources]
    settings = [{k: v for k, v in entry.described.items() if k != "name"} for entry in sources]
    experiment: dict[str, Any] = {term: [e.terms[term] for e in sources] for term in TERMS}
    experiment["sources"] = [entry.described for entry in sources]
    cells, labels = rows.with_questions(
        asked,
        rows.of_sources([entry.name for entry in sources], groups, settings),
        problems.of_saved(experiment, groups, [entry.identity.held for entry in sources]),
    )
    resampled = any(entry.identity.resampled for entry in sources)
    return attrs.evolve(layout, sources=cells, problems=labels, resampled=resampled)
