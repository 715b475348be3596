"""Small tasks to act in, each in the first form that a learner accepts.

A learner that chooses no actions evaluates the uniform policy.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem, Task
from rlsim.engine.equipping import predicts
from rlsim.engine.selection import form_teams
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.mdp.model import Model
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.budget import Budget
from rlsim.streams.following import under_policies
from rlsim.streams.pairs import for_control
from rlsim.testing import variants
from rlsim.testing.vectors import N_PARTS, placed
from rlsim.testing.verdicts import Refused

GAMMAS = variants.gammas(0.9, 0.95, 0.99, 0.8, 0.5)
FINITE = 0
"""In place of the number of parts in an observation."""


class Outcome(NamedTuple):
    state: int
    action: int
    next_state: int
    reward: float
    terminated: bool = False
    probability: float = 1.0


@attrs.define(slots=False, kw_only=True)
class _Listed(ModelSource):
    outcomes: Sequence[Outcome]

    def build(self) -> Model:
        columns: dict[str, Any] = dict(
            zip(Outcome._fields, np.transpose(self.outcomes), strict=True)
        )
        columns |= {name: columns[name].astype(int) for name in ("state", "action", "next_state")}
        states, actions = (range(columns[name].max() + 1) for name in ("state", "action"))
        return Model.from_outcomes(states, actions, **columns)


@attrs.frozen
class ControlSample:
    outcomes: Sequence[Outcome]
    start: int | str = 0
    episodes: int = 400
    time_limit: int | None = None
    behaviour: tuple[float, ...] | None = None
    """The chance of each action, where a policy is evaluated off-policy."""

    @property
    def _source(self) -> _Listed:
        return _Listed(outcomes=self.outcomes, start=self.start, time_limit=self.time_limit)

    def problem(self, gamma: float) -> Problem:
        return self._source.control_problem(gamma)

    def taken_by(
        self, spec: Spec[Learner], gammas: Sequence[float] = GAMMAS, n_parts: int | None = None
    ) -> Run:
        """Unless `n_parts` is given, only a learner with `predict` is offered continuous states."""
        forms = (*N_PARTS, FINITE) if predicts(spec.plugin) else (FINITE,)
        budget, refusals = Budget("episode", self.episodes, max(self.episodes // 20, 1)), []
        for gamma, form, has_model in itertools.product(
            gammas, forms if n_parts is None else [n_parts], (True, False)
        ):
            problem = self._posed(gamma, form, isinstance(spec.prototype, Controller))
            run = Run(
                problem=problem if has_model else attrs.evolve(problem, model=None), budget=budget
            )
            try:
                form_teams([spec], attrs.evolve(run, compiled=False))
            except InputError as refusal:
                refusals.append(str(refusal))
            else:
                return run
        raise Refused(refusals, "discounted or not, and with and without a model")

    def _posed(self, gamma: float, n_parts: int, is_control: bool) -> Problem:
        problem = self.problem(gamma)
        problem = problem if n_parts == FINITE else placed(problem, n_parts)
        if is_control:
            return for_control(problem)
        chances = self.behaviour
        if n_parts == FINITE:
            table = chances and np.tile(chances, (len(problem.states), 1))
            return self._source.problem(Task(gamma=gamma, behaviour=table))
        task = Task(gamma=gamma, behaviour=chances and (lambda _: chances))
        return under_policies(problem, task, {}, "uniform")


_RING = [
    Outcome(state, action, (state + offset) % 4, reward + action, state + offset == 4, chance)
    for state in range(4)
    for action in range(3)
    for offset, reward, chance in ((1, -2.7, 0.6), (0, 0.3, 0.25), (-action, -1.1, 0.15))
]
VARIED = ControlSample(_RING, "uniform", episodes=60, time_limit=6)
"""With chance, self-loops, cuts, and rewards of both signs."""
UNEVEN = attrs.evolve(
    VARIED, outcomes=[m for m in _RING if m.action != m.state and m[:2] != (0, 1)]
)
"""The same, where states lack actions: the first, the last, or all but one."""


def varied_for(spec: Spec[Learner]) -> ControlSample:
    """`VARIED`, with no cuts if the learner refuses those."""
    try:
        VARIED.taken_by(spec)
    except Refused:
        return attrs.evolve(VARIED, time_limit=None)
    return VARIED
