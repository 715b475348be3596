"""Groups of the built-in sources' parameters, for editors and type checkers.

The plugins define them, and a test holds these equal to those.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

Column = str | bool | None
Columns = str | bool | Sequence[str] | None


class OfAModel(TypedDict, total=False):
    time_limit: Any
    start: Any


class OfAFile(TypedDict, total=False):
    case: Literal["merge", "keep"] | None
    decimal: Literal[".", ","] | None
    encoding: str
    sheet: str | None


class OfAModelInAFile(OfAModel, OfAFile):
    pass


class OfALog(OfAFile, total=False):
    episode: Columns
    state: str | Sequence[str]
    reward: str | float
    order: Columns
    action: Column
    next_state: Columns
    terminated: Column
    truncated: Column
    group: Columns
    environment: Columns
    probability: Column
    target_probability: Column
    rho: Column
    weight: Column
    ignore: str | bool | Sequence[str]
    ends: Literal["terminated", "truncated", "next_state", "order"] | None
    last_rows: Literal["step", "state", "state-if-cut"] | None
    reward_on: Literal["departure", "arrival"]
    autoreset: bool | None
    drop_unfinished: bool
    after_end: Literal["drop"] | None
    newest_first: bool | None
    duplicates: Literal["drop", "keep", "first", "last"] | None
    date_format: str | Literal[False] | None
    resample: bool
