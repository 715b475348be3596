"""Doubts about a log that arise only under some discounts, or under a new policy."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sheets.doubts import Doubt, answer, refusal
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column, once_for_a_column

_IN_A_QUESTION = (
    "each row's is its step's; give this to estimate or run, in place of any list of discounts, "
    "or put its gamma into your own questions"
)


class _Reading(NamedTuple):
    """A question that reads a column of discounts, as the user would type it."""

    column: str

    def __repr__(self) -> str:
        return f"rlsim.question(gamma={self.column!r})"


class Deferred(NamedTuple):
    origin: str
    ignored: list[Any]
    discounts: dict[str, Floats]
    """The distinct values of each column that may hold them."""
    chances: Sequence[Doubt]

    @classmethod
    def of(cls, view: ByEpisode, roles: Roles, is_step: Mask, goes_on: Mask) -> "Deferred":
        chances = []
        if roles.all("action") and roles.is_empty("probability"):
            columns = view.columns(roles.spare, lambda column: len(_shares(column)))
            chances = [x for x in columns if len(_shares(x)) and _are_chances(x.numbers[is_step])]
        discounts = _discounts(view, roles, goes_on, chances) if goes_on.any() else {}
        return cls(roles.sheet.origin, roles.ignored, discounts, _about_chances(roles, chances))

    @property
    def gammas(self) -> list[float]:
        """From the columns that hold one discount for all steps."""
        return [float(values[0]) for values in self.discounts.values() if len(values) == 1]

    def about_discounts(self, read: Collection[str] = ()) -> list[Doubt]:
        """The columns that questions `read` have a use, and so leave no doubt."""
        unused = {name: x for name, x in self.discounts.items() if name not in read}
        if not unused:
            return []
        answers = [
            answer("each step's; give this to estimate or run, and not to source", gamma=gamma)
            for gamma in self._replace(discounts=unused).gammas
        ]
        answers += [answer(_IN_A_QUESTION, questions=_Reading(x)) for x in unused]
        names = [*self.ignored, *unused]
        answers.append(answer("these are no discounts", ignore=names if names[1:] else names[0]))
        text = (
            f"{self.origin}: {', '.join(map(repr, unused))} may hold discounts. If a step's is 0 "
            "because nothing follows it, end the episode there."
        )
        return [Doubt("discount", text, answers)]

    def refuse(self, task: rlsim.Task, read: Collection[str]) -> None:
        is_given = np.isclose(self.gammas, task.gamma, rtol=1e-6).any()
        asked = [] if is_given else self.about_discounts(read)
        if task.policy is not None and task.behaviour is None:
            asked += self.chances
        if asked:
            raise refusal(asked)


def _discounts(
    view: ByEpisode, roles: Roles, goes_on: Mask, chances: list[Column]
) -> dict[str, Floats]:
    """A test for an end may use such a column too."""
    positions = list(roles.spare)
    if "terminated" in roles.tests and roles.options.ignore is not True:
        positions += roles.all("terminated")

    def may_fit(column: Column) -> bool:
        return _is_of_rlds(column, roles) or _are_discounts(_shares(column), False)

    found = {}
    for column in filter(may_fit, view.columns(positions, may_fit)):
        values = np.unique(column.numbers[goes_on])
        fits = _is_of_rlds(column, roles) or _are_discounts(values, column in chances)
        if fits and values[0] < 1 and values[-1] <= 1 and column.name not in roles.ignored:
            found[column.name] = values
    return found


def _about_chances(roles: Roles, columns: list[Column]) -> list[Doubt]:
    answers = [answer("they are the logged chances", probability=x.name) for x in columns]
    answers.append(answer("the actions are only counted", probability=False))
    text = f"{roles.sheet.origin}: an unused column may hold the logged actions' chances."
    return [Doubt("chances", text, answers)] if columns else []


@once_for_a_column
def _shares(column: Column) -> Floats:
    """Its distinct numbers between 0 and 1, if it has none outside."""
    number = column.numbers
    if ((number < 0) | (number > 1)).any():
        return np.empty(0)
    return np.unique(number[(number > 0) & (number < 1)])


def _is_of_rlds(column: Column, roles: Roles) -> bool:
    return roles.is_last is not None and plain_name(column.name) == "discount"


def _are_chances(number: Floats) -> bool:
    """A few may be missing, which the user must then mend."""
    return bool(np.mean(number > 0) > 0.9 and (number < 1).any())


def _are_discounts(values: Floats, may_be_chances: bool) -> bool:
    """From its distinct values. A score from 0 to 1 has many, and low ones."""
    values = values[(values > 0) & (values < 1)]
    if may_be_chances:  # unless all are one number that is no even split
        return len(values) == 1 and abs(values[0] - 1 / max(round(1 / values[0]), 2)) > 0.005
    return len(values) > 0 and (len(values) <= FEW or values[0] >= 0.5)
