"""Which of a folder's plugins each of an experiment's is, if any."""

import collections
import functools
import itertools
import json
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from rlsim.plugin import Plugin
from rlsim.specs import identity, registry
from rlsim.specs.spec import Spec
from rlsim.storage.manifest import Identity
from rlsim.study import fingerprint

_Path = tuple[str, ...]


@attrs.frozen(slots=False, eq=False)
class Entry:
    """One setting of a plugin, as a folder lists it."""

    identity: Identity
    described: dict[str, Any]
    row: dict[str, Any]
    """Its columns in the frames."""
    terms: dict[str, Any] = attrs.field(factory=dict)
    """A source's `gamma` and `every`."""
    question: dict[str, Any] | None = None
    """The one that a source is asked, if any. It goes by its label."""
    spec: Spec[Any] | None = None
    """None for one that was only read from a folder."""

    @property
    def name(self) -> str:
        return str(self.described["name"])

    @property
    def family(self) -> tuple[str, str]:
        return self.name, self.identity.group

    @property
    def label(self) -> str:
        label = str(self.row.get("learner") or self.row.get("source") or self.name)
        return f"{label} with the question {self.asked}" if self.question else label

    @property
    def asked(self) -> str | None:
        return self.question["label"] if self.question else None

    @property
    def playable(self) -> Spec[Any]:
        assert self.spec is not None
        return self.spec

    @property
    def is_built_in(self) -> bool:
        return registry.is_built_in(self.playable.plugin.__module__)

    @property
    def is_users(self) -> bool:
        """Whether some of what it does is up to the user's own code or files."""
        return not self.is_built_in or bool(self.identity.held and not self.identity.data)

    @functools.cached_property
    def settings(self) -> dict[_Path, str]:
        """Its parameters, and those of the plugins in them, as text that JSON leaves as it is."""
        flat = identity.flattened({k: v for k, v in self.described.items() if k != "label"})
        return {path: _as_text(value) for path, value in flat}

    @functools.cached_property
    def named(self) -> Hashable:
        return frozenset(self.settings.items())

    @functools.cached_property
    def opaque_names(self) -> Hashable:
        """Those of the files, functions and objects that it holds."""
        held = [(p, t) for p, t in self.settings.items() if '"<' in t or p[-1] == "path"]
        return frozenset(held), self.row.get("features") if held else None

    @functools.cached_property
    def unnamed(self) -> Hashable:
        """Its settings without the names of files and functions, whose contents are digested."""
        if self.identity.held == self.identity.data == fingerprint.NOTHING:
            return self.named
        return frozenset(
            (path, text)
            for path, text in self.settings.items()
            if path[-1] != "path" and not text.startswith('"<')
        )


def matched(asked: Sequence[Entry], saved: Sequence[Entry], renames: bool) -> dict[int, Entry]:
    """By place among `asked`, the saved entries that they are. Their data may still differ."""
    pairs = _Pairs(asked, saved)
    pairs.join(lambda e: (repr(e.described), e.identity.group, e.identity.held, e.identity.code))
    pairs.join(lambda e: (e.named, e.family, e.identity.held, e.identity.code))
    pairs.join(lambda e: (e.unnamed, e.family, e.identity.held, e.identity.code))
    pairs.join(lambda e: (e.unnamed, e.family, e.identity.held))
    pairs.join_by_settings(lambda _: True)
    # Format 1 has no digests by which to know a file that has moved.
    pairs.join_by_settings(lambda path: path[-1] != "path", lambda e: e.identity.held is None)
    if renames:
        pairs.join_renamed_groups()
    pairs.join(lambda e: (e.named, e.family, _features(e)), any_data=True)
    return pairs.found


class _Pairs:
    def __init__(self, asked: Sequence[Entry], saved: Sequence[Entry]) -> None:
        self.found: dict[int, Entry] = {}
        self._asked, self._saved = asked, saved

    def join(
        self,
        key: Callable[[Entry], Hashable],
        among: Sequence[Entry] | None = None,
        *,
        any_data: bool = False,
    ) -> None:
        """Pair off, in order, those that are still free and have one key."""
        if not (free := self._free() if among is None else among):
            return
        by_key = collections.defaultdict(list)
        for entry in free:
            by_key[entry.asked, key(entry)].append(entry)
        for place, entry in enumerate(self._asked):
            others = [] if place in self.found else by_key.get((entry.asked, key(entry)), [])
            for other in others:
                if any_data or not fingerprint.differ(entry.identity.data, other.identity.data):
                    self.found[place] = other
                    others.remove(other)
                    break

    def join_by_settings(
        self, counts: Callable[[_Path], bool], among: Callable[[Entry], bool] = lambda _: True
    ) -> None:
        """Whatever they hold, and though the class has lost parameters or gained some unused."""
        shapes = collections.defaultdict(list)
        for entry in filter(among, self._free()):
            shapes[entry.family, frozenset(entry.settings)].append(entry)
        for (family, before), entries in shapes.items():
            kin = [entry for entry in self._asked if entry.family == family]
            for now in dict.fromkeys(frozenset(entry.settings) for entry in kin):
                if not any(path == old[: len(path)] for path in now - before for old in before):
                    key = functools.partial(
                        _shared, sorted(filter(counts, now & before)), now, before
                    )
                    taken = set(self.found.values())
                    self.join(
                        key, _unique([e for e in entries if e not in taken], key, before - now)
                    )

    def join_renamed_groups(self) -> None:
        """A group that is no longer asked for, if all of it is there under one new name."""
        old, new = ({e.identity.group for e in each} for each in (self._saved, self._asked))
        renamed: set[str] = set()
        for group, name in itertools.product(sorted(old - new), sorted(new - old)):
            if renamed.isdisjoint((group, name)):
                members, before = (
                    [e for e in self._saved if e.identity.group == group],
                    dict(self.found),
                )
                is_known = all(entry.identity.code for entry in members)
                self.join(functools.partial(_apart_from_group, (group, name), is_known), members)
                if len(self.found) == len(before) + len(members):
                    renamed.update((group, name))
                else:
                    self.found = before

    def _free(self) -> list[Entry]:
        taken = set(self.found.values())
        return [entry for entry in self._saved if entry not in taken]


def _apart_from_group(names: tuple[str, str], by_digests: bool, entry: Entry) -> Hashable:
    own = entry.identity
    if own.group not in names:
        return entry
    return (entry.unnamed, own.held, own.code) if by_digests else entry.named


def _shared(
    paths: Sequence[_Path], now: frozenset[_Path], before: frozenset[_Path], entry: Entry
) -> Hashable:
    """A key for entries with the parameters `before`, and for those `now` that use no new one."""
    if entry.spec is not None and (
        entry.settings.keys() != now or not (now - before) <= set(_at_default(entry.spec))
    ):
        return entry
    return entry.family, _features(entry), *(entry.settings[path] for path in paths)


def _unique(
    entries: Sequence[Entry], key: Callable[[Entry], Hashable], lost: frozenset[_Path]
) -> list[Entry]:
    """Without those that only a lost parameter told apart."""
    counts = collections.Counter((entry.asked, key(entry)) for entry in entries)
    return [entry for entry in entries if not lost or counts[entry.asked, key(entry)] == 1]


def _features(entry: Entry) -> Any:
    """Their name tells apart the tables and functions that the settings describe alike."""
    return entry.row.get("features")


def _at_default(plugin: Any, path: _Path = ()) -> Iterator[_Path]:
    given: Mapping[str, Any] | None = plugin.given if isinstance(plugin, Spec) else None
    instance = plugin.prototype if isinstance(plugin, Spec) else plugin
    for field in attrs.fields(type(instance)):
        value, name = getattr(instance, field.name, None), field.alias
        if isinstance(value, Spec | Plugin):
            yield from _at_default(value, (*path, name))
        elif identity.describe(value) == identity.describe(field.default) or (
            given is not None and name not in given
        ):
            yield (*path, name)


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, int | float):
        return repr(value)
    return json.dumps(_without_folders(value), sort_keys=True)


def _without_folders(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_folders, value))
    if isinstance(value, dict):
        return {name: _without_folders(item) for name, item in value.items()}
    in_file = isinstance(value, str) and registry.split_file_name(value)
    return in_file[1] if in_file else value
