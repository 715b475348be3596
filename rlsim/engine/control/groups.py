"""The ways of playing a controller. Each setting has its own stream, so it is a group of one."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlsim.compiler.running import Failed
from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.core.transitions import ROW, Transition, Transitions
from rlsim.engine import hooks
from rlsim.engine.compiled import CompiledGroup
from rlsim.engine.control.callbacks import CalledBack
from rlsim.engine.dispatch import Dispatcher, blame
from rlsim.engine.groups import Equip, PlainGroup
from rlsim.engine.initial import refuse_read_only
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs.spec import Spec
from rlsim.streams.acting import Acting, IllegalAction
from rlsim.streams.environments import Numbered


def check_controller(controller: Controller, run: Run) -> None:
    if isinstance(controller, LinearLearner):
        raise InputError("a controller keeps a table, so it cannot be linear too")
    refuse_read_only(type(controller), "q")
    if not (run.n_states or isinstance(controller.initial, numbers.Real)):
        raise InputError("this source finds its states as it goes, so initial must be a number")


class PlainActor(PlainGroup):
    """A controller that is run by Python."""

    takes_blocks, longest_batch = True, 1024

    def start(self, run: Run, equip: Equip) -> None:
        super().start(run, equip)
        self._run_index = run.index
        self._hooks = Dispatcher(self.instances, self.labels, run.index)
        subscribed = self._hooks.subscribed["choose_action"]
        ((_, self._choose),) = hooks.bind(self.instances, "choose_action", subscribed)

    def enter(self, acting: Acting) -> None:
        self._acting = acting

    def act(self, most_steps: int, out: Floats) -> Transitions:
        """Take steps until there are so many, or until each stop has filled a table of `out`."""
        acting, rows, stops = self._acting, list[Transition](), 0
        while len(rows) < most_steps and stops < len(out):
            step, is_stop = acting.take(self._action(acting.observe()))
            rows.append(step)
            self._hooks.feed_one(acting.as_seen(step))
            if is_stop:
                self.write_values(out[stops])
                stops += 1
        return Transitions.listed(rows)

    def _action(self, state: int) -> int:
        try:
            action = self._choose(state)
            if isinstance(action, bool) or not isinstance(action, int | np.integer):
                raise IllegalAction(f"{action!r:.60}")
        except Exception as error:
            blame(error, self.labels[0], self._run_index, f"step {self._hooks.step + 1}")
            raise
        return int(action)


class CompiledActor(CompiledGroup):
    """A marked controller, in one kernel with its environment or with calls to it."""

    longest_batch = 65536

    def __init__(self, specs: Sequence[Spec[Learner]], rows: Sequence[int], run: Run) -> None:
        super().__init__(specs, rows, run)
        self.runs_ahead = self.takes_blocks  # it cannot be fed from one stop to the next
        if "on_transitions" in self._in_python:
            raise InputError(
                f"{self.plugin.__name__} is a compiled controller, so it cannot take batches: "
                "give it on_transition, or else remove @rlsim.compiled"
            )

    def enter(self, acting: Acting) -> None:
        self._errors: list[BaseException] = []
        if isinstance(acting.environment, Numbered):
            acting.environment = called = CalledBack(acting.environment)
            self._errors = called.errors
        acting.place = np.array(acting.place)
        acting.pauses_at_ends |= self._keeps_episodes
        controller: Any = self.instances[0]
        controller._rlsim_acting = acting

    def act(self, most_steps: int, out: Floats) -> Transitions:
        self.follow_changes()
        ((_, alone),) = self._running or self._pack()
        rows = np.empty(most_steps, ROW)
        try:
            batch = Transitions(rows[: alone.act(rows, out)])
        except Failed as failed:
            if self._errors:
                raise self._errors[0] from None
            self._blame(failed.error, failed.learner, failed.steps)
            raise failed.error from None
        self._steps += len(batch)
        if self._keeps_episodes:
            self._open_episode.append(batch)
            if len(batch.ends):
                acting = self.instances[0]._rlsim_acting
                self._end_episode(acting.batch_as_seen(Transitions.join(self._open_episode)))
        return batch
