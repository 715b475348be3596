"""One controller in its environment. It makes its blocks by acting, and learns as it does."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rlsim.core.arrays import Array, Floats, Mask, read_only
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.engine.control.found_actions import FoundActions
from rlsim.engine.control.teams import CompiledActor, PythonActor
from rlsim.engine.equipping import keeps_a_table
from rlsim.engine.learners import Learners, most_sights
from rlsim.engine.tables import Tables
from rlsim.engine.teams import Team, shaped
from rlsim.events import Run
from rlsim.learning.controller import exploring
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.acting import Acting, IllegalAction
from rlsim.streams.blocks import Block, Pauses, Stops
from rlsim.streams.environments import Environment, Indexed, Numbered
from rlsim.streams.observed import Observed
from rlsim.streams.pairs import available_actions
from rlsim.streams.tally import Tally
from rlsim.streams.view import View


class Actor(Learners):
    """`real` is the problem as it is, and `tick` hears how many runs are done."""

    shares_stream = False

    def __init__(
        self,
        teams: Sequence[Team],
        run: Run,
        real: Problem,
        initial: Callable[[Spec[Learner]], Any] | None,
        tick: Callable[[float], None],
    ) -> None:
        super().__init__(teams, run, View(real), initial)
        (team,), (controller,) = self._teams, self.instances
        assert isinstance(team, PythonActor | CompiledActor)
        assert real.environment is not None
        self._team, self._real, self._tick = team, real, tick
        world = real.environment(np.random.default_rng(run.seed_sequence(0)))
        if not isinstance(world, Environment | Indexed):
            raise InputError("a Problem's environment must make an rlsim.Environment")
        self._outside = world if isinstance(world, Environment) else Environment()
        available: Any = self._available
        if run.history is not None:
            world = Observed(self._outside, real, run.history)
            available = controller.available = world.available
        elif isinstance(world, Environment):
            table = controller if self._keeps_a_table else None
            found = FoundActions(table, available, real, self.view.looks)
            world = Numbered(world, real, found.restrict)
        decay = exploring(controller, "epsilon_decay")
        controller._temperature = exploring(controller, "temperature")
        controller._fading = None if decay is None else np.array([1.0, 1.0, decay])
        self._world = world
        self._acting = Acting(world, real, run.budget, self.view, available, controller._fading)
        team.enter(self._acting)

    def start(self) -> None:
        self._team.before_start(self._runs)
        self._call("on_run_start")
        if self._keeps_a_table:
            spec = self._members[0].spec
            q = shaped(self.instances[0].q, self._available.shape, spec, "q")
            if not (isinstance(q, np.ndarray) and q.dtype.kind == "f"):
                raise InputError(f"{spec.label}: q must be an array of floats")
            if q.flags.writeable:
                q[~self._available] = -np.inf
        self._get_ready()

    def pauses_beside(self, recorders: Pauses) -> Pauses:
        """It cannot be taken through a block afterwards, so a block ends at each of its pauses."""
        pauses = super().pauses_beside(recorders)
        self._acting.pause_at_ends(pauses.at_episode_ends)
        return pauses._replace(checkpoints_to_a_block=1) if self.in_step else pauses

    @contextlib.contextmanager
    def environment(self, runs: Sequence[int], pauses: Pauses) -> Iterator[None]:
        self._pauses, self._n_runs = pauses, len(runs)
        self._tally = Tally(self._real, self._run.budget, len(runs), self._members[0].label)
        with contextlib.closing(self._outside):
            try:
                yield
            finally:
                self._team.leave()

    @property
    def is_done(self) -> bool:
        self._tick(self._tally.progress)
        return self._tally.is_over

    def act(self, sights: int) -> tuple[Block, Tables]:
        tally, pauses = self._tally, self._pauses
        if tally.age == tally.longest:  # it gives up, and its table stands as it is
            block = tally.without_steps(is_stuck=True)
            tables = self.learn_ahead(block)
            self._pass(0)
        else:
            restarts = self._restarts()
            most = min(
                1 if pauses.at_steps else self._team.longest_batch, tally.longest - tally.age
            )
            most = min(most, most_sights(1, len(self.view.entries.states))) if sights else most
            if history := self._run.history:  # recorders read the observations afterwards
                most = min(most, history.room // 2)
            out = np.empty((len(restarts) + (most if sights else 0), self._run.n_values, 1))
            with self._outside.in_use():
                rows = self._steps(most, out, restarts, sights)
            (block,) = tally.blocks(rows, len(restarts))
            block, _ = block.with_sights(sights, most)
            stops = block.all_stops()
            tables = Tables(out[: len(stops.steps)], None, self.view.entries, stops)
            if not self._has_stretches:
                self._gather_reports(tables, block)
        if isinstance(self._world, Numbered) and (tally.is_over or tally.age == tally.longest):
            self._world.hide_spare_rows()
        return block, tables

    def _restarts(self) -> Mask:
        """For each checkpoint that the next block may have: whether a run restarts there."""
        tally, each = self._tally, self._run.budget.n_checkpoints
        in_all = (self._n_runs - tally.run) * each - tally.checkpoint
        in_reach = each - tally.checkpoint if self._pauses.at_run_ends else in_all
        restarts = np.zeros(min(self._pauses.checkpoints_to_a_block, in_reach), bool)
        restarts[each - tally.checkpoint - 1 : in_all - 1 : each] = True
        return restarts

    def _steps(self, most: int, out: Floats, restarts: Mask, sights: int) -> Array:
        count = len(restarts)
        stops = Stops(np.full(count, most), restarts, np.full(count, not self.in_step))
        self._counter.set(self._tally.run, self._tally.step, stops.steps, restarts)
        try:
            return self._team.act(most, stops, out, sights)
        except IllegalAction as illegal:
            refusal = self._acting.refusal(str(illegal))
            raise InputError(f"{self._members[0].label}: {refusal}") from None

    def _is_sealed(self, team: Team) -> bool:
        return team.is_sealed and not isinstance(self._world, Numbered | Observed)

    def _hand_table(
        self, instance: Any, spec: Spec[Learner], position: int, values: Floats, first: Any
    ) -> None:
        self._available = available_actions(self._run.problem)
        instance.available = read_only(self._available)
        # All settings explore by the same numbers, so that like rules act alike.
        instance.seed_sequence = functools.partial(self._run.seed_sequence, 1)
        self._keeps_a_table = keeps_a_table(spec.plugin)
        if not self._keeps_a_table:
            return super()._hand_table(instance, spec, position, values, first)
        q = values.reshape(self._available.shape)
        q[self._run.problem.terminal] = 0.0
        q[~self._available] = -np.inf
        instance.q = q
        return None
