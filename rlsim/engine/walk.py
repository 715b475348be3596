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
    """It makes an environment of its own, which `close` brings up to date and closes."""

    def __init__(
        self,
        problem: Problem,
        history: History,
        rng: np.random.Generator,
        cuts: Cuts | None = None,
        starts: Floats | None = None,
    ) -> None:
        self._most = history.room // 4  # a step may bring two states, and learners look back
        self._environment = new_environment(problem, rng)
        with contextlib.ExitStack() as at_the_end:
            at_the_end.callback(self._environment.close)
            self.world = Observed(self._environment, problem, history)
            cuts = cuts or Cuts(at=problem.time_limit or NEVER)
            self._following = Following(self.world, problem, history, rng, cuts, starts)
            self.kernel = _kernel_for(self._following) if history.compiled else None
            if self.kernel:
                at_the_end.callback(self.kernel.store.write_back)
            self.close = at_the_end.pop_all().close

    def batches(self, total: int = NEVER) -> Iterator[Transitions]:
        """They grow with the run, so that few steps are drawn past its end.

        An error waits until the steps before it are used up, since the run may end among those.
        """
        drawn = 0
        while drawn < total:
            with self._environment.in_use():
                batch, error = self._draw(drawn, min(self._most, total - drawn))
            drawn += len(batch)
            if len(batch):
                yield batch
            if error:
                raise error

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


def _kernel_for(following: Following) -> SideBySide | None:
    cls = type(following.world.environment)
    if not is_compiled(cls):
        return None
    try:
        rule = Rule(_fill, cls, registry.is_built_in, (), ((ROW, 1),), fixes="vectors")
        return SideBySide(rule, Subjects([following]))
    except Refusal:  # a policy is not marked, so it need not compile
        rule = Rule(_use_environment, cls, registry.is_built_in, fixes="vectors")
        program_for(rule, Subjects([following.world]), 1, True)
        return None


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
