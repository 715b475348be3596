"""A results folder that is being written: its lock, and the parts that join it."""

import collections
import contextlib
import functools
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import attrs
import filelock

from rlsim.core import files
from rlsim.core.errors import InputError
from rlsim.core.signals import ctrl_c_deferred
from rlsim.engine.origins import schema_of
from rlsim.storage import manifest as manifests
from rlsim.storage import parquet, part_folders
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.manifest import Manifest
from rlsim.storage.part_folders import Unusable
from rlsim.storage.parts import Job, Part
from rlsim.storage.saver import Saver

_LOCK = ".lock"


class Folder:
    """Use it only while it is `locked`. Nothing in it changes before `begin`."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, filelock.FileLock(path / _LOCK, blocking=False)
        self.manifest: Manifest | None = None
        self.is_format_1, self._serial = False, 0
        self.contents: dict[Path, SavedPart] = {}
        """Of every part, without its tables."""
        self.parts: list[SavedPart] = []
        """Those that were checked or added, oldest first."""
        self._checked: dict[Path, SavedPart | None] = {}
        self._faults: dict[Path, str] = {}
        self._saver: Saver | None = None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """A new or empty folder, or one of results. Anything else is left untouched."""
        try:
            with _explained(self.path), ctrl_c_deferred():
                _refuse_foreign(self.path)
                self.path.mkdir(parents=True, exist_ok=True)
                self._lock.acquire()
            self._list_parts()
            yield
        finally:
            self.release()

    @ctrl_c_deferred()
    def release(self) -> None:
        """Save what was added, and give up the lock. It may be called again."""
        try:
            self.flush()
        finally:
            self._lock.release(force=True)

    def check(self, selection: Selection) -> None:
        """Check the parts that have a learner and a source of the selection, into `parts`."""
        wanted = {
            place: saved
            for place, saved in self.contents.items()
            if any(source in selection.source_places for source, _ in saved.part.jobs)
            and any(learner in selection.learner_places for learner in saved.learners)
        }
        self._check(wanted)
        self.parts = [saved for place in wanted if (saved := self._checked[place])]

    def job_at(self, place: Path, job: Job) -> SavedPart | None:
        """One job of a part, with its tables, or None if the part is damaged."""
        self._check({place: self.contents[place]})
        saved = self._checked[place]
        return saved and saved.read([job])

    def begin(self, manifest: Manifest) -> None:
        """Say what the parts to come are of, and clear away what is half written or unusable."""
        with _explained(self.path):
            for place, fault in self._faults.items():
                aside = place.rename(place.with_name(f".unused-{time.time_ns()}-{place.name}"))
                logging.getLogger("rlsim").warning("rlsim: %s is set aside, as it %s", aside, fault)
            manifest = attrs.evolve(manifest, older_parts=self._older_parts())
            manifest.write(self.path)
            for draft in (
                *self.path.glob(f"{files.PARTIAL}*"),
                *self.path.glob(f"{part_folders.RUNS}/{files.PARTIAL}*"),
            ):
                files.remove(draft)
        self._saver = Saver(functools.partial(self._save, manifest))

    def add(self, saved: SavedPart) -> None:
        assert self._saver is not None
        self._saver.add(saved)

    def flush(self) -> None:
        """Wait until all that was added is on disk."""
        if self._saver:
            self._saver.close()

    def _list_parts(self) -> None:
        if not (found := part_folders.listed(self.path)):
            return
        self.manifest, self._serial = Manifest.read(self.path), part_folders.serial_of(found[-1])
        self.is_format_1 = not self._serial
        for place in found:
            try:
                self.contents[place] = part_folders.contents(place, self.manifest)
            except Unusable as unusable:
                self._faults[place] = unusable.fault

    def _older_parts(self) -> dict[str, dict[str, str]]:
        if self.manifest and self.manifest.older_parts is not None:
            return self.manifest.older_parts
        return {
            place.name: part_folders.checksums_of(place, saved)
            for place, saved in self.contents.items()
            if saved.checksums is None and place not in self._faults
        }

    def _check(self, contents: dict[Path, SavedPart]) -> None:
        new = {place: saved for place, saved in contents.items() if place not in self._checked}
        for place, saved in part_folders.all_checked(new).items():
            if isinstance(saved, Unusable):
                self._checked[place], self._faults[place] = None, saved.fault
            else:
                self._checked[place] = saved

    def _save(self, manifest: Manifest, unsaved: list[SavedPart]) -> None:
        alike = collections.defaultdict(list)  # a join of others would change their types
        for saved in unsaved:
            schemas = [(name, schema_of(table)) for name, table in saved.part.tables.items()]
            alike[saved.learners, *schemas, *saved.part.origins].append(saved)
        for waiting in alike.values():
            saved = attrs.evolve(waiting[0], part=Part.join([each.part for each in waiting]))
            self._serial += 1
            with _explained(self.path):
                self.parts.append(part_folders.write(saved, manifest, self.path, self._serial))


def as_saved(part: Part) -> Part:
    """The part as it would come back from a folder, where some labels turn into text."""
    tables = {}
    for name, table in part.tables.items():
        labels = {column: cells for column, cells in table.items() if cells.dtype == object}
        if labels:
            labels = parquet.decoded(parquet.opened(parquet.encoded(labels)).read())
        tables[name] = table | labels
    return attrs.evolve(part, tables=tables)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise InputError(f"another process is writing to {path}") from None
    except (OSError, NotImplementedError) as error:  # the second is filelock's, where flock is not
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot save in {path}: {cause}. The runs that it holds are kept; mend that or move "
            "the folder to another disk, and run the experiment again with it as out"
        ) from error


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
