"""Questions about a log that arise only under some discounts, or under a new policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sheets.questions import Question, answer, refusal
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column, once_for_a_column


class Deferred(NamedTuple):
    discounts: Sequence[Question]
    gammas: Sequence[float]
    """The discounts that some column holds on every step, each of which answers that question."""
    chances: Sequence[Question]

    @classmethod
    def of(cls, view: ByEpisode, roles: Roles, is_step: Mask, goes_on: Mask) -> "Deferred":
        lacks_chances = bool(roles.all("action")) and roles.is_empty("probability")
        tested = roles.all("terminated") if "terminated" in roles.tests else []
        positions = [*roles.spare, *tested * (roles.options.ignore is not True)]

        def may_fit(column: Column) -> bool:
            shares = _shares(column)
            fits = len(shares) > 0 if lacks_chances else _are_discounts(shares, False)
            return fits or _is_of_rlds(column, roles)

        columns = [
            x
            for x in view.columns(positions * bool(lacks_chances or goes_on.any()), may_fit)
            if may_fit(x)
        ]
        chances = [x for x in columns if lacks_chances and _are_chances(x.numbers[is_step])]
        discounts = {
            x.name: values
            for x in columns
            if x.name not in roles.ignored
            and ((values := np.unique(x.numbers[goes_on])) < 1).any()
            and not np.isnan(values).any()
            and (_is_of_rlds(x, roles) or _are_discounts(values, x in chances))
        }
        gammas = [float(each[0]) for each in discounts.values() if len(each) == 1]
        origin = view.sheet.origin

        answers = [
            answer("each step's; give this to estimate or run, and not to source", gamma=g)
            for g in gammas
        ]
        ignored = answer("these are no discounts", ignore=roles.ignoring(list(discounts)))
        text = (
            f"{origin}: {', '.join(map(repr, discounts))} may hold discounts, and rlsim takes one "
            "for all steps. If a step's is 0, end the episode there."
        )
        of_discounts = [Question("discount", text, [*answers, ignored])] if discounts else []

        answers = [answer("they are the logged chances", probability=x.name) for x in chances]
        none = answer("the actions are only counted", probability=False)
        text = f"{origin}: a new policy needs the logged actions' chances, if a column holds them."
        of_chances = [Question("chances", text, [*answers, none])] if chances else []
        return cls(of_discounts, gammas, of_chances)

    def refuse(self, task: rlsim.Task) -> None:
        is_answered = any(np.isclose(gamma, task.gamma, rtol=1e-6) for gamma in self.gammas)
        needs_chances = task.policy is not None and task.behaviour is None
        if asked := [
            *(() if is_answered else self.discounts),
            *(self.chances if needs_chances else ()),
        ]:
            raise refusal(asked)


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
