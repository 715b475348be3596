"""A problem as its learners see it, where some of its states look alike."""

import functools
from collections.abc import Hashable, Iterator

import attrs
import numpy as np

from rlsim.compiler.marking import trusted
from rlsim.core.arrays import Array, Ints, Mask, read_only
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import ROW, OneStep, Transition, Transitions
from rlsim.streams.pairs import available_actions


class View:
    """Learners keep a value for each look. Everything is measured over the real states."""

    def __init__(self, real: Problem) -> None:
        self.problem = real
        """The problem whose states are the looks."""
        self.looks: Ints | None = None
        """The index of each real state's look, unless each has its own."""
        self.n_real_entries = len(real.entries.states)
        self._by_entry = None
        if real.seen_as is None:
            return
        numbers: dict[Hashable, int] = {}
        look = np.array(
            [numbers.setdefault(label, len(numbers)) for label in real.seen_as.tolist()]
        )
        width = len(real.states) // len(look)  # the actions, where the states are pairs
        self.looks = look = (look[:, None] * width + np.arange(width)).ravel()
        of_pairs = real.pairs and View(real.pairs)
        self._by_entry = of_pairs.looks if of_pairs else look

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
            pairs=of_pairs.problem if of_pairs else None,
        )
        if of_pairs:
            unlike = available_actions(real) != available_actions(self.problem)[look]
            for state in np.flatnonzero(unlike.any(axis=1) & real.reachable)[:1]:
                raise InputError(
                    f"state {real.states[state]!r} lacks an action of another that looks like it, "
                    "so a controller could not know what it may do there"
                )

    def steps(self, batch: Transitions) -> Transitions:
        """Real steps, as the learners see them."""
        if self.looks is None:
            return batch
        if isinstance(batch, OneStep):
            return OneStep(self.step(batch.step))
        rows = batch.rows.view(np.uint8).copy().view(ROW)  # bytes copy faster than records
        rows["state"], rows["next_state"] = self.looks[batch.state], self.looks[batch.next_state]
        return Transitions(rows)

    @trusted
    def step(self, t: Transition) -> Transition:
        if self.looks is None:
            return t
        return t._replace(state=int(self.looks[t.state]), next_state=int(self.looks[t.next_state]))

    def by_real_state(self, tables: Array) -> Array:
        """From a last axis over looks to one over real states."""
        return tables if self._by_entry is None else read_only(tables.take(self._by_entry, axis=-1))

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
