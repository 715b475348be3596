"""The saved folder: `experiment.json`, and finished runs under `runs/`. See docs/saving.md."""

import collections
import contextlib
import json
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import attrs
import filelock
import pyarrow as pa

from rlsim.errors import InputError
from rlsim.results import files, parquet
from rlsim.results.layout import Layout
from rlsim.results.parts import Part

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

    def differences(self, saved: Self) -> list[str]:
        """Why this experiment's runs cannot join those of `saved`."""
        settings = self.experiment | {"runs": 0}, saved.experiment | {"runs": 0}
        minor = [".".join(each.versions["python"].split(".")[:2]) for each in (self, saved)]
        return (
            list(_differences("", *settings))
            or list(_differences("Python", *minor))
            or list(_differences("rlsim", self.versions["rlsim"], saved.versions["rlsim"]))
            or [
                f"{what} changed"
                for what, digest in self.fingerprint.items()
                if saved.fingerprint.get(what) != digest
            ]
        )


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
    def locked(cls, path: Path, manifest: Manifest) -> Iterator[Self]:
        """Start the folder, or take up the same experiment's. Anything else is left untouched."""
        _refuse_foreign(path)
        path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(filelock.FileLock(path / _LOCK, blocking=False))
            except filelock.Timeout:
                raise InputError(f"another process is writing to {path}") from None
            folder = cls(path)
            folder._take_up(manifest)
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
            draft.mkdir()
            for name, table in part.tables.items():
                parquet.write(table, draft / f"{name}.parquet")
            contents = {"runs": part.jobs, "tables": list(part.tables)}
            (draft / _CONTENTS).write_text(json.dumps(contents))
        self.parts.append(_read_part(place))  # so that fresh and resumed runs look alike
        self._hurry.wait(_PAUSE_SECONDS)

    def _take_up(self, manifest: Manifest) -> None:
        if places := _places(self.path):
            saved = Manifest.read(self.path)
            if differences := manifest.differences(saved):
                raise InputError(
                    f"{self.path} holds a different experiment: {'; '.join(differences[:3])}. "
                    "Choose another folder"
                )
            runs = max(manifest.experiment["runs"], saved.experiment["runs"])
            manifest = attrs.evolve(
                saved,
                experiment=saved.experiment | {"runs": runs},
                report=manifest.report or saved.report,
            )
        manifest.write(self.path)
        for draft in (
            *self.path.glob(f"{files.PARTIAL}*"),
            *self.path.glob(f"{_RUNS}/{files.PARTIAL}*"),
        ):
            files.remove(draft)
        for place in places:
            try:
                self.parts.append(_read_part(place))
            except InputError:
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


def _places(folder: Path) -> list[Path]:
    return sorted((folder / _RUNS).glob("[0-9]*-[0-9]*[0-9]"))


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


def _differences(where: str, now: Any, before: Any) -> Iterator[str]:
    if isinstance(now, dict) and isinstance(before, dict):
        for key in now | before:
            yield from _differences(f"{where}.{key}".lstrip("."), now.get(key), before.get(key))
    elif isinstance(now, list) and isinstance(before, list):
        if len(now) != len(before):
            yield f"the number of {where} was {len(before)}, now {len(now)}"
        for i, pair in enumerate(zip(now, before, strict=False)):
            yield from _differences(f"{where}[{i}]", *pair)
    elif json.dumps(now) != json.dumps(before):
        yield f"{where} was {before!r:.60}, now {now!r:.60}"
