"""Which of a log's columns plays which role."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import rlsim
from rlsim_plugins.sheets.sheet import Sheet, plain_name

ROLES = (
    *("episode", "state", "reward", "order", "action", "next_state", "terminated", "truncated"),
    *("group", "probability", "target_probability", "rho"),
)
_SEVERAL = ("episode", "state", "next_state", "group")
_LOOKALIKES = {
    "terminated": "done dones terminal terminals termination terminations end ended finished over "
    "last final episode_end end_of_episode episode_done game_over",
    "truncated": "truncation truncations timeout timeouts timed_out cut censored",
    "order": "step steps t time timestep time_step timestamp date datetime turn seq sequence",
}


def names(given: Mapping[str, Any]) -> Iterator[str]:
    """Every column name that the header might hold."""
    for role, named in given.items():
        yield from map(str, _listed(role, named))


class Roles:
    def __init__(self, sheet: Sheet, given: Mapping[str, Any]) -> None:
        self._positions: dict[str, list[int]] = {}
        self.equal_to: dict[str, str] = {}
        for role, named in given.items():
            if (
                role in ("terminated", "truncated")
                and "=" in str(named)
                and sheet.find(named) is None
            ):
                named, _, value = named.rpartition("=")
                self.equal_to[role] = value.strip()
            # Many logs have a column "group" that means something else.
            absent = named is None and (role == "group" or sheet.find(role) is None)
            self._positions[role] = (
                [] if absent else [sheet.require(n, role) for n in _listed(role, named)]
            )
            if role in ROLES[:3] and not self._positions[role]:
                raise rlsim.InputError(f"{role} must name a column")
        used = set(self.used)
        spare = {
            role: [
                position
                for position, name in enumerate(sheet.names)
                if plain_name(name).removeprefix("is_") in (role, *lookalikes.split())
                and position not in used
                and given[role] is not False
            ]
            for role, lookalikes in _LOOKALIKES.items()
        }
        self.maybe_order = [] if self.all("order") else spare.pop("order")
        for role in ("terminated", "truncated"):
            for name in (sheet.names[position] for position in spare[role]):
                if not self.all("terminated") and not self.all(role):
                    raise rlsim.InputError(
                        f"{sheet.origin}: the column {name!r} may say how episodes end; "
                        f"give {role}={name!r}, or {role}=False if it does not"
                    )
                logging.getLogger("rlsim").warning(
                    "rlsim: %s: the column %r is not used to end episodes", sheet.origin, name
                )

    @property
    def used(self) -> list[int]:
        return [position for positions in self._positions.values() for position in positions]

    def all(self, role: str) -> list[int]:
        return self._positions[role]

    def one(self, role: str) -> int | None:
        return next(iter(self._positions[role]), None)


def _listed(role: str, named: Any) -> list[Any]:
    if named is False:
        return []
    if named is None or named is True:
        return [role]
    return list(named) if role in _SEVERAL and isinstance(named, list | tuple) else [named]
