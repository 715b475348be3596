"""Whether threads can share the runs on a continuous source."""

import contextlib
import inspect

import numpy as np

from rlsim.compiler.marking import is_compiled
from rlsim.engine.playing import Plan
from rlsim.engine.walk import Walk
from rlsim.streams.history import Histories
from rlsim.streams.observed import new_environment


def suits_threads(plan: Plan) -> bool:
    """Whether the steps and their features are made without Python, and safely side by side.

    All runs share the policies. A method may work in an array of its object's, whereas a compiled
    function can change nothing outside itself.
    """
    problem, rng = plan.run.problem, np.random.default_rng(0)
    policies = [each for each in (problem.policy, problem.behaviour) if each is not None]
    if not (all(map(inspect.isfunction, policies)) and _has_compiled_features(plan)):
        return False
    if problem.is_control:
        with contextlib.closing(new_environment(problem, rng)) as environment:
            return is_compiled(type(environment))
    history = Histories(problem, plan.run.compiled).new()
    with contextlib.closing(Walk(problem, history, rng)) as walk:
        return walk.kernel is not None  # a policy is not marked, so it has to be tried


def _has_compiled_features(plan: Plan) -> bool:
    """Those that a source draws for each run are not known yet, nor are a parent's children's."""
    return all(
        len(team.bases) == len(team.specs)
        and all(is_compiled(type(basis.encoder.plugin)) for basis in team.bases.values())
        for team in plan.teams
    )
