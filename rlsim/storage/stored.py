"""Tables that are put away, in a file or folded up in memory, and read some runs at a time."""

import bisect
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from rlsim.core.arrays import Array, Columns, first_rows, n_rows, text_bytes
from rlsim.storage.parts import Job


class StoredTable(Protocol):
    @property
    def n_rows(self) -> int: ...

    @property
    def text_bytes(self) -> float:
        """In a row, once it is read."""

    def around(self, first: Job, last: Job) -> Columns:
        """The rows from one job to another, and perhaps some before and after them."""


class Folded:
    """A table as a cube, [run, learner, row], in which no column is kept where it only repeats.

    Of a usual row of metrics, that leaves only the scores. A table of any other shape is one row
    of the cube, and stays as it is.
    """

    def __init__(self, table: Columns, jobs: Sequence[Job], n_learners: int) -> None:
        self.n_rows, self.text_bytes = n_rows(table), text_bytes(table)
        firsts, length = first_rows(table["source"], table["run"]), self.n_rows // len(jobs)
        is_regular = length and np.array_equal(firsts, np.arange(0, self.n_rows, length))
        self._jobs = jobs if is_regular and len(firsts) == len(jobs) else jobs[:1]
        length = self.n_rows // len(self._jobs)
        across = 1 if length % n_learners else n_learners
        self._shape = len(self._jobs), across, length // across
        self._cubes = {name: _folded(cells.reshape(self._shape)) for name, cells in table.items()}

    def around(self, first: Job, last: Job) -> Columns:
        runs = slice(bisect.bisect(self._jobs, first) - 1, bisect.bisect(self._jobs, last))
        return {
            name: np.broadcast_to(cube, self._shape)[runs].ravel()
            for name, cube in self._cubes.items()
        }


def _folded(cube: Array) -> Array:
    if cube.dtype.kind not in "biufO" or cube.itemsize > 8 or not cube.size:
        return cube
    # By their bits, since 0.0 equals -0.0, 1 equals True, and NaN does not equal itself.
    raw = (
        np.frombuffer(cube.tobytes(), np.uint8).reshape(*cube.shape[:2], -1)
        if cube.dtype == object
        else cube
    )
    bits = raw.view(f"u{cube.itemsize}")
    for axis in range(cube.ndim):
        first, last = ((slice(None),) * axis + (each,) for each in (slice(1), slice(-1, None)))
        if np.array_equal(bits[first], bits[last]) and (bits == bits[first]).all():
            bits, cube = bits[first], cube[first]
    return cube.copy()  # a view would keep all of them in memory
