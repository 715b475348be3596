"""A controller's side of its environment: the steps, and where episodes and checkpoints fall."""

from typing import Any

import numpy as np

from rlsim.compiler.marking import trusted
from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transition
from rlsim.streams.budget import Budget
from rlsim.streams.environments import Indexed
from rlsim.streams.view import View


class IllegalAction(Exception):
    """Its argument is the action, as text."""


class Acting:
    """One setting's run. A compiled controller compiles `observe`, `take` and `as_seen` too."""

    def __init__(
        self,
        environment: Indexed,
        problem: Problem,
        budget: Budget,
        view: View,
        available: Mask,
        fading: Floats | None,
    ) -> None:
        """`available` is the controller's own, so its rows are looks.

        So is `fading`, if its ε falls: the share that is left, the next episode's, and the factor.
        """
        self.fading = fading
        self.environment, self._problem = environment, problem
        self.looks, self.view = view.looks, view
        self.available, self.gamma = available, problem.gamma
        self.by_step, self.total = budget.unit == "step", budget.total
        self.every = min(budget.every, budget.total)
        self.time_limit = problem.time_limit or -1
        self.place: Any = [0, 0, 0, self.every, False]
        """The state, the episode's age, the budget spent, that at the next checkpoint, and whether
        to pause at the ends of episodes."""

    def pause_at_ends(self, pauses: bool) -> None:
        self.place[4] |= pauses

    @trusted
    def observe(self) -> int:
        """The state to act in. It starts an episode if none is open."""
        if not self.place[1]:
            self.place[0] = self.environment.reset()
            if self.fading is not None:
                self.fading[0], self.fading[1] = self.fading[1], self.fading[1] * self.fading[2]
        return self.look(int(self.place[0]))

    @trusted
    def look(self, state: int) -> int:
        return state if self.looks is None else int(self.looks[state])

    @trusted
    def take(self, action: int) -> tuple[Transition, bool]:
        """The step, and whether a checkpoint or a pause follows it."""
        place = self.place
        state, age, spent = int(place[0]), int(place[1]) + 1, int(place[2])
        if not (0 <= action < self.available.shape[1] and self.available[self.look(state), action]):
            raise IllegalAction(f"{action}")
        after, reward, terminated, cut = self.environment.step(state, action)
        cut = cut or age == self.time_limit or (self.by_step and spent + 1 == self.total)
        ended = terminated or cut
        place[0], place[1] = after, 0 if ended else age
        stops = ended and bool(place[4])
        if ended or self.by_step:
            place[2] = spent + 1
            if spent + 1 == place[3]:
                place[3], stops = min(spent + 1 + self.every, self.total), True
        discount, truncated = 0.0 if terminated else self.gamma, cut and not terminated
        return Transition(state, action, reward, after, discount, terminated, truncated, 1.0), stops

    @trusted
    def as_seen(self, t: Transition) -> Transition:
        return self.view.step(t)

    def refusal(self, action: str) -> InputError:
        """For an action that was chosen in the present state, and cannot be taken there."""
        state, labels = int(self.place[0]), self._problem.actions
        assert labels is not None
        legal = [
            str(i) if labels.item(i) == i else f"{i} ({labels.item(i)})"
            for i in np.flatnonzero(self.available[self.look(state)]).tolist()
        ]
        shown = ", ".join(legal[:30]) + ", ..." * bool(legal[30:])
        where = (
            "a state" if self._problem.is_continuous else f"state {self._problem.states[state]!r}"
        )
        return InputError(
            f"choose_action returned {action} in {where}, where it "
            f"must return the index of an action that the state has: {shown}"
        )
