"""Which of a log's columns plays which role."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import rlsim
from rlsim_plugins.sheets.sheet import Sheet, plain_name

ROLES = (
    *("episode", "state", "reward", "order", "action", "next_state", "terminated", "truncated"),
    *("group", "probability", "target_probability", "rho", "weight"),
)
_SEVERAL = ("episode", "state", "order", "next_state", "group")
_ONLY_IF_NAMED = ("group", "weight")
"""Many logs have columns of these names that mean something else."""
_ORDERS = "order|steps?|t|time|time_?step|time_?stamp|date|date_?time|turn|seq|sequence"
_UNITS = "(episode|session|user|customer|visitor)"
_WEIGHTS = (
    "((sample|sampling|survey|case|row|episode|freq|frequency)_?)?(weight|wt|wgt|count|cnt)s?"
    "|n|freq|frequency|multiplicity|copies|repeats|occurrences"
    f"|((n|num|number_of)_)?{_UNITS}s|{_UNITS}_(count|cnt)"
)


def names(given: Mapping[str, Any]) -> Iterator[str]:
    """Every column name that the header might hold."""
    for role, named in given.items():
        yield from map(str, _listed(role, named))


class Roles:
    def __init__(self, sheet: Sheet, given: Mapping[str, Any]) -> None:
        self.given = given
        self.tests: dict[str, tuple[str, bool]] = {}
        """For a flag given as a test: the value, and whether a cell must equal it or differ."""
        self._positions: dict[str, list[int]] = {}
        for role, named in given.items():
            test = re.fullmatch(r"(.*?)(!=|==?)([^=]*)", str(named))
            if role in ("terminated", "truncated") and test and sheet.find(named) is None:
                named, self.tests[role] = test[1], (test[3].strip(), test[2] != "!=")
            absent = named is None and (role in _ONLY_IF_NAMED or sheet.find(role) is None)
            self._positions[role] = (
                [] if absent else [sheet.require(n, role) for n in _listed(role, named)]
            )
            if role in ROLES[:3] and not self._positions[role]:
                raise rlsim.InputError(f"{role} must name a column")
            if named is None and not absent:
                hint = f"if this column means something else, give {role}=False"
                sheet.hints[self._positions[role][0]] = hint
        used = set(self.used)
        self.spare = {
            position: plain_name(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
            for position, name in enumerate(sheet.names)
            if name and position not in used
        }
        """The plain names of the columns that have no role, by position."""
        self.says_terminated = "terminat" in str(given["terminated"] or "terminated").lower()
        """A flag such as `done` may be set at cuts too. One called `terminated` is not."""
        self.maybe_order = self._maybe("order", _ORDERS)
        self.maybe_weight = self._maybe("weight", _WEIGHTS)

    @property
    def used(self) -> list[int]:
        return [position for positions in self._positions.values() for position in positions]

    def all(self, role: str) -> list[int]:
        return self._positions[role]

    def one(self, role: str) -> int | None:
        return next(iter(self._positions[role]), None)

    def _maybe(self, role: str, pattern: str) -> list[int]:
        """The spare columns named like a role that the user has said nothing of."""
        if self.all(role) or self.given[role] is False:
            return []
        return [position for position, name in self.spare.items() if re.fullmatch(pattern, name)]


def _listed(role: str, named: Any) -> list[Any]:
    if named is False:
        return []
    if named is None or named is True:
        return [role]
    return list(named) if role in _SEVERAL and isinstance(named, list | tuple) else [named]
