"""Questions about a log that arise only under some discounts, or under a new policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sheets.questions import Question, answer, refusal
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column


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
        columns = view.columns(
            positions if lacks_chances or goes_on.any() else [], _may_hold_shares
        )
        columns = list(filter(_may_hold_shares, columns))
        chances = [x for x in columns if lacks_chances and _are_chances(x.numbers[is_step])]
        discounts = {
            x.name: np.unique(x.numbers[goes_on])
            for x in columns
            if x.name not in roles.ignored
            and _are_discounts(x.numbers[goes_on], x in chances, _is_of_rlds(x, roles))
        }
        gammas = [float(each[0]) for each in discounts.values() if len(each) == 1]
        origin = view.sheet.origin

        answers = [answer("as every step's; it is no option of the log", gamma=g) for g in gammas]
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


def _may_hold_shares(column: Column) -> bool:
    """Last rows may have none."""
    number = column.numbers
    return bool(
        (((number >= 0) & (number <= 1)) | (np.isnan(number) & column.last)).all()
        and not np.isnan(number).all()
    )


def _is_of_rlds(column: Column, roles: Roles) -> bool:
    return roles.is_last is not None and plain_name(column.name) == "discount"


def _are_chances(number: Floats) -> bool:
    return bool(((number > 0) & (number <= 1)).all() and (number < 1).any())


def _are_discounts(number: Floats, may_be_chances: bool, is_named: bool) -> bool:
    """A score from 0 to 1 has many values, and low ones. A flag has only 0 and 1."""
    if (number == 1).all():
        return False
    values = np.unique(number)
    if is_named or ((values == 0) | (values == 1)).all():
        return is_named
    if may_be_chances:  # unless all are one number that is no even split
        return len(values) == 1 and abs(values[0] - 1 / max(round(1 / values[0]), 2)) > 0.005
    return len(values) <= FEW or values[0] >= 0.5
