"""Sets up what the loop needs, for one span of runs after another."""

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from rlsim import loop
from rlsim.compiler.marking import is_compiled
from rlsim.core.arrays import Columns
from rlsim.core.problem import Problem
from rlsim.engine import hooks
from rlsim.engine.bases import Bases
from rlsim.engine.control.actor import Actor
from rlsim.engine.learners import Learners, is_from_a_model
from rlsim.engine.measurements import Measurements
from rlsim.engine.origins import Origin
from rlsim.engine.panel import pauses_for
from rlsim.engine.recorders import Recorders, are_sealed
from rlsim.engine.selection import form_teams
from rlsim.engine.stream import Stream
from rlsim.engine.teams import Team
from rlsim.events import Run
from rlsim.plugin import Learner, Recorder
from rlsim.specs.spec import Spec
from rlsim.streams.asking import Posed
from rlsim.streams.blocks import Pauses
from rlsim.streams.environments import with_room_for_states
from rlsim.streams.history import Histories, History
from rlsim.streams.view import View

Tick: TypeAlias = Callable[[float], None]
"""Hears how many runs are done, with the share of one that is under way."""


class Played(NamedTuple):
    """Some runs of one span."""

    runs: Sequence[int]
    tables: dict[str, Columns]
    origins: list[Origin]


@attrs.frozen(eq=False)
class Plan:
    """All that the runs on one source share, checked before the first of them."""

    run: Run
    teams: Sequence[Team]
    recorders: Sequence[Spec[Recorder]]
    labels: tuple[str, ...]
    taken_columns: Collection[str]
    initial: Callable[[Spec[Learner]], Any] | None = None
    """Gives first tables in place of the learners' own, and leaves their `rng` as it is."""
    questions: Sequence[Posed] = ()

    @property
    def runs(self) -> list[Run]:
        """What each question's recorders are told, or else the recorders."""
        problems = [each.problem for each in self.questions] or [self.run.problem]
        return [attrs.evolve(self.run, problem=each, learners=self.labels) for each in problems]

    @property
    def n_tables(self) -> int:
        """Each learner keeps one for each question."""
        return len(self.labels) * max(len(self.questions), 1)

    @functools.cached_property
    def by_stream(self) -> list["Plan"]:
        """A plan for each stream of a run. Predictors share one, and each controller makes one."""
        if not self.run.is_control:
            return [self]
        pairs = zip(self.teams, self.labels, strict=True)
        return [attrs.evolve(self, teams=[team], labels=(label,)) for team, label in pairs]

    @functools.cached_property
    def pauses(self) -> Pauses:
        """Those that the recorders need."""
        classes: tuple[type, ...] = tuple(spec.plugin for spec in self.recorders)
        return pauses_for(classes, hooks.of_recorders(classes))

    @property
    def spans_runs(self) -> bool:
        """Whether one set-up serves many runs. Until there has been one, whether it may."""
        problem = self.run.problem
        asked = [each.problem for each in self.questions] or [problem]
        return (
            all(team.takes_blocks and team.findings.repeats for team in self.teams)
            and not self.pauses.shows_tables
            and not any(is_compiled(spec.plugin) for spec in self.recorders)
            and bool(self.run.n_states)
            and not problem.is_continuous
            and not self.run.budget.whole_stream
            and not any(each.off_policy and each.true_values is None for each in asked)
            and (not problem.is_control or is_from_a_model(problem))
            # Each controller would have all its runs before the next, which a recorder could tell.
            and (len(self.by_stream) == 1 or are_sealed(self.recorders))
        )

    def for_learners(self, specs: Sequence[Spec[Learner]], labels: Sequence[str]) -> "Plan":
        """The same streams for other learners, or for some of these."""
        teams = form_teams(specs, self.run, self.teams, self.questions)
        return attrs.evolve(self, teams=teams, labels=tuple(labels))

    def for_questions(self, numbers: Sequence[int]) -> "Plan":
        """The same streams for some of its questions, if it has any."""
        if not self.questions or len(numbers) == len(self.questions):
            return self
        by_position = {p: s for x in self.teams for p, s in zip(x.positions, x.specs, strict=True)}
        specs = [by_position[position] for position in range(len(self.labels))]
        fewer = attrs.evolve(self, questions=[self.questions[each] for each in numbers])
        return fewer.for_learners(specs, self.labels)


def play(
    plan: Plan, runs: Sequence[int], tick: Tick = lambda _: None, at_once: int = sys.maxsize
) -> Iterator[Played]:
    """Play the runs with these numbers, of a plan that has one stream to a run.

    Their tables are several times the size of what was measured, so only `at_once` are laid out.
    """
    done, bases, histories = 0, dict[int, Bases](), Histories(plan.run.problem, plan.run.compiled)

    def tick_on(more: float) -> None:
        tick(done + more)

    while done < len(runs):
        offered = runs[done:] if plan.spans_runs else [runs[done]]
        span = histories.lend_to(functools.partial(_span, plan, offered, tick_on, bases))
        done += len(span.runs)
        for run in span.runs if bases else ():
            bases.pop(run, None)
        for first in range(0, len(span.runs), at_once):
            some = slice(first, first + at_once)
            yield Played(span.runs[some], *span.laid_out(some))
        del span  # which holds the learners, before the next are made


def _span(
    plan: Plan, runs: Sequence[int], tick: Tick, bases: dict[int, Bases], history: History | None
) -> Measurements:
    run = attrs.evolve(plan.run, index=runs[0], history=history)
    if not run.is_control:
        return _predict(plan, run, runs, tick, bases)
    return with_room_for_states(run.problem, functools.partial(_control, plan, run, runs, tick))


def _predict(
    plan: Plan, run: Run, runs: Sequence[int], tick: Tick, bases: dict[int, Bases]
) -> Measurements:
    with contextlib.closing(Stream(run, plan.questions, tick)) as stream:
        view, asked = View(stream.problem), [each.problem for each in stream.questions]
        learners = Learners(plan.teams, run, view, plan.initial, bases=bases, asked=asked)
        run = attrs.evolve(run, problem=stream.problem)
        recorders, measurements = _recorders(plan, run, stream.questions, learners, tick)
        loop.predict(stream, learners, recorders, runs)
    return measurements


def _control(
    plan: Plan, run: Run, runs: Sequence[int], tick: Tick, problem: Problem
) -> Measurements:
    controller = Actor(plan.teams, run, problem, plan.initial, tick)
    run = attrs.evolve(run, problem=problem)
    recorders, measurements = _recorders(plan, run, (), controller, tick)
    loop.control(controller, recorders, runs)
    return measurements


def _recorders(
    plan: Plan, run: Run, questions: Sequence[Posed], learners: Learners, tick: Tick
) -> tuple[Recorders, Measurements]:
    run, questions = attrs.evolve(run, learners=plan.labels), questions or [Posed(run.problem)]
    measured = Measurements(run.problem, questions, learners, plan.taken_columns)
    recorders = Recorders(plan.recorders, plan.pauses, run, questions, learners, measured, tick)
    return recorders, measured
