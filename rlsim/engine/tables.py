"""One run's tables in one buffer, so that a checkpoint reads them all in a single call."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import CACHE_LINE, Floats, Ints, aligned_zeros


class Tables:
    def __init__(self, widths: Sequence[int], n_states: int) -> None:
        sizes = [CACHE_LINE * math.ceil(n_states * width / CACHE_LINE) for width in widths]
        *offsets, total = itertools.accumulate(sizes, initial=0)
        self._buffer, self._n_states = aligned_zeros((total,)), n_states
        self._places = np.array([offsets, widths])
        self.blocks = [
            self._buffer[offset : offset + n_states * width].reshape(n_states, width)
            for offset, width in zip(offsets, widths, strict=True)
        ]
        """Each is shaped [state, width]."""

    def gather(self, rows: Ints) -> Floats:
        """A copy shaped [learner, state]. `rows` says where each block's columns go, in turn."""
        tables = np.empty((len(rows), self._n_states))
        _gather(self._buffer, self._places, rows, tables)
        return tables


@kernel
def _gather(buffer: Floats, places: Ints, rows: Ints, out: Floats) -> None:
    done = 0
    for block in range(places.shape[1]):
        offset, width = places[0, block], places[1, block]
        for column in range(width):
            row = np.uint64(rows[done + column])
            for state in range(out.shape[1]):
                out[row, state] = buffer[np.uint64(offset + column + state * width)]
        done += width
