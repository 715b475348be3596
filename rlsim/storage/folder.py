"""The saved folder: `experiment.json`, and finished runs under `runs/`. See docs/saving.md."""

import collections
import contextlib
import json
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeAlias

import attrs
import filelock
import pyarrow as pa

from rlsim.core import files
from rlsim.core.errors import InputError
from rlsim.storage import parquet
from rlsim.storage.layout import Layout
from rlsim.storage.parts import Part

FORMAT = 1

_MANIFEST, _LOCK, _RUNS, _CONTENTS = "experiment.json", ".lock", "runs", "part.json"
_PAUSE_SECONDS = 0.25
"""Between saves. The runs that finish meanwhile are saved together."""
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, pa.ArrowException)


@attrs.frozen(eq=False)
class Manifest:
    experiment: dict[str, Any]
    layout: Layout
    fingerprint: dict[str, str]
    """Digests of the data that the settings do not spell out."""
    versions: dict[str, str]
    report: Mapping[str, Any] | None
    """What the experiment's file asked to have printed and drawn."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / _MANIFEST
        if not path.is_file():
            raise InputError(f"{folder} is not a results folder: it has no {_MANIFEST}")
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored.pop("format")) == FORMAT:
                return cls(**stored | {"layout": Layout(**stored["layout"])})
        except (*_UNREADABLE, AttributeError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from None
        raise InputError(f"{folder} has format {version}; this rlsim reads {FORMAT}, so upgrade it")

    def write(self, folder: Path) -> None:
        with files.atomic(folder / _MANIFEST) as draft:
            draft.write_text(json.dumps({"format": FORMAT, **attrs.asdict(self)}, indent=1))


Obstacles: TypeAlias = Callable[[Manifest, Sequence[Part]], list[str]]
"""Given what a folder holds, says why an experiment's runs cannot join it."""


class Folder:
    """A results folder that this process alone is writing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: list[Part] = []
        self._unsaved: collections.deque[Part] = collections.deque()
        # Saving has a thread of its own, so neither a slow run nor Ctrl-C can hold it up.
        self._writer = ThreadPoolExecutor(1)
        self._saves: collections.deque[Future[None]] = collections.deque()
        self._hurry = threading.Event()

    @classmethod
    @contextlib.contextmanager
    def locked(cls, path: Path, manifest: Manifest, obstacles: Obstacles) -> Iterator[Self]:
        """Start the folder, or take up the same experiment's. Anything else is left untouched."""
        _refuse_foreign(path)
        path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(filelock.FileLock(path / _LOCK, blocking=False))
            except filelock.Timeout:
                raise InputError(f"another process is writing to {path}") from None
            folder = cls(path)
            folder._take_up(manifest, obstacles)
            held.callback(folder.close)  # after Ctrl-C or a failure too
            yield folder

    def add(self, part: Part) -> None:
        self._unsaved.append(part)
        self._saves.append(self._writer.submit(self._save))
        while self._saves and self._saves[0].done():
            self._saves.popleft().result()

    def close(self) -> None:
        """Wait until all that was added is on disk."""
        self._hurry.set()
        self._writer.shutdown()
        while self._saves:
            self._saves.popleft().result()

    def _save(self) -> None:
        waiting = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
        if not waiting:
            return
        part = Part.join(waiting)
        place = self.path / _RUNS / "{:04}-{:06}".format(*part.jobs[0])
        with files.atomic(place) as draft:
            _write_part(part, draft)
        self.parts.append(_read_part(place))  # so that fresh and resumed runs look alike
        self._hurry.wait(_PAUSE_SECONDS)

    def _take_up(self, manifest: Manifest, obstacles: Obstacles) -> None:
        damaged = []
        for place in _places(self.path):
            try:
                self.parts.append(_read_part(place))
            except InputError:
                damaged.append(place)
        if self.parts or damaged:
            saved = Manifest.read(self.path)
            if found := obstacles(saved, self.parts):
                raise InputError(
                    f"{self.path} holds a different experiment: {'; '.join(found[:3])}. "
                    "Undo the change, or choose another folder"
                )
            runs = max(manifest.experiment["runs"], saved.experiment["runs"])
            manifest = attrs.evolve(
                manifest,
                experiment=manifest.experiment | {"runs": runs},
                versions=saved.versions,
                report=manifest.report or saved.report,
            )
        manifest.write(self.path)
        for draft in (
            *self.path.glob(f"{files.PARTIAL}*"),
            *self.path.glob(f"{_RUNS}/{files.PARTIAL}*"),
        ):
            files.remove(draft)
        for place in damaged:
            aside = place.rename(place.with_name(f".damaged-{time.time_ns()}-{place.name}"))
            logging.getLogger("rlsim").warning("rlsim: redoing the damaged runs in %s", aside)


def read(path: Path) -> tuple[Manifest, Part]:
    manifest = Manifest.read(path)
    parts = [_read_part(place) for place in _places(path)]
    if not parts:
        raise InputError(f"{path} holds no finished runs yet")
    whole = Part.join(parts)
    planned = manifest.experiment["runs"] * len(manifest.layout.sources)
    if len(whole.jobs) < planned:
        logging.getLogger("rlsim").warning(
            "rlsim: %s holds %d of %d runs; run it again to finish", path, len(whole.jobs), planned
        )
    return manifest, whole


def as_saved(part: Part) -> Part:
    """The part as it would come back from a folder, where some labels turn into text."""
    if not any(column.dtype == object for t in part.tables.values() for column in t.values()):
        return part
    with tempfile.TemporaryDirectory(prefix="rlsim-") as folder:
        _write_part(part, Path(folder, "part"))
        return _read_part(Path(folder, "part"))


def _places(folder: Path) -> list[Path]:
    return sorted((folder / _RUNS).glob("[0-9]*-[0-9]*[0-9]"))


def _write_part(part: Part, place: Path) -> None:
    place.mkdir()
    for name, table in part.tables.items():
        parquet.write(table, place / f"{name}.parquet")
    (place / _CONTENTS).write_text(json.dumps({"runs": part.jobs, "tables": list(part.tables)}))


def _read_part(place: Path) -> Part:
    try:
        contents = json.loads((place / _CONTENTS).read_bytes())
        tables = {name: parquet.read(place / f"{name}.parquet") for name in contents["tables"]}
        return Part([(source, run) for source, run in contents["runs"]], tables)
    except _UNREADABLE as error:
        raise InputError(
            f"{place} is damaged ({error}); run the experiment again to redo those runs"
        ) from None


def _refuse_foreign(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, not a folder")
    if (path / _MANIFEST).exists():
        Manifest.read(path)
    elif path.exists() and any(not each.name.startswith(".") for each in path.iterdir()):
        raise InputError(f"{path} holds other files; choose a new or empty folder")
