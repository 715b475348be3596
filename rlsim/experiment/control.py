"""What an experiment with controllers is checked for, and asks of its sources."""

from collections.abc import Sequence
from typing import Any

from rlsim.core.columns import STUCK
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem, gamma_for
from rlsim.experiment.probing import Probing, with_probes
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, Source
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.storage.parts import Part
from rlsim.streams.observed import with_any_box
from rlsim.streams.pairs import for_control
from rlsim.streams.tally import ENDLESS, LONGEST_EPISODE


def is_asked_for(
    specs: Sequence[Spec[Learner]], policy: Any, behaviour: Any, questions: Sequence[object]
) -> bool:
    """Whether the learners are controllers. Either all are, or none."""
    examples = {isinstance(spec.prototype, Controller): spec.name for spec in reversed(specs)}
    if len(examples) > 1:
        raise InputError(
            f"{examples[True]} chooses its own actions and {examples[False]} evaluates a fixed "
            "policy, so they cannot share a run; run controllers and predictors apart"
        )
    if True in examples and not (policy is None and behaviour is None):
        raise InputError(
            f"{examples[True]} chooses its own actions; leave out policy and behaviour"
        )
    if True in examples and questions:
        raise InputError(
            f"{examples[True]} chooses its own actions, so its stream serves no other question; "
            "give one gamma and no questions"
        )
    return True in examples


def refuse(specs: Sequence[Spec[Learner]], what: str) -> None:
    """Where only a fixed policy can be evaluated."""
    for spec in specs:
        if isinstance(spec.prototype, Controller):
            raise InputError(
                f"{spec.name} chooses its own actions, and {what} needs a learner that evaluates "
                "a fixed policy, such as td0; give controllers to rlsim.run"
            )


def refuse_endless(problem: Problem, part: Part) -> None:
    """With no model to tell, a task is taken to have no end if run 0 found none in any setting."""
    metrics = part.tables["metrics"]
    if STUCK not in metrics or problem.model is not None:
        return
    found_none = ((metrics[STUCK] == 1) & (metrics["step"] == LONGEST_EPISODE))[metrics["run"] == 0]
    if len(found_none) and found_none.all():
        raise InputError(ENDLESS)


def problem_of(
    source: Source, gamma: float | None, takes_vectors: bool = False, how: Probing | None = None
) -> Problem:
    """With `takes_vectors`, an environment that declares no states is tried, to see its kind."""
    cls, discount = type(source), gamma_for(source, gamma)
    try:
        problem = source.control_problem(discount)
    except InputError as error:
        raise InputError(f"{registry.name_of(cls)}: {error}") from None
    if not (isinstance(problem, Problem) and problem.gamma == discount):
        raise InputError(f"{cls.__name__}.control_problem must return a Problem with that gamma")
    problem = with_any_box(problem) if takes_vectors else problem
    if problem.is_continuous:
        problem = with_probes(problem, how or Probing(is_control=True))
    return for_control(problem)
