"""One run: draw the stream once, and hand it to every learner, then to every recorder."""

import itertools
from collections.abc import Callable, Collection, Sequence

import attrs
import numpy as np

from rlsim.arrays import Table
from rlsim.events import Run
from rlsim.plugin import Recorder
from rlsim.specs import Spec
from rlsim.streams.cursor import Cursor
from rlsim.streams.labelled import discover
from rlsim.transitions import Transitions
from rlsim.wiring.audience import Audience
from rlsim.wiring.ledger import Ledger
from rlsim.wiring.team import Lineup, Team


@attrs.frozen(eq=False)
class Plan:
    """All that the runs on one source share, checked before the first of them."""

    run: Run
    lineup: Lineup
    recorders: Sequence[Spec[Recorder]]
    labels: tuple[str, ...]
    taken_columns: Collection[str]


def play(plan: Plan, index: int, tick: Callable[[float], None]) -> dict[str, Table]:
    """Play run number `index` and return its tables. `tick` hears how much of it is done."""
    problem, budget = plan.run.problem, plan.run.budget
    stream = problem.stream(stream_rng(plan.run.seed, index))
    if not len(problem.states):
        problem, stream = discover(problem, stream, budget)

    run = attrs.evolve(plan.run, index=index, problem=problem)
    team = Team(plan.lineup, run)
    watched = attrs.evolve(run, learners=plan.labels, read_values=team.values)
    labels = [spec.label for spec in plan.recorders]
    recorders = Audience([spec.build() for spec in plan.recorders], labels, index)
    cursor, ledger = Cursor(problem, budget), Ledger(watched, team, recorders, plan.taken_columns)

    with np.errstate(over="ignore", invalid="ignore"):  # divergence is reported in the frames
        team.audience.announce("on_run_start", run)
        recorders.announce("on_run_start", watched)
        for batch, checkpoint_due in cursor.pieces(stream):
            _deliver(batch, team.audience, recorders)
            if checkpoint_due:
                ledger.checkpoint(cursor)
            tick(cursor.progress)
        team.finish(run)
        return ledger.close(cursor)


def stream_rng(seed: int, index: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, 0)))


def _deliver(batch: Transitions, learners: Audience, recorders: Audience) -> None:
    """Shorten the batch as far as the recorders need, to see the tables at their events."""
    if recorders.on_transition:
        for transition in batch:
            learners.feed_one(transition)
            recorders.feed_one(transition)
    elif recorders.on_episode_end:
        for begin, end in itertools.pairwise(sorted({0, *batch.ends.tolist(), len(batch)})):
            learners.feed(batch[begin:end])
            recorders.feed(batch[begin:end])
    elif len(batch):
        learners.feed(batch)
        recorders.feed(batch)
