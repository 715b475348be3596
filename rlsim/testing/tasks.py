"""Small tasks for controllers to act in, in the first form that a controller accepts."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.engine.selection import form_teams
from rlsim.events import Run
from rlsim.mdp.model import Model
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.budget import Budget
from rlsim.streams.pairs import for_control
from rlsim.testing import variants
from rlsim.testing.verdicts import Refused

GAMMAS = variants.gammas(0.9, 0.95, 0.99, 0.8, 0.5)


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

    def problem(self, gamma: float) -> Problem:
        source = _Listed(outcomes=self.outcomes, start=self.start, time_limit=self.time_limit)
        return source.control_problem(gamma)

    def taken_by(self, spec: Spec[Learner], gammas: Sequence[float] = GAMMAS) -> Run:
        budget, refusals = Budget("episode", self.episodes, max(self.episodes // 20, 1)), []
        for gamma, has_model in itertools.product(gammas, (True, False)):
            problem = for_control(self.problem(gamma))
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
