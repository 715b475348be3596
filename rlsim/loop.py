"""One run: draw the stream once, and hand it to every learner, then to every recorder.

A controller draws its own stream by acting, so each is played through this loop alone.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Columns
from rlsim.core.basis import Basis
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.engine import blocks
from rlsim.engine.control.actor import Actor
from rlsim.engine.dispatch import Dispatcher
from rlsim.engine.grouping import group_learners
from rlsim.engine.groups import Group
from rlsim.engine.learners import Learners
from rlsim.engine.measurements import Measurements
from rlsim.engine.origins import Origin
from rlsim.engine.predictors import Predictors
from rlsim.events import Run
from rlsim.plugin import Learner, Recorder
from rlsim.specs.spec import Spec
from rlsim.streams.checker import StreamChecker
from rlsim.streams.environments import with_room_for_states
from rlsim.streams.labelled import discover
from rlsim.streams.view import View

Tick: TypeAlias = Callable[[float], None]
Played: TypeAlias = tuple[dict[str, Columns], list[Origin]]
"""A run's tables, and which plugins gave their columns."""


@attrs.frozen(eq=False)
class Plan:
    """All that the runs on one source share, checked before the first of them."""

    run: Run
    groups: Sequence[Group]
    recorders: Sequence[Spec[Recorder]]
    labels: tuple[str, ...]
    taken_columns: Collection[str]
    initial: Callable[[Spec[Learner]], Any] | None = None
    """Gives first tables in place of the learners' own, and leaves their `rng` as it is."""

    @functools.cached_property
    def block_size(self) -> int:
        """The most checkpoints to pass at once."""
        return blocks.block_size(self.groups, self.recorders, self.run)

    @functools.cached_property
    def by_stream(self) -> list["Plan"]:
        """A plan for each stream of a run. Predictors share one, and each controller makes one."""
        if not self.run.is_control:
            return [self]
        pairs = zip(self.groups, self.labels, strict=True)
        return [attrs.evolve(self, groups=[group], labels=(label,)) for group, label in pairs]

    def for_learners(self, specs: Sequence[Spec[Learner]], labels: Sequence[str]) -> "Plan":
        """The same streams for other learners, or for some of these."""
        groups = group_learners(specs, self.run, self.groups)
        return attrs.evolve(self, groups=groups, labels=tuple(labels))


def play(plan: Plan, index: int, tick: Tick) -> Played:
    """Play one stream of run number `index`. `tick` hears how much of it is done."""
    problem, run = plan.run.problem, attrs.evolve(plan.run, index=index)
    if run.is_control:
        return with_room_for_states(problem, lambda roomy: _play(plan, run, roomy, Actor, tick))
    stream = problem.stream(np.random.default_rng(run.seed_sequence(0)))
    if not len(problem.states):
        problem, stream = discover(problem, stream, run.budget)
    return _play(plan, run, problem, functools.partial(Predictors, stream), tick)


def _play(
    plan: Plan, run: Run, problem: Problem, make: Callable[..., Predictors | Actor], tick: Tick
) -> Played:
    view, size = View(problem), plan.block_size
    seen = run if view.problem is run.problem else attrs.evolve(run, problem=view.problem)
    learners = make(plan.groups, seen, plan.initial, in_blocks=size > 1)
    labels = [spec.label for spec in plan.recorders]
    recorders = Dispatcher([spec.build() for spec in plan.recorders], labels, run.index)
    stream = learners.stream(problem, view, size, recorders)
    checker = StreamChecker(problem, run.budget, learners.stream_name)
    run = attrs.evolve(
        run,
        problem=problem,
        learners=plan.labels,
        read_values=lambda: view.by_real_state(learners.values()),
        read_bases=functools.partial(_real_bases, view, learners, len(plan.labels)),
    )

    with np.errstate(over="ignore", invalid="ignore"):  # divergence is reported in the frames
        learners.start()
        recorders.call("on_run_start", run)
        measurements = Measurements(run, view, learners, recorders, plan.taken_columns)
        for block in checker.blocks(stream, size):
            steps = view.steps(block.batch)
            if size > 1:
                measurements.take_block(block, learners.learn_block(steps, block.stops))
            else:
                _deliver(steps, learners.steps, block.batch, recorders)
                if len(block.stops):
                    measurements.take_checkpoint(block)
            measurements.take_steps(block.batch)
            tick(checker.progress)
        return measurements.finish(checker)


def _real_bases(view: View, learners: Learners, count: int) -> tuple[Basis | None, ...]:
    return tuple(
        map(functools.cache(view.real_basis), map(learners.linear.bases.get, range(count)))
    )


def _deliver(
    seen: Transitions, learners: Dispatcher, real: Transitions, recorders: Dispatcher
) -> None:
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
