"""Features as compiled code works on them, at a cost that follows the features that are on.

`compiler/translation/sparse.py` calls the methods that take a state.
"""

import functools
from typing import Any, Self

import numpy as np
from scipy import sparse

from rlsim.compiler.library.driving import sparse_row
from rlsim.compiler.library.operators import require
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Floats, Ints, read_only
from rlsim.core.basis import Basis
from rlsim.streams.history import ByState

_FEWEST_FEATURES, _LEAST_RATIO = 64, 4
"""With fewer features in all, or for each that is on, whole vectors are faster."""


class Rows(ByState):
    """Row k has the `numbers[k]` at the places `indices[k]`, of which the first `counts[k]` count.

    With no indices it has every place, with no numbers they are 1, and with no counts all count.
    """

    def __init__(
        self, width: int, indices: Ints | None, numbers: Floats | None, counts: Ints | None = None
    ) -> None:
        self.width, self.indices, self.numbers, self.counts = width, indices, numbers, counts
        held = numbers if indices is None else indices
        assert held is not None
        self.shape = len(held), width

    def of_probes(self) -> Floats:
        Basis.refuse_oversize(*self.shape)
        matrix: Floats = self._for_python if self.indices is None else self._for_python.toarray()
        return read_only(matrix)

    def __matmul__(self, weights: Any) -> Floats:
        values: Floats = self._for_python @ weights
        return values

    @functools.cached_property
    def _for_python(self) -> Any:
        if self.indices is None:
            return self.numbers
        starts = np.arange(len(self) + 1) * self.indices.shape[1]
        numbers = np.ones(self.indices.size) if self.numbers is None else self.numbers.ravel()
        return sparse.csr_array((numbers, self.indices.ravel(), starts), self.shape)

    @trusted
    def of_state(self, state: int) -> Floats:
        row: Floats = sparse_row(self, state)
        return row

    @trusted
    def times(self, weights: Floats) -> Floats:
        """`self @ weights`, in compiled code."""
        self._require_width(len(weights))
        values = np.empty((self.shape[0], *weights.shape[1:]))
        for k in range(self.shape[0]):
            if weights.ndim == 1:
                values[k] = self._sum(k, weights)
            else:
                for column in range(weights.shape[1]):
                    values[k, column] = self._sum(k, weights[:, column])
        return values

    @trusted
    def place_of(self, state: int) -> int:
        return state

    @trusted
    def is_end(self, state: int) -> bool:
        """Whether its features are 0, whatever its row holds."""
        return False

    @trusted
    def product(self, state: int, array: Floats) -> Any:
        """`array @ row`."""
        self._require_width(array.shape[-1])
        if array.ndim == 1:
            return np.float64(0.0) if self.is_end(state) else self._sum(self.place_of(state), array)
        products = np.zeros(len(array))
        if not self.is_end(state):
            k = self.place_of(state)
            for i in range(len(array)):
                products[i] = self._sum(k, array[i])
        return products

    @trusted
    def add_to(self, state: int, vector: Floats, factor: float) -> None:
        """`vector += factor * row`."""
        self._require_width(len(vector))
        if not self.is_end(state):
            k = self.place_of(state)
            for j in range(self._count(k)):
                vector[self._index(k, j)] += factor * self._number(k, j)

    @trusted
    def _sum(self, k: int, vector: Floats) -> Any:
        total = np.float64(0.0)
        for j in range(self._count(k)):
            total += vector[self._index(k, j)] * self._number(k, j)
        return total

    @trusted
    def _count(self, k: int) -> Any:
        if self.indices is None:
            return self.width
        return self.indices.shape[1] if self.counts is None else self.counts[k]

    @trusted
    def _index(self, k: int, j: int) -> Any:
        return j if self.indices is None else self.indices[k, j]

    @trusted
    def _number(self, k: int, j: int) -> Any:
        return 1.0 if self.numbers is None else self.numbers[k, j]

    @trusted
    def _require_width(self, length: int) -> None:
        message = "an array of length {} does not fit the {} features"
        require(length == self.width, ValueError, message, length, self.width)


@replaces(Rows.__matmul__)
@trusted
def _times_in_a_kernel(rows: Rows, weights: Any) -> Floats:
    return rows.times(np.asarray(weights))


class Listed(Rows):
    """Stands in for the `matrix` of a finite problem's features."""

    matrix: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Self | None:
        """None unless they are sparse."""
        if matrix.shape[1] < _FEWEST_FEATURES:
            return None
        counts = np.count_nonzero(matrix, axis=1)
        if counts.max() * _LEAST_RATIO > matrix.shape[1]:
            return None
        is_held = np.arange(counts.max()) < counts[:, None]
        indices, numbers = np.zeros(is_held.shape, int), np.zeros(is_held.shape)
        states, places = matrix.nonzero()
        indices[is_held], numbers[is_held] = places, matrix[states, places]
        are_ones = (numbers[is_held] == 1).all()
        rows = cls(matrix.shape[1], indices, None if are_ones else numbers, counts)
        rows.matrix = matrix
        return rows

    @trusted
    def checked(self, state: int) -> int:
        n_states, message = self.shape[0], "index {} is out of bounds for axis 0 with size {}"
        require((state >= -n_states) & (state < n_states), IndexError, message, state, n_states)
        return state + n_states if state < 0 else state

    @trusted
    def whole(self, state: int) -> Floats:
        row: Floats = self.matrix[state]
        return row

    lend = whole

    @trusted
    def take_back(self, state: int) -> None:
        pass

    @trusted
    def switched_on(self, state: int) -> Any:
        assert self.indices is not None
        return self.indices[state, : self._count(state)].copy()
