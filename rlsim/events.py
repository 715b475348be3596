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
from rlsim.streams.history import END, History


@attrs.frozen
class Episode:
    """A finished episode, as `on_episode_end` receives it.

    `state`, `action`, `reward`, `next_state`, `discount` and `rho` are read-only arrays with an
    entry for each step. Iterating gives each `rlsim.Transition`.
    """

    transitions: Transitions
    """The steps, as one batch."""
    terminated: bool
    """Whether it reached its end."""
    truncated: bool
    """Whether it was cut before its end."""

    state = Column()
    action = Column()
    reward = Column()
    next_state = Column()
    discount = Column()
    rho = Column()

    @property
    def rows(self) -> Array:
        """The steps as one record array, for an `rlsim.kernel`."""
        return self.transitions.rows

    def __len__(self) -> int:
        return len(self.transitions)

    def __iter__(self) -> Iterator[Transition]:
        return iter(self.transitions)


class Checkpoint(NamedTuple):
    """Every learner's table at one moment, as a recorder's `on_checkpoint` receives it."""

    values: Floats
    """The estimates, shaped [learner, state]."""
    true_values: Floats | None
    """The exact values, or None if unknown. If you need them, refuse such a run in `accept`."""
    episode: int
    """Episodes finished so far."""
    step: int
    """Steps taken so far."""
    visits: Ints
    """How often each state has been left so far, or each pair taken where values are of pairs.

    It is empty where states are continuous.
    """
    scored: Mask
    """A mask shaped [learner, state], of the states that count toward each learner's error."""


@attrs.frozen(eq=False)
class Checkpoints:
    """A batch of steps and the checkpoints that fall in it, as `on_checkpoints` receives them.

    Iterating gives each `rlsim.Checkpoint`. There may be none, and steps may follow the last. There
    are at most 65,536 of the learners' values in all, or else one checkpoint.
    """

    batch: Transitions
    """The steps."""
    stops: Ints
    """How many of the steps come before each checkpoint."""
    values: Floats
    """The estimates, shaped [checkpoint, learner, state]."""
    true_values: Floats | None
    """The exact value of each state, or None. See `rlsim.Recorder.spans_questions`."""
    episode: Ints
    """Episodes finished at each checkpoint."""
    step: Ints
    """Steps taken at each checkpoint."""
    visits: Ints
    """The visits so far, shaped [checkpoint, state]."""
    scored: Mask
    """The states that count toward each error, shaped [learner, state]."""
    cuts_short: Mask
    """For each checkpoint, whether a run that is counted in steps ends there in mid-episode."""
    restarts: Mask
    """For each checkpoint, whether the next run's steps follow. See `rlsim.Recorder.spans_runs`."""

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
    """What a plugin is told about one run, in `accept`, `on_run_start` and `on_run_end`.

    Hooks see states as indices from 0 to `n_states - 1`. `n_values` is the length of a learner's
    `values`, which is `n_states`, or in control `n_states * n_actions`.

    Action values:
        Under `predict="q"`, learners see each (state, action) pair as a state of its own, so
        `n_states` counts pairs. `divmod(transition.state, run.n_actions)` gives the state and the
        action, and `self.values.reshape(-1, run.n_actions)` is Q[state, action].

    Continuous states:
        Where `run.problem.is_continuous`, `states` and `n_states` are of the probes, and `values`
        has an entry for each. A step's `state` is a number above all of those, which is good only
        for looking up its features or its observation. No two visits share one.
    """

    problem: Problem
    """All that is known of the source, as an `rlsim.Problem`."""
    budget: Budget
    """The run lasts `budget.total` of `budget.unit`, which is "episode" or "step"."""
    index: int = 0
    """The run's number, from 0."""
    seed: int = 0
    """The experiment's seed."""
    sample: int = 0
    """A number that sets apart the random numbers of sources that differ in their own `seed`."""
    compiled: bool = True
    """Whether compiled classes and twins may be used."""
    nested: bool = False
    """Whether this learner is a child, whose parent may have rewritten the steps."""
    learners: tuple[str, ...] = ()
    """For recorders, the learners' labels, in the order of the rows of `values`."""
    family: Family = attrs.field(factory=lambda: Family({}, {}), repr=False)
    history: History | None = attrs.field(default=None, repr=False)
    _read_values: Callable[[], Floats] | None = None
    _read_bases: Callable[[], tuple[Basis | None, ...]] | None = None

    def seed_sequence(self, *purpose: int) -> np.random.SeedSequence:
        """Return seeds that depend only on the run, and so are the same for all its learners.

        Each `purpose` gives other seeds. Whole numbers from 2 up are free for plugins.
        """
        entropy = [self.seed, self.sample] if self.sample else self.seed
        return np.random.SeedSequence(entropy, spawn_key=(self.index, *purpose))

    @property
    def values(self) -> Floats:
        """For recorders, the learners' tables as they are right now, shaped [learner, state]."""
        if self._read_values is None:
            raise AttributeError("run.values is for recorders; a learner's table is self.values")
        return self._read_values()

    @property
    def observations(self) -> Floats:
        """For recorders among continuous states: `observations[state]` is that state's vector."""
        if self.history is None:
            raise AttributeError("run.observations is for continuous states, from on_run_start on")
        return self.history.observations

    def unobserved_ends(self, batch: Transitions) -> Mask:
        """Among continuous states: the steps that ended with None for an observation.

        Their `next_state` has the observation of their `state`.
        """
        unobserved: Mask = batch.next_state == batch.state + END
        return unobserved

    @property
    def bases(self) -> tuple[Basis | None, ...]:
        """For recorders, each learner's `rlsim.Basis`, or None if it is one-hot or a table."""
        if self._read_bases is None:
            raise AttributeError("run.bases is for recorders, from on_run_start on")
        return self._read_bases()

    @property
    def predict(self) -> Literal["v", "q"]:
        """ "v" or "q". A learner that needs one should refuse the other in `accept`."""
        return "v" if self.problem.entries.states.actions is None else "q"

    @property
    def is_control(self) -> bool:
        """Whether the learner chooses the actions. Its steps are then between plain states."""
        return self.problem.is_control

    @property
    def n_actions(self) -> int:
        """The number of actions, or 0 if the source does not list them."""
        return 0 if self.problem.actions is None else len(self.problem.actions)

    @property
    def states(self) -> States:
        """The labels. `states[i]` is a label, and `states.index(label)` is an index."""
        return self.problem.states

    @functools.cached_property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.problem.states)

    @functools.cached_property
    def n_values(self) -> int:
        """The length of a learner's `values`."""
        return len(self.problem.entries.states)

    @property
    def gamma(self) -> float:
        """The discount or, where a question makes it vary, the largest."""
        return self.problem.gamma

    @property
    def policy(self) -> Floats | None:
        """The policy being evaluated, shaped [state, action], or None if unknown.

        It is 0 for an action that a state lacks. Among continuous states, index it by one that the
        run has met.
        """
        return self.problem.policy if self.history is None else self.history.chances

    @property
    def behaviour(self) -> Floats | None:
        """The policy that draws the actions, shaped [state, action], or None if unknown."""
        return None if self.problem.is_continuous else self.problem.behaviour
