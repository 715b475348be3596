"""Draws from a source that is being checked."""

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.engine.bases import own_features
from rlsim.events import Run
from rlsim.experiment import control
from rlsim.experiment.tasks import problem_of
from rlsim.learning.controller import Controller
from rlsim.plugin import Source
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import learner
from rlsim.streams.budget import Budget
from rlsim.streams.checker import checked_batches
from rlsim.testing.teaching import teach


def default_problem(spec: Spec[Source]) -> Problem:
    """For prediction, unless the source is only an environment for controllers."""
    cls = spec.plugin
    if cls.problem is Source.problem and cls.control_problem is not Source.control_problem:
        return control.problem_of(spec.prototype, None)
    return problem_of(spec.prototype, None, None, None)


def draw(spec: Spec[Source], index: int, length: int, ambient: int = 0) -> Transitions:
    """The start of a run's stream, after the loop's own checks."""
    problem = default_problem(spec)
    if problem.is_control:
        run = Run(problem=problem, budget=Budget("step", length, length))
        return teach(learner(Controller, epsilon=1.0), run, index=index, ambient=ambient).steps
    length = min(length, problem.size[1]) if problem.size else length
    budget = Budget("step", length, length, problem.resampled)
    return checked_steps(problem, budget, index)


def own_matrix(spec: Spec[Source], index: int) -> Floats:
    """The features that a source gives to a run, after the loop's own checks. Perhaps none."""
    problem = default_problem(spec)
    own = own_features(problem, np.random.default_rng(index)) if len(problem.states) else None
    return np.empty(0) if own is None else basis_for(own, problem).matrix


def checked_steps(problem: Problem, budget: Budget, index: int) -> Transitions:
    stream = problem.stream(np.random.default_rng(index))
    return Transitions.join(checked_batches(stream, problem, budget))
