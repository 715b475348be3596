"""The formats that rlsim writes, and writes that either happen whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlsim.core.errors import InputError

TABLE_FORMATS = ("csv", "parquet", "jsonl", "xlsx", "md", "tex")
FORMAT_ALIASES = {"markdown": "md", "latex": "tex", "excel": "xlsx"}
PICTURE_FORMATS = ("png", "svg", "pdf")
PARTIAL = ".partial-"


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, which takes `path`'s place once on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def refuse_existing(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(
                f"{path} exists; choose another place, or give overwrite=True or --overwrite"
            )


def is_path(given: object) -> bool:
    """Whether it is a path, or text with a dot, as a file's name has and a plain name has not."""
    return isinstance(given, os.PathLike) or (isinstance(given, str) and "." in given)
