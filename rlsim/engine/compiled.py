"""Plays the settings of a class marked `@rlsim.compiled`, in as few sets of lanes as they allow."""

import contextlib
import contextvars
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from rlsim.compiler.batches import Rule
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.templates import NotRestorable, Template
from rlsim.compiler.translation.code import NotInLanes
from rlsim.compiler.translation.paths import Subjects
from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.core.errors import InputError, say_once
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks, lane_sets, repeating
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.teams import Team
from rlsim.engine.weights import Weights
from rlsim.events import Run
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
_NO_RESTARTS = np.zeros(1, bool)
_Running: TypeAlias = list[tuple[list[int], SideBySide]]
_advises = contextvars.ContextVar("advises", default=True)


@contextlib.contextmanager
def unconcerned_with_speed() -> Iterator[None]:
    """For a run that is slowed on purpose, in which advice on compiling would mislead."""
    token = _advises.set(False)
    try:
        yield
    finally:
        _advises.reset(token)


class CompiledTeam(Team):
    """Each setting has a real instance, for the hooks that stay Python."""

    def __init__(self, specs: Sequence[Spec[Learner]], positions: Sequence[int], run: Run) -> None:
        super().__init__(specs, positions, run)
        cls = specs[0].plugin
        subscribed = hooks.subscriptions([cls])
        self._in_python = {hook for hook, methods in subscribed.items() if methods}
        ending = subscribed["on_episode_end"]
        reads_episodes = any(each.takes_event for each in ending)
        self._rule = rule = Rule(
            cls,
            tuple((each.method, each.takes_event) for each in subscribed["on_transition"]),
            tuple(each.method for each in ending if not reads_episodes),
            run.is_control or _has_plain_table(cls),
            tuple((each.method, each.takes_event) for each in subscribed["choose_action"]),
            registry.is_built_in(cls.__module__),
        )
        if not (rule.on_transition or rule.on_episode_end or rule.choose_action):
            raise InputError(
                f"{cls.__name__} has nothing to compile: give it on_transition, or an "
                "on_episode_end that takes no argument, or else remove @rlsim.compiled"
            )
        leaves_kernel = reads_episodes or "on_checkpoint" in self._in_python
        self.takes_blocks = self.releases_gil = rule.writes_tables and not leaves_kernel
        self.findings.repeats = self.takes_blocks and "on_run_end" not in self._in_python
        self._sets = [list(range(len(specs)))]
        """The settings that last ran side by side. All runs share this list."""

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        given = spec.parameters.items()
        return spec.plugin, *[(k, short_text(v)) for k, v in given if not isinstance(v, float)]

    def field(self, instances: Sequence[Any], counter: StepCounter) -> None:
        super().field(instances, counter)
        self._acting: Any = None
        self._templates: list[Template] = []
        self._running: _Running = []
        """Empty while the instances hold the state."""
        self._steps = self._packs = self._copied = 0

    def before_start(self, run: Run) -> None:
        self._set_up: repeating.SetUp | None = None
        if self._rule.is_built_in:
            self._set_up = repeating.SetUp(reads_features=False, shared=[])
        elif self.findings.repeats and not run.nested:
            self._set_up = repeating.proved_set_up(self.specs, self.instances, run)
            self.findings.repeats = self._set_up is not None

    def get_ready(self) -> None:
        self._pack()

    @property
    def is_sealed(self) -> bool:
        return self._set_up is not None and not self._shared()

    @property
    def reads_features_to_start(self) -> bool:
        return self._set_up is None or self._set_up.reads_features

    def make_template(self, later: Sequence[int], weights: Weights) -> bool:
        arrays = [each for each in self._shared() if isinstance(each, np.ndarray)]
        validated = {field.name for field in attrs.fields(self._rule.cls) if field.validator}
        for settings, lanes in self._running:
            assigned = {path.steps[0][1] for path, x in lanes.program.slots.items() if x.assigned}
            if assigned & validated or any(map(lanes.store.writes_to, arrays)):
                return False  # each run would be validated at its end, or leave a mark on the next
            template = Template(lanes.store, later)
            try:
                weights.enter_in(template, [self.positions[each] for each in settings])
                template.install()
            except NotRestorable:
                return False
            self._templates.append(template)
        return True

    def hear(self, steps: Transitions) -> None:
        if not self.audience.episodes:
            return self.learn_block(steps, _NO_STOPS, _NO_TABLES, _NO_RESTARTS)
        for begin, end in itertools.pairwise(sorted({0, *steps.ends.tolist(), len(steps)})):
            piece = steps[begin:end]
            self._learn(self._up_to_date(), piece, _NO_STOPS, _NO_TABLES, _NO_RESTARTS, begin)
            self._tell_of_any_end(piece, end)
        return None

    def learn_block(self, batch: Transitions, stops: Ints, out: Floats, restarts: Mask) -> None:
        self._learn(self._up_to_date(), batch, stops, out, restarts)

    def write_values(self, out: Floats) -> None:
        if self._running and self._rule.writes_tables:
            return self._learn(self._running, _NO_STEPS, _AT_ONCE, out[None], _NO_RESTARTS)
        self._unpack()
        return super().write_values(out)

    def write_back(self, hook: str) -> None:
        if hook in self._in_python:
            self._unpack()
        elif hook == "on_run_end":  # the kernel still gives the tables, as at any other run's end
            for _, lanes in self._running:
                lanes.store.write_back()

    def _shared(self) -> list[Any]:
        """What the class reads that other code can reach."""
        shared = list(self._set_up.shared if self._set_up else ())
        for settings, lanes in () if self._rule.is_built_in else self._running:
            prototype = self.specs[settings[0]].prototype
            shared += repeating.shared_by(lanes.program, lanes.learners, prototype)
        return shared

    def _learn(
        self,
        running: _Running,
        batch: Transitions,
        stops: Ints,
        out: Floats,
        restarts: Mask,
        earlier_steps: int = 0,
    ) -> None:
        failures = []
        for settings, lanes in running:
            is_slice = settings[-1] - settings[0] < len(settings)
            columns = slice(settings[0], settings[-1] + 1)
            own = out[:, :, columns] if is_slice else np.empty((*out.shape[:2], len(settings)))
            try:
                lanes.learn(batch.rows, stops, own, restarts)
            except Failed as failed:  # the others go on, since their earlier tables are still due
                if not isinstance(failed.error, Exception):
                    raise failed.error from None
                failures.append(failed)
            if len(stops) and not is_slice:
                out[:, :, settings] = own
        if failures:
            first = min(failures, key=lambda failed: failed.steps)
            raise self._blamed(first, earlier_steps + min(first.steps, len(batch)))
        self._steps += len(batch)

    def _blamed(self, failed: Failed, steps: int) -> BaseException:
        member = self.members[list(map(id, self.instances)).index(id(failed.learner))]
        self.counter.blame(failed.error, member.label, steps)
        return failed.error

    def _tell_of_any_end(self, steps: Transitions, heard: int) -> None:
        """For an `on_episode_end` that stays Python. Only the last step may end an episode."""
        episodes = self.audience.episodes
        assert episodes is not None
        if steps.terminated[-1] or steps.truncated[-1]:
            try:
                self._unpack()
            except Exception as error:  # a validator's
                self.counter.blame(error, self.members[0].label, heard)
                raise
            self.audience.call("on_episode_end", episodes.ended_by(steps, len(steps)), steps=heard)
        episodes.keep_unfinished(steps)

    def _up_to_date(self) -> _Running:
        """Other plugins' Python runs between batches, and may change what the rule reads."""
        if not self._templates and any(lanes.is_stale for _, lanes in self._running):
            self._unpack()
        return self._running or self._pack()

    def _unpack(self) -> None:
        running, self._running = self._running, []
        for _, lanes in running:
            lanes.store.write_back()
            self._copied = max(self._copied, lanes.store.copied)

    def _pack(self) -> _Running:
        self._weigh_packing()
        self._running = [
            each
            for settings in list(self._sets)
            for each in lane_sets.split(settings, self.specs, self._side_by_side)
        ]
        self._sets[:] = [settings for settings, _ in self._running]
        owners: dict[int, Any] = {}
        for _, lanes in self._running:
            for changed, learner in lanes.store.changed:
                if owners.setdefault(changed, learner) is not learner:
                    raise InputError(
                        f"the settings of {self._rule.cls.__name__} change one array or generator "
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
                f"{self._rule.cls.__name__} leaves compiled code for Python every few steps, "
                "so it may be faster without @rlsim.compiled"
            )

    def _side_by_side(self, settings: list[int]) -> SideBySide | None:
        try:
            learners = Subjects((self.instances[each] for each in settings), self._acting)
            return SideBySide(self._rule, learners)
        except NotInLanes:
            assert len(settings) > 1
            return None


def _has_plain_table(cls: type) -> bool:
    """Whether reading `values` runs none of the class's own code, which may not compile."""
    table, weights = (getattr(cls, name, None) for name in ("values", "weights"))
    if table is vars(LinearLearner)["values"]:
        return not isinstance(weights, property)
    return not isinstance(table, property)
