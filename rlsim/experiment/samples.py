"""Which saved cells to replay, and with which plugins. docs/saving.md gives the rules."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from rlsim.core.errors import InputError
from rlsim.experiment import comparison
from rlsim.experiment.catalog import Catalog
from rlsim.experiment.matching import Entry
from rlsim.plugin import Learner, Source
from rlsim.specs import identity, registry
from rlsim.specs.copying import SCALARS
from rlsim.specs.sweeps import sweep
from rlsim.storage.cells import SavedPart
from rlsim.storage.manifest import KINDS
from rlsim.storage.parts import Job

MANY_SETTINGS = 100
"""More than these take turns at being replayed."""
_LEAST_SOURCES = 8
_LARGEST_SHARE = 1 / 50
"""Of the cells of many settings."""


@attrs.frozen(eq=False)
class Cohort:
    """The saved runs that were played with one set of learners and recorders."""

    places: Mapping[Job, Path]
    sources: Mapping[int, Entry]
    learners: Sequence[Entry]
    recorders: Sequence[Entry]
    """As with the sources and the learners, those that can be played now."""


class Sample(NamedTuple):
    cohort: Cohort
    job: Job
    learners: Sequence[Entry]


def cohorts(contents: Mapping[Path, SavedPart], catalog: Catalog) -> Iterator[Cohort]:
    """Those of which something can be replayed."""
    found: dict[Any, dict[Job, Path]] = collections.defaultdict(dict)
    for place, saved in contents.items():
        found[saved.learners, saved.recorders].update(dict.fromkeys(saved.part.jobs, place))
    recorders = {entry.identity.id: entry for entry in catalog.asked["recorders"]}
    for (learner_ids, recorder_ids), places in found.items():
        learners = _playable(catalog, "learners", learner_ids)
        sources = _playable(catalog, "sources", sorted({source for source, _ in places}))
        if learners and sources:
            yield Cohort(
                {job: place for job, place in places.items() if job[0] in sources},
                sources,
                list(learners.values()),
                [recorders[i] for i in recorder_ids if i in recorders],
            )


def samples(cohorts: Sequence[Cohort], edited: bool) -> tuple[list[Sample], Iterator[Sample]]:
    """Those that are always replayed, and those that are while time lasts."""
    first, later = [], []
    for cohort in cohorts:
        jobs = comparison.most_telling_first(
            cohort.places, {i: e.name for i, e in cohort.sources.items()}
        )
        least = max(min(len(cohort.sources), _LEAST_SOURCES), math.isqrt(len(jobs)))
        whole = [Sample(cohort, job, cohort.learners) for job in jobs]
        if len(cohort.learners) > MANY_SETTINGS:
            turns = _turns(cohort.learners, min(1, _LARGEST_SHARE * len(jobs)) / least)
            first += [Sample(cohort, job, next(turns)) for job in jobs[:least]]
            least = int(edited)
        first += whole[:least]
        later.append(whole[least:])
    return first, (each for row in itertools.zip_longest(*later) for each in row if each)


def _turns(learners: Sequence[Entry], share: float) -> Iterator[list[Entry]]:
    """That share of each of the user's kinds of learner at a time, and one of each other kind.

    Neighbours in a sweep go together, since they cost little more than one of them.
    """
    kinds = collections.defaultdict(list)
    for row, entry in enumerate(learners):
        kinds[entry.identity.code, entry.identity.held, entry.identity.data].append(row)
    cycles = []
    for rows in kinds.values():
        size = math.ceil(share * len(rows)) if learners[rows[0]].is_users else 1
        firsts = comparison.spread(range(0, len(rows), size), len(rows))
        cycles.append(itertools.cycle([rows[first : first + size] for first in firsts]))
    while True:
        yield [learners[row] for row in sorted(row for each in cycles for row in next(each))]


def _playable(catalog: Catalog, kind: str, ids: Sequence[int]) -> dict[int, Entry]:
    """Those asked for. Where the user's own code would go untried, some left out are made anew."""
    asked = {entry.identity.id: entry for entry in catalog.asked[kind]}
    found = {i: asked[i] for i in ids if i in asked}
    if len(found) == len(ids):
        return found
    tried = {entry.family for entry in found.values()}
    untried = {e.family: e for e in asked.values() if e.family not in tried and e.is_users}
    has_own_code = any(entry.is_users for each in KINDS for entry in catalog.asked[each])
    for saved in (catalog.saved[kind][i] for i in ids if i not in asked):
        if saved.family in untried and (made := _made_anew(saved, untried[saved.family])):
            found[saved.identity.id] = made
            del untried[saved.family]
    for i in ids if has_own_code else ():
        if not found and (made := _made_anew(catalog.saved[kind][i], None)):
            found[i] = made
    return {i: found[i] for i in ids if i in found}


def _made_anew(saved: Entry, sibling: Entry | None) -> Entry | None:
    """From a sibling that holds the same things, or by its installed name, if either will do."""
    kind: Any = Learner if "learner" in saved.row else Source
    try:
        if sibling and sibling.spec:
            plugin, given, usual = sibling.spec.plugin, sibling.spec.given, sibling.described
            is_whole = saved.identity.held in (None, sibling.identity.held)
            is_whole = is_whole and not sibling.spec.attributes
        else:
            plugin, given = registry.find(saved.name, kind), {}
            usual = {
                field.alias: identity.describe(field.default) for field in attrs.fields(plugin)
            }
            is_whole = not saved.identity.held
        wanted = {name: value for name, value in saved.described.items() if name != "label"}
        own = {name: v for name, v in wanted.items() if name != "name" and usual.get(name) != v}
        if not (is_whole and all(map(_is_plain, own.items()))):
            return None
        (spec,) = sweep(plugin, kind, {**given, **own})
    except InputError:
        return None
    is_same = wanted.items() <= identity.describe(spec).items()
    return attrs.evolve(saved, spec=spec) if is_same else None


def _is_plain(setting: tuple[str, Any]) -> bool:
    name, value = setting
    return isinstance(value, SCALARS) and name != "path" and not str(value).startswith("<")
