"""One run: draw the stream once, and hand it to every learner, then to every recorder."""

import itertools
from collections.abc import Callable, Collection, Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Table
from rlsim.core.transitions import Transitions
from rlsim.engine.audience import Audience
from rlsim.engine.ledger import Ledger
from rlsim.engine.team import Lineup, Team
from rlsim.events import Run
from rlsim.plugin import Recorder
from rlsim.specs.spec import Spec
from rlsim.streams.cursor import Cursor
from rlsim.streams.labelled import discover
from rlsim.streams.view import View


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
    run = attrs.evolve(plan.run, index=index)
    stream = problem.stream(np.random.default_rng(run.seed_sequence(0)))
    if not len(problem.states):
        problem, stream = discover(problem, stream, budget)

    view = View(problem)
    run = attrs.evolve(run, problem=view.problem)
    team = Team(plan.lineup, run)
    watched = attrs.evolve(
        run,
        problem=problem,
        learners=plan.labels,
        read_values=lambda: view.by_real_state(team.values()),
    )
    labels = [spec.label for spec in plan.recorders]
    recorders = Audience([spec.build() for spec in plan.recorders], labels, index)
    cursor = Cursor(problem, budget)

    with np.errstate(over="ignore", invalid="ignore"):  # divergence is reported in the frames
        team.audience.announce("on_run_start", run)
        recorders.announce("on_run_start", watched)
        ledger = Ledger(watched, view, team, recorders, plan.taken_columns)
        for batch, checkpoint_due in cursor.pieces(stream):
            _deliver(view.steps(batch), team.audience, batch, recorders)
            if checkpoint_due:
                ledger.checkpoint(cursor)
            tick(cursor.progress)
        return ledger.close(cursor, team.finish(run))


def _deliver(seen: Transitions, learners: Audience, real: Transitions, recorders: Audience) -> None:
    """Shorten the batch as far as the recorders need, to see the tables at their events."""
    if recorders.on_transition:
        steps = list(real)
        for seen_step, step in zip(steps if seen is real else seen, steps, strict=True):
            learners.feed_one(seen_step)
            recorders.feed_one(step)
    elif recorders.on_episode_end:
        for begin, end in itertools.pairwise(sorted({0, *real.ends.tolist(), len(real)})):
            learners.feed(seen[begin:end])
            recorders.feed(real[begin:end])
    elif len(real):
        learners.feed(seen)
        recorders.feed(real)
