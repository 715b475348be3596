"""All that a user can declare about a log. `rlsim estimate` makes a flag of each."""

from collections.abc import Sequence
from typing import Literal

import attrs

from rlsim_plugins.sheets.formats import FileOptions, option
from rlsim_plugins.sheets.roles import ColumnName


@attrs.define(slots=False, kw_only=True)
class Columns:
    """Which column plays each role."""

    episode: str | bool | Sequence[str] = option("episode", "The column(s) naming the episode.")
    state: str | Sequence[str] = option("state", "The column(s) naming the state.")
    reward: str | float = option(
        "reward", 'The reward for leaving that state: a column, "column=value", or a number.'
    )
    order: ColumnName | Sequence[str] = option(None, "The column(s) of numbers or times.")
    action: ColumnName = option(None, "The action taken.")
    next_state: ColumnName | Sequence[str] = option(None, "The column(s) naming the next state.")
    terminated: ColumnName = option(None, 'Flags that an episode finished, or "column=value".')
    truncated: ColumnName = option(None, "Flags that an episode was cut, or such a test.")
    group: ColumnName | Sequence[str] = option(None, "Resample these, such as games, as one.")
    environment: ColumnName | Sequence[str] = option(None, "Which of several streams a row is of.")
    probability: ColumnName = option(None, "Off-policy: the logged action's probability.")
    target_probability: ColumnName = option(None, "Off-policy: its probability under the target.")
    rho: ColumnName = option(None, "Off-policy: the ratio of the two, in their place.")
    weight: ColumnName = option(None, "How many identical episodes each one stands for.")


ROLES = tuple(attrs.fields_dict(Columns))


@attrs.define(slots=False, kw_only=True)
class Options(FileOptions, Columns):
    ignore: str | bool | Sequence[str] = option((), "Unused columns not to ask about, or True.")
    ends: Literal["terminated", "truncated", "next_state", "order"] | None = option(
        None, "How episodes end where no flag says, or where both are set."
    )
    last_rows: Literal["step", "state", "state-if-cut"] | None = option(
        None, "Whether an episode's last row is a step, or only names its final state."
    )
    reward_on: Literal["departure", "arrival"] = option(
        "departure", "Whether a row's reward is for leaving its state or for reaching it."
    )
    autoreset: bool | None = option(
        None, "Whether episodes open with a vector environment's false step."
    )
    drop_unfinished: bool = option(False, "Leave out cut episodes, which favours short ones.")
    after_end: Literal["drop"] | None = option(None, "For rows that follow a terminated one.")
    newest_first: bool | None = option(None, "Whether the rows stand in reverse.")
    duplicates: Literal["drop", "keep", "first", "last"] | None = option(
        None, "What to do with rows that tie in order."
    )
    date_format: str | Literal[False] | None = option(
        None, "Of the order, such as %d/%m/%Y, or False for plain numbers."
    )
