"""The bar that shows how far slow work has come."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, unit: str, wanted: bool | None, done: int = 0) -> "tqdm[Any]":
    """By default it appears only on a terminal, and only once the work proves slow."""
    return tqdm(
        total=total,
        initial=done,
        unit=unit,
        disable=None if wanted is None else not wanted,
        delay=0 if wanted else 2,
        mininterval=0.1 if sys.stderr.isatty() else 10,
        bar_format="{l_bar}{bar}| {n:.0f}/{total} {unit} [{elapsed}<{remaining}]",
    )
