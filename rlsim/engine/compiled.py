"""Plays the settings of a class marked `@rlsim.compiled`, in as few sets of lanes as they allow."""

import contextlib
import contextvars
import itertools
import math
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from rlsim.compiler.batches import Rule
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.translation.code import NotInLanes
from rlsim.compiler.translation.lanes import MOST_LANES
from rlsim.core.arrays import Floats, Ints
from rlsim.core.errors import InputError, say_once
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.engine.dispatch import name_culprit, refuse_lost
from rlsim.engine.groups import Equip, Group, shaped
from rlsim.events import Episode, Run
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs import registry
from rlsim.specs.identity import short_text
from rlsim.specs.spec import Spec

_WORTH_COPYING = 20_000
"""Numbers that take as long to move through lanes as one more setting takes to pack."""
_STEPS_TO_A_PACK, _MANY_PACKS = 100, 1000
"""Python takes so many steps in the time of one packing, and so many packings are felt."""
_NO_STEPS = Transitions.join([])
_NO_STOPS, _AT_ONCE, _NO_TABLES = np.empty(0, np.int64), np.zeros(1, np.int64), np.empty((0, 0, 0))
_advises = contextvars.ContextVar("advises", default=True)


@contextlib.contextmanager
def unconcerned_with_speed() -> Iterator[None]:
    """For a run that is slowed on purpose, in which advice on compiling would mislead."""
    token = _advises.set(False)
    try:
        yield
    finally:
        _advises.reset(token)


class CompiledGroup(Group):
    """Each setting has a real instance, for the hooks that stay Python."""

    def __init__(self, specs: Sequence[Spec[Learner]], rows: Sequence[int], run: Run) -> None:
        super().__init__(specs, rows, run)
        subscribed = hooks.subscriptions([self.plugin])
        self._in_python = {hook for hook, methods in subscribed.items() if methods}
        ending = subscribed["on_episode_end"]
        self._keeps_episodes = any(each.takes_event for each in ending)
        self._rule = rule = Rule(
            self.plugin,
            tuple((each.method, each.takes_event) for each in subscribed["on_transition"]),
            tuple(each.method for each in ending if not self._keeps_episodes),
            run.is_control or _has_plain_table(self.plugin),
            tuple((each.method, each.takes_event) for each in subscribed["choose_action"]),
            registry.is_built_in(self.plugin.__module__),
        )
        if not (rule.on_transition or rule.on_episode_end or rule.choose_action):
            raise InputError(
                f"{self.plugin.__name__} has nothing to compile: give it on_transition, or an "
                "on_episode_end that takes no argument, or else remove @rlsim.compiled"
            )
        self.takes_blocks = rule.writes_tables and not self._keeps_episodes
        self.releases_gil = self.takes_blocks and "on_checkpoint" not in self._in_python
        self._sets = [list(range(len(specs)))]
        """The settings that last ran side by side. All runs share this list."""

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        given = spec.parameters.items()
        return spec.plugin, *[(k, short_text(v)) for k, v in given if not isinstance(v, float)]

    def start(self, run: Run, equip: Equip) -> None:
        self.stepper, self.instances = _Stepper(self), [spec.build() for spec in self.specs]
        for instance, spec, row in zip(self.instances, self.specs, self.rows, strict=True):
            equip(instance, spec, row, np.empty(run.n_values))
        self._running: list[tuple[list[int], SideBySide]] = []
        """Empty while the instances hold the state."""
        self._open_episode: list[Transitions] = []
        self._steps = self._packs = self._copied = 0

    def before_hook(self, hook: str) -> None:
        if hook in self._in_python or hook == "on_run_end":
            self._write_back()

    def after_start(self) -> None:
        self._pack()

    def write_values(self, out: Floats) -> None:
        if self._running and self._rule.writes_tables:
            return self.learn_block(_NO_STEPS, _AT_ONCE, out[None])
        self._write_back()
        for column, instance, spec in zip(out.T, self.instances, self.specs, strict=True):
            column[:] = shaped(instance.values, column.shape, spec)
        return None

    def learn_block(self, batch: Transitions, stops: Ints, out: Floats) -> None:
        try:
            for settings, lanes in self._running or self._pack():
                if settings[-1] - settings[0] < len(settings):
                    lanes.learn(batch.rows, stops, out[:, :, settings[0] : settings[-1] + 1])
                else:
                    tables = np.empty((*out.shape[:2], len(settings)))
                    lanes.learn(batch.rows, stops, tables)
                    if len(stops):
                        out[:, :, settings] = tables
        except Failed as failed:
            self._blame(failed.error, failed.learner, min(failed.steps, len(batch)))
            raise failed.error from None
        self._steps += len(batch)

    def follow_changes(self) -> None:
        """Other plugins' Python runs between batches, and may change what the rule reads."""
        if any(lanes.is_stale for _, lanes in self._running):
            self._write_back()

    def learn(self, batch: Transitions) -> None:
        self.follow_changes()
        ends = batch.ends.tolist() if self._keeps_episodes else []
        for begin, end in itertools.pairwise([0, *ends]):
            self.learn_block(batch[begin:end], _NO_STOPS, _NO_TABLES)
            self._end_episode(Transitions.join([*self._open_episode, batch[begin:end]]))
        rest = batch[ends[-1] :] if ends else batch
        if len(rest):
            self.learn_block(rest, _NO_STOPS, _NO_TABLES)
            self._open_episode += [rest] * self._keeps_episodes

    def _end_episode(self, steps: Transitions) -> None:
        self._open_episode = []
        self._write_back()
        episode = Episode(steps, bool(steps.terminated[-1]), bool(steps.truncated[-1]))
        subscribed = hooks.subscriptions([self.plugin])["on_episode_end"]
        for instance in self.instances:
            try:
                for _, call in hooks.bind([instance], "on_episode_end", subscribed):
                    refuse_lost(call(episode), "on_episode_end")
            except Exception as error:
                self._blame(error, instance, 0)
                raise

    def _blame(self, error: BaseException, instance: Any, steps: int) -> None:
        label = next(
            x for x, each in zip(self.labels, self.instances, strict=True) if each is instance
        )
        name_culprit(error, label, self._steps + steps)

    def _write_back(self) -> None:
        running, self._running = self._running, []
        for _, lanes in running:
            lanes.frame.write_back()
            self._copied = max(self._copied, lanes.frame.copied)

    def _pack(self) -> list[tuple[list[int], SideBySide]]:
        self._weigh_packing()
        self._running = [each for settings in list(self._sets) for each in self._split(settings)]
        self._sets[:] = [settings for settings, _ in self._running]
        owners: dict[int, Any] = {}
        for _, lanes in self._running:
            for changed, learner in lanes.frame.changed:
                if owners.setdefault(changed, learner) is not learner:
                    raise InputError(
                        f"the settings of {self.plugin.__name__} change one array or generator "
                        "that they all share; give each its own in on_run_start"
                    )
        return self._running

    def _weigh_packing(self) -> None:
        """Python hooks that come often make moving the state cost more than the steps."""
        self._packs += 1
        between = self._steps / self._packs
        if self._copied > _WORTH_COPYING + between:  # a lone setting works on its own arrays
            self._sets[:] = [[each] for each in range(len(self.specs))]
        seldom_pays = between * len(self.specs) < _STEPS_TO_A_PACK and not self._rule.is_built_in
        if self._packs == _MANY_PACKS and seldom_pays and _advises.get():
            say_once(
                f"{self.plugin.__name__} leaves compiled code for Python every few steps, "
                "so it may be faster without @rlsim.compiled"
            )

    def _split(self, settings: list[int]) -> Iterator[tuple[list[int], SideBySide]]:
        """Part the settings by one parameter after another, until each part can share lanes."""
        if len(settings) <= MOST_LANES and (lanes := self._side_by_side(settings)):
            yield settings, lanes
            return
        if len(settings) > MOST_LANES:
            count = math.ceil(len(settings) / MOST_LANES)
            parts = [part.tolist() for part in np.array_split(settings, count)]
        else:
            ways = sorted(self._partitions(settings), key=len) or [[[each] for each in settings]]
            helpful = (way for way in ways if len(way[0]) > 1 and self._side_by_side(way[0]))
            parts = next(helpful, ways[0])
        for part in parts:
            yield from self._split(part)

    def _partitions(self, settings: list[int]) -> Iterator[list[list[int]]]:
        for name, first in self.specs[0].parameters.items():
            parts: dict[float, list[int]] = {}
            for each in settings if isinstance(first, float) else ():
                parts.setdefault(self.specs[each].parameters[name], []).append(each)
            if len(parts) > 1:
                yield list(parts.values())

    def _side_by_side(self, settings: list[int]) -> SideBySide | None:
        try:
            return SideBySide(self._rule, [self.instances[each] for each in settings])
        except NotInLanes:
            assert len(settings) > 1
            return None


def _has_plain_table(cls: type) -> bool:
    """Whether reading `values` runs none of the class's own code, which may not compile."""
    table, weights = (getattr(cls, name, None) for name in ("values", "weights"))
    if table is vars(LinearLearner)["values"]:
        return not isinstance(weights, property)
    return not isinstance(table, property)


class _Stepper:
    def __init__(self, group: CompiledGroup) -> None:
        self._group = weakref.proxy(group)  # so that a finished run's arrays are freed at once

    @hookimpl
    def on_transitions(self, batch: Transitions) -> None:
        self._group.learn(batch)
