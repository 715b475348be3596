"""The names of columns and tables that rlsim keeps for itself."""

import re
from collections.abc import Collection, Sequence

from rlsim.core.errors import InputError

OF_LEARNER = ("learner", "algorithm", "group")
"""What names a learner. Its parameters follow."""
OF_RUN = ("source", "run")
OF_CELL = (*OF_RUN, "learner")
"""One learner on one run of one source."""
OF_CHECKPOINT = ("episode", "step", "diverged")
OF_STATE = ("state", "seen_as", "value", "visits", "true_value")

IN_ANY_FRAME = (*OF_LEARNER, *OF_RUN, "runs")
NOT_METRICS = (*OF_CELL, *OF_CHECKPOINT)
NOT_PARAMETERS = (*IN_ANY_FRAME, *OF_CHECKPOINT, *OF_STATE, "action", "rmse")

RUN_TABLES = ("metrics", "values")
"""Every run has these."""
TOTALS = "_totals"
"""The hidden table by which to know a run's stream, where its source has no data to digest."""
OWN_TABLES = (*RUN_TABLES, TOTALS, "summary", "comparison")


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def unnumbered(name: str) -> str:
    """A metric's name without the number that it gains where a saved study has two of that name."""
    return re.sub(r"_\d+$", "", name)


def refuse_taken(column: object, taken: Collection[str], whose: str) -> None:
    """Refuse a plugin's column if it would hide another. rlsim's hidden ones start with _."""
    if not isinstance(column, str) or column.startswith("_"):
        raise InputError(f"{whose} the column {column!r}; a name must be text, with no _ in front")
    if column in taken:
        raise InputError(f"{whose} the column {column!r}, and that name is taken")
