"""A problem as its learners see it, where some of its states look alike."""

import functools
from collections.abc import Hashable, Iterator

import attrs
import numpy as np

from rlsim.core.arrays import Array, Mask, read_only
from rlsim.core.basis import Basis
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Transitions


class View:
    """Learners keep a value for each look. Everything is measured over the real states."""

    def __init__(self, real: Problem) -> None:
        self.problem = real
        """The problem whose states are the looks."""
        self._look = None
        if real.seen_as is None:
            return
        numbers: dict[Hashable, int] = {}
        look = np.array(
            [numbers.setdefault(label, len(numbers)) for label in real.seen_as.tolist()]
        )
        width = len(real.states) // len(look)  # the actions, where the states are pairs
        self._look = look = (look[:, None] * width + np.arange(width)).ravel()

        def of_any(states: Mask) -> Mask:
            return np.bincount(look, states) > 0

        self.problem = attrs.evolve(
            real,
            stream=functools.partial(self._stream, real),
            states=States(numbers, actions=real.states.actions),
            terminal=~of_any(~real.terminal),
            reachable=of_any(real.reachable),
            start=of_any(real.start),
            seen_as=None,
            true_values=None,
            model=None,
            features=None,
            initial_weights=None,
            policy=None,
            behaviour=None,
        )

    def steps(self, batch: Transitions) -> Transitions:
        """Real steps, as the learners see them."""
        if self._look is None:
            return batch
        return batch.replace(state=self._look[batch.state], next_state=self._look[batch.next_state])

    def by_real_state(self, tables: Array) -> Array:
        """From a last axis over looks to one over real states."""
        return tables if self._look is None else read_only(tables.take(self._look, axis=-1))

    def real_basis(self, basis: Basis | None) -> Basis | None:
        """A learner's features, over real states. None stands for a value to each state."""
        if self._look is None:
            return None if basis is None or basis.one_hot else basis
        if basis is None:
            n_looks = len(self.problem.states)
            Basis.refuse_oversize(len(self._look), n_looks)
            basis = Basis(np.eye(n_looks), {"feature": np.arange(n_looks)})
        return basis.rows(self._look)

    def _stream(self, real: Problem, rng: np.random.Generator) -> Iterator[Transitions]:
        return map(self.steps, real.stream(rng))
