"""Plays the settings of a class marked `@rlsim.compiled`, in as few sets of lanes as they allow."""

import itertools
import math
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from rlsim.compiler.program import Rule
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.templates import NotRestorable, Template
from rlsim.compiler.translation.code import NeedsPython, NotInLanes, Refusal
from rlsim.compiler.translation.lanes import MOST_LANES
from rlsim.compiler.translation.paths import Subjects
from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.engine.compiled import advice, lane_sets, repeating, rules
from rlsim.engine.compiled.calling import COLUMNS
from rlsim.engine.compiled.questions import QuestionsInLanes
from rlsim.engine.equipping import keeps_a_table
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.tables import Report
from rlsim.engine.teams import Member, Team
from rlsim.engine.weights import Weights
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.learning.linear_controller import LinearController
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.streams.asking import Posed, rewritten
from rlsim.streams.blocks import Stops

_WORTH_COPYING = 20_000
"""Numbers that take as long to move through lanes as one more setting takes to pack."""
_NO_STEPS, _NO_TABLES, _NO_COLUMNS = Transitions.join([]), np.empty((0, 0, 0)), np.empty((0,) * 4)
_NO_STOPS, _AT_ONCE = Stops.at([], False), Stops.at([0], False)
_CHECKPOINT = Stops.at([0], True)
_Running: TypeAlias = list[tuple[list[int], SideBySide]]


class CompiledTeam(Team):
    """Each setting has a real instance, for the hooks that stay Python.

    Its per-step hooks must compile. `on_checkpoint`, and a `values` that is a property, join them
    if they can. A parent stays Python if any of its children must.
    """

    def __init__(self, members: Sequence[Member], run: Run) -> None:
        super().__init__(members, run)
        self._cls = cls = members[0].spec.plugin
        self._is_built_in = registry.is_built_in(cls.__module__)
        subscribed = hooks.subscriptions([cls])
        self._hooks = {hook for hook, methods in subscribed.items() if methods}
        self._reads_episodes = any(each.takes_event for each in subscribed["on_episode_end"])
        compiled = {"on_transition", "on_transitions", "choose_action"}
        if not self._hooks & (compiled | (set() if self._reads_episodes else {"on_episode_end"})):
            raise InputError(
                f"{cls.__name__} has nothing to compile: give it on_transition, or an "
                "on_episode_end that takes no argument, or else remove @rlsim.compiled"
            )
        self._has_plain_table = _has_plain_table(cls)
        self.takes_blocks = self.findings.releases_gil = not self._reads_episodes
        self.findings.repeats = self.takes_blocks and "on_run_end" not in self._hooks
        self._sets = [list(range(len(members)))]
        """The settings that last ran side by side. All runs share this list."""

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        return lane_sets.apart_from_floats(spec)

    @staticmethod
    def key_of_question(question: Posed) -> Hashable:
        return question.form

    def field(self, instances: Sequence[Any], counter: StepCounter) -> None:
        super().field(instances, counter)
        self._acting: Any = None
        self._templates: list[Template] = []
        self._running: _Running = []
        """Empty while the instances hold the state."""
        self._questions = weakref.WeakKeyDictionary[SideBySide, QuestionsInLanes]()
        self._is_python = False
        self._steps = self._packs = self._copied = self._items = 0
        self._why_it_leaves: object = None

    def before_start(self, runs: Sequence[Run]) -> None:
        self._runs = [runs[member.question] for member in self.members]
        self._set_up: repeating.SetUp | None = None
        if self._is_built_in:
            self._set_up = repeating.SetUp(reads_features=False, shared=[])
        elif self.findings.repeats and not runs[0].nested:
            self._set_up = repeating.proved_set_up(self.specs, self.instances, self._runs)
            self.findings.repeats = self._set_up is not None

    def get_ready(self, run: Run) -> None:
        is_parent = id(self.instances[0]) in run.family.children
        if is_parent:  # whose children are set up, and judge what they were fed, in every run
            self._set_up, self.findings.repeats = None, False
        try:
            self._pack_all_that_compiles()
        except (NeedsPython, Refusal) as obstacle:
            if isinstance(obstacle, Refusal) and not (is_parent and self._is_built_in):
                raise
            advice.of_python(self._cls, obstacle)
            self.findings.why_python = str(obstacle)
            self._is_python, self.takes_blocks, self._running = True, False, []
        self.findings.releases_gil &= self.takes_blocks

    @property
    def is_sealed(self) -> bool:
        return self._set_up is not None and not self._shared()

    @property
    def reads_features_to_start(self) -> bool:
        return self._set_up is None or self._set_up.reads_features

    def make_template(self, later: Sequence[int], weights: Weights) -> bool:
        shared = self._shared()
        validated = [field.name for field in attrs.fields(self._cls) if field.validator]
        for settings, lanes in self._running:
            store = lanes.store
            if any(map(store.assigns, validated)) or any(map(store.writes_to, shared)):
                return False  # each run would be validated at its end, or leave a mark on the next
            if any(ndim for _, ndim in lanes.program.notes.get(COLUMNS, {}).values()):
                return False  # only the last run's would be kept
            template = Template(store, later)
            try:
                weights.enter_in(template, [self.positions[each] for each in settings])
                template.install()
            except NotRestorable:
                return False
            self._templates.append(template)
        return True

    def hear(self, steps: Transitions) -> None:
        if self._is_python:
            return super().hear(steps)
        if not self._reads_episodes:
            self._bring_up_to_date()
            return self._learn(steps, _NO_STOPS, _NO_TABLES)
        for begin, end in itertools.pairwise(sorted({0, *steps.ends.tolist(), len(steps)})):
            piece = steps[begin:end]
            self._bring_up_to_date()
            self._learn(piece, _NO_STOPS, _NO_TABLES, begin)
            self._tell_of_any_end(piece, end)
        return None

    def learn_block(self, batch: Transitions, stops: Stops, out: Floats) -> None:
        if self._is_python or self._reads_episodes or not self._writes_tables:
            return super().learn_block(batch, stops, out)
        self._bring_up_to_date()
        return self._learn(batch, stops, out)

    def checkpoint(self, out: Floats) -> None:
        if not self.compiles_checkpoints:
            return self.write_values(out)
        self._bring_up_to_date()
        return self._learn(_NO_STEPS, _CHECKPOINT, out[None])

    def write_values(self, out: Floats) -> None:
        if self._running and self._writes_tables:
            return self._learn(_NO_STEPS, _AT_ONCE, out[None])
        self.unpack()
        return super().write_values(out)

    def write_back(self, hook: str) -> None:
        if hook in self._hooks and not (hook == "on_checkpoint" and self.compiles_checkpoints):
            self.unpack()
        elif hook == "on_run_end":  # the kernel still gives the tables, as at any other run's end
            for _, lanes in self._running:
                lanes.store.write_back()

    def unpack(self) -> None:
        """Hand the state back to the instances."""
        running, self._running = self._running, []
        for _, lanes in running:
            lanes.store.write_back()
            self._copied = max(self._copied, lanes.store.copied)
            self._items = lanes.store.buffers.moved

    @property
    def compiles_checkpoints(self) -> bool:
        return self.takes_blocks and "on_checkpoint" in self._hooks

    @property
    def may_watch_others(self) -> bool:
        return self.compiles_checkpoints and not (self._is_built_in or self.is_sealed)

    def _rule(self, in_lanes: tuple[str, ...]) -> Rule:
        constants = self._writes_tables, self.compiles_checkpoints, in_lanes
        return rules.rule_for(rules.predict, self._cls, *constants)

    @property
    def _writes_tables(self) -> bool:
        return self.takes_blocks or self._has_plain_table

    def _pack_all_that_compiles(self) -> None:
        """It is to stay in its kernel at checkpoints, unless that is refused or costs it lanes."""
        if not self.takes_blocks or (self._has_plain_table and "on_checkpoint" not in self._hooks):
            self._pack()
            return
        sets = list(self._sets)
        try:
            staying = self._pack()
        except Refusal as refusal:
            staying, self._why_it_leaves = [], refusal
        if len(staying) == sum(math.ceil(len(each) / MOST_LANES) for each in sets):
            return
        self.takes_blocks, self._sets[:] = False, sets
        if len(self._pack()) == len(staying):
            self.takes_blocks, self._running = True, staying
            self._sets[:] = [settings for settings, _ in staying]

    def _shared(self) -> list[Any]:
        """What the class reads that other code can reach."""
        shared = list(self._set_up.shared if self._set_up else ())
        for settings, lanes in () if self._is_built_in else self._running:
            prototype = self.specs[settings[0]].prototype
            shared += repeating.shared_by(lanes.program, lanes.subjects, prototype)
        return shared

    def _learn(
        self,
        batch: Transitions,
        stops: Stops,
        out: Floats,
        earlier_steps: int = 0,
    ) -> None:
        failures = []
        for turn, (settings, _) in enumerate(self._running):
            is_slice = settings[-1] - settings[0] < len(settings)
            columns = slice(settings[0], settings[-1] + 1)
            own = out[:, :, columns] if is_slice else np.empty((*out.shape[:2], len(settings)))
            try:
                self._play(turn, batch, stops, own)
            except Failed as failed:  # the others go on, since their earlier tables are still due
                if not isinstance(failed.error, Exception):
                    raise failed.error from None
                failures.append(failed)
            if len(out) and not is_slice:
                out[:, :, settings] = own
        if failures:
            first = min(failures, key=lambda failed: failed.steps)
            raise self._blamed(first, earlier_steps + min(first.steps, len(batch)))
        self._steps += len(batch)

    def _play(self, turn: int, steps: Transitions, stops: Stops, out: Floats) -> int:
        """One of the running sets. `reports` gets what it returns at any checkpoints."""
        settings, lanes = self._running[turn]
        names, columns = lanes.program.notes.get(COLUMNS), _NO_COLUMNS
        if names is not None and (count := np.count_nonzero(stops.are_checkpoints)):
            room = out.shape[1] if any(ndim for _, ndim in names.values()) else 1
            columns = np.empty((count, len(names), room, len(settings)))
            positions = [self.positions[each] for each in settings]
            own = [
                Report(name, positions, columns[:, i] if ndim else columns[:, i, 0])
                for i, (name, (_, ndim)) in enumerate(names.items())
            ]
            self.reports = [*self.reports, *own] if turn else own
        questions = self._questions[lanes]
        return lanes.play(questions.rows(steps), *stops, out, columns, *questions.tables(steps))

    def _blamed(self, failed: Failed, steps: int) -> BaseException:
        member = self.members[list(map(id, self.instances)).index(id(failed.subject))]
        self.counter.blame(failed.error, member.label, steps)
        return failed.error

    def _tell_of_any_end(self, steps: Transitions, heard: int) -> None:
        """For an `on_episode_end` that stays Python. Only the last step may end an episode."""
        if has_ended := steps.terminated[-1] or steps.truncated[-1]:
            try:
                self.unpack()
            except Exception as error:  # a validator's
                self.counter.blame(error, self.members[0].label, heard)
                raise
        for _, member, audience in self.answering:
            episodes, own = audience.episodes, rewritten(steps, member.changes)
            assert episodes is not None
            if has_ended:
                audience.call("on_episode_end", episodes.ended_by(own, len(own)), steps=heard)
            episodes.keep_unfinished(own)

    def _bring_up_to_date(self) -> None:
        """Other plugins' Python runs between batches, and may change what the rule reads."""
        if not self._templates and any(lanes.is_stale for _, lanes in self._running):
            self.unpack()
        if not self._running:
            self._pack()

    def _pack(self) -> _Running:
        self._weigh_packing()
        running = [
            each
            for settings in list(self._sets)
            for each in lane_sets.split(settings, self._numbers_of, self._side_by_side)
        ]
        self._sets[:] = [settings for settings, _ in running]
        owners: dict[int, Any] = {}
        for _, lanes in running:
            for changed, learner in lanes.store.changed:
                if owners.setdefault(changed, learner) is not learner:
                    raise Refusal(
                        f"the settings of {self._cls.__name__} change one array, list, object or "
                        "generator that they all share; give each its own in on_run_start"
                    )
        self._running = running
        return running

    def _weigh_packing(self) -> None:
        """Python hooks that come often make moving the state cost more than the steps."""
        self._packs += 1
        if self._copied > _WORTH_COPYING + self._steps / self._packs:
            self._sets[:] = [[each] for each in range(len(self.specs))]  # each on its own arrays
        steps = self._steps * len(self.specs)
        advice.of_packing(self._cls, self._packs, steps, self._items, self._why_it_leaves)

    def _side_by_side(self, settings: list[int]) -> SideBySide | None:
        questions = QuestionsInLanes([self.members[each].changes for each in settings])
        try:
            learners = Subjects((self.instances[each] for each in settings), self._acting)
            lanes = SideBySide(self._rule(questions.fields), learners)
        except NotInLanes:
            assert len(settings) > 1
            return None
        self._questions[lanes] = questions
        return lanes

    def _numbers_of(self, setting: int) -> list[float]:
        """All in which it may differ from the others."""
        member = self.members[setting]
        return [*lane_sets.floats_of(member.spec), self._runs[setting].gamma, member.question]


def _has_plain_table(cls: type) -> bool:
    """Whether reading `values` runs none of the class's own code, which may not compile."""
    table, weights = (getattr(cls, name, None) for name in ("values", "weights"))
    if any(table is vars(base)["values"] for base in (LinearLearner, LinearController)):
        return not isinstance(weights, property)
    return not isinstance(table, property) or (issubclass(cls, Controller) and keeps_a_table(cls))
