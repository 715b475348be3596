import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sheets import policies
from rlsim_plugins.sheets.formats import reading
from rlsim_plugins.sheets.questions import Survey
from rlsim_plugins.sources.log import episodes, ratios, roles
from rlsim_plugins.sources.log.options import Options


@attrs.define(slots=False, kw_only=True)
class Log(rlsim.RecordedSource, Options):
    """Logged episodes, from a DataFrame or a CSV, TSV, Parquet, JSON Lines, xlsx or npz file."""

    example: ClassVar[Mapping[str, Any]] = {
        "data": {"episode": [1, 1, 2], "state": ["a", "b", "b"], "reward": [1, 2, 0]}
    }

    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    path: str | os.PathLike[str] | None = None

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
        sheet = self.open(self.data, self.path, roles.expected(self))
        survey = Survey(
            lambda answers: episodes.read(roles.Roles(sheet, self, answers)), lambda: sheet.size
        )
        with reading(sheet.origin):
            logged, copies = survey.settled(
                lambda found: [*found[0].deferred.discounts, *found[0].deferred.chances]
            )
        if not self.weight:
            return logged
        return logged._replace(recording=logged.recording.repeated(copies, apart=not self.group))

    def recording(self, task: rlsim.Task) -> rlsim.Recording:
        self.logged.deferred.refuse(task)
        policy, behaviour = map(self._tabulated, (task.policy, task.behaviour))
        return ratios.under_policy(self.logged.recording, policy, behaviour)

    def _tabulated(self, policy: Any) -> Any:
        if self.logged.recording.actions is None:
            return policy
        own = [*self.logged.names, self.probability or "probability"]
        return policies.read(policy, self.states, self.actions, own, self)
