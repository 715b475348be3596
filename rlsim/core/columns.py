"""The names of columns and tables that rlsim keeps for itself."""

import itertools
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from rlsim.core.errors import InputError

OF_LEARNER = ("learner", "algorithm", "group")
"""What names a learner. Its parameters follow."""
OF_RUN = ("source", "run")
OF_LESSON = (*OF_RUN, "learner")
"""One learner on one run of one source."""
OF_CHECKPOINT = ("episode", "step", "diverged")
STUCK = "_stuck"
"""Marks the checkpoints that a controller never reached. Only the tables of such runs have it."""
PARTIAL = "_partial"
"""Marks the lessons of a loaded folder that some recorder was not played on."""
QUESTION = "_question"
"""Says whose the rows of a recorder's table are, until each question is a source of its own."""
OF_STATE = ("state", "seen_as", "value", "visits", "true_value")
OF_PROBE = ("true_value_se", "return")

IN_ANY_FRAME = (*OF_LEARNER, *OF_RUN, "runs")
NOT_METRICS = (*OF_LESSON, *OF_CHECKPOINT)
NOT_PARAMETERS = (*IN_ANY_FRAME, *OF_CHECKPOINT, *OF_STATE, "action", "rmse")

RUN_TABLES = ("metrics", "values")
"""Every run has these."""
TOTALS = "_totals"
"""The hidden table by which to know a run's stream, where its source has no data to digest."""
OWN_TABLES = (*RUN_TABLES, TOTALS, "summary", "comparison")


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def as_file_name(table: str) -> str:
    """Equal for the names that some disks cannot tell apart."""
    return unicodedata.normalize("NFKC", table).casefold()


def refuse_alike_as_files(tables: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in tables:
        if (other := seen.setdefault(as_file_name(name), name)) != name:
            raise InputError(
                f"the tables {other!r} and {name!r} would be one file on a disk that ignores "
                "case; rename one"
            )


def distinct_as_files(tables: Collection[str]) -> dict[str, str]:
    """Tables that never ran together may differ only by case. The later one gains a number."""
    stems, taken, seen = {}, set(map(as_file_name, tables)), set()
    for name in tables:
        free = (f"{name}_{n}" for n in itertools.count(2))
        free = (each for each in free if as_file_name(each) not in taken)
        stems[name] = next(free) if as_file_name(name) in seen else name
        taken.add(as_file_name(stems[name]))
        seen.add(as_file_name(name))
    return stems


def refuse_taken(column: object, taken: Collection[str], whose: str) -> None:
    """Refuse a plugin's column if it would hide another. rlsim's hidden ones start with _."""
    if not isinstance(column, str) or column.startswith("_"):
        raise InputError(f"{whose} the column {column!r}; a name must be text, with no _ in front")
    if column in taken:
        raise InputError(f"{whose} the column {column!r}, and that name is taken")
