"""Asks a source for its problem, and checks what it returns."""

from collections.abc import Mapping
from typing import Any

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem, Task, gamma_for
from rlsim.plugin import Source


def problem_of(
    source: Source,
    gamma: float | None,
    policy: Any,
    behaviour: Any,
    columns: Mapping[str, Any] = {},
) -> Problem:
    discount = gamma_for(source, gamma)
    task = Task(gamma=discount, policy=policy, behaviour=behaviour, **columns)
    problem = source.problem(task)
    if not isinstance(problem, Problem):
        raise InputError(f"{type(source).__name__}.problem must return an rlsim.Problem")
    if gamma is not None and problem.gamma != discount:
        raise InputError(
            f"{type(source).__name__} ignores gamma; pass task.gamma to its Problem, "
            "or leave gamma out"
        )
    return problem
