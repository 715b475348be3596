"""Some recorders that watch one question's learners, or all the learners at once."""

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.engine.audience import Audience
from rlsim.engine.compiled.calling import shown_tables
from rlsim.engine.compiled.recorders import CompiledRecorders
from rlsim.engine.learners import Learners
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.tables import Tables
from rlsim.events import Checkpoint, Checkpoints, Run
from rlsim.loop import emit
from rlsim.plugin import Recorder
from rlsim.specs.spec import Spec
from rlsim.streams.asking import Changes, rewritten
from rlsim.streams.blocks import Block, Pauses


class Measured(NamedTuple):
    """A column that a recorder has returned."""

    owner: int | None
    name: str
    column: Array
    """Shaped [checkpoint] or [checkpoint, learner]."""


class Watched(NamedTuple):
    """What a panel sees."""

    run: Run
    changes: Changes
    """To the steps."""
    truth: Floats | None
    rows: slice
    """Of the learners' tables."""


def pauses_for(classes: Sequence[type], subscribed: hooks.Subscriptions) -> Pauses:
    """Where such recorders must hear of events as they happen, by these of their hooks."""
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


def _is_wrapped(subscribed: hooks.Subscriptions) -> bool:
    return any(each.wrapper for each in subscribed["on_checkpoint"])


class Panel:
    _audience: Audience
    scored: Mask

    def __init__(
        self,
        specs: Sequence[Spec[Recorder]],
        pauses: Pauses,
        watched: Watched,
        learners: Learners,
        counter: StepCounter,
    ) -> None:
        self._specs, self.pauses, self._learners, self._counter = specs, pauses, learners, counter
        self.run, self._changes, self.truth, self._rows = watched
        self._classes: tuple[type, ...] = tuple(spec.plugin for spec in specs)
        self._subscribed = hooks.of_recorders(self._classes)
        self._is_wrapped = _is_wrapped(self._subscribed)
        self._compiled = CompiledRecorders()
        """With any, a span has one run."""
        self._heard: Block | None = None
        """The latest block that those have heard in a stretch."""
        self.build(0)

    def build(self, turn: int) -> None:
        """For the run that has this turn in the span. An earlier one's `run` keeps its sight."""
        sight = self._sight = _Sight(self._learners, self._rows, turn)
        index = self._counter.runs[turn]
        self.run = attrs.evolve(
            self.run, index=index, read_values=sight.values, read_bases=sight.bases
        )
        plugins = [spec.build() for spec in self._specs]
        labels = list(map(self.label, range(len(plugins))))
        self._audience = Audience(plugins, labels, self._counter, self._subscribed)

    def start(self) -> None:
        self._audience.call("on_run_start", self.run)

    def get_ready(self, scored: Mask) -> None:
        """For the first step, now that all the plugins have had `on_run_start`."""
        self.scored = scored[self._rows]
        if self._compiled.take_over(self._audience, self.run, self):
            in_python = self._audience.without(self._compiled.hooks).subscribed
            self.pauses = pauses_for(self._classes, in_python)._replace(takes_whole_blocks=True)
            per_step = dict.fromkeys(self._compiled.hooks, hooks.PLAIN_HOOKS)
            self._audience = self._audience.without(per_step)

    @property
    def sights(self) -> int:
        return self._compiled.sights

    def hear(self, steps: Transitions, block: Block, tables: Tables) -> None:
        if self._compiled.hooks:
            self._heard, tables = block, tables.of(self._rows)
            own = rewritten(steps, self._changes)
            self._compiled.play(own, tables.sights, tables.at_each_stop(), block)
        if self.pauses.shows_tables and len(steps):
            emit(rewritten(steps, self._changes), self._audience)

    def checkpoint(self, block: Block, tables: Tables, number: int) -> Iterator[Measured]:
        if not self._subscribed["on_checkpoint"]:
            return
        episode, step, *_ = block.marks.item(number)
        values = self._sight.shown = tables.of(self._rows).at(number)
        event = Checkpoint(values, self.truth, episode, step, block.visits[number], self.scored)
        enclosed = self._to_enclose(block, values) if self._is_wrapped else ()
        for owner, name, measured in self._ask("on_checkpoint", event, enclosed):
            column = np.array([np.nan if measured is None else measured])
            if column.shape[1:] not in ((), (len(values),)):
                raise InputError(
                    f"{self.label(owner)}: the column {name!r} must be a scalar or one value for "
                    f"each of the {len(values)} learners, not shaped {column.shape[1:]}"
                )
            yield Measured(owner, name, column)
        self._sight.shown = None

    def play_compiled(self, block: Block, tables: Tables) -> Iterator[Measured]:
        """Give the block to the compiled recorders, unless they have had it in a stretch."""
        if self._compiled.hooks and self._heard is not block:
            steps, tables = rewritten(block.batch, self._changes), tables.of(self._rows)
            given = self._compiled.play(steps, tables.stops, tables.at_each_stop(), block)
            yield from map(Measured._make, given)

    def record(self, block: Block, tables: Tables, values: Floats) -> Iterator[Measured]:
        """`values` has every learner's at each checkpoint."""
        is_at_an_end = self.pauses.at_run_ends and block.another_run_follows
        self._sight.shown = tables.of(self._rows).at(-1) if is_at_an_end else None
        if not (self._is_wrapped and len(values)):
            yield from self._measure(block, values[:, self._rows])

    def end_run(self) -> list[tuple[int | None, Any]]:
        self._compiled.write_back("on_run_end")
        return self._audience.call("on_run_end", self.run)

    def label(self, owner: int | None) -> str:
        label = "a recorder" if owner is None else self._specs[owner].label
        return self.run.problem.naming(label)

    def _measure(self, block: Block, values: Floats) -> Iterator[Measured]:
        """The columns of `on_checkpoints`."""
        if not self._subscribed["on_checkpoints"]:
            return
        marks = block.marks
        spans = not self.pauses.at_run_ends and len(self._counter.runs) > 1
        steps = range(1 - len(block.batch), 1) if spans and len(block.batch) else 0
        event = Checkpoints(
            rewritten(block.batch, self._changes),
            block.stops,
            values,
            self.truth,
            marks["episode"],
            marks["step"],
            block.visits,
            self.scored,
            marks["cuts_short"],
            marks["restarts"],
        )
        for owner, name, measured in self._ask("on_checkpoints", event, steps=steps):
            column = np.array(measured)
            if column.shape not in (values.shape[:1], values.shape[:2]):
                raise InputError(
                    f"{self.label(owner)}: on_checkpoints must shape the column {name!r} "
                    f"[checkpoint] or [checkpoint, learner], here {values.shape[:2]}, "
                    f"not {column.shape}"
                )
            yield Measured(owner, name, column)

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
                raise InputError(f"{self.label(owner)}: {hook} must return {{column: values}}")
            for name, column in measured.items():
                yield owner, name, column


class _Sight:
    """What `run.values` and `run.bases` show."""

    def __init__(self, learners: Learners, rows: slice, turn: int) -> None:
        self._learners, self._rows, self._turn = learners, rows, turn
        self.shown: Floats | None = None
        """The tables of the event at hand, where some learners may have gone on from it."""

    def values(self) -> Floats:
        return self._learners.values(self._rows) if self.shown is None else self.shown

    def bases(self) -> tuple[Basis | None, ...]:
        learners = self._learners
        own = map(learners.linear.bases_in(self._turn).get, range(learners.count)[self._rows])
        return tuple(map(functools.cache(learners.view.real_basis), own))


replaces(_Sight.values)(shown_tables)
