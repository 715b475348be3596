"""Plays the recorders that are marked `@rlsim.compiled`. They hear a block after the learners."""

from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from rlsim.compiler.marking import is_compiled
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.translation.code import Refusal
from rlsim.compiler.translation.paths import Subjects
from rlsim.core.arrays import Array, Floats, Ints
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.engine.audience import Audience
from rlsim.engine.compiled import advice, rules
from rlsim.engine.compiled.calling import COLUMNS, SIGHTS
from rlsim.engine.step_counter import StepCounter
from rlsim.events import Checkpoint, Run
from rlsim.streams.blocks import NO_SIGHTS, Block, Stops

_NO_STEPS, _AT_ONCE = Transitions.join([]), Stops.at([0], True)


class CompiledRecorders:
    def __init__(self) -> None:
        self._by_position: dict[int, _Compiled] = {}
        self.hooks: dict[int, set[str]] = {}
        """By position, those that their kernels call."""
        self.on_checkpoint: dict[int, Callable[[Checkpoint], Any]] = {}
        """By position, the kernels' own, for a checkpoint at which Python pauses."""

    def take_over(self, audience: Audience, run: Run, beside: object) -> bool:
        """Compile those that are marked, unless another's Python must run between their steps."""
        members, subscribed = audience.members, audience.subscribed
        marked = [i for i, (plugin, _) in enumerate(members) if is_compiled(type(plugin))]
        if not (marked and run.compiled) or numba.config.DISABLE_JIT:
            return False
        per_step = [each for hook in hooks.PLAIN_HOOKS for each in subscribed[hook]]
        for each in (*per_step, *subscribed["on_checkpoint"]):
            if each.wrapper or (each in per_step and each.position not in marked):
                reason = f"{members[each.position][1]} must hear of each event as it happens"
                advice.of_python(type(members[marked[0]][0]), reason)
                return False
        run.n_states, run.n_values  # noqa: B018 (the translator reads only what is cached already)
        for i in marked:
            own = {hook: [x for x in each if x.position == i] for hook, each in subscribed.items()}
            self._by_position[i] = one = _Compiled(*members[i], own, beside, audience.counter)
            self.hooks[i] = one.compiled
            if "on_checkpoint" in one.compiled:
                self.on_checkpoint[i] = one.on_checkpoint
        return True

    @property
    def sights(self) -> int:
        """Where they read the tables, between checkpoints."""
        return max([NO_SIGHTS, *(each.sights for each in self._by_position.values())])

    def play(
        self, steps: Transitions, stops: Stops, tables: Floats, block: Block
    ) -> list[tuple[int, str, Array]]:
        """Each column that they give, after its owner's position and its name."""
        counts = block.marks["episode"].copy(), block.marks["step"].copy(), block.visits
        return [
            (position, *column)
            for position, each in self._by_position.items()
            for column in each.play(steps, stops, tables, *counts)
        ]

    def write_back(self, hook: str) -> None:
        """Bring their instances up to date, where Python is about to call this hook."""
        for each in self._by_position.values():
            each.write_back(hook)


class _Compiled:
    """`subscribed` has the hooks that it would be given in Python, and `beside` the truth."""

    def __init__(
        self,
        instance: Any,
        label: str,
        subscribed: hooks.Subscriptions,
        beside: object,
        counter: StepCounter,
    ) -> None:
        self._instance, self.label, self._beside, self._counter = instance, label, beside, counter
        self._hooks = {hook for hook, methods in subscribed.items() if methods}
        self.compiled = self._hooks & {*hooks.PLAIN_HOOKS, "on_checkpoint"}
        """The hooks that its kernel calls."""
        self._running: SideBySide | None = None
        self._steps = self._packs = self._items = 0
        self._why_it_leaves: Refusal | None = None
        name = type(instance).__name__
        if subscribed["on_transitions"] or any(x.takes_event for x in subscribed["on_episode_end"]):
            raise InputError(
                f"{name} is compiled, so it can take no batch and no episode: gather what it "
                "needs in on_transition, or else remove @rlsim.compiled"
            )
        if not self.compiled:
            raise InputError(
                f"{name} has nothing to compile: give it on_transition, on_episode_end or "
                "on_checkpoint, or else remove @rlsim.compiled"
            )
        try:
            self._up_to_date()
        except Refusal as refusal:
            if "on_checkpoint" not in self.compiled or len(self.compiled) == 1:
                raise
            self.compiled.remove("on_checkpoint")
            self._why_it_leaves = refusal
        self._up_to_date()

    @property
    def sights(self) -> int:
        return int(self._up_to_date().program.notes.get(SIGHTS, 0))

    def on_checkpoint(self, checkpoint: Checkpoint) -> dict[str, Any]:
        self._up_to_date()
        counts = (
            np.array([checkpoint.episode]),
            np.array([checkpoint.step]),
            checkpoint.visits[None],
        )
        given = self.play(_NO_STEPS, _AT_ONCE, checkpoint.values[None], *counts)
        return {name: column[0] for name, column in given}

    def play(
        self, steps: Transitions, stops: Stops, tables: Floats, *counts: Ints
    ) -> Iterator[tuple[str, Array]]:
        """Give each of its columns, over the checkpoints among the stops."""
        running = self._running or self._up_to_date()
        names = running.program.notes.get(COLUMNS, {})
        columns = np.empty(
            (np.count_nonzero(stops.are_checkpoints), len(names), tables.shape[1], 1)
        )
        try:
            running.play(steps.rows, *stops, tables, columns, *counts)
        except Failed as failed:
            self._counter.blame(failed.error, self.label, failed.steps)
            raise failed.error from None
        self._steps += len(steps)
        return (
            (name, _as_returned(columns[:, i, :, 0] if ndim else columns[:, i, 0, 0], dtype))
            for i, (name, (dtype, ndim)) in enumerate(names.items())
        )

    def write_back(self, hook: str) -> None:
        if hook in self._hooks and hook not in self.compiled:
            self._unpack()

    def _unpack(self) -> None:
        if running := self._running:
            self._running = None
            running.store.write_back()
            self._items = running.store.buffers.moved

    def _up_to_date(self) -> SideBySide:
        if self._running and self._running.is_stale:
            self._unpack()
        if not self._running:
            cls, self._packs = type(self._instance), self._packs + 1
            advice.of_packing(cls, self._packs, self._steps, self._items, self._why_it_leaves)
            rule = rules.rule_for(rules.record, cls, "on_checkpoint" in self.compiled)
            self._running = SideBySide(rule, Subjects([self._instance], self._beside))
        return self._running


def _as_returned(column: Floats, dtype: type) -> Array:
    """A blank makes floats of whole numbers and flags."""
    return column if np.isnan(column).any() else column.astype(dtype)
