"""The recorders of one span of runs: what they are told, and what they return."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Floats
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.engine.audience import Audience
from rlsim.engine.compiled.calling import shown_tables
from rlsim.engine.compiled.recorders import CompiledRecorders
from rlsim.engine.learners import Learners, most_sights
from rlsim.engine.measurements import Measurements
from rlsim.engine.returned import checked_tables
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.tables import Tables
from rlsim.events import Checkpoint, Checkpoints, Run
from rlsim.loop import emit
from rlsim.plugin import Recorder
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.streams.blocks import Block, Pauses


def pauses_for(classes: tuple[type, ...]) -> Pauses:
    """Where such recorders must hear of events as they happen, if they all run as Python."""
    return _pauses(classes, hooks.of_recorders(classes))


def _pauses(classes: Sequence[type], subscribed: hooks.Subscriptions) -> Pauses:
    hears_steps = any(subscribed[hook] for hook in (*hooks.PLAIN_HOOKS, "on_transitions"))
    hears_checkpoints = hears_steps or bool(subscribed["on_checkpoint"])
    spans_runs = (
        all(vars(cls).get("spans_runs") for cls in classes) and not subscribed["on_run_end"]
    )
    return Pauses(
        at_steps=bool(subscribed["on_transition"]),
        at_episode_ends=bool(subscribed["on_episode_end"]),
        at_checkpoints=hears_checkpoints,
        at_run_ends=hears_checkpoints or not spans_runs,
        shows_tables=hears_steps,
        checkpoints_to_a_block=1 if _is_wrapped(subscribed) else sys.maxsize,
    )


def are_sealed(specs: Sequence[Spec[Recorder]]) -> bool:
    """Whether they are known, or declared, to change nothing but themselves."""
    classes = (spec.plugin for spec in specs)
    return all(registry.is_built_in(c.__module__) or vars(c).get("spans_runs") for c in classes)


def _is_wrapped(subscribed: hooks.Subscriptions) -> bool:
    return any(each.wrapper for each in subscribed["on_checkpoint"])


class Recorders:
    """`run` is the first run, with the real problem and the learners' labels.

    `tick` hears how many runs are done.
    """

    _audience: Audience

    def __init__(
        self,
        specs: Sequence[Spec[Recorder]],
        pauses: Pauses,
        run: Run,
        learners: Learners,
        measurements: Measurements,
        tick: Callable[[float], None],
    ) -> None:
        self._tick = tick
        self._specs, self._learners, self._measurements = specs, learners, measurements
        classes: tuple[type, ...] = tuple(spec.plugin for spec in specs)
        self._subscribed, self.pauses = hooks.of_recorders(classes), pauses
        self._is_wrapped = _is_wrapped(self._subscribed)
        self.are_sealed, self.span_runs = are_sealed(specs), not pauses.at_run_ends
        self._counter = StepCounter(run.index)
        self._run = run
        self._compiled = CompiledRecorders()
        """With any, a span has one run."""
        self._heard: Block | None = None
        """The latest block that those have heard in a stretch."""
        self._build(0)

    def start(self) -> None:
        self._audience.call("on_run_start", self._run)
        self._measurements.start()
        if self._compiled.take_over(self._audience, self._run, self._measurements):
            in_python = self._audience.without(self._compiled.hooks).subscribed
            classes = [spec.plugin for spec in self._specs]
            self.pauses = _pauses(classes, in_python)._replace(takes_whole_blocks=True)
            per_step = dict.fromkeys(self._compiled.hooks, hooks.PLAIN_HOOKS)
            self._audience = self._audience.without(per_step)

    def expect(self, runs: Sequence[int]) -> None:
        self._counter.runs = runs
        self._measurements.expect(runs, self._run.budget.n_checkpoints)

    @property
    def sights(self) -> int:
        """Where the compiled ones will read the tables, in the next block."""
        return self._compiled.sights

    def with_sights(self, blocks: Iterable[Block]) -> Iterator[Block]:
        most = most_sights(self._learners.count, self._run.n_values)
        rest: Block | None
        for rest in blocks:
            while rest:
                block, rest = rest.with_sights(self.sights, most)
                yield block

    def hear(self, steps: Transitions, block: Block, tables: Tables) -> None:
        count = len(steps)
        if self._compiled.hooks:
            self._heard = block
            self._compiled.play(steps, tables.sights, tables.at_each_stop(), block)
        if count and self.pauses.shows_tables:
            emit(steps, self._audience)
        self._counter.passed += count

    def checkpoint(self, block: Block, tables: Tables, number: int) -> None:
        measurements, budget = self._measurements, self._run.budget
        episode, step, *_ = block.marks.item(number)
        if self._learners.in_step:  # a block may then take long
            self._tick(
                block.run + min((step if budget.unit == "step" else episode) / budget.total, 1)
            )
        if tables.report:
            measurements.take_report(number, tables.report)
            tables.report = {}
        if not self._subscribed["on_checkpoint"]:
            return
        values = self._sight.shown = tables.at(number)
        truth, visits = measurements.truth, block.visits[number]
        event = Checkpoint(values, truth, episode, step, visits, measurements.scored)
        enclosed = self._to_enclose(block, values) if self._is_wrapped else ()
        for owner, name, measured in self._ask("on_checkpoint", event, enclosed):
            column = np.array([np.nan if measured is None else measured])
            if column.shape[1:] not in ((), (len(values),)):
                raise InputError(
                    f"{self._label(owner)}: the column {name!r} must be a scalar or one value for "
                    f"each of the {len(values)} learners, not shaped {column.shape[1:]}"
                )
            measurements.take_column(number, name, column, owner, self._label(owner))
        self._sight.shown = None

    def record(self, block: Block, tables: Tables) -> None:
        self._counter.set(block.run, block.step, block.stops, block.marks["restarts"])
        self._measurements.take_report(0, tables.report)
        if self._compiled.hooks and self._heard is not block:
            given = self._compiled.play(block.batch, tables.stops, tables.at_each_stop(), block)
            for position, name, column in given:
                self._measurements.take_column(0, name, column, position, self._label(position))
        self._counter.passed = len(block.batch)
        values = tables.at_each()
        self._sight.shown = (
            tables.at(-1) if self.pauses.at_run_ends and block.another_run_follows else None
        )
        if not (self._is_wrapped and len(values)):
            for owner, name, column in self._measure(block, values):
                self._measurements.take_column(0, name, column, owner, self._label(owner))
        self._measurements.take_block(block, values)

    def replace(self, block: Block) -> None:
        """With new ones for the next run, now that this block has ended theirs."""
        self._end_run()
        self._counter.set(block.run + 1, 0)
        self._build(block.run + 1)
        self._audience.call("on_run_start", self._run)

    def finish(self) -> None:
        self._end_run()

    def _build(self, turn: int) -> None:
        """For the run that has this turn in the span. An earlier one's `run` keeps its sight."""
        sight = self._sight = _Sight(self._learners, turn)
        index = self._counter.runs[turn]
        self._run = attrs.evolve(
            self._run, index=index, read_values=sight.values, read_bases=sight.bases
        )
        plugins, labels = [x.build() for x in self._specs], [x.label for x in self._specs]
        self._audience = Audience(plugins, labels, self._counter, self._subscribed)

    def _end_run(self) -> None:
        self._compiled.write_back("on_run_end")
        for owner, returned in self._audience.call("on_run_end", self._run):
            label = self._label(owner)
            for name, table in checked_tables(returned, label).items():
                self._measurements.take_table(self._run.index, name, table, owner, label)

    def _measure(self, block: Block, values: Floats) -> Iterator[tuple[int | None, str, Any]]:
        """The columns of `on_checkpoints`."""
        marks = block.marks
        spans = self.span_runs and len(self._counter.runs) > 1
        steps = range(1 - len(block.batch), 1) if spans and len(block.batch) else 0
        event = Checkpoints(
            block.batch,
            block.stops,
            values,
            self._measurements.truth,
            marks["episode"],
            marks["step"],
            block.visits,
            self._measurements.scored,
            marks["cuts_short"],
            marks["restarts"],
        )
        for owner, name, measured in self._ask("on_checkpoints", event, steps=steps):
            column = np.array(measured)
            if column.shape not in (values.shape[:1], values.shape[:2]):
                raise InputError(
                    f"{self._label(owner)}: on_checkpoints must shape the column {name!r} "
                    f"[checkpoint] or [checkpoint, learner], here {values.shape[:2]}, "
                    f"not {column.shape}"
                )
            yield owner, name, column

    def _to_enclose(self, block: Block, values: Floats) -> list[dict[str, Any]]:
        """A wrapper of `on_checkpoint` sees every recorder's columns, so its blocks have one."""
        by_owner: dict[int | None, dict[str, Any]] = {}
        for owner, name, column in self._measure(block, values[None]):
            by_owner.setdefault(owner, {})[name] = column[0]
        return list(by_owner.values())

    def _ask(
        self, hook: str, event: object, enclosed: Sequence[Any] = (), steps: int | range = 0
    ) -> Iterator[tuple[int | None, str, Any]]:
        """Each column that the recorders return, after its owner's position and its name."""
        self._compiled.write_back(hook)
        kernels = self._compiled.on_checkpoint if hook == "on_checkpoint" else {}
        given = self._audience.call(hook, event, steps=steps, enclosed=enclosed, in_place=kernels)
        for owner, measured in given:
            if type(measured) is not dict and not isinstance(measured, Mapping):
                raise InputError(f"{self._label(owner)}: {hook} must return {{column: values}}")
            for name, column in measured.items():
                yield owner, name, column

    def _label(self, owner: int | None) -> str:
        return "a recorder" if owner is None else self._specs[owner].label


class _Sight:
    """What `run.values` and `run.bases` show."""

    def __init__(self, learners: Learners, turn: int) -> None:
        self._learners, self._turn = learners, turn
        self.shown: Floats | None = None
        """The tables of the event at hand, where some learners may have gone on from it."""

    def values(self) -> Floats:
        return self._learners.values() if self.shown is None else self.shown

    def bases(self) -> tuple[Basis | None, ...]:
        learners = self._learners
        own = map(learners.linear.bases_in(self._turn).get, range(learners.count))
        return tuple(map(functools.cache(learners.view.real_basis), own))


replaces(_Sight.values)(shown_tables)
