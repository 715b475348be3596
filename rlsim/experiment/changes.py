"""Turns a question's reward, gamma and policy into what a stream looks up for each step."""

from typing import Any, NamedTuple

import numpy as np

from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError, say_once
from rlsim.core.logged import Extras
from rlsim.core.problem import Problem
from rlsim.specs import terms
from rlsim.streams import lookups
from rlsim.streams.lookups import Change


class Discount(NamedTuple):
    change: Change
    largest: float
    varies: bool


def of_reward(given: Any, problem: Problem, ends: Mask) -> Change:
    if isinstance(given, float):
        return Change(lookups.ByEnding, (given, given))
    if isinstance(given, str):
        return Change(lookups.ByLoggedStep, terms.logged_rewards(given, _extras(problem)))
    if callable(given):
        return Change(lookups.ByFunction, given)
    if not len(problem.states):
        return Change(lookups.ByFunction, terms.reward_by_label(given))
    return Change(lookups.ByStateLeft, terms.rewards_by_state(given, problem.states, ends))


def of_discount(given: Any, problem: Problem, ends: Mask, gamma: float) -> Discount:
    """`gamma` is the run's."""
    if isinstance(given, float):
        return Discount(Change(lookups.ByEnding, (given or -0.0, 0.0)), given, False)
    if isinstance(given, str):
        ends = problem.logged.terminated if problem.logged else ends
        discounts = terms.logged_discounts(given, _extras(problem), ends)
        change = Change(lookups.ByLoggedStep, np.where(ends, 0.0, terms.signed(discounts)))
        if (
            problem.made_up is not None
            and np.ptp(discounts[~ends])
            and discounts[problem.made_up].any()
        ):
            say_once(
                "some next states are borrowed from like steps, which biases the values if "
                "a column of discounts depends on the next state; estimates by mc and batch-td "
                "allow for that"
            )
    elif len(problem.states):
        discounts = terms.discounts_by_state(given, problem.states, ends, gamma)
        change = Change(lookups.ByStateEntered, np.append(terms.signed(discounts), 0.0))
    else:
        function, largest = terms.discount_by_label(given, gamma)
        return Discount(Change(lookups.ByFunction, function), largest, True)
    largest = float(discounts.max())
    return Discount(change, largest, bool((discounts[~ends] != largest).any()))


def of_policy(problem: Problem, acting: Floats, between_pairs: bool) -> Change:
    """For the ratios of this problem's policy, on steps whose actions `acting` draws."""
    assert problem.policy is not None
    if problem.logged and not between_pairs:
        return Change(lookups.ByLoggedStep, problem.logged.rho)
    ratios = np.divide(problem.policy, acting, out=np.zeros(acting.shape), where=acting > 0)
    if log := problem.logged:
        _refuse_undrawn(problem, acting, log.after_cuts())
        following = np.where(log.terminated, 1.0, np.roll(log.rho, -1))
        given = np.where(log.truncated, np.nan, following), ratios.ravel()
        return Change(lookups.ByNextLoggedStep, given)
    if not problem.off_policy:  # the two may still differ by rounding
        ratios[:] = 1.0
    if between_pairs:
        return Change(lookups.ByNextAction, np.append(ratios, 1.0))
    return Change(lookups.ByActionTaken, ratios.ravel())


def _refuse_undrawn(problem: Problem, acting: Floats, after_cuts: Mask) -> None:
    """No ratio can make up for an action that is never drawn."""
    assert problem.policy is not None
    assert problem.actions is not None
    for state, action in np.argwhere(after_cuts & (problem.policy > 0) & (acting == 0))[:1]:
        raise InputError(
            f'under predict="q" the run\'s policy draws the action after a cut, and in state '
            f"{problem.states[state]!r} it never takes {problem.actions.item(action)!r}; leave the "
            "run's policy out, and give it to a question"
        )


def _extras(problem: Problem) -> Extras | None:
    return problem.logged.extras if problem.logged else None
