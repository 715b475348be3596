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
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}); run the experiment again to redo those runs, "
            "or move that folder away to do without them"
        )


def listed(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / RUNS).glob("[0-9]*-[0-9]*[0-9]"), key=lambda p: (serial_of(p), p))


def serial_of(path: Path) -> int:
    """Which of the folder's saves it was. Format 1 did not count them."""
    _, _, *serial = path.name.split("-")
    return int(serial[0]) if serial and serial[0].isdecimal() else 0


def write(saved: SavedPart, path: Path) -> None:
    path.mkdir()
    for name, table in saved.part.tables.items():
        parquet.write(table, path / f"{name}.parquet")
    contents = {
        "runs": saved.part.jobs,
        "learners": saved.learners,
        "recorders": saved.recorders,
        "tables": list(saved.part.tables),
        "origins": [origin._asdict() for origin in saved.part.origins],
    }
    (path / _CONTENTS).write_text(json.dumps(contents))


def _contents(path: Path, manifest: Manifest) -> SavedPart:
    """What a folder holds, with its tables named but empty."""
    try:
        stored = json.loads((path / _CONTENTS).read_bytes())
        has_origins = "origins" in stored
        if not has_origins:
            counts = manifest.format_1 or {}
            stored |= {kind: range(counts[kind]) for kind in ("learners", "recorders")}
        origins = [
            Origin(o["table"], o["kind"], tuple(o["numbers"]), tuple(map(tuple, o["columns"])))
            for o in stored.get("origins", ())
        ]
        jobs = [(source, run) for source, run in stored["runs"]]
        part = Part(jobs, {name: {} for name in stored["tables"]}, origins)
        return SavedPart(part, tuple(stored["learners"]), tuple(stored["recorders"]), has_origins)
    except _UNREADABLE as error:
        raise Damaged(path, repr(error)) from None


def filled(path: Path, saved: SavedPart) -> SavedPart:
    """A folder's contents, with their tables."""
    try:
        tables = {name: parquet.read(path / f"{name}.parquet") for name in saved.part.tables}
    except _UNREADABLE as error:
        raise Damaged(path, error) from None
    return attrs.evolve(saved, part=attrs.evolve(saved.part, tables=tables))


def all_filled(found: dict[Path, SavedPart]) -> dict[Path, SavedPart | Damaged]:
    def attempt(path: Path) -> SavedPart | Damaged:
        try:
            return filled(path, found[path])
        except Damaged as damaged:
            return damaged

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(found, pool.map(attempt, found), strict=True))


def checked_contents(path: Path, manifest: Manifest) -> SavedPart:
    saved = _contents(path, manifest)
    if not all(own and own <= manifest.ids[kind] for kind, own in ids_in([saved]).items()):
        raise Damaged(path, "it has plugins that this folder does not list")
    return saved


def ids_in(parts: Collection[SavedPart]) -> dict[str, set[int]]:
    """By kind, the plugins that have cells in these parts."""
    return {
        "sources": {source for saved in parts for source, _ in saved.part.jobs},
        "learners": set().union(*{saved.learners for saved in parts}),
        "recorders": set().union(*{saved.recorders for saved in parts}),
    }
