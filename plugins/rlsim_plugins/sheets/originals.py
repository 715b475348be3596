"""A table as it stood when it was first read, for the columns that are wanted only later."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import attrs

import rlsim
from rlsim_plugins.sheets.containers import is_hidden
from rlsim_plugins.sheets.formats import FileOptions, reading
from rlsim_plugins.sheets.sheet import Sheet


@attrs.frozen(eq=False)
class Original:
    """A frame is kept, which costs nothing until it is edited. A file must stay as it was."""

    origin: str
    kept: Sheet | Path
    wanted: list[Any]
    stamp: list[Any]

    @classmethod
    def opened(
        cls, options: FileOptions, data: Any, path: Any, wanted: Iterable[Any]
    ) -> tuple[Sheet, Self]:
        file, wanted = None if path is None else Path(path).expanduser().absolute(), list(wanted)
        stamp = _stamp(file) if file else []  # first, to catch an edit during the reading
        sheet = options.open(data, path, wanted)
        return sheet, cls(sheet.origin, file or sheet.unread(), wanted, stamp)

    @contextlib.contextmanager
    def again(self, options: FileOptions) -> Iterator[Sheet]:
        if isinstance(self.kept, Sheet):
            yield self.kept.unread()
            return
        try:
            with reading(self.origin):
                yield attrs.evolve(options.open(None, self.kept, self.wanted), origin=self.origin)
        finally:  # any other fault may only come of the change
            if _stamp(self.kept) != self.stamp:
                raise rlsim.InputError(
                    f"{self.origin} has changed or moved since it was read, so its further columns "
                    "may no longer match; make the source again"
                )


def _stamp(path: Path) -> list[Any]:
    """The size and time of a file, or of each in a folder."""
    try:
        inside = (x for x in path.rglob("*") if x.is_file() and not is_hidden(x.relative_to(path)))
        stats = {file: file.stat() for file in (inside if path.is_dir() else [path])}
    except OSError:
        return []
    return sorted((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items())
