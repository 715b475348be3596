"""Reads all that a folder holds, however it grew."""

import collections
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import attrs

from rlsim.core.columns import RUN_TABLES, unnumbered
from rlsim.core.errors import InputError
from rlsim.storage import cells, part_folders
from rlsim.storage.cells import SavedPart, Selection
from rlsim.storage.manifest import KINDS, Manifest
from rlsim.storage.parts import Job, Part

_NO_RECORDER = -1


def read(path: Path) -> tuple[Manifest, dict[str, list[int]], Part]:
    """The manifest, the rows of its plugins that have cells, and their tables."""
    found = part_folders.listed(
        path
    )  # first, so that the manifest covers them if a run is under way
    manifest = Manifest.read(path)
    parts = []
    for saved in part_folders.all_filled(
        {p: part_folders.checked_contents(p, manifest) for p in found}
    ).values():
        if isinstance(saved, part_folders.Damaged):
            raise saved
        parts.append(saved)
    if not parts:
        raise InputError(f"{path} holds no finished runs yet")
    used, known = part_folders.ids_in(parts), manifest.identities
    rows = {k: [row for row, each in enumerate(known[k]) if each.id in used[k]] for k in KINDS}
    sources, learners, recorders = (tuple(known[k][row].id for row in rows[k]) for k in KINDS)
    selection = Selection(sources, learners, recorders, manifest.experiment["runs"])
    comparing = [each.id for each in known["recorders"] if each.compares_learners]
    for recorder in comparing:
        parts = _in_one_company(parts, recorder, learners)
    _warn_of_gaps(path, parts, manifest)
    whole = cells.gathered(_with_own_names(parts), selection, comparing)
    whole, layout = _apart_from(whole, manifest.layout.parameters), manifest.layout
    renamed = set(whole.tables["metrics"]).difference(*(p.part.tables["metrics"] for p in parts))
    kinds = layout.highest, layout.of_the_stream
    layout = layout.with_metrics(*([n for n in renamed if unnumbered(n) in kind] for kind in kinds))
    return attrs.evolve(manifest, layout=layout), rows, whole


def _warn_of_gaps(path: Path, parts: Sequence[SavedPart], manifest: Manifest) -> None:
    sources, learners, recorders = (tuple(manifest.ids[kind]) for kind in KINDS)
    planned = Selection(sources, learners, recorders, manifest.experiment["runs"])
    if lacking := cells.missing(parts, planned):
        total = len(sources) * len(learners) * planned.runs
        whole = total - sum(len(rows) * len(jobs) for rows, jobs in lacking.items())
        logging.getLogger("rlsim").warning(
            "rlsim: %s holds %d of %d cells whole: some learners lack a run, a source or a "
            "recorder that others have. Run the whole study to fill them in",
            *(path, whole, total),
        )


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


def _with_own_names(parts: Sequence[SavedPart]) -> list[SavedPart]:
    """Recorders that never ran together may share a name. The later one's gains a number."""
    owners: dict[tuple[str, str], list[set[int]]] = collections.defaultdict(list)
    for saved in parts:
        for key, own in _names_in(saved):
            if _NO_RECORDER not in own and not any(own & each for each in owners[key]):
                owners[key].append(own)
    if all(len(each) < 2 for each in owners.values()):
        return list(parts)

    def renamed(saved: SavedPart) -> SavedPart:
        new: dict[tuple[str, str], str] = {}
        for key, own in _names_in(saved):
            if number := next((n for n, each in enumerate(owners[key]) if own & each), 0):
                free = (f"{key[1]}_{n}" for n in itertools.count(2))
                free = (name for name in free if not owners.get((key[0], name)))
                new[key] = next(itertools.islice(free, number - 1, None))
        return attrs.evolve(saved, part=_renamed(saved.part, new))

    return list(map(renamed, parts))


def _apart_from(part: Part, parameters: Sequence[str]) -> Part:
    """A column may be named like a parameter of a learner that it never ran with."""
    tables = {
        name: {f"{c}_2" if c in parameters and "learner" in t else c: v for c, v in t.items()}
        for name, t in part.tables.items()
    }
    return attrs.evolve(part, tables=tables)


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
