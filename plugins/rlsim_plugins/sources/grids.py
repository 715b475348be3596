"""Sutton and Barto's grids. A cell's label is its number, counted along the rows from the top."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim import Ints

_MOVES = {"up": (-1, 0), "down": (1, 0), "right": (0, 1), "left": (0, -1)}


@attrs.frozen
class _Grid:
    height: int
    width: int

    @property
    def cells(self) -> Ints:
        """Shaped [cell, 1], to go with [cell, action]."""
        return np.arange(self.height * self.width)[:, None]

    def cell(self, row: Any, column: Any) -> Any:
        return np.ravel_multi_index((row, column), (self.height, self.width), mode="clip")

    def moved(self, wind: Sequence[int] | int = 0) -> Any:
        """Shaped [cell, action]: where each move leads. A column's wind blows upward."""
        row, column = np.divmod(self.cells, self.width)
        down, right = np.array(list(_MOVES.values())).T
        return self.cell(row + down - np.broadcast_to(wind, self.width)[column], column + right)

    def model(self, start: int | None = None, **outcomes: Any) -> rlsim.Model:
        cells = self.cells.ravel()
        row, column = np.divmod(cells, self.width)
        return rlsim.Model.from_outcomes(
            rlsim.States(cells, {"row": row, "column": column}),
            _MOVES,
            state=self.cells,
            action=np.arange(len(_MOVES)),
            probability=1.0,
            start=None if start is None else (cells == start) * 1.0,
            **outcomes,
        )


@attrs.define(slots=False, kw_only=True)
class _ToAGoal(rlsim.ModelSource):
    def named_states(self) -> Mapping[str, Ints]:
        model = self.model
        return {"goal": model.states.labels[np.unique(model.next_state[model.terminated])]}


@attrs.define(slots=False, kw_only=True)
class Gridworld(_ToAGoal):
    """A square grid with two terminal corners, where every step costs 1.

    Episodes start in any other cell, each as likely. By default γ is 1 and the policy is "uniform".

    In all the built-in grids, cells are numbered along the rows from 0 at the top left, and have
    the parts `row` and `column`. The actions are up, down, right and left. The agent never stands
    on a wall or a cliff, so those cells have no values.
    """

    size: int = attrs.field(default=4, validator=attrs.validators.ge(2))
    """The number of cells along a side."""

    def build(self) -> rlsim.Model:
        rlsim.Model.refuse_oversize(len(_MOVES) * self.size**2)
        grid = _Grid(self.size, self.size)
        return grid.model(next_state=grid.moved(), reward=-1.0, terminal=[0, self.size**2 - 1])


@attrs.define(slots=False, kw_only=True)
class Cliff(_ToAGoal):
    """Cliff walking: the shortest way to the goal runs along a cliff.

    The grid is 4 × 12, from (3, 0) to (3, 11), and a step costs 1. Entering a cell between those
    two costs 100 and leads back to the start. Cells, actions and defaults (γ=1) are as in
    `rlsim list gridworld`.
    """

    def build(self) -> rlsim.Model:
        grid = _Grid(4, 12)
        start, *cliff, goal = grid.cell(3, np.arange(12))
        falls = np.isin(grid.moved(), cliff)
        return grid.model(
            start,
            next_state=np.where(falls, start, grid.moved()),
            reward=np.where(falls, -100.0, -1.0),
            terminal=[*cliff, goal],
        )

    def named_states(self) -> Mapping[str, Ints]:
        named, terminal = super().named_states(), self.model.states.labels[self.model.terminal]
        return {"cliff": np.setdiff1d(terminal, named["goal"]), **named}


@attrs.define(slots=False, kw_only=True)
class Windy(_ToAGoal):
    """The windy gridworld, whose middle columns blow the agent upward.

    The grid is 7 × 10, from (3, 0) to (3, 7), and a step costs 1. The column being left blows by 0,
    0, 0, 1, 1, 1, 2, 2, 1 or 0 cells, in order. Cells, actions and defaults (γ=1) are as in
    `rlsim list gridworld`.
    """

    def build(self) -> rlsim.Model:
        grid = _Grid(7, 10)
        blown = grid.moved(wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0])
        return grid.model(grid.cell(3, 0), next_state=blown, reward=-1.0, terminal=grid.cell(3, 7))


@attrs.define(slots=False, kw_only=True)
class Maze(_ToAGoal):
    """The Dyna maze, where only reaching the goal pays.

    The grid is 6 × 9 with seven walls, from (2, 0) to (0, 8), which pays 1. By default γ is 0.95
    and the policy is "uniform". Cells and actions are as in `rlsim list gridworld`.
    """

    default_gamma = 0.95

    def build(self) -> rlsim.Model:
        grid = _Grid(6, 9)
        walls, goal = grid.cell([1, 2, 3, 0, 1, 2, 4], [2, 2, 2, 7, 7, 7, 5]), grid.cell(0, 8)
        moved = np.where(np.isin(grid.moved(), walls), grid.cells, grid.moved())
        return grid.model(
            grid.cell(2, 0), next_state=moved, reward=moved == goal, terminal=[*walls, goal]
        )
