"""Which of a table's columns plays which role, by the names that the user gave."""

import contextlib
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.sheet import Sheet

ColumnName = str | bool | None
"""A column's name; None for the column of the parameter's own name, if any; False for none."""

_SEVERAL = ("episode", "state", "order", "next_state", "group", "environment")
_TESTED = ("terminated", "truncated", "reward")
_TEST = r"(.*?)(!=|==?)([^=]*)"


def names(given: Mapping[str, Any]) -> Iterator[str]:
    """Every column name that the header might hold."""
    for role, named in given.items():
        for name in map(str, _listed(role, named)):
            yield name
            if role in _TESTED and (test := re.fullmatch(_TEST, name)):
                yield test[1]


class Roles:
    def __init__(self, sheet: Sheet, given: Mapping[str, Any], required: Collection[str]) -> None:
        self.sheet, self.given = sheet, given
        self.tests: dict[str, tuple[str, bool]] = {}
        """For a role given as a test: the value, and whether a cell must equal it or differ."""
        self.each_step = _constant(sheet, given.get("reward"))
        """The reward, where it is given as one number."""
        self.positions: dict[str, list[int]] = {}
        missing = []
        for role, named in given.items():
            wanted = self._wanted(role, named)
            missing += [f"{name!r} for {role}" for name in wanted if sheet.find(name) is None]
            self.positions[role] = found = [at for at in map(sheet.find, wanted) if at is not None]
            if role in required and not (wanted or self._is_constant(role)):
                raise rlsim.InputError(f"{role} must name a column")
            if role != "state" and (longer := [at for at in found if at in sheet.sequels]):
                shorter = [x for at, x in enumerate(sheet.names) if x and at not in sheet.sequels]
                raise rlsim.InputError(
                    f"{sheet.origin}: {sheet.names[longer[0]]!r} has one more row than another "
                    f"array, {shorter[0]!r}; only the states may have one more"
                )
            if named is None and found:
                sheet.hints[found[0]] = f"if this column means something else, give {role}=False"
        if missing:
            raise sheet.lacks(", nor ".join(missing))

    def unused(self, ignore: Any) -> list[int]:
        """The named columns that have no role, and are not among those to `ignore`."""
        sheet = self.sheet
        self.ignored: list[Any] = [] if isinstance(ignore, bool) else np.ravel(ignore).tolist()
        declined = [role for role, named in self.given.items() if named is False]
        taken = {*self.used, *map(sheet.find, declined)}
        taken |= {sheet.require(name, "ignore") for name in self.ignored}
        spare = [at for at, name in enumerate(sheet.names) if name and at not in taken]
        return [] if ignore is True else spare

    def ignoring(self, more: list[str]) -> Any:
        """The value of `ignore` that leaves these columns out too."""
        names = [*self.ignored, *more]
        return names[0] if len(names) == 1 else names

    @property
    def used(self) -> list[int]:
        return [position for positions in self.positions.values() for position in positions]

    def all(self, role: str) -> list[int]:
        return self.positions[role]

    def one(self, role: str) -> int | None:
        return next(iter(self.positions[role]), None)

    def flags(self, role: str) -> Mask | None:
        """Each row's flag, or whether it passes the role's test."""
        if (position := self.one(role)) is None:
            return None
        if role in self.tests:
            codes, texts = cells.distinct(self.sheet[position])
            _refuse_misspelt(texts, self.tests[role][0], f"for {role} in {self.sheet.origin}")
            return cells.passing(texts, *self.tests[role])[codes]
        return cells.flags(self.sheet, position)

    @property
    def has_reward_cells(self) -> bool:
        return self.each_step is None and "reward" not in self.tests

    def rewards(self, needed: Mask | bool = True) -> Floats:
        """Each row's: from its cell, 1 if it passes the test, or the one number."""
        if self.each_step is not None:
            return np.full(len(self.sheet), self.each_step)
        if self.has_reward_cells:
            return cells.amounts(self.sheet, self.all("reward")[0], needed)
        passed = self.flags("reward")
        if passed is None or not passed.any():
            held = cells.distinct(self.sheet[self.all("reward")[0]])[1].head(10).tolist()
            raise rlsim.InputError(
                f"{self.sheet.origin}: no row passes the test {self.given['reward']!r}, since the "
                f"column holds {reprlib.repr(held)}; if nothing was ever paid, give reward=0"
            )
        return passed.astype(float)

    def refuse_unpassed(self, of_steps: Floats) -> None:
        """A test of the reward must pass on some step."""
        if "reward" in self.tests and not of_steps.any():
            raise rlsim.InputError(
                f"{self.sheet.origin}: the test {self.given['reward']!r} passes on no row that is "
                "a step; give reward_on='arrival' if it pays for reaching such a row"
            )

    def _is_constant(self, role: str) -> bool:
        return role == "reward" and self.each_step is not None

    def _wanted(self, role: str, named: Any) -> list[Any]:
        if self._is_constant(role) or (named is None and self.sheet.find(role) is None):
            return []
        test = re.fullmatch(_TEST, str(named))
        if role in _TESTED and test and self.sheet.find(named) is None:
            named, self.tests[role] = test[1], (test[3].strip(), test[2] != "!=")
        return _listed(role, named)


def _refuse_misspelt(texts: "pd.Series[str]", values: str, where: str) -> None:
    """One of several values may match no cell, unless it is nearly a cell that none matches."""
    if "|" in values:
        others = texts[~cells.passing(texts, values)].head(1000).tolist()
        for value in map(str.strip, values.split("|")):
            if not cells.passing(texts, value).any() and get_close_matches(
                value, others, cutoff=0.85
            ):
                raise rlsim.unknown("value", value, others, where=where)


def _constant(sheet: Sheet, reward: Any) -> float | None:
    """A number, or its text where no column has that name."""
    if isinstance(reward, bool) or (isinstance(reward, str) and sheet.find(reward) is not None):
        return None
    if isinstance(reward, int | float) and sheet.find(f"{reward:g}") is not None:
        raise rlsim.InputError(
            f"reward={reward:g} could be a number or a column; give '{reward:g}' for the column, "
            "or rename it"
        )
    with contextlib.suppress(TypeError, ValueError):
        return float(reward) if np.isfinite(float(reward)) else None
    return None


def _listed(role: str, named: Any) -> list[Any]:
    if named is False:
        return []
    if named is None or named is True:
        return [role]
    return list(named) if role in _SEVERAL and isinstance(named, list | tuple) else [named]
