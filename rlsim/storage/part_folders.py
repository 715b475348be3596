"""The folders under `runs/`, each of which holds one saved part."""

import json
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs
import pyarrow as pa

from rlsim.core import files
from rlsim.core.arrays import Columns
from rlsim.core.errors import InputError
from rlsim.core.signals import ctrl_c_deferred
from rlsim.engine.origins import Origin
from rlsim.storage import checksums, parquet
from rlsim.storage.lessons import SavedPart
from rlsim.storage.manifest import FILE, KINDS, Manifest
from rlsim.storage.parts import Job, Part

RUNS = "runs"

_CONTENTS = "part.json"
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, pa.ArrowException)


class Unusable(InputError):
    """A part is damaged, or is not this study's."""

    def __init__(
        self, path: Path, fault: str, remedy: str = "run the experiment again to redo those runs"
    ) -> None:
        super().__init__(f"{path} {fault}; {remedy}, or move that folder away to do without them")
        self.fault = fault


@attrs.frozen
class TableFile:
    """A saved table. Whatever is read of it is checked against its checksum."""

    path: Path
    checksum: str
    n_rows: int
    text_bytes: float

    def around(self, first: Job, last: Job) -> Columns:
        try:
            data = self.path.read_bytes()
            _verify(checksums.of(data), self.checksum)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.path} has been moved or changed ({error}). A result this large is read "
                "from its folder as it is needed; put that back, or open it anew with rlsim.load"
            ) from None
        return parquet.around(parquet.opened(pa.py_buffer(data)), first, last)


def listed(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / RUNS).glob("[0-9]*-[0-9]*"), key=lambda p: (serial_of(p), p))


def serial_of(path: Path) -> int:
    """Which of the folder's saves it was. Format 1 did not count them."""
    _, _, *serial = path.name.split("-")
    return int(serial[0]) if serial and serial[0].isdecimal() else 0


def is_older(path: Path) -> bool:
    """Whether it is from before format 3, by its name."""
    return path.name.count("-") < 3


def write(saved: SavedPart, manifest: Manifest, folder: Path, serial: int) -> SavedPart:
    """Returns the part with its tables stored there."""
    tables = {_file_of(name): parquet.encoded(table) for name, table in saved.part.tables.items()}
    sums = {file: checksums.of(data) for file, data in tables.items()}
    plugins = {k: [manifest.by_id[k][i] for i in ids] for k, ids in ids_in([saved]).items()}
    text = checksums.sealed(
        {
            "runs": saved.part.jobs,
            "learners": saved.learners,
            "recorders": saved.recorders,
            "plugins": {
                kind: sorted({(each.group, each.token) for each in identities})
                for kind, identities in plugins.items()
            },
            "tables": list(saved.part.tables),
            "origins": [origin._asdict() for origin in saved.part.origins],
            "checksums": sums,
        }
    )
    # With the checksum in its name, no part replaces another when two copies are synced.
    source, run = saved.part.jobs[0]
    name = f"{source:04}-{run:06}-{serial}-{checksums.of(text.encode())[:8]}"
    with files.atomic(folder / RUNS / name) as draft:
        draft.mkdir()
        for file, data in tables.items():
            (draft / file).write_bytes(data)
        (draft / _CONTENTS).write_text(text)
    return _with_files(folder / RUNS / name, saved, sums)


def contents(path: Path, manifest: Manifest) -> SavedPart:
    """What a folder holds, with its tables named but empty."""
    try:
        stored = _stored(path, manifest)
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
        ids = tuple(stored["learners"]), tuple(stored["recorders"])
        saved = SavedPart(part, *ids, has_origins, stored["checksums"])
    except Unusable:
        raise
    except _UNREADABLE as error:
        raise Unusable(path, f"is damaged ({_CONTENTS}: {error})") from None
    _refuse_strangers(path, saved, stored.get("plugins"), manifest)
    return saved


def all_checked(found: Mapping[Path, SavedPart]) -> dict[Path, SavedPart | Unusable]:
    """Those contents, ready to be read."""
    pool = ThreadPoolExecutor(pa.cpu_count())
    checked = {}
    try:
        with ctrl_c_deferred():
            reading = {path: pool.submit(_checked, path, saved) for path, saved in found.items()}
        for path, future in reading.items():
            with ctrl_c_deferred():
                checked[path] = future.result()
    finally:
        with ctrl_c_deferred():
            pool.shutdown(cancel_futures=True)
    return checked


def checksums_of(path: Path, saved: SavedPart) -> dict[str, str]:
    """Of the files of a part from before format 3, which has none of its own."""
    found = [path / file for file in (_CONTENTS, *map(_file_of, saved.part.tables))]
    return {file.name: checksums.of_file(file) for file in found if file.exists()}


def ids_in(parts: Collection[SavedPart]) -> dict[str, set[int]]:
    """By kind, the plugins that have lessons in these parts."""
    return {
        "sources": {source for saved in parts for source, _ in saved.part.jobs},
        "learners": set().union(*{saved.learners for saved in parts}),
        "recorders": set().union(*{saved.recorders for saved in parts}),
    }


def _file_of(table: str) -> str:
    return f"{table}.parquet"


def _stored(path: Path, manifest: Manifest) -> dict[str, Any]:
    data = (path / _CONTENTS).read_bytes()
    stored: dict[str, Any] = json.loads(data)
    if stored.keys() & {"plugins", "checksums"}:
        return checksums.unsealed(stored)
    if manifest.older_parts is None:
        return stored | {"checksums": None}
    if path.name not in manifest.older_parts:
        raise Unusable(path, "was saved in another copy of this study")
    _verify(checksums.of(data), manifest.older_parts[path.name].get(_CONTENTS))
    return stored | {"checksums": manifest.older_parts[path.name]}


def _refuse_strangers(
    path: Path, saved: SavedPart, plugins: Mapping[str, Any] | None, manifest: Manifest
) -> None:
    """Two copies of a study give their next plugins the same ids, but other tokens."""
    used = ids_in([saved])
    for kind in KINDS:
        known = [manifest.by_id[kind].get(each) for each in used[kind]]
        tokens = {each and each.token for each in known}
        if plugins is None and (None in tokens or not tokens):
            raise Unusable(path, "is damaged (it has plugins that this folder does not list)")
        if plugins is not None and tokens != {token for _, token in plugins[kind]}:
            strangers = [each for each in plugins[kind] if each[1] not in tokens] or plugins[kind]
            raise Unusable(
                path,
                f"was saved in another copy of this study: its {kind[:-1]} {strangers[0][0]} "
                f"cannot be shown to be one that this {FILE} lists",
                f"put that copy's {FILE} back, run the experiment again to redo those runs",
            )


def _checked(path: Path, saved: SavedPart) -> SavedPart | Unusable:
    sums = {}
    for name in map(_file_of, saved.part.tables):
        try:
            sums[name] = checksums.of_file(path / name)
            if saved.checksums is not None:
                _verify(sums[name], saved.checksums.get(name))
            if is_older(path):  # whose checksums, if any, were taken of what was there by then
                with parquet.opened(path / name) as file:
                    file.scan_contents()
        except _UNREADABLE as error:
            return Unusable(path, f"is damaged ({name}: {error})")
    return _with_files(path, saved, sums)


def _with_files(path: Path, saved: SavedPart, sums: Mapping[str, str]) -> SavedPart:
    outlines, stored = {}, []
    for name in saved.part.tables:
        place = path / _file_of(name)
        with parquet.opened(place) as file:
            outlines[name] = parquet.outline(file)
            sizes = file.metadata.num_rows, parquet.text_bytes(file)
            stored.append(TableFile(place.absolute(), sums[place.name], *sizes))
    return attrs.evolve(saved, part=attrs.evolve(saved.part, tables=outlines), stored=stored)


def _verify(found: str, expected: str | None) -> None:
    if found != expected:
        raise ValueError("it does not match its checksum")
