"""Holds the steps whose returns are still open when a batch ends."""

import numpy as np

import rlsim
from rlsim import Array


class Backlog:
    """A queue of steps that a kernel can read as one array."""

    def __init__(self) -> None:
        self.size = 0
        self._store: Array = np.empty(0, np.uint8)
        self._begin = self._end = 0

    def followed_by(self, rows: Array) -> Array:
        """The waiting steps and then `rows`. Tell `keep` how many of them are done with."""
        if not self.size:
            return rows
        self._append(rows)
        return rlsim.Transitions(self._store[self._begin : self._end].view(rows.dtype)).rows

    def keep(self, steps: Array, done: int) -> None:
        if self.size:
            self._begin += done * steps.itemsize
        elif done < len(steps):
            self._begin = self._end = 0
            self._append(steps[done:])
        self.size = len(steps) - done

    def _append(self, rows: Array) -> None:
        # As bytes, which NumPy copies much faster than records.
        if self._end + rows.nbytes > len(self._store):
            waiting = self._store[self._begin : self._end]
            if 2 * len(waiting) + rows.nbytes > len(self._store):
                self._store = np.empty(2 * (len(waiting) + rows.nbytes), np.uint8)
            self._store[: len(waiting)] = waiting
            self._begin, self._end = 0, len(waiting)
        self._store[self._end : self._end + rows.nbytes] = rows.view(np.uint8)
        self._end += rows.nbytes
