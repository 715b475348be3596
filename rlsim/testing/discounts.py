"""Test streams whose discount varies by the state that is entered, as under a question."""

from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.rewriting import with_discounts
from rlsim.specs.terms import signed
from rlsim.streams.asking import Posed
from rlsim.streams.lookups import ByStateEntered, Change


def varied(problem: Problem, shares: Sequence[float]) -> Problem:
    """Each state has this share of gamma. The discounts go with the problem, as its `data`."""
    discounts: Floats = problem.gamma * np.resize(shares, len(problem.states))
    problem = attrs.evolve(problem, discount_varies=True, data=(discounts,))
    if problem.model is None or problem.policy is None:
        return problem
    model = with_discounts(problem.model, discounts, problem.gamma)
    truth = MarkovChain(model, problem.policy).values(problem.gamma, problem.reachable)
    return attrs.evolve(problem, model=model, model_of_the_steps=problem.model, true_values=truth)


def questions_of(problem: Problem) -> list[Posed]:
    """The question that gives the steps their discounts, if those vary."""
    if not problem.discount_varies:
        return []
    change = Change(ByStateEntered, np.append(signed(problem.data[0]), 0.0))
    return [Posed(problem, {"discount": change})]
