"""A problem as its learners see it, where some of its states look alike."""

import functools
from collections.abc import Iterator

import numpy as np

from rlsim.compiler.marking import trusted
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import OneStep, Transition, Transitions
from rlsim.streams.pairs import available_actions

_OF_REAL_STATES = (
    "model",
    "model_of_the_steps",
    "features",
    "initial_weights",
    "policy",
    "behaviour",
)


class View:
    """Learners keep a value for each look. Everything is measured over the real `entries`."""

    def __init__(self, real: Problem) -> None:
        self.entries = real.entries
        self.looks = real.of_states.places
        """The index of each real state's look, unless each has its own."""
        self.problem = self.seen(real)
        if real.is_control and self.looks is not None:
            unlike = available_actions(real) != available_actions(self.problem)[self.looks]
            for state in np.flatnonzero(unlike.any(axis=1) & real.reachable)[:1]:
                raise InputError(
                    f"state {real.states[state]!r} lacks an action of another that looks like it, "
                    "so a controller could not know what it may do there"
                )

    def seen(self, real: Problem) -> Problem:
        """The problem whose states are the looks. It tells nothing of the real states."""
        if self.looks is None:
            return real
        return real.over(
            real.of_states.seen,
            stream=functools.partial(self._stream, real),
            controlled=real.controlled and real.controlled.seen,
            **dict.fromkeys(_OF_REAL_STATES),
        )

    def steps(self, batch: Transitions) -> Transitions:
        """Real steps, as the learners see them."""
        if self.looks is None:
            return batch
        if isinstance(batch, OneStep):
            return OneStep(self.step(batch.step))
        return batch.replace(state=self.looks[batch.state], next_state=self.looks[batch.next_state])

    @trusted
    def step(self, t: Transition) -> Transition:
        if self.looks is None:
            return t
        return t._replace(state=int(self.looks[t.state]), next_state=int(self.looks[t.next_state]))

    def real_basis(self, basis: Basis | None) -> Basis | None:
        """A learner's features, over real states. None stands for a value to each state."""
        if self.looks is None:
            return None if basis is None or basis.one_hot else basis
        if basis is None:
            n_looks = len(self.problem.states)
            Basis.refuse_oversize(len(self.looks), n_looks)
            basis = Basis(np.eye(n_looks), {"feature": np.arange(n_looks)})
        return basis.rows(self.looks)

    def _stream(self, real: Problem, rng: np.random.Generator) -> Iterator[Transitions]:
        return map(self.steps, real.stream(rng))
