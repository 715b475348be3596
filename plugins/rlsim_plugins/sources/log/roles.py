"""The roles of a log's columns, and what those with no role may be."""

import re
from collections.abc import Mapping
from typing import Any

from rlsim_plugins.sheets import roles
from rlsim_plugins.sheets.sheet import Sheet, plain_name

ROLES = (
    *("episode", "state", "reward", "order", "action", "next_state", "terminated", "truncated"),
    *("group", "probability", "target_probability", "rho", "weight"),
)
_ONLY_IF_NAMED = ("group", "weight")
"""Many logs have columns of these names that mean something else."""
_RLDS = {"terminated": "is_terminal", "truncated": "is_last"}
_ORDERS = "order|steps?|t|time|time_?step|time_?stamp|date|date_?time|turn|seq|sequence"
_PROPENSITIES = (
    "p|p_?score|propensity(_score)?"
    "|((action|behaviou?r|logging|logged)_?)?(prob|probs|probability|probabilities)"
)
UNITS = "(episode|session|user|customer|visitor|patient)"
_WEIGHTS = (
    "((sample|sampling|survey|case|row|episode|freq|frequency)_?)?(weight|wt|wgt|count|cnt)s?"
    "|n|freq|frequency|multiplicity|copies|repeats|occurrences"
    f"|((n|num|number_of)_)?({UNITS}|path)s|{UNITS}_(count|cnt)|total_({UNITS}|path)s|people|size"
)


class Roles(roles.Roles):
    def __init__(self, sheet: Sheet, given: Mapping[str, Any]) -> None:
        self.is_rlds = all(sheet.find(name) is not None for name in _RLDS.values())
        """It has the two flags of RLDS, whose last rows only name the final state."""
        named = dict(given) | {role: given[role] or False for role in _ONLY_IF_NAMED}
        for role, name in _RLDS.items() if self.is_rlds else ():
            if given[role] is None and sheet.find(role) is None:
                named[role] = name
        if given["episode"] == "episode" and sheet.find("episode") is None:
            named["episode"] = False  # the flags may part the episodes
        super().__init__(sheet, named, required=("state", "reward"))
        self.given = given
        used = set(self.used)
        self.spare = {
            position: plain_name(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
            for position, name in enumerate(sheet.names)
            if name and position not in used
        }
        """The plain names of the columns that have no role, by position."""
        flag = str(named["terminated"] or "terminated").lower()
        self.says_terminated = "terminat" in flag or (self.is_rlds and flag == _RLDS["terminated"])
        """A flag such as `done` may be set at cuts too. One called `terminated` is not."""
        self.maybe_order = self._maybe("order", _ORDERS)
        self.maybe_probability = self._maybe("probability", _PROPENSITIES)
        self.maybe_weight = self._maybe("weight", _WEIGHTS)

    def _maybe(self, role: str, pattern: str) -> list[int]:
        """The spare columns named like a role that the user has said nothing of."""
        if self.all(role) or self.given[role] is False:
            return []
        return [position for position, name in self.spare.items() if re.fullmatch(pattern, name)]
