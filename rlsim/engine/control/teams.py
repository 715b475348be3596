"""The ways of playing a controller. Each setting has its own stream, so it is a team of one."""

import numbers
from collections.abc import Sequence

import numpy as np

from rlsim import loop
from rlsim.compiler.running import Failed
from rlsim.core.arrays import Array, Floats, Ints, Mask
from rlsim.core.errors import InputError
from rlsim.core.transitions import ROW, Transition, Transitions
from rlsim.engine import hooks
from rlsim.engine.compiled import CompiledTeam
from rlsim.engine.control.callbacks import CalledBack
from rlsim.engine.initial import refuse_read_only
from rlsim.engine.teams import PythonTeam
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs.spec import Spec
from rlsim.streams.acting import Acting
from rlsim.streams.environments import Numbered


def check_controller(controller: Controller, run: Run) -> None:
    if isinstance(controller, LinearLearner):
        raise InputError("a controller keeps a table, so it cannot be linear too")
    refuse_read_only(type(controller), "q")
    if not (run.n_states or isinstance(controller.initial, numbers.Real)):
        raise InputError("this source finds its states as it goes, so initial must be a number")


class PythonActor(PythonTeam):
    """A controller that is run by Python."""

    longest_batch = 1024

    def __init__(self, specs: Sequence[Spec[Learner]], positions: Sequence[int], run: Run) -> None:
        super().__init__(specs, positions, run)
        self.takes_blocks = not hooks.subscriptions([specs[0].plugin])["on_checkpoint"]

    def enter(self, acting: Acting) -> None:
        self._acting = acting

    def act(self, most_steps: int, stops: Ints, out: Floats, restarts: Mask) -> Array:
        """Take steps until there are so many, or until each stop has filled a table of `out`."""
        steps, written = list[Transition](), 0
        while len(steps) < most_steps and written < len(out):
            step, is_stop = loop.take_step(self._acting, self.audience)
            steps.append(step)
            self.counter.passed += 1
            if is_stop:
                self.write_values(out[written])
                written += 1
        return Transitions.listed(steps).rows.copy()

    def learn_block(self, batch: Transitions, stops: Ints, out: Floats, restarts: Mask) -> None:
        """It is given no steps but its own, so this is for a checkpoint at which it is stuck."""
        self.write_values(out[0])


class CompiledActor(CompiledTeam):
    """A marked controller, in one kernel with its environment or with calls to it."""

    longest_batch = 65536

    def __init__(self, specs: Sequence[Spec[Learner]], positions: Sequence[int], run: Run) -> None:
        super().__init__(specs, positions, run)
        if "on_transitions" in self._in_python:
            raise InputError(
                f"{specs[0].plugin.__name__} is a compiled controller, so it cannot take batches: "
                "give it on_transition, or else remove @rlsim.compiled"
            )

    def enter(self, acting: Acting) -> None:
        self._failure: BaseException | None = None
        self._errors: list[BaseException] = []
        if isinstance(acting.environment, Numbered):
            acting.environment = called = CalledBack(acting.environment)
            self._errors = called.errors
        acting.place = np.array(acting.place)
        acting.pause_at_ends(self.audience.episodes is not None)
        self._acting = acting

    def act(self, most_steps: int, stops: Ints, out: Floats, restarts: Mask) -> Array:
        """A failure waits for the next call, so that recorders hear of the steps before it."""
        if self._failure:
            raise self._failure
        ((_, alone),) = self._up_to_date()
        rows = np.empty(most_steps, ROW)
        try:
            rows = rows[: alone.act(rows, stops, out, restarts)]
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
