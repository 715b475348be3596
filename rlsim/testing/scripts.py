"""Hand-made streams, and the rig that feeds one to a learner."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.arrays import Floats, Mask
from rlsim.errors import InputError
from rlsim.events import Run
from rlsim.mdp.model import Model
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.problem import Problem, Task
from rlsim.specs import Spec
from rlsim.states import States
from rlsim.streams.budget import Budget
from rlsim.streams.cursor import Cursor
from rlsim.testing.verdicts import NotApplicable, ambient_seed
from rlsim.transitions import Transitions
from rlsim.wiring.team import Lineup, Team

TARGET, BEHAVIOUR = np.tile([0.8, 0.2], (5, 1)), np.tile([0.35, 0.65], (5, 1))
"""Two policies for `Loop`, whose values differ widely."""


@attrs.define(slots=False, kw_only=True)
class Loop(ModelSource):
    """Four states in a row, with steps back. Action 0 pays well and action 1 does not."""

    ends: bool = True
    batch: int | None = None
    """Hand the stream over in batches of this size."""

    def build(self) -> Model:
        state = np.arange(4)[:, None, None]
        return Model.from_outcomes(
            range(5),
            range(2),
            state=state,
            action=[[0], [1]],
            next_state=np.maximum(state + np.array([1, -1]), 0) % (5 if self.ends else 4),
            probability=[0.85, 0.15],
            reward=[[0.3], [0.05]],
            terminal=[4],
        )

    def problem(self, task: Task) -> Problem:
        problem = super().problem(task)

        def in_pieces(rng: np.random.Generator) -> Iterator[Transitions]:
            for batch in problem.stream(rng):
                yield from _pieces(batch, self.batch)

        return attrs.evolve(problem, stream=in_pieces, releases_gil=False)


def episode(states: Sequence[int], rewards: Any, *, cut: bool = False) -> Transitions:
    """The steps through `states`, the last of which is only entered."""
    last = np.arange(2, len(states) + 1) == len(states)
    flag = {"truncated" if cut else "terminated": last}
    return Transitions.of(state=states[:-1], next_state=states[1:], reward=rewards, **flag)


def scripted(
    episodes: Sequence[Transitions], gamma: float = 1.0, time_limit: int | None = None
) -> Run:
    """A run whose stream is exactly these episodes."""
    steps = Transitions.join(episodes)
    n = int(max(steps.state.max(), steps.next_state.max())) + 1
    problem = Problem(
        stream=lambda _: [steps],
        gamma=gamma,
        states=States(range(n)),
        reachable=np.isin(np.arange(n), steps.state),
        start=np.isin(np.arange(n), [each.state[0] for each in episodes]),
        actions=np.zeros(1, int),
        policy=np.ones((n, 1)),
        time_limit=time_limit,
    )
    return Run(problem=problem, budget=Budget("episode", len(episodes), len(episodes)))


def sampled(source: Loop, length: int, *, off_policy: bool = False) -> Run:
    """A run of `length` episodes, or steps if the source has no episodes, with 20 checkpoints."""
    task = Task(gamma=0.8, policy=TARGET, behaviour=BEHAVIOUR if off_policy else None)
    budget = Budget("episode" if source.ends else "step", length, max(length // 20, 1))
    return Run(problem=source.problem(task), budget=budget)


@attrs.frozen
class Lesson:
    """What a learner made of a run."""

    history: Floats
    """Shaped [checkpoint, learner, state]."""
    scored: Mask
    left_events_alone: bool

    @property
    def final(self) -> Floats:
        table: Floats = self.history[-1, 0]
        return table

    @property
    def settled(self) -> Floats:
        """The mean table over the second half of the run."""
        table: Floats = self.history[len(self.history) // 2 :, 0].mean(axis=0)
        return table


def teach(
    specs: Spec[Learner] | Sequence[Spec[Learner]],
    run: Run,
    *,
    initial: Any = None,
    index: int = 0,
    every: int | None = None,
    compiled: bool = False,
    ambient: int = 0,
) -> Lesson:
    """Play one run. `initial` goes straight into the table, so the learner's `rng` is unchanged."""
    budget = attrs.evolve(run.budget, every=every or run.budget.every)
    run = attrs.evolve(run, index=index, compiled=compiled, budget=budget)
    try:
        lineup = Lineup.of([specs] if isinstance(specs, Spec) else specs, run)
    except InputError as refusal:
        raise NotApplicable(f"it refuses the test stream: {refusal}") from None
    history, untouched = [], True
    stream = run.problem.stream(np.random.default_rng(index))
    with ambient_seed(ambient), np.errstate(all="ignore"):
        team = Team(lineup, run)
        for member in team.members if initial is not None else ():
            member.values.T[:] = initial
        team.audience.announce("on_run_start", run)
        for batch, due in Cursor(run.problem, budget).pieces(stream):
            before = batch.rows.tobytes()
            team.audience.feed(batch)
            untouched &= batch.rows.tobytes() == before
            if due:
                team.reports()
                history.append(team.values())
        team.finish(run)
    return Lesson(np.array(history), lineup.scored(run)[0], untouched)


def _pieces(batch: Transitions, size: int | None) -> Iterator[Transitions]:
    size = size or max(len(batch), 1)
    return (batch[begin : begin + size] for begin in range(0, len(batch), size))
