"""Reads all that a folder holds, however it grew."""

import collections
import functools
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from rlsim.core.arrays import Mask, first_rows
from rlsim.core.columns import OF_LESSON, PARTIAL, RUN_TABLES
from rlsim.core.errors import InputError
from rlsim.core.metrics import UNDESCRIBED, Metric
from rlsim.storage import lessons, part_folders
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.manifest import KINDS, Identity, Manifest
from rlsim.storage.parts import Job, Part
from rlsim.storage.pieces import Pieces
from rlsim.storage.views import Gathered

_NO_RECORDER = -1
_Gaps = list[tuple[list[int], list[Job]]]
"""Some learners, and the jobs on which each is missing, or lacks a recorder."""


def read(path: Path) -> tuple[Manifest, dict[str, list[int]], Pieces]:
    """The manifest, the rows of its plugins that have lessons, and their tables."""
    found = part_folders.listed(path)  # first, so that the manifest covers a run under way
    manifest = Manifest.read(path)
    parts = _whole_parts(found, manifest)
    if not parts:
        raise InputError(f"{path} holds no finished runs yet")
    known, used = manifest.identities, part_folders.ids_in(parts)
    runs = max(manifest.experiment["runs"], 1 + max(r for p in parts for _, r in p.part.jobs))
    learners = tuple(each.id for each in known["learners"] if each.id in used["learners"])
    comparing = [each.id for each in known["recorders"] if each.compares_learners]
    for recorder in comparing:
        parts = _in_one_company(parts, recorder, learners)

    replaced = _replaced(known["recorders"], used["recorders"])
    listed = {kind: tuple(manifest.by_id[kind]) for kind in KINDS}
    current = tuple(each for each in listed["recorders"] if each not in replaced)
    gaps = _gaps(path, parts, Selection(listed["sources"], listed["learners"], current, runs))
    if not gaps:
        used["recorders"] -= replaced
    rows = {k: [row for row, each in enumerate(known[k]) if each.id in used[k]] for k in KINDS}
    sources, _, recorders = (tuple(known[k][row].id for row in rows[k]) for k in KINDS)
    selection = Selection(sources, learners, recorders, runs)

    named = _with_own_names(parts, replaced)
    layout = manifest.layout.with_metrics(_descriptions(parts, named, manifest))
    # A column may be named like a parameter of a learner that it never ran with.
    new = {name: f"{name}_2" for name in layout.parameters}
    layout = layout.with_metrics({new[n]: each for n, each in layout.metrics.items() if n in new})
    amended = functools.partial(_amended, _in_places(gaps, selection), new)
    pieces = Gathered(named, selection, comparing, amended).held_if_small()
    experiment = manifest.experiment | {"runs": runs}
    return attrs.evolve(manifest, layout=layout, experiment=experiment), rows, pieces


def _whole_parts(found: Sequence[Path], manifest: Manifest) -> list[SavedPart]:
    contents, parts = {place: part_folders.contents(place, manifest) for place in found}, []
    for place, saved in part_folders.all_checked(contents).items():
        if isinstance(saved, part_folders.Unusable):
            own = contents[place]
            learner = manifest.by_id["learners"][own.learners[0]].group
            source = manifest.by_id["sources"][own.part.jobs[0][0]].group
            remedy = f"run the experiment again, with {learner} on {source}, to redo those runs"
            raise part_folders.Unusable(place, saved.fault, remedy)
        parts.append(saved)
    return parts


def _replaced(recorders: Sequence[Identity], used: set[int]) -> set[int]:
    """The outdated recorders that have been played anew, on some lessons at least."""
    current = {each.group for each in recorders if each.id in used and not each.outdated}
    return {each.id for each in recorders if each.outdated and each.group in current}


def _gaps(path: Path, parts: Sequence[SavedPart], planned: Selection) -> _Gaps:
    """By their ids."""
    gaps = [
        ([planned.learners[row] for row in rows], [(planned.sources[s], run) for s, run in jobs])
        for rows, jobs in lessons.missing(parts, planned).items()
    ]
    if gaps:
        total = len(planned.sources) * len(planned.learners) * planned.runs
        logging.getLogger("rlsim").warning(
            "rlsim: %s holds %d of %d lessons whole: some learners lack a run, a source or a "
            "recorder that others have. Run the whole study to fill them in",
            *(path, total - sum(len(rows) * len(jobs) for rows, jobs in gaps), total),
        )
    return gaps


def _in_places(gaps: _Gaps, selection: Selection) -> dict[Job, Mask] | None:
    """For each of the selection's jobs that has gaps, which of its learners do."""
    lacking, sources = dict[Job, Mask](), selection.source_places
    for ids, jobs in gaps:
        learners = np.isin(selection.learners, ids)
        lacking |= {(sources[source], run): learners for source, run in jobs if source in sources}
    return lacking if gaps else None


def _amended(gaps: Mapping[Job, Mask] | None, new_names: Mapping[str, str], piece: Part) -> Part:
    """With those columns renamed, and gaps marked: a blank there may be no fault of a learner's."""
    tables = {
        name: {new_names.get(c, c) if "learner" in table else c: v for c, v in table.items()}
        for name, table in piece.tables.items()
    }
    if gaps is not None and (metrics := tables.get("metrics")):
        sources, runs, learners = (metrics[column] for column in OF_LESSON)
        metrics[PARTIAL] = np.zeros(len(runs), bool)
        for first, end in itertools.pairwise([*first_rows(sources, runs), len(runs)]):
            if (lacking := gaps.get((sources[first], runs[first]))) is not None:
                metrics[PARTIAL][first:end] = lacking[learners[first:end]]
    return attrs.evolve(piece, tables=tables)


def _descriptions(
    parts: Sequence[SavedPart], named: Sequence[SavedPart], manifest: Manifest
) -> dict[str, Metric]:
    """Each recorder's own, under the names that its metrics now have."""
    described = {}
    for before, now in zip(parts, named, strict=True):
        names = dict(zip(before.part.tables["metrics"], now.part.tables["metrics"], strict=True))
        for (kind, name), owners in _names_in(before):
            if kind == "metric" and _NO_RECORDER not in owners:
                own = (manifest.by_id["recorders"][owner].metrics for owner in owners)
                metric = next((each[name] for each in own if name in each), UNDESCRIBED)
                per, other = (
                    each and names.get(each, each) for each in (metric.per, metric.summarises)
                )
                described[names[name]] = attrs.evolve(metric, per=per, summarises=other)
    return described


def _in_one_company(
    parts: Sequence[SavedPart], recorder: int, learners: tuple[int, ...]
) -> list[SavedPart]:
    """Where a recorder has compared several sets of learners on a source, keep the fullest."""
    jobs: dict[tuple[int, ...], set[Job]] = collections.defaultdict(set)
    for saved in (saved for saved in reversed(parts) if recorder in saved.recorders):
        jobs[saved.learners].update(saved.part.jobs)
    if not jobs:
        return list(parts)
    company = max(jobs, key=lambda each: (len(each) * len(jobs[each]), each == learners))
    first = [saved for saved in parts if saved.learners == company and recorder in saved.recorders]
    sources = {source for source, _ in jobs[company]}

    def without(saved: SavedPart) -> SavedPart:
        if sources.isdisjoint(source for source, _ in saved.part.jobs) or not saved.is_separable:
            return saved
        others = tuple(_NO_RECORDER if i == recorder else i for i in saved.recorders)
        return attrs.evolve(saved, recorders=others)

    return [*first, *(without(saved) for saved in parts if saved not in first)]


def _with_own_names(parts: Sequence[SavedPart], replaced: set[int]) -> list[SavedPart]:
    """Recorders that never ran together may share a name. The later one's gains a number.

    An outdated recorder gives its names up to the one that has `replaced` it.
    """
    owners: dict[tuple[str, str], list[set[int]]] = collections.defaultdict(list)
    for saved in parts:
        for key, own in _names_in(saved):
            if _NO_RECORDER not in own and not any(own & each for each in owners[key]):
                owners[key].append(own)
    if all(len(each) < 2 for each in owners.values()):
        return list(parts)
    for rivals in owners.values():
        rivals.sort(key=lambda own: (bool(own & replaced), min(own)))

    def renamed(saved: SavedPart) -> SavedPart:
        new: dict[tuple[str, str], str] = {}
        for key, own in _names_in(saved):
            if number := next((n for n, each in enumerate(owners[key]) if own & each), 0):
                free = (f"{key[1]}_{n}" for n in itertools.count(2))
                free = (name for name in free if not owners.get((key[0], name)))
                new[key] = next(itertools.islice(free, number - 1, None))
        return attrs.evolve(saved, part=_renamed(saved.part, new))

    return list(map(renamed, parts))


def _names_in(saved: SavedPart) -> list[tuple[tuple[str, str], set[int]]]:
    """The recorders' metrics and tables, each with the recorders that may have given it."""
    tables, everyone = saved.part.tables, set(saved.recorders)
    if not saved.has_origins:
        own = [("table", name) for name in tables if name not in RUN_TABLES]
        return [(key, everyone) for key in (*own, *(("metric", c) for c in tables["metrics"]))]
    return [
        (
            ("metric", origin.names[0]) if origin.table == "metrics" else ("table", origin.table),
            {saved.recorders[number] for number in origin.numbers} or everyone,
        )
        for origin in saved.part.origins
        if origin.kind == "recorder"
    ]


def _renamed(part: Part, new: dict[tuple[str, str], str]) -> Part:
    tables = {new.get(("table", name), name): table for name, table in part.tables.items()}
    tables["metrics"] = {new.get(("metric", c), c): v for c, v in tables["metrics"].items()}
    origins = [
        each._replace(columns=tuple((new.get(("metric", c), c), t) for c, t in each.columns))
        if each.table == "metrics"
        else each._replace(table=new.get(("table", each.table), each.table))
        for each in part.origins
    ]
    return Part(part.jobs, tables, origins)
