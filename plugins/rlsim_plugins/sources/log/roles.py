"""The roles of a log's columns, by their own names or those of a published layout."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rlsim_plugins.sheets import roles
from rlsim_plugins.sheets.sheet import Sheet
from rlsim_plugins.sources.log.options import ROLES, Options

_ONLY_IF_NAMED = ("group", "weight", "environment")
"""Many logs have columns of these names that mean something else."""
_RLDS = {"terminated": "is_terminal", "truncated": "is_last"}
_D4RL = {"terminated": "terminals", "truncated": "timeouts"}
_MINARI = {"terminated": "terminations", "truncated": "truncations"}
_ARRAYS = {
    "state": "observations",
    "action": "actions",
    "reward": "rewards",
    "next_state": "next_observations",
}
"""What D4RL and Minari call the other columns."""


def expected(options: Options) -> Iterator[str]:
    """Every column name that the header might hold."""
    yield from roles.names({role: getattr(options, role) for role in ROLES})
    for layout in (_ARRAYS, _D4RL, _MINARI, _RLDS):
        yield from layout.values()


class Roles(roles.Roles):
    def __init__(self, sheet: Sheet, declared: Options, answers: Mapping[str, Any]) -> None:
        """`answers` are on trial, beside what the user has `declared`."""
        self.options = options = declared.answering(answers)
        self.is_ordered_by_the_user = "order" not in answers
        sheet = options.applied_to(sheet)
        self.is_last = sheet.find("is_last")
        """RLDS's flag on the rows that only name a final state."""
        self.is_rlds = self.is_last is not None and sheet.find("is_terminal") is not None
        named: dict[str, Any] = {role: getattr(options, role) for role in ROLES}
        left_out = [r for r in ROLES if named[r] in (None, r) and sheet.find(r) is None]
        for layout in self._layouts(sheet, "state" in left_out):
            present = {role: name for role, name in layout.items() if sheet.find(name) is not None}
            named |= {role: name for role, name in present.items() if role in left_out}
        named |= {role: named[role] or False for role in _ONLY_IF_NAMED}
        if "episode" in left_out:
            named["episode"] = False  # the flags may part the episodes
        super().__init__(sheet, named, required=("state", "reward"))
        has_sequels = all(position in sheet.sequels for position in self.all("state"))
        if has_sequels and named["next_state"] is None and not self.all("next_state"):
            self.positions["next_state"] = [sheet.sequels[at] for at in self.all("state")]
        self.given = named | {role: getattr(options, role) for role in _ONLY_IF_NAMED}
        self.spare = [at for at in self.unused(options.ignore) if at != self.is_last]
        """The columns to ask about, if their shape fits an empty role."""
        self.says_terminated = any(
            sheet.find(name) in self.all("terminated")
            for name in ("terminated", _RLDS["terminated"], _MINARI["terminated"])
        )
        """A flag of another name, such as `done`, may be set at cuts too."""

    def is_empty(self, role: str) -> bool:
        """Whether no column plays it, and the user has not said that none does."""
        return not self.all(role) and getattr(self.options, role) is not False

    @property
    def may_pay_durations(self) -> bool:
        """A table of survival says in one row how long each subject lasted, and if it ended."""
        if self.all("action"):
            return False
        reward = self.rewards(needed=False)
        return bool(
            (reward >= 0).all() and np.mean(reward > 0) > 0.75 and len(set(reward[:1000])) > 4
        )

    def _layouts(self, sheet: Sheet, lacks_state: bool) -> list[dict[str, str]]:
        if self.is_rlds:
            return [_RLDS | {"state": "observation"}]
        if sheet.find(_ARRAYS["state"]) is None:
            return []
        return [_D4RL, _MINARI, _ARRAYS] if lacks_state else [_D4RL, _MINARI]
