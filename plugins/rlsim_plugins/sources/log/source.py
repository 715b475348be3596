import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sheets.formats import open_sheet
from rlsim_plugins.sources.log import episodes, ratios, roles

Optional = str | bool | None
"""A column's name; None for the column of the parameter's own name, if any; False for none."""


@attrs.define(slots=False, kw_only=True)
class Log(rlsim.RecordedSource):
    """Logged episodes, from a DataFrame or a CSV, TSV, Parquet, JSON Lines or xlsx file."""

    example: ClassVar[Mapping[str, Any]] = {
        "data": {"episode": [1, 1, 2], "state": ["a", "b", "a"], "reward": [1, 2, 0]}
    }

    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    path: str | os.PathLike[str] | None = None

    episode: str | Sequence[str] = "episode"
    state: str | Sequence[str] = "state"
    reward: str = "reward"
    order: Optional | Sequence[str] = None
    action: Optional = None
    next_state: Optional | Sequence[str] = None
    terminated: Optional = None
    """A column of flags, or a test: "column=value" or "column!=value"."""
    truncated: Optional = None
    group: Optional | Sequence[str] = None
    """What is resampled and held out as one, such as a game. By default, the episode."""
    probability: Optional = None
    """The logged action's probability under the policy that took it."""
    target_probability: Optional = None
    rho: Optional = None
    weight: Optional = None
    """How many identical episodes each one stands for. It is never taken by default."""

    ends: Literal["terminated", "cut", "next_state"] | None = None
    """How an episode ends where there is no `terminated` column, or where both flags are set."""
    cut_rows: Literal["step", "state"] | None = None
    """Whether a cut episode's last row, without a next state, is a step or only names a state."""
    autoreset: bool | None = None
    """Whether episodes open with a vector environment's false step from where another ended."""
    drop_unfinished: bool = False
    case: Literal["merge", "keep"] | None = None
    """What to do with labels that differ only in case."""
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __attrs_post_init__(self) -> None:
        self.built(self.read)  # now, so that later edits to the frame or file cannot slip in

    @property
    def logged(self) -> episodes.Logged:
        logged: episodes.Logged = self.built(self.read)
        return logged

    @property
    def states(self) -> rlsim.States:
        """In the order of a policy's rows."""
        return self.logged.recording.states

    @property
    def actions(self) -> rlsim.Array:
        """In the order of a policy's columns."""
        actions = self.logged.recording.actions
        return np.zeros(1, int) if actions is None else actions

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    def read(self) -> episodes.Logged:
        given = {role: getattr(self, role) for role in roles.ROLES}
        sheet = open_sheet(self.data, self.path, roles.names(given), self.encoding, self.sheet)
        sheet.decimal, sheet.case = self.decimal, self.case
        options = episodes.Options(self.ends, self.cut_rows, self.autoreset, self.drop_unfinished)
        return episodes.read(sheet, roles.Roles(sheet, given), options)

    def recording(self, task: rlsim.Task) -> rlsim.Recording:
        return ratios.under_policy(self.logged, task)
