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
    """With no such column, each episode runs up to the next `terminated` or `truncated` flag, and
    any rows after the last flag are a cut episode.
    """
    state: str | Sequence[str] = option("state", "The column(s) naming the state.")
    reward: str | float = option(
        "reward", 'What the row pays: a column, "column=value", or a number.'
    )
    """A test pays 1 where it passes, and so does a true flag. A number is paid at every step."""
    order: ColumnName | Sequence[str] = option(None, "The column(s) of numbers or times.")
    """They sort each episode's rows. Dates and periods such as `Nov 2024`, `2022Q3`, `2024-W05` and
    `wave 3` work too. Months and quarters need their year, as in `["year", "month"]`. With no such
    column, or with `False`, rows are taken as they stand.
    """
    action: ColumnName = option(None, "The action taken.")
    next_state: ColumnName | Sequence[str] = option(None, "The column(s) naming the next state.")
    """It is ignored where a row terminates."""
    terminated: ColumnName = option(None, 'Flags that an episode finished, or "column=value".')
    """Set the flag on an episode's last row, or on all its rows. Episodes without it are cut."""
    truncated: ColumnName = option(None, "Flags that an episode was cut, or such a test.")
    """If there is no `terminated` column, the episodes without this flag terminate."""
    group: ColumnName | Sequence[str] = option(
        None, "Episodes that belong together, such as a game's."
    )
    """A group is resampled and held out as one."""
    environment: ColumnName | Sequence[str] = option(None, "Which of several streams a row is of.")
    """Episodes are then numbered, or split by their flags, within each stream."""
    probability: ColumnName = option(None, "Off-policy: the logged action's probability.")
    """With a `policy` to evaluate, it gives the importance ratio ρ."""
    target_probability: ColumnName = option(None, "Off-policy: its probability under the target.")
    rho: ColumnName = option(None, "Off-policy: the ratio of the two, in their place.")
    weight: ColumnName = option(None, "How many identical episodes each one stands for.")
    """It is a whole number, the same on all of an episode's rows. The episode is copied that many
    times, and each copy is its own group unless you give `group`. The copies must fit the limit on
    rows, and need 400 bytes of free memory a step.
    """


ROLES = tuple(attrs.fields_dict(Columns))


@attrs.define(slots=False, kw_only=True)
class Options(FileOptions, Columns):
    ignore: str | bool | Sequence[str] = option((), "Unused columns not to ask about, or True.")
    """Give one name or a list. `True` means all."""
    ends: Literal["terminated", "truncated", "next_state", "order"] | None = option(
        None, "How episodes end where no flag says, or where both are set."
    )
    """With no `terminated` column, the choices are:

    - "terminated" or "truncated": every episode ends in that way.
    - "next_state": an episode terminates if its last `next_state` is a state that is never left. If
      that cell is blank or any other state, the episode is cut.
    - "order": episodes that reach the log's latest `order` are cut, and the rest terminate. Add
      `last_rows="state-if-cut"` if the latest rows cannot yet show who left, and otherwise
      `last_rows="step"`.

    With both flag columns, "terminated" or "truncated" says which wins where both are set.
    """
    last_rows: Literal["step", "state", "state-if-cut"] | None = option(
        None, "Whether an episode's last row is a step, or only names its final state."
    )
    """By default a last row is a step, with two exceptions: a row with no action and no reward, and
    a cut episode's row with no reward and no `next_state`.

    - "step": last rows are steps, even if they pay 0.
    - "state": last rows only name the final state. Their rewards are unused, and may be blank.
    - "state-if-cut": like "state", but only for cut episodes with no `next_state`.

    Where last rows only name a state, episodes of one row are left out, and a state that is seen
    only at termination has no value.
    """
    reward_on: Literal["departure", "arrival"] = option(
        "departure", "Whether a row's reward is for leaving its state or for reaching it."
    )
    """With "arrival", each step gets the next row's reward. The first row's reward is not counted,
    and the last row only names the final state. A row's `action` is still the action taken from its
    state.
    """
    autoreset: bool | None = option(
        None, "Whether episodes open with a vector environment's false step."
    )
    """Gymnasium's vector environments open each later episode with a step that only resets. `True`
    drops those steps, and `False` says that they are real. With no `next_state`, the log must begin
    with each environment's true start. If yours reset within the step, give `next_state=False`,
    since a cut's next state is then really the next start.
    """
    drop_unfinished: bool = option(False, "Leave out cut episodes, which favours short ones.")
    after_end: Literal["drop"] | None = option(None, "What to do with rows after an end.")
    """"drop" leaves them out, for logs in which the flag stays set after the end."""
    newest_first: bool | None = option(None, "Whether the rows stand in reverse.")
    """Use it where no column can sort them. It also reverses rows that tie."""
    duplicates: Literal["drop", "keep", "first", "last"] | None = option(
        None, "What to do with rows that tie in order."
    )
    """Such rows are refused until you choose:

    - "keep": each is a step, in the order in which they stand.
    - "drop": they are copies, so one is kept. They must agree in every column that is used.
    - "first" or "last": they are versions of one row, and the first or last in the file is right.
    """
    date_format: str | Literal[False] | None = option(
        None, "How the order is spelt, such as %d/%m/%Y, or False for plain numbers."
    )
    """You need it only if two readings, as of `01/02/2024`, would sort the rows differently."""
