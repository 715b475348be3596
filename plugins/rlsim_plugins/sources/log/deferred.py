"""Doubts about a log that arise only under some discounts, or under a new policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sheets.doubts import Doubt, answer, refusal
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column, once_for_a_column


class Deferred(NamedTuple):
    discounts: Sequence[Doubt]
    chances: Sequence[Doubt]

    @classmethod
    def of(cls, view: ByEpisode, roles: Roles, is_step: Mask, goes_on: Mask) -> "Deferred":
        chances = []
        if roles.all("action") and roles.is_empty("probability"):
            columns = view.columns(roles.spare, lambda column: len(_shares(column)))
            chances = [x for x in columns if len(_shares(x)) and _are_chances(x.numbers[is_step])]
        discounts = _discounts(view, roles, goes_on, chances) if goes_on.any() else {}
        return cls(_about_discounts(roles, discounts), _about_chances(roles, chances))

    def refuse(self, task: rlsim.Task) -> None:
        gammas = [x.keywords.get("gamma", -1) for each in self.discounts for x in each.answers]
        asked = [] if np.isclose(gammas, task.gamma, rtol=1e-6).any() else [*self.discounts]
        if task.policy is not None and task.behaviour is None:
            asked += self.chances
        if asked:
            raise refusal(asked)


def _discounts(
    view: ByEpisode, roles: Roles, goes_on: Mask, chances: list[Column]
) -> dict[str, Floats]:
    """The distinct values of each column that may hold them. A test for an end may use it too."""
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


def _about_discounts(roles: Roles, discounts: dict[str, Floats]) -> list[Doubt]:
    answers = [
        answer("each step's; give this to estimate or run, and not to source", gamma=float(x[0]))
        for x in discounts.values()
        if len(x) == 1
    ]
    answers.append(answer("these are no discounts", ignore=roles.ignoring(list(discounts))))
    text = (
        f"{roles.sheet.origin}: {', '.join(map(repr, discounts))} may hold discounts, and rlsim "
        "takes one for all steps. If a step's is 0, end the episode there."
    )
    return [Doubt("discount", text, answers)] if discounts else []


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
