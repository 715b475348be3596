"""The ways of playing a controller. Each setting has its own stream, so it is a team of one."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlsim import loop
from rlsim.compiler.marking import is_compiled
from rlsim.compiler.program import Rule
from rlsim.compiler.running import Failed
from rlsim.core.arrays import Array, Floats
from rlsim.core.errors import InputError
from rlsim.core.transitions import ROW, Transition, Transitions
from rlsim.engine import hooks
from rlsim.engine.compiled import rules
from rlsim.engine.compiled.team import CompiledTeam
from rlsim.engine.control.callbacks import CalledBack, Remembered
from rlsim.engine.equipping import keeps_a_table
from rlsim.engine.initial import refuse_read_only
from rlsim.engine.teams import Member, PythonTeam, Team
from rlsim.events import Run
from rlsim.learning.controller import exploring
from rlsim.learning.linear_controller import LinearController
from rlsim.plugin import LinearLearner
from rlsim.specs.spec import Spec
from rlsim.streams.acting import Acting
from rlsim.streams.blocks import AT_ENDS, AT_STEPS, NO_SIGHTS, Stops
from rlsim.streams.environments import Numbered
from rlsim.streams.observed import Observed


def check_controller(spec: Spec[Any], run: Run) -> None:
    controller, cls = spec.prototype, spec.plugin
    if isinstance(controller, LinearLearner):
        if not isinstance(controller, LinearController):
            raise InputError("a controller that is linear must be an rlsim.LinearController")
        if not run.n_states:
            raise InputError(
                "it needs continuous states, or a source that lists its states; have the "
                "environment, or gym's observe, give arrays"
            )
    elif keeps_a_table(cls):
        refuse_read_only(cls, "q")
    if not (run.n_states or isinstance(controller.initial, numbers.Real)):
        raise InputError("this source finds its states as it goes, so initial must be a number")
    has_epsilon = spec.given.get("epsilon") or exploring(controller, "epsilon_decay") is not None
    if has_epsilon and exploring(controller, "temperature") is not None:
        raise InputError("temperature replaces ε-greedy; leave out epsilon and epsilon_decay")


class PythonActor(PythonTeam):
    """A controller that is run by Python."""

    longest_batch = 1024

    def __init__(self, members: Sequence[Member], run: Run) -> None:
        super().__init__(members, run)
        self.takes_blocks = not hooks.subscriptions([self.specs[0].plugin])["on_checkpoint"]

    def enter(self, acting: Acting) -> None:
        self._acting = acting

    def leave(self) -> None:
        """The environment is about to be closed."""

    def act(self, most_steps: int, stops: Stops, out: Floats, sights: int) -> Array:
        """Take so many steps, or fewer if they pass all the stops. `out` gets the tables."""
        return _act_in_python(self, self._acting, most_steps, stops, out, sights)


class CompiledActor(CompiledTeam):
    """A marked controller, in one kernel with its environment or with calls to it."""

    longest_batch = 65536

    def enter(self, acting: Acting) -> None:
        self._failure: BaseException | None = None
        self._errors: list[BaseException] = []
        self._acting, self._sights, self._world = acting, NO_SIGHTS, acting.environment
        acting.pause_at_ends(self._reads_episodes)

    def get_ready(self, run: Run) -> None:
        acting, world, place = self._acting, self._world, self._acting.place
        if isinstance(world, Numbered | Observed):
            if not is_compiled(type(world.environment)):
                acting.environment = CalledBack(world)
            elif isinstance(world, Numbered):
                acting.environment = Remembered(world)
        if isinstance(acting.environment, CalledBack | Remembered):
            self._errors = acting.environment.server.errors
        acting.place = np.array(place)
        super().get_ready(run)
        if self._is_python:
            acting.environment, acting.place = world, place

    def leave(self) -> None:
        if isinstance(self._acting.environment, Remembered | Observed):
            self.unpack()

    def act(self, most_steps: int, stops: Stops, out: Floats, sights: int) -> Array:
        """A failure waits for the next call, so that recorders hear of the steps before it."""
        if self._is_python:
            return _act_in_python(self, self._acting, most_steps, stops, out, sights)
        if self._failure:
            raise self._failure
        if sights != self._sights:
            self.unpack()
            self._sights = sights
        self._bring_up_to_date()
        rows = np.empty(most_steps, ROW)
        try:
            rows = rows[: self._play(0, Transitions(rows), stops, out)]
        except Failed as failed:
            self._failure = self._errors[0] if self._errors else self._blamed(failed, failed.steps)
            rows = rows[: failed.steps - 1]
            if self._errors or not (isinstance(self._failure, Exception) and len(rows)):
                raise self._failure from None
        self._steps += len(rows)
        if self.audience.episodes:
            self._tell_of_any_end(self._acting.view.steps(Transitions(rows)), len(rows))
        self.counter.passed += len(rows)
        return rows

    def _rule(self, in_lanes: tuple[str, ...]) -> Rule:
        return rules.rule_for(rules.control, self._cls, self._sights, self.compiles_checkpoints)


def _act_in_python(
    team: Team, acting: Acting, most_steps: int, stops: Stops, out: Floats, sights: int
) -> Array:
    steps, tables, passed = list[Transition](), iter(out), 0
    while len(steps) < most_steps and passed < len(stops.steps):
        step, is_stop = loop.take_step(acting, team.audience)
        steps.append(step)
        team.counter.passed += 1
        if sights == AT_STEPS or (sights == AT_ENDS and (step.terminated or step.truncated)):
            team.write_values(next(tables))
        if is_stop:
            team.write_values(next(tables))
            passed += 1
    return Transitions.listed(steps).rows.copy()
