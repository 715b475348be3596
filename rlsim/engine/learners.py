"""The learners of one set-up, whichever way each team of them is played."""

import copy
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.engine import origins
from rlsim.engine.bases import Bases
from rlsim.engine.equipping import hand_observations, keeps_a_table, needs_finite_states, predicts
from rlsim.engine.initial import initial_table
from rlsim.engine.origins import Origin
from rlsim.engine.reports import Reports
from rlsim.engine.returned import joined
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.tables import EVERY_ROW, Report, Tables
from rlsim.engine.teams import Member, Team, by_question
from rlsim.engine.weights import Weights
from rlsim.events import Family, Run
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs import identity
from rlsim.specs.spec import Spec
from rlsim.streams.blocks import Block, Pauses, Stops
from rlsim.streams.environments import Indexed
from rlsim.streams.view import View

LARGEST_BLOCK = 2**16
"""In values. A block is written once and read twice, so it should stay in the cache."""
_ONE_CHECKPOINT = Stops.at([0], True)


def block_size(n_learners: int, n_entries: int) -> int:
    """The most checkpoints in a block. Recorders get tables over the real problem's entries."""
    return max(LARGEST_BLOCK // max(n_learners * n_entries, 1), 1)


def most_sights(n_learners: int, n_entries: int) -> int:
    """In a block. Their tables are read only in part, so it can be larger."""
    return 8 * block_size(n_learners, n_entries)


def is_from_a_model(problem: Problem) -> bool:
    """Whether rlsim's own compiled code makes its steps."""
    return problem.sampler is not None or (
        problem.is_control and isinstance(problem.environment, Indexed)
    )


class Learners:
    """Arrays that it returns have a row for each learner.

    `initial` gives a learner's first table, or None to leave that to its parameter. `seeds` gives
    the seeds of the learner at a position, if they are not to come from its own identity. `bases`
    is as for `Weights`. `asked` has each question's real problem, if there are any.
    """

    shares_stream = True
    """False where they make the stream themselves, so that what is measured of it is theirs."""

    def __init__(
        self,
        teams: Sequence[Team],
        run: Run,
        view: View,
        initial: Callable[[Spec[Learner]], Any] | None = None,
        seeds: Callable[[int], np.random.SeedSequence] | None = None,
        bases: dict[int, Bases] | None = None,
        asked: Sequence[Problem] = (),
    ) -> None:
        self._family = Family({}, {})
        self._run = run = attrs.evolve(run, problem=view.problem, family=self._family)
        self._runs = [attrs.evolve(run, problem=view.seen(each)) for each in asked] or [run]
        """By question."""
        self.view, self._initial, self._seeds = view, initial, seeds
        self._teams = teams = [copy.copy(team) for team in teams]
        self._counter = StepCounter(run.index)
        self.linear = Weights(run, {p: b for team in teams for p, b in team.bases.items()}, bases)

        in_turn = [(member, team) for team in teams for member in team.members]
        in_turn.sort(key=lambda each: each[0].turn)
        self._members = [member for member, _ in in_turn]
        self.instances = [self._built(member, team) for member, team in in_turn]
        own: dict[Team, list[Any]] = {team: [] for team in teams}
        for (_, team), instance in zip(in_turn, self.instances, strict=True):
            own[team].append(instance)
        for team in teams:
            team.field(own[team], self._counter)
        self._answering = (
            by_question(self._members, self.instances, self._counter)
            if len(teams) > 1
            else teams[0].answering
        )

        positions = [position for team in teams for position in team.positions]
        edges = itertools.accumulate((len(team.positions) for team in teams), initial=0)
        columns = itertools.starmap(slice, itertools.pairwise(edges))
        self._columns = dict(zip(teams, columns, strict=True))
        self._order = None if positions == sorted(positions) else np.argsort(positions)
        self._shape = len(positions), run.n_values
        self.count = len(positions)
        self._reports = Reports(self._members, self.count, run)
        self._ahead: list[Team] = []
        self._has_stretches = True
        self._failure: tuple[int, Exception] | None = None
        """The step of the block at which a team that went ahead failed, and its error."""
        self.in_step = teams

    def start(self) -> None:
        for team in self._teams:
            team.before_start(self._runs)
        self._call("on_run_start")
        self._get_ready()

    def pauses_beside(self, recorders: Pauses) -> Pauses:
        """Choose the teams that may take whole blocks. The others keep in step."""
        is_heard = recorders.at_checkpoints or self._python_hears_checkpoints
        is_heard |= len(self._teams) > 1 and any(team.may_watch_others for team in self._teams)
        self._ahead = [
            team
            for team in self._teams
            if team.takes_blocks and not recorders.shows_tables
            if not is_heard or self._is_sealed(team)
        ]
        self.in_step = [team for team in self._teams if team not in self._ahead]
        size = block_size(self.count, len(self.view.entries.states))
        self._has_stretches = is_heard or bool(self.in_step)
        size = 1 if self._has_stretches and recorders.takes_whole_blocks else size
        return recorders._replace(
            at_checkpoints=self._has_stretches,
            checkpoints_to_a_block=min(recorders.checkpoints_to_a_block, size),
        )

    def span(self, runs: Sequence[int], has_sealed_recorders: bool) -> Sequence[int]:
        """The first of these runs, and as many more as can start from its templates."""
        teams = self._teams
        if len(runs) == 1 or self.in_step or not all(team.findings.repeats for team in teams):
            return runs[:1]
        has_sealed_source = is_from_a_model(self._run.problem) and not self.linear.calls_users_code
        span = runs[:1]
        sealed = has_sealed_recorders, has_sealed_source, all(team.is_sealed for team in teams)
        if sealed.count(False) < 2:  # or else one could tell that another's turns have moved
            may_vary = not any(team.reads_features_to_start for team in teams)
            span = self.linear.span(runs, may_vary)
        if len(span) == 1 or not all(team.make_template(span[1:], self.linear) for team in teams):
            teams[0].findings.repeats, span = False, runs[:1]
        self._counter.runs = span
        return span

    def learn_ahead(self, block: Block) -> Tables:
        """Give the block to the teams that take it whole. The others' tables are written later."""
        stops = block.all_stops()
        self._counter.set(block.run, block.step, stops.steps, stops.restarts)
        tables = self._room_for(stops)
        steps = self.view.steps(block.batch) if self._ahead else block.batch
        for team in self._ahead:
            out = tables.by_team[:, :, self._columns[team]]
            try:
                team.learn_block(steps, stops, out)
            except Exception as error:
                step = self._counter.blame(error, team.members[0].label, range(1, len(steps) + 1))
                if self._failure is None or step < self._failure[0]:
                    self._failure = min(step, len(steps)), error
        if not self._has_stretches:
            self._pass(len(steps))
            self._gather_reports(tables, block)
        return tables

    def hear(self, steps: Transitions, tables: Tables | None = None) -> None:
        """For the teams that keep in step. Where there are sights, the steps are a whole block."""
        count = len(steps)
        if self.in_step and count:
            seen = steps if self.view.looks is None else self.view.steps(steps)
            for team in self.in_step:
                if tables and tables.n_sights:
                    room = tables.by_team[: tables.n_sights, :, self._columns[team]]
                    team.learn_block(seen, tables.sights, room)
                else:
                    team.hear(seen)
        self._pass(count)

    def checkpoint(self, tables: Tables, number: int) -> None:
        """The teams that keep in step have reached this checkpoint of the block."""
        room, due = tables.room_at(number), list(self.in_step)

        def reach(team: Team, _: None) -> None:
            if team in due:
                due.remove(team)
                team.checkpoint(room[:, self._columns[team]])

        returned = []
        if self._python_hears_checkpoints:  # a kernel's own then keeps its turn among them
            kernels = {turn: functools.partial(reach, x) for turn, x in self._reporting.items()}
            returned = self._call("on_checkpoint", kernels)
        for team in due:
            team.checkpoint(room[:, self._columns[team]])
        if returned or self._reporting:
            compiled = [each for team in self.in_step for each in team.reports]
            compiled += self._reports_from_ahead(slice(number, number + 1))
            tables.report = self._reports.columns(returned, compiled)

    def values(self, rows: slice = EVERY_ROW) -> Floats:
        """A read-only copy of the tables as they are now, shaped [learner, entry]."""
        tables = self._room_for(_ONE_CHECKPOINT)
        for team, columns in self._columns.items():
            team.write_values(tables.by_team[0, :, columns])
        return tables.of(rows).at(0)

    def scored(self) -> Mask:
        """Shaped [learner, entry]: where each learner's error is measured."""
        masks = np.empty(self._shape, bool)
        for member in self._members:
            run = self._runs[member.question]
            masks[member.positions] = member.spec.prototype.scored_states(run)
        return self.view.entries.scored(masks)

    def informed(self) -> Mask:
        """Shaped [learner, entry]: where the data has told each something. Ask after `finish`."""
        masks = np.empty(self._shape, bool)
        for member, instance in zip(self._members, self.instances, strict=True):
            masks[member.positions] = instance.informed_states()
        return self.view.entries.read(masks)

    def finish(self) -> None:
        """End the run for each learner's children, then for the learners. Keep their `tables`."""
        self._write_back("on_run_end")
        returned: list[tuple[int | None, Any]] = [
            (turn, children.finish())
            for turn, instance in enumerate(self.instances)
            for children in self._family.children.get(id(instance), ())
        ]
        self._family.children.clear()  # which would keep the run's arrays alive in a cycle
        own = self._reports.tables(returned + self._tell("on_run_end"))
        n_runs = len(self._counter.runs)
        if own and n_runs > 1:
            raise InputError("a twin that spans runs cannot return tables from on_run_end")
        self.tables = joined([*self.linear.tables(n_runs), *own])

    def origins(self) -> list[Origin]:
        """Of all the columns that the learners gave. Ask after `finish`."""
        return origins.of_learners([*self.linear.schemas(), *self._reports.schemas()])

    def _get_ready(self) -> None:
        if self._run.problem.is_continuous and not self._run.is_control:
            self._refuse_tables()
        for team in self._teams:
            team.get_ready(self._run)
        own = {
            id(x): team for team in self._teams if team.compiles_checkpoints for x in team.instances
        }
        self._reporting = {i: own[id(x)] for i, x in enumerate(self.instances) if id(x) in own}
        """By turn, the teams whose kernels call `on_checkpoint`."""
        self._python_hears_checkpoints = any(
            first + each.position not in self._reporting
            for first, _, audience in self._answering
            for each in audience.subscribed["on_checkpoint"]
        )

    def _refuse_tables(self) -> None:
        """Only now is it known which are parents, whose tables can be their children's."""
        for member, instance in zip(self._members, self.instances, strict=True):
            if keeps_a_table(member.spec.plugin) and id(instance) not in self._family.children:
                raise InputError(f"{member.spec.label}: {needs_finite_states(is_control=False)}")

    def _room_for(self, stops: Stops) -> Tables:
        by_team = np.empty((len(stops.steps), self._run.n_values, self.count))
        return Tables(by_team, self._order, self.view.entries, stops)

    def _gather_reports(self, tables: Tables, block: Block) -> None:
        """For a block with no stretches."""
        if len(block.stops) and (reports := self._reports_from_ahead(slice(len(block.stops)))):
            tables.report = self._reports.columns([], reports)

    def _reports_from_ahead(self, checkpoints: slice) -> list[Report]:
        reports = (each for team in self._ahead for each in team.reports)
        return [each._replace(numbers=each.numbers[checkpoints]) for each in reports]

    def _pass(self, count: int) -> None:
        """An error from ahead waits for its own step, so that the others hear all before that."""
        self._counter.passed += count
        if self._failure and self._failure[0] <= self._counter.passed:
            raise self._failure[1]

    def _is_sealed(self, team: Team) -> bool:
        return team.is_sealed

    def _call(self, hook: str, in_place: Mapping[int, Any] = {}) -> list[tuple[int | None, Any]]:
        self._write_back(hook)
        return self._tell(hook, in_place)

    def _tell(self, hook: str, in_place: Mapping[int, Any] = {}) -> list[tuple[int | None, Any]]:
        """As `Audience.call`, by turn. Each is given its question's run, if it takes one."""
        returned = []
        for first, member, audience in self._answering:
            places = range(len(audience)) if in_place else ()
            own = {i: in_place[first + i] for i in places if first + i in in_place}
            for place, result in audience.call(hook, self._runs[member.question], in_place=own):
                returned.append((None if place is None else first + place, result))
        return returned

    def _write_back(self, hook: str) -> None:
        for team in self._teams:
            try:
                team.write_back(hook)
            except Exception as error:
                self._counter.blame(error, team.members[0].label)
                raise

    def _built(self, member: Member, team: Team) -> Any:
        """A new instance, with its table, `gamma` and `rng`."""
        run, spec = self._runs[member.question], member.spec
        position = member.turn
        instance, values = team.build(member, run.n_values)
        first = self._initial(spec) if self._initial else None
        states = run.problem.entries.states
        values.T[:] = initial_table(spec.prototype.initial, states) if first is None else first
        try:
            instance.seed_sequence = (
                functools.partial(self._seeds, position)
                if self._seeds
                else functools.partial(_own_seeds, spec, run)
            )
        except attrs.exceptions.FrozenInstanceError:
            raise InputError(
                f"{spec.label} is frozen, so cannot learn; use @attrs.define"
            ) from None
        if not run.problem.discount_varies:
            instance.gamma = run.gamma
        self._family.first_tables[id(instance)] = values
        if run.history is not None:
            instance._observations = run.history.observations
        self._hand_table(instance, spec, position, values, first)
        return instance

    def _hand_table(
        self, instance: Any, spec: Spec[Any], position: int, values: Floats, first: Any
    ) -> None:
        if isinstance(instance, LinearLearner):
            self.linear.equip(instance, spec, position, values, first)
        elif predicts(spec.plugin):
            hand_observations(instance, spec, self._run)
        else:
            instance.values = values


def _own_seeds(spec: Spec[Learner], run: Run) -> np.random.SeedSequence:
    return run.seed_sequence(1, identity.seed_key(spec))
