"""One controller's run. It learns as it acts, so the loop is handed steps that it has had."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.core.arrays import Floats, Ints, read_only
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.engine.control.found_actions import FoundActions
from rlsim.engine.dispatch import Dispatcher, blame
from rlsim.engine.groups import shaped
from rlsim.engine.learners import Learners
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.acting import Acting, IllegalAction
from rlsim.streams.checker import longest_episode
from rlsim.streams.environments import Environment, Indexed, Numbered
from rlsim.streams.pairs import available_actions
from rlsim.streams.view import View


class Actor(Learners):
    shares_stream = False

    @property
    def stream_name(self) -> str:
        return self._groups[0].labels[0]

    def stream(
        self, real: Problem, view: View, size: int, recorders: Dispatcher
    ) -> Iterator[Transitions]:
        """The stream that it will make, in batches of at most `size` checkpoints.

        They are as short as the recorders need, to see the table at their events. The stream stops
        early if an episode seems endless.
        """
        assert real.environment is not None
        group: Any = self._groups[0]
        world = real.environment(np.random.default_rng(self._run.seed_sequence(0)))
        if not isinstance(world, Environment | Indexed):
            raise InputError("a Problem's environment must make an rlsim.Environment")
        found = FoundActions(self.instances[0], self._available, real, view.looks)
        indexed = Numbered(world, real, found.restrict) if isinstance(world, Environment) else world
        acting = Acting(indexed, real, self._run.budget, view, self._available)
        acting.pauses_at_ends = bool(recorders.on_episode_end)
        group.enter(acting)
        self.steps = Dispatcher([], [], self._run.index)
        most_steps = 1 if recorders.on_transition else group.longest_batch
        outside = world if isinstance(world, Environment) else Environment()

        longest = longest_episode(real, self._run.budget)

        def is_over() -> bool:
            return not acting.checkpoints_left or acting.age == longest

        def batches() -> Iterator[Transitions]:
            with contextlib.closing(outside):
                while not is_over():
                    shape = min(size, acting.checkpoints_left), self._shape[1], 1
                    self._tables = np.empty(shape)
                    with outside.in_use():
                        batch = self._act(group, acting, min(most_steps, longest - acting.age))
                    if isinstance(indexed, Numbered) and is_over():
                        indexed.hide_spare_rows()
                    yield batch

        return batches()

    def start(self) -> None:
        self._call("on_run_start", self._run)
        (controller,), ((spec, _),) = self.instances, self._shares
        q = shaped(controller.q, self._available.shape, spec, "q")
        if not (isinstance(q, np.ndarray) and q.dtype.kind == "f"):
            raise InputError(f"{spec.label}: q must be an array of floats")
        if q.flags.writeable:
            q[~self._available] = -np.inf
        self._groups[0].after_start()

    def learn_block(self, batch: Transitions, stops: Ints) -> Floats:
        if not len(batch):  # it is stuck, and its table stands as it is
            return self.values()[None]
        self.steps.step += len(batch)
        tables = self._tables[: len(stops)]
        tables.setflags(write=False)
        return tables.transpose(0, 2, 1)

    def _act(self, group: Any, acting: Acting, most_steps: int) -> Transitions:
        try:
            batch: Transitions = group.act(most_steps, self._tables)
        except IllegalAction as illegal:
            refusal = acting.refusal(str(illegal))
            raise InputError(f"{group.labels[0]}: {refusal}") from None
        except Exception as error:
            if "_rlsim_culprit" in vars(error):
                blame(error, group.labels[0], self._run.index, "")
            raise
        return batch

    def _flat(self, reported: Any) -> Any:
        """A controller may report a number for each state, or an array that is shaped like `q`."""
        if not np.ndim(reported):
            return reported
        shape = self._available.shape
        return np.broadcast_to(np.reshape(reported, (shape[0], -1)), shape).ravel()

    def _hand_table(
        self, instance: Any, spec: Spec[Learner], row: int, values: Floats, first: Any
    ) -> None:
        self._available = available_actions(self._run.problem)
        instance.available = read_only(self._available)
        q = values.reshape(self._available.shape)
        q[self._run.problem.terminal] = 0.0
        q[~self._available] = -np.inf
        instance.q = q
        # All settings explore by the same numbers, so that like rules act alike.
        instance.seed_sequence = functools.partial(self._run.seed_sequence, 1)
