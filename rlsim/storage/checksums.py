"""Checksums of files, and JSON files that carry their own."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

_KEY = "sha256"


def of(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(stored: Mapping[str, Any]) -> str:
    """JSON text with a line for each key. The last is a checksum of the others."""
    lines = _lines(stored)
    return "{\n" + ",\n".join([*lines, f'"{_KEY}": "{_of_lines(lines)}"']) + "\n}\n"


def unsealed(stored: Mapping[str, Any]) -> dict[str, Any]:
    """What was parsed from such text, without its checksum. Spacing and line ends do not count."""
    contents = {key: value for key, value in stored.items() if key != _KEY}
    if stored.get(_KEY) != _of_lines(_lines(contents)):
        raise ValueError("it does not match its checksum")
    return contents


def _lines(stored: Mapping[str, Any]) -> list[str]:
    return [
        f"{json.dumps(key)}: {json.dumps(value, default=_fields)}" for key, value in stored.items()
    ]


def _fields(instance: Any) -> dict[str, Any]:
    return attrs.asdict(instance, recurse=False)


def _of_lines(lines: list[str]) -> str:
    return of("\n".join(lines).encode())
