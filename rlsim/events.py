"""What the hooks receive, besides transitions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim.core.arrays import Array, Floats, Ints, Mask, read_only
from rlsim.core.basis import Basis
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Column, Transition, Transitions
from rlsim.streams.budget import Budget


@attrs.frozen
class Episode:
    """A finished episode: how it ended, and its transitions as read-only columns."""

    transitions: Transitions
    terminated: bool
    truncated: bool

    state = Column()
    action = Column()
    reward = Column()
    next_state = Column()
    discount = Column()
    rho = Column()

    @property
    def rows(self) -> Array:
        return self.transitions.rows

    def __len__(self) -> int:
        return len(self.transitions)

    def __iter__(self) -> Iterator[Transition]:
        return iter(self.transitions)


class Checkpoint(NamedTuple):
    """Every learner's table at one moment. The arrays are read-only."""

    values: Floats
    """Shaped [learner, state]."""
    true_values: Floats | None
    episode: int
    """Episodes finished so far."""
    step: int
    visits: Ints
    """How often each state has been left so far, or each pair taken where values are of pairs."""
    scored: Mask
    """Shaped [learner, state]: the states over which each learner's error is measured."""


@attrs.frozen(eq=False)
class Checkpoints:
    """A batch of steps, and the checkpoints that fall in it. Iterating gives each `Checkpoint`.

    All the arrays but `true_values` and `scored` have a first axis over the checkpoints.
    """

    batch: Transitions
    stops: Ints
    """How many of the steps come before each checkpoint."""
    values: Floats
    true_values: Floats | None
    episode: Ints
    step: Ints
    visits: Ints
    scored: Mask
    cuts_short: Mask
    """Whether the step before is the last of a step budget, and has cut its episode short."""
    restarts: Mask
    """Whether the run ends there, and the next one's steps follow. See `Recorder.spans_runs`."""

    def __len__(self) -> int:
        return len(self.stops)

    def __iter__(self) -> Iterator[Checkpoint]:
        counts = self.episode.tolist(), self.step.tolist()
        for values, episode, step, visits in zip(self.values, *counts, self.visits, strict=True):
            values = read_only(np.ascontiguousarray(values))  # so that sums keep their last bits
            yield Checkpoint(values, self.true_values, episode, step, visits, self.scored)


class Family(NamedTuple):
    """What `rlsim.Children` and the loop share of a run's learners, by the identity of each."""

    first_tables: dict[int, Floats]
    children: dict[int, list[Any]]


@attrs.frozen(kw_only=True, eq=False)
class Run:
    """One run of an experiment."""

    problem: Problem
    budget: Budget
    index: int = 0
    seed: int = 0
    sample: int = 0
    """A number made from the source's own seeds, or 0 if they are."""
    compiled: bool = True
    """Marked learners are compiled, and twins may stand in for theirs."""
    nested: bool = False
    """For learners: the steps come from a parent, which may have rewritten them."""
    learners: tuple[str, ...] = ()
    """For recorders: the learners' labels, in the order of the rows of `values`."""
    family: Family = attrs.field(factory=lambda: Family({}, {}), repr=False)
    _read_values: Callable[[], Floats] | None = None
    _read_bases: Callable[[], tuple[Basis | None, ...]] | None = None

    def seed_sequence(self, *purpose: int) -> np.random.SeedSequence:
        """Seeds that no other run shares, nor the same run on a source with another seed."""
        entropy = [self.seed, self.sample] if self.sample else self.seed
        return np.random.SeedSequence(entropy, spawn_key=(self.index, *purpose))

    @property
    def values(self) -> Floats:
        """For recorders: the tables as they are right now, shaped [learner, state]."""
        if self._read_values is None:
            raise AttributeError("run.values is for recorders; a learner's table is self.values")
        return self._read_values()

    @property
    def bases(self) -> tuple[Basis | None, ...]:
        """For recorders: each learner's features, or None where each state has its own value."""
        if self._read_bases is None:
            raise AttributeError("run.bases is for recorders, from on_run_start on")
        return self._read_bases()

    @property
    def predict(self) -> Literal["v", "q"]:
        """Under "q", the pair of state s and action a is entry s * n_actions + a of `values`."""
        return "v" if self.problem.entries.states.actions is None else "q"

    @property
    def is_control(self) -> bool:
        """Whether the learner chooses the actions. Its steps are then between plain states."""
        return self.problem.is_control

    @property
    def n_actions(self) -> int:
        """0 where the source does not list its actions."""
        return 0 if self.problem.actions is None else len(self.problem.actions)

    @property
    def states(self) -> States:
        return self.problem.states

    @functools.cached_property
    def n_states(self) -> int:
        return len(self.problem.states)

    @functools.cached_property
    def n_values(self) -> int:
        """The length of a learner's `values`: `n_states`, but in control `n_actions` times that."""
        return len(self.problem.entries.states)

    @property
    def gamma(self) -> float:
        return self.problem.gamma

    @property
    def policy(self) -> Floats | None:
        return self.problem.policy

    @property
    def behaviour(self) -> Floats | None:
        return self.problem.behaviour
