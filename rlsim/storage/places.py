"""The folders under `runs/`, each of which holds one saved part."""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs
import pyarrow as pa

from rlsim.core.errors import InputError
from rlsim.engine.origins import Origin
from rlsim.storage import parquet
from rlsim.storage.cells import SavedPart
from rlsim.storage.manifest import Manifest
from rlsim.storage.parts import Part

RUNS = "runs"

_CONTENTS = "part.json"
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, pa.ArrowException)


class Damaged(InputError):
    def __init__(self, place: Path, cause: object) -> None:
        super().__init__(
            f"{place} is damaged ({cause}); run the experiment again to redo those runs, "
            "or move that folder away to do without them"
        )


def listed(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / RUNS).glob("[0-9]*-[0-9]*[0-9]"), key=lambda p: (serial_of(p), p))


def serial_of(place: Path) -> int:
    """Which of the folder's saves it was. Format 1 did not count them."""
    _, _, *serial = place.name.split("-")
    return int(serial[0]) if serial and serial[0].isdecimal() else 0


def write(saved: SavedPart, place: Path) -> None:
    place.mkdir()
    for name, table in saved.part.tables.items():
        parquet.write(table, place / f"{name}.parquet")
    contents = {
        "runs": saved.part.jobs,
        "learners": saved.learners,
        "recorders": saved.recorders,
        "tables": list(saved.part.tables),
        "origins": [origin._asdict() for origin in saved.part.origins],
    }
    (place / _CONTENTS).write_text(json.dumps(contents))


def contents(place: Path, manifest: Manifest | None = None) -> SavedPart:
    """What a place holds, with its tables named but empty."""
    try:
        stored = json.loads((place / _CONTENTS).read_bytes())
        has_origins = "origins" in stored
        if not has_origins:
            counts = (manifest and manifest.format_1) or {}
            stored |= {kind: range(counts[kind]) for kind in ("learners", "recorders")}
        origins = [
            Origin(o["table"], o["kind"], tuple(o["numbers"]), tuple(map(tuple, o["columns"])))
            for o in stored.get("origins", ())
        ]
        jobs = [(source, run) for source, run in stored["runs"]]
        part = Part(jobs, {name: {} for name in stored["tables"]}, origins)
        return SavedPart(part, tuple(stored["learners"]), tuple(stored["recorders"]), has_origins)
    except _UNREADABLE as error:
        raise Damaged(place, repr(error)) from None


def filled(place: Path, saved: SavedPart) -> SavedPart:
    """The `contents` of a place, with their tables."""
    try:
        tables = {name: parquet.read(place / f"{name}.parquet") for name in saved.part.tables}
    except _UNREADABLE as error:
        raise Damaged(place, error) from None
    return attrs.evolve(saved, part=attrs.evolve(saved.part, tables=tables))


def all_filled(found: dict[Path, SavedPart]) -> dict[Path, SavedPart | Damaged]:
    def attempt(place: Path) -> SavedPart | Damaged:
        try:
            return filled(place, found[place])
        except Damaged as damaged:
            return damaged

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(found, pool.map(attempt, found), strict=True))


def checked_contents(place: Path, manifest: Manifest) -> SavedPart:
    saved = contents(place, manifest)
    if not all(own and own <= manifest.ids[kind] for kind, own in ids_in([saved]).items()):
        raise Damaged(place, "it has plugins that this folder does not list")
    return saved


def ids_in(parts: Collection[SavedPart]) -> dict[str, set[int]]:
    """By kind, the plugins that have cells in these parts."""
    return {
        "sources": {source for saved in parts for source, _ in saved.part.jobs},
        "learners": set().union(*{saved.learners for saved in parts}),
        "recorders": set().union(*{saved.recorders for saved in parts}),
    }
