"""Streams drawn from one small problem, in the first variant that a learner accepts."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem, Task
from rlsim.core.transitions import Transitions
from rlsim.events import Run
from rlsim.mdp.model import Model
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.budget import Budget
from rlsim.testing.scripts import FAR_LIMIT
from rlsim.testing.variants import Ending, Variant, accepted, gammas, in_variant

Chances = tuple[float, ...]
"""A policy for the problem: the chance of action 0 in each state."""

TARGET: Chances = (0.8,) * 4
BEHAVIOUR: Chances = (0.35,) * 4
"""Its values are far from those of `TARGET`."""

PREFERRED: dict[str, Sequence[Any]] = {
    "gamma": gammas(0.8),
    "model": (True, False),
}
_STEPS_AN_EPISODE = 6


class Moves(NamedTuple):
    """By default a step mostly goes forward, and action 0 pays well and action 1 does not."""

    offsets: tuple[int, ...] = (1, -1)
    chances: tuple[float, ...] = (0.85, 0.15)
    rewards: tuple[tuple[float, ...], ...] = ((0.3,), (0.05,))
    """For each action: one reward, or one for each offset."""


@attrs.define(slots=False, kw_only=True)
class _Row(ModelSource):
    """Four states in a row."""

    moves: Moves
    ends: bool

    def build(self) -> Model:
        state, n = np.arange(4)[:, None, None], 4 + self.ends
        return Model.from_outcomes(
            range(n),
            range(2),
            state=state,
            action=[[0], [1]],
            next_state=np.maximum(state + np.array(self.moves.offsets), 0) % n,
            probability=self.moves.chances,
            reward=self.moves.rewards,
            terminal=[4] * self.ends,
        )


@attrs.frozen
class Sample:
    """A run of about this many episodes, with up to 20 checkpoints."""

    episodes: int = 60
    time_limit: int = FAR_LIMIT
    """Where episodes are cut, in the variants that cut them."""
    batch: int | None = None
    """Hand the stream over in batches of this size."""
    policy: Chances = TARGET
    behaviour: Chances = BEHAVIOUR
    """For the variants that are off-policy."""
    moves: Moves = attrs.Factory(Moves)

    def taken_by(self, spec: Spec[Learner], **choices: Sequence[Any]) -> Run:
        return accepted(spec, self.build, **PREFERRED | choices)

    def true_values(self, like: Run) -> Floats:
        """The values of this sample's policy, in the variant of another sample's run."""
        ending: Ending = "never" if like.problem.continuing else "whole"
        variant = Variant(like.gamma, ending, True, False, False, like.states.actions is not None)
        values = in_variant(self.build(variant), variant).problem.true_values
        assert values is not None
        return values

    def build(self, variant: Variant) -> Run:
        ends, cut = variant.ending != "never", variant.ending in ("limited", "irregular")
        acting = self.behaviour if variant.off_policy else self.policy
        limit = self.time_limit if cut else None
        whole = _problem(self.moves, ends, limit, variant.gamma, self.policy, acting)

        def in_pieces(rng: np.random.Generator) -> Iterator[Transitions]:
            for batch in whole.stream(rng):
                size = self.batch or max(len(batch), 1)
                yield from (batch[begin : begin + size] for begin in range(0, len(batch), size))

        problem = attrs.evolve(whole, stream=in_pieces, releases_gil=False)
        if variant.ending == "irregular":
            problem = attrs.evolve(problem, time_limit=None, irregular_cuts=True)
        total = self.episodes * (1 if ends else _STEPS_AN_EPISODE)
        return Run(
            problem=problem,
            budget=Budget("episode" if ends else "step", total, max(total // 20, 1)),
        )


@functools.cache
def _problem(
    moves: Moves,
    ends: bool,
    time_limit: int | None,
    gamma: float,
    policy: Chances,
    behaviour: Chances,
) -> Problem:
    target, acting = (
        np.array([[chance, 1 - chance] for chance in chances + (0.5,) * ends])
        for chances in (policy, behaviour)
    )
    task = Task(gamma=gamma, policy=target, behaviour=None if behaviour == policy else acting)
    return _Row(moves=moves, ends=ends, time_limit=time_limit).problem(task)
