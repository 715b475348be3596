"""A results folder that is being written: its lock, and the parts that join it."""

import collections
import contextlib
import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import attrs
import filelock

from rlsim.core import files
from rlsim.core.errors import InputError
from rlsim.engine.origins import schema_of
from rlsim.storage import manifest as manifests
from rlsim.storage import part_folders
from rlsim.storage.cells import SavedPart, Selection
from rlsim.storage.manifest import Manifest
from rlsim.storage.parts import Part

_LOCK = ".lock"
_PAUSE_SECONDS = 0.25
"""Between saves. The runs that finish meanwhile are saved together."""


class Folder:
    """This process alone is writing it. Nothing in it changes before `begin`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        found = part_folders.listed(path)
        self.manifest = Manifest.read(path) if found else None
        self.is_format_1 = bool(found) and not part_folders.serial_of(found[-1])
        self.contents: dict[Path, SavedPart] = {}
        """Of every part, without its tables."""
        self.parts: list[SavedPart] = []
        """Those that were read or added, oldest first."""
        self._filled: dict[Path, SavedPart | None] = {}
        self._damaged: list[Path] = []
        for place in found:
            assert self.manifest is not None
            try:
                self.contents[place] = part_folders.checked_contents(place, self.manifest)
            except part_folders.Damaged:
                self._damaged.append(place)
        self._serial = part_folders.serial_of(found[-1]) if found else 0
        self._unsaved: collections.deque[SavedPart] = collections.deque()
        # Saving has a thread of its own, so neither a slow run nor Ctrl-C can hold it up.
        self._writer = ThreadPoolExecutor(1)
        self._saves: collections.deque[Future[None]] = collections.deque()
        self._hurry = threading.Event()

    @classmethod
    @contextlib.contextmanager
    def locked(cls, path: Path) -> Iterator[Self]:
        """A new or empty folder, or one of results. Anything else is left untouched."""
        _refuse_foreign(path)
        path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(filelock.FileLock(path / _LOCK, blocking=False))
            except filelock.Timeout:
                raise InputError(f"another process is writing to {path}") from None
            folder = cls(path)
            held.callback(folder.close)  # after Ctrl-C or a failure too
            yield folder

    def read(self, selection: Selection) -> None:
        """Read the parts that have a learner and a source of the selection, into `parts`."""
        wanted = {
            place: saved
            for place, saved in self.contents.items()
            if any(source in selection.source_places for source, _ in saved.part.jobs)
            and any(learner in selection.learner_places for learner in saved.learners)
        }
        self._fill({place: saved for place, saved in wanted.items() if place not in self._filled})
        self.parts = [saved for place in wanted if (saved := self._filled[place])]

    def part_at(self, place: Path) -> SavedPart | None:
        """With its tables, or None if they are damaged."""
        if place not in self._filled:
            self._fill({place: self.contents[place]})
        return self._filled[place]

    def begin(self, manifest: Manifest) -> None:
        """Say what the parts to come are of, and clear away what is half written or damaged."""
        manifest.write(self.path)
        for draft in (
            *self.path.glob(f"{files.PARTIAL}*"),
            *self.path.glob(f"{part_folders.RUNS}/{files.PARTIAL}*"),
        ):
            files.remove(draft)
        for place in self._damaged:
            aside = place.rename(place.with_name(f".damaged-{time.time_ns()}-{place.name}"))
            logging.getLogger("rlsim").warning("rlsim: redoing the damaged runs in %s", aside)

    def add(self, saved: SavedPart) -> None:
        self._unsaved.append(saved)
        self._saves.append(self._writer.submit(self._save))
        while self._saves and self._saves[0].done():
            self._saves.popleft().result()

    def close(self) -> None:
        """Wait until all that was added is on disk."""
        self._hurry.set()
        self._writer.shutdown()
        while self._saves:
            self._saves.popleft().result()

    def _fill(self, contents: dict[Path, SavedPart]) -> None:
        for place, saved in part_folders.all_filled(contents).items():
            self._filled[place] = None if isinstance(saved, part_folders.Damaged) else saved
            if self._filled[place] is None:
                self._damaged.append(place)

    def _save(self) -> None:
        alike = collections.defaultdict(list)  # a join of others would change their types
        for _ in range(len(self._unsaved)):
            saved = self._unsaved.popleft()
            schemas = [(name, schema_of(table)) for name, table in saved.part.tables.items()]
            alike[saved.learners, *schemas, *saved.part.origins].append(saved)
        for waiting in alike.values():
            saved = attrs.evolve(waiting[0], part=Part.join([each.part for each in waiting]))
            self._serial += 1
            name = "{:04}-{:06}-{}".format(*saved.part.jobs[0], self._serial)
            with files.atomic(self.path / part_folders.RUNS / name) as draft:
                part_folders.write(saved, draft)
            # Read back, so that fresh and resumed runs look alike.
            self.parts.append(part_folders.filled(self.path / part_folders.RUNS / name, saved))
        if alike:
            self._hurry.wait(_PAUSE_SECONDS)


def as_saved(part: Part) -> Part:
    """The part as it would come back from a folder, where some labels turn into text."""
    if not any(column.dtype == object for t in part.tables.values() for column in t.values()):
        return part
    with tempfile.TemporaryDirectory(prefix="rlsim-") as folder:
        saved = SavedPart(part, (), ())
        part_folders.write(saved, Path(folder, "part"))
        return part_folders.filled(Path(folder, "part"), saved).part


def _refuse_foreign(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, not a folder")
    if (path / manifests.FILE).exists():
        Manifest.read(path)
    elif part_folders.listed(path):
        raise InputError(
            f"{path} has lost its {manifests.FILE}; restore it, or choose another folder"
        )
    elif path.exists() and any(not each.name.startswith(".") for each in path.iterdir()):
        raise InputError(f"{path} holds other files; choose a new or empty folder")
