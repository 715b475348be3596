"""Which saved lessons to replay, and with which plugins."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from rlsim.storage import part_folders
from rlsim.storage.lessons import SavedPart
from rlsim.storage.manifest import KINDS
from rlsim.storage.parts import Job
from rlsim.study.catalog import Catalog
from rlsim.study.matching import Entry
from rlsim.study.remaking import Playable
from rlsim.workers import comparison

MANY_SETTINGS = 100
"""More than these take turns at being replayed."""
_LEAST_SOURCES = 8
_LARGEST_SHARE = 1 / 100
"""Of the lessons of many settings."""


@attrs.frozen(eq=False)
class Cohort:
    """The saved runs that were played with one set of learners and recorders."""

    places: Mapping[Job, Path]
    sources: Mapping[int, Entry]
    learners: Sequence[Entry]
    recorders: Sequence[Entry]
    """As with the sources and the learners, those that can be played now."""

    @property
    def is_rlsims_own(self) -> bool:
        """Whether its runs rest only on today's built-in plugins, and on data with a digest."""
        if any(map(part_folders.is_older, set(self.places.values()))):
            return False
        plugins = *self.sources.values(), *self.learners, *self.recorders
        has_digests = all(source.identity.data for source in self.sources.values())
        return has_digests and not any(entry.is_users for entry in plugins)


class Sample(NamedTuple):
    cohort: Cohort
    job: Job
    learners: Sequence[Entry]
    """With none, only the stream is compared."""

    @property
    def place(self) -> Path:
        return self.cohort.places[self.job]


def cohorts(
    contents: Mapping[Path, SavedPart], catalog: Catalog, playable: Mapping[str, Playable]
) -> Iterator[Cohort]:
    """Those of which something can be replayed, if only the stream."""
    found: dict[Any, dict[Job, Path]] = collections.defaultdict(dict)
    for place, saved in contents.items():
        found[saved.learners, saved.recorders].update(dict.fromkeys(saved.part.jobs, place))
    recorders = {entry.identity.id: entry for entry in catalog.asked["recorders"]}
    in_doubt = any(playable[k].edited or any(e.is_users for e in catalog.asked[k]) for k in KINDS)
    in_doubt |= catalog.has_own_policy
    for (learner_ids, recorder_ids), places in found.items():
        source_ids = sorted({source for source, _ in places})
        learners = playable["learners"].among(learner_ids, any_will_do=in_doubt)
        sources = playable["sources"].among(source_ids, any_will_do=in_doubt and bool(learners))
        own = [entry for entry in (*learners.values(), *map(recorders.get, recorder_ids)) if entry]
        is_users = catalog.has_own_policy or any(entry.is_users for entry in own)
        if is_users or learners.keys() & playable["learners"].edited:
            # An edit may show on one source only.
            sources = {i: made for i in source_ids if (made := playable["sources"].made_anew(i))}
        if sources and (learners or in_doubt):
            yield Cohort(
                {job: place for job, place in places.items() if job[0] in sources},
                sources,
                list(learners.values()),
                [recorders[i] for i in recorder_ids if i in recorders and learners],
            )


def samples(cohorts: Sequence[Cohort], edited: bool) -> tuple[list[Sample], Iterator[Sample]]:
    """Those that are always replayed, and those that are while time lasts."""
    first, later = [], []
    for cohort in cohorts:
        jobs = comparison.most_telling_first(
            cohort.places, {i: e.name for i, e in cohort.sources.items()}
        )
        # Each replay draws a stream for one question, where the study drew it for them all.
        n_questions = len({source.asked for source in cohort.sources.values()})
        n_sources, n_streams = (math.ceil(len(x) / n_questions) for x in (cohort.sources, jobs))
        least = max(min(n_sources, _LEAST_SOURCES), math.isqrt(n_streams))
        if cohort.is_rlsims_own and not edited:  # only another build of rlsim could differ
            least = len({source.name for source in cohort.sources.values()})
            jobs = jobs[:least]
        whole = [Sample(cohort, job, cohort.learners) for job in jobs]
        if len(cohort.learners) > MANY_SETTINGS:
            turns = _turns(cohort.learners, min(1, _LARGEST_SHARE * len(jobs)) / least)
            first += [Sample(cohort, job, next(turns)) for job in jobs[:least]]
            least = int(edited)
        first += whole[:least]
        later.append(whole[least:])
    return first, (each for turn in itertools.zip_longest(*later) for each in turn if each)


def _turns(learners: Sequence[Entry], share: float) -> Iterator[list[Entry]]:
    """That share of each of the user's kinds of learner at a time, and one of each other kind.

    Flags and words among the settings make other kinds. Neighbours in a sweep go together, since
    they cost little more than one of them.
    """
    kinds = collections.defaultdict(list)
    for position, entry in enumerate(learners):
        own, settings = entry.identity, entry.playable.parameters.values() if entry.is_users else ()
        branches = [each for each in settings if isinstance(each, bool | str | None)]
        kinds[own.code, own.held, own.data, *branches].append(position)
    cycles = []
    for positions in kinds.values():
        size = math.ceil(share * len(positions)) if learners[positions[0]].is_users else 1
        firsts = comparison.spread(range(0, len(positions), size), len(positions))
        cycles.append(itertools.cycle([positions[first : first + size] for first in firsts]))
    while True:
        yield [
            learners[position]
            for position in sorted(position for each in cycles for position in next(each))
        ]
