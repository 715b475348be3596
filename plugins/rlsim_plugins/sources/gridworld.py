import attrs
import numpy as np

import rlsim

_MOVES = {"up": (-1, 0), "down": (1, 0), "right": (0, 1), "left": (0, -1)}


@attrs.define(slots=False, kw_only=True)
class Gridworld(rlsim.ModelSource):
    """A square grid with two terminal corners, where every step costs 1."""

    size: int = attrs.field(default=4, validator=attrs.validators.ge(2))

    def build(self) -> rlsim.Model:
        rlsim.Model.refuse_oversize(len(_MOVES) * self.size**2)
        cells = np.arange(self.size**2)
        row, column = np.divmod(cells, self.size)
        down, right = np.array(list(_MOVES.values())).T
        next_row = np.clip(row[:, None] + down, 0, self.size - 1)
        next_column = np.clip(column[:, None] + right, 0, self.size - 1)
        return rlsim.Model.from_outcomes(
            rlsim.States(cells, {"row": row, "column": column}),
            _MOVES,
            state=cells[:, None],
            action=np.arange(len(_MOVES)),
            next_state=next_row * self.size + next_column,
            probability=1.0,
            reward=-1.0,
            terminal=[0, cells[-1]],
        )
