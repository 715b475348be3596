"""Takes from a controller the actions that its environment turns out to lack."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlsim.core.arrays import Ints, Mask
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem


class FoundActions:
    """It changes `available` and `q` in place, where compiled code sees them too.

    Their rows are looks, unless `looks` is None. `controller` is None if it keeps no table.
    """

    def __init__(self, controller: Any, available: Mask, real: Problem, looks: Ints | None) -> None:
        self._controller, self._available = controller, available
        self._states, self._looks = real.states, looks
        self._known: dict[int, bytes] = {}

    def restrict(self, state: int, flags: ArrayLike) -> None:
        mask = np.asarray(flags, bool)
        row = state if self._looks is None else int(self._looks[state])
        if self._known.get(row) == mask.tobytes():
            return
        where = f"in state {self._states[state]!r}"
        if mask.shape != self._available.shape[1:] or not mask.any():
            raise InputError(
                f"{where} the environment must flag which of the {self._available.shape[1]} "
                f"actions it has, and have one at least; not {flags!r:.60}"
            )
        if row in self._known:
            raise InputError(
                f"{where} the environment has other actions than it had there before, so a "
                "controller cannot know what it may do; make them part of the state"
            )
        self._known[row] = mask.tobytes()
        self._available[row] &= mask
        if self._controller is not None and self._controller.q.flags.writeable:
            self._controller.q[row, ~mask] = -np.inf
