"""Draws the steps of a fixed policy among continuous states: compiled, if its environment is."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.compiler.library.driving import put_step, reach
from rlsim.compiler.marking import is_compiled, trusted
from rlsim.compiler.program import Rule, program_for
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.translation.code import Refusal
from rlsim.compiler.translation.paths import Subjects
from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem
from rlsim.core.transitions import ROW, Transition, Transitions
from rlsim.specs import registry
from rlsim.streams.following import NEVER, Cuts, Following
from rlsim.streams.history import History
from rlsim.streams.observed import Observed, new_environment

_FIRST_BATCH, _LARGEST_IN_PYTHON = 4096, 1024


class Walk:
    """It makes an environment of its own, and closes that once `batches` is closed."""

    def __init__(
        self,
        problem: Problem,
        history: History,
        rng: np.random.Generator,
        cuts: Cuts | None = None,
        starts: Floats | None = None,
    ) -> None:
        self.environment = new_environment(problem, rng)
        world, cuts = Observed(self.environment, problem, history), cuts or _usual_cuts(problem)
        self._following = Following(world, problem, history, rng, cuts, starts)
        self.world = world
        self._most = history.room // 4  # a step may bring two states, and learners look back
        self.kernel: SideBySide | None = None
        cls = type(self.environment)
        if history.compiled and is_compiled(cls):
            try:
                rule = Rule(_fill, cls, registry.is_built_in, (), ((ROW, 1),), fixes="vectors")
                self.kernel = SideBySide(rule, Subjects([self._following]))
            except Refusal:  # a policy is not marked, so it need not compile
                rule = Rule(_use_environment, cls, registry.is_built_in, fixes="vectors")
                program_for(rule, Subjects([world]), 1, True)

    def batches(self, total: int = NEVER) -> Iterator[Transitions]:
        """They grow with the run, so that few steps are drawn past its end.

        An error waits until the steps before it are used up, since the run may end among those.
        """
        drawn = 0
        with contextlib.closing(self.environment):
            try:
                while drawn < total:
                    with self.environment.in_use():
                        batch, error = self._draw(drawn, min(self._most, total - drawn))
                    drawn += len(batch)
                    if len(batch):
                        yield batch
                    if error:
                        raise error
            finally:
                if self.kernel:
                    self.kernel.store.write_back()

    def _draw(self, drawn: int, most: int) -> tuple[Transitions, Exception | None]:
        if self.kernel is None:
            steps: list[Transition] = []
            try:
                for _ in range(min(drawn // 8 + 1, _LARGEST_IN_PYTHON, most)):
                    steps.append(self._following.step())
            except Exception as error:
                return Transitions.listed(steps), error
            return Transitions.listed(steps), None
        rows = np.empty(min(max(drawn // 2, _FIRST_BATCH), most), ROW)
        try:
            self.kernel.play(rows)
        except Failed as failed:
            if not isinstance(failed.error, Exception):
                raise failed.error from None
            return Transitions(rows[: failed.steps - 1]), failed.error
        return Transitions(rows), None


def _usual_cuts(problem: Problem) -> Cuts:
    return Cuts(at=problem.time_limit or NEVER)


@trusted
def _fill(following: Following, _: None, rows: Any) -> None:
    for row in range(len(rows)):
        reach(row + 1)
        put_step(rows, row, following.step())


@trusted
def _use_environment(world: Observed, _: None) -> None:
    """It is translated and never called: that refuses any line of the environment's own."""
    state = world.reset()
    world.step(state, state)
