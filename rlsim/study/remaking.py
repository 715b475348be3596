"""Which saved plugins have been edited, and how to play those that an experiment leaves out."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any

import attrs

from rlsim.core.errors import InputError
from rlsim.plugin import Learner, Source
from rlsim.specs import identity, parameters, registry
from rlsim.specs.copying import SCALARS
from rlsim.specs.questions import Question
from rlsim.specs.sweeps import sweep
from rlsim.study.catalog import Catalog
from rlsim.study.matching import Entry


class Playable:
    """The saved plugins of one kind, as far as they can be played with today's code."""

    def __init__(self, catalog: Catalog, kind: str) -> None:
        self._saved = catalog.saved[kind]
        self._asked = {entry.identity.id: entry for entry in catalog.asked[kind]}
        self._made: dict[int, Entry | None] = {}
        self._siblings: dict[int, Entry] = {}
        """For a saved one that is left out, the one asked for that has its class and objects."""
        self._features: dict[int, Entry] = {}
        """Likewise, one that has other features under the same name."""
        self.edited: dict[int, Entry] = {}
        """By saved id, the entries asked for whose code or files are not as that one's were."""
        for i, entry in self._asked.items():
            if i in self._saved and _is_edit(self._saved[i], entry):
                self.edited[i] = entry
        if kind != "recorders" and self._saved.keys() - self._asked.keys():
            self._find_siblings()
            self._find_features()

    def among(self, ids: Sequence[int], *, any_will_do: bool) -> dict[int, Entry]:
        """Those asked for, the edited ones, and the user's, whose edits a digest may miss."""
        found = {
            i: made
            for i in ids
            if i in self._asked
            or i in self.edited
            or (i in self._siblings and self._siblings[i].is_users)
            if (made := self.made_anew(i))
        }
        for i in ids if any_will_do else ():
            if not found and (made := self.made_anew(i)):
                found[i] = made
        return {i: found[i] for i in ids if i in found}

    def made_anew(self, saved_id: int) -> Entry | None:
        if saved_id in self._asked:
            return self._asked[saved_id]
        if saved_id not in self._made:
            lenders = self._siblings.get(saved_id), self._features.get(saved_id)
            self._made[saved_id] = _made_anew(self._saved[saved_id], *lenders)
        return self._made[saved_id]

    def _find_siblings(self) -> None:
        """What the folder has already is no edit of another: two classes may share a name."""
        known = {(e.family, e.identity.code, e.identity.held) for e in self._saved.values()}
        codes = {each[:2] for each in known}
        kin: dict[Hashable, dict[Hashable, Entry]] = collections.defaultdict(dict)
        for entry in self._asked.values():
            own = entry.identity
            kin[entry.family].setdefault((own.code, own.held, entry.opaque_names), entry)
        for i, saved in self._saved.items():
            own, names = saved.identity, saved.opaque_names
            fitting = [
                entry
                for entry in (kin[saved.family].values() if i not in self._asked else ())
                if entry.identity.code == own.code
                or (entry.family, entry.identity.code) not in codes
            ]
            same = [e for e in fitting if e.identity.held == own.held]
            named = [
                e
                for e in fitting
                if e.opaque_names == names and (e.family, own.code, e.identity.held) not in known
            ]
            if not fitting:
                continue
            self._siblings[i] = sibling = (same or named or fitting)[0]
            if sibling.identity.code != own.code or (named and not same and own.held is not None):
                self.edited[i] = sibling
            if not (same or named):  # only its class will do
                bare = attrs.evolve(sibling.playable, given={}, copied=False)
                self._siblings[i] = attrs.evolve(sibling, spec=bare, described={})

    def _find_features(self) -> None:
        """One name must stand for one set of features, whichever learners have them."""
        known = set(map(_features_of, self._saved.values()))
        new = {
            entry.row["features"]: entry
            for entry in self._asked.values()
            if entry.row.get("features") not in (None, "<lambda>")
            and _features_of(entry) not in known
        }
        for i, saved in self._saved.items():
            if i not in self._asked and (entry := new.get(saved.row.get("features"))):
                self._features[i] = entry
                self.edited.setdefault(i, entry)


def _features_of(entry: Entry) -> Hashable:
    return entry.row.get("features"), entry.identity.held, repr(entry.described.get("features"))


def _is_edit(saved: Entry, asked: Entry) -> bool:
    before, now = saved.identity, asked.identity
    return before.code != now.code or before.held not in (None, now.held)


def _made_anew(saved: Entry, sibling: Entry | None, features: Entry | None) -> Entry | None:
    """With its own plain settings, and a sibling's class and objects, or else by installed name."""
    if saved.question and not Question.of_described(saved.question):
        return None
    kind: Any = Learner if "learner" in saved.row else Source
    try:
        plugin = sibling.playable.plugin if sibling else registry.find(saved.name, kind)
        known = parameters.annotations(plugin)
        wanted = {name: value for name, value in saved.described.items() if name in known}
        defaults = {field.alias: identity.describe(field.default) for field in attrs.fields(plugin)}
        given = {}
        if features:
            given["features"] = features.playable.parameters["features"]
            del wanted["features"]
        for name, value in wanted.items():
            if sibling and name in sibling.playable.given and sibling.described[name] == value:
                given[name] = sibling.playable.given[name]
            elif value != defaults[name] and not (sibling and sibling.described.get(name) == value):
                if not _is_plain(name, value):
                    return None
                given[name] = value
        (spec,) = sweep(plugin, kind, given)
    except InputError:
        return None
    is_whole = not (sibling and sibling.playable.attributes)
    is_whole &= bool(features or (sibling and sibling.described)) or not saved.identity.held
    is_same = wanted.items() <= identity.describe(spec).items()
    return attrs.evolve(saved, spec=spec) if is_whole and is_same else None


def _is_plain(name: str, value: Any) -> bool:
    if name == "features" and isinstance(value, dict):
        return all(_is_plain(*each) for each in value.items())
    return isinstance(value, SCALARS) and name != "path" and not str(value).startswith("<")
