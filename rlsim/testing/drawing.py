"""Draws from a source that is being checked."""

import contextlib

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem, Task
from rlsim.core.transitions import Transition, Transitions
from rlsim.engine.bases import own_features
from rlsim.events import Run
from rlsim.experiment import control
from rlsim.experiment.tasks import problem_of
from rlsim.learning.controller import Controller
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Source
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import learner
from rlsim.streams.budget import Budget
from rlsim.streams.checker import checked_batches
from rlsim.streams.environments import Environment
from rlsim.streams.following import under_policies
from rlsim.streams.observed import new_environment
from rlsim.testing.teaching import teach
from rlsim.testing.vectors import probed_at, walk

_SHORT_RUN = 300


def default_problem(spec: Spec[Source]) -> Problem:
    """For prediction, unless the source is only an environment for controllers."""
    cls = spec.plugin
    acts = cls.problem is Source.problem and cls.control_problem is not Source.control_problem
    if acts and not _gives_vectors(spec.prototype.control_problem(cls.default_gamma)):
        return control.problem_of(spec.prototype, None)
    return problem_of(spec.prototype, None, None, None)


def _gives_vectors(problem: object) -> bool:
    """A tuple may be a label or a vector. It is taken for a label, unless there is `start_at`."""
    if not isinstance(problem, Problem) or len(problem.states) or problem.environment is None:
        return False
    if problem.is_continuous:
        return True
    world = new_environment(problem, np.random.default_rng(0))
    with contextlib.closing(world), world.in_use():
        is_no_label = isinstance(world.reset(), np.ndarray | list)
    return is_no_label or type(world).start_at is not Environment.start_at


def is_continuous(spec: Spec[Source]) -> bool:
    if spec.plugin.problem is ModelSource.problem:  # which may take long to solve
        return False
    with contextlib.suppress(Exception):  # which the check `stream` will show
        return default_problem(spec).is_continuous
    return False


def at_random(problem: Problem) -> Problem:
    """A continuous problem under the uniform policy."""
    return under_policies(problem, Task(gamma=problem.gamma), {}, "uniform")


def all_numbers(spec: Spec[Source], index: int, ambient: int) -> Floats:
    """Of a short run's steps, observations and features."""
    problem, observations = default_problem(spec), list[Floats]()
    if problem.is_continuous:
        steps, *observations = walk(problem, index, _SHORT_RUN)
    else:
        steps = draw(spec, index, _SHORT_RUN, ambient)
    columns = [getattr(steps, name) for name in Transition._fields]
    return np.concatenate(
        [*columns, *observations, own_matrix(spec, index)], axis=None, dtype=float
    )


def draw(spec: Spec[Source], index: int, length: int, ambient: int = 0) -> Transitions:
    """The start of a run's stream, after the loop's own checks."""
    problem = default_problem(spec)
    if problem.is_continuous:
        return walk(problem, index, length).steps
    if problem.is_control:
        run = Run(problem=problem, budget=Budget("step", length, length))
        return teach(learner(Controller, epsilon=1.0), run, index=index, ambient=ambient).steps
    length = min(length, problem.size[1]) if problem.size else length
    budget = Budget("step", length, length, problem.resampled)
    return checked_steps(problem, budget, index)


def own_matrix(spec: Spec[Source], index: int) -> Floats:
    """The features that a source gives to a run, after the loop's own checks. Perhaps none."""
    problem = default_problem(spec)
    if (box := problem.states.box) and problem.features:
        problem = probed_at(problem, walk(problem, index, 10).before.clip(box.low, box.high))
    own = own_features(problem, np.random.default_rng(index)) if len(problem.states) else None
    return np.empty(0) if own is None else np.asarray(basis_for(own, problem).matrix)


def checked_steps(problem: Problem, budget: Budget, index: int) -> Transitions:
    stream = problem.stream(np.random.default_rng(index))
    return Transitions.join(checked_batches(stream, problem, budget))
