import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sheets import policies
from rlsim_plugins.sheets.formats import Reading
from rlsim_plugins.sheets.roles import ColumnName, names
from rlsim_plugins.sources.log import episodes, ratios, roles


@attrs.define(slots=False, kw_only=True)
class Log(rlsim.RecordedSource):
    """Logged episodes, from a DataFrame or a CSV, TSV, Parquet, JSON Lines, xlsx or npz file."""

    example: ClassVar[Mapping[str, Any]] = {
        "data": {"episode": [1, 1, 2], "state": ["a", "b", "a"], "reward": [1, 2, 0]}
    }

    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    path: str | os.PathLike[str] | None = None

    episode: str | bool | Sequence[str] = "episode"
    """Where there is no such column, each episode runs from one end flag to the next."""
    state: str | Sequence[str] = "state"
    reward: str | float = "reward"
    """A column of numbers or flags, a test that pays 1 where it passes, or one number."""
    order: ColumnName | Sequence[str] = None
    action: ColumnName = None
    next_state: ColumnName | Sequence[str] = None
    terminated: ColumnName = None
    """A column of flags, or a test: "column=value" or "column!=value"."""
    truncated: ColumnName = None
    group: ColumnName | Sequence[str] = None
    """What is resampled and held out as one, such as a game. By default, the episode."""
    probability: ColumnName = None
    """The logged action's probability under the policy that took it."""
    target_probability: ColumnName = None
    rho: ColumnName = None
    weight: ColumnName = None
    """How many identical episodes each one stands for. It is never taken by default."""

    ends: Literal["terminated", "truncated", "next_state", "order"] | None = None
    """How an episode ends where there is no `terminated` column, or where both flags are set."""
    last_rows: Literal["step", "state", "state-if-cut"] | None = None
    """Whether an episode's last row is a step, or only names its final state as in RLDS."""
    reward_on: Literal["departure", "arrival"] = "departure"
    """Whether a row's reward is for leaving its state, or for reaching it."""
    autoreset: bool | None = None
    """Whether episodes open with a vector environment's false step from where another ended."""
    drop_unfinished: bool = False
    duplicates: Literal["drop", "keep"] | None = None
    """What to do with rows that tie in `order`, and are alike in every column that is used."""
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
    def notes(self) -> str:
        """How the rows and their endings were read, with counts."""
        return "\n".join(self.logged.recording.notes)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    def read(self) -> episodes.Logged:
        given = {role: getattr(self, role) for role in roles.ROLES}
        sheet = self._reading.open(self.data, self.path, names(given))
        options = episodes.Options(*(getattr(self, name) for name in episodes.Options._fields))
        return episodes.read(sheet, roles.Roles(sheet, given), options)

    def recording(self, task: rlsim.Task) -> rlsim.Recording:
        policy, behaviour = map(self._tabulated, (task.policy, task.behaviour))
        return ratios.under_policy(self.logged, policy, behaviour)

    @property
    def _reading(self) -> Reading:
        return Reading(self.encoding, self.decimal, self.case, self.sheet)

    def _tabulated(self, policy: Any) -> Any:
        if self.logged.recording.actions is None:
            return policy
        own = [*self.logged.names, self.probability or "probability"]
        return policies.read(policy, self.states, self.actions, own, self._reading)
