"""Features as numbers: a matrix over a problem's states, and the space of values that it spans."""

import functools
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.core import memory
from rlsim.core.arrays import Array, Columns, Floats, Mask
from rlsim.core.errors import InputError

MOST_CELLS = 100_000_000
_BYTES_A_CELL = 24
_DEPENDENT = 1e-13
"""A column of which this share is left, after the earlier ones, adds nothing but rounding."""
_UNTIED = 1e-6


class Span(NamedTuple):
    columns: Floats
    """Shaped [state, rank], and orthonormal under the shares."""
    undetermined: Mask
    """The states with no share, or next to none, whose values the others' do not settle."""
    least: float
    """The smallest share of a column that was new. Rounding is magnified by 1 over this."""


@attrs.frozen(slots=False, eq=False)
class Basis:
    """A linear learner's features as numbers. A recorder finds them in `run.bases`."""

    matrix: Floats
    """The features, shaped [state, feature]. The rows of terminal states are 0."""
    names: Columns
    """The columns that name the features, `feature` and, if each action has a copy, `action`."""
    same_span: Floats | None = None
    """A better conditioned matrix that spans the same values."""
    one_hot: bool = False
    """Whether each state has a feature to itself."""
    encoder: Any = None
    """Set by rlsim where states are continuous. `matrix` then has a row for each probe."""

    @staticmethod
    def refuse_oversize(n_states: int, n_features: int) -> None:
        if n_states * n_features > MOST_CELLS:
            raise InputError(
                f"{n_states:,} states with {n_features:,} features each make "
                f"{n_states * n_features:,} numbers; the limit is {MOST_CELLS:,}, so give fewer "
                "features"
            )
        what = f"{n_features:,} features of {n_states:,} states; give fewer features"
        memory.refuse_oversize(_BYTES_A_CELL * n_states * n_features, what)

    def span(self, shares: Floats) -> Span:
        """Return the space of values that the features can express.

        Its `columns` are shaped [state, rank], and are orthonormal when the states are weighted by
        `shares`, such as those of `rlsim.Dynamics`.
        """
        key, known = shares.tobytes(), vars(self).setdefault("_spans", {})
        if key not in known:
            known[key] = _gram_schmidt(self._spanning, shares)
        span: Span = known[key]
        return span

    def condition(self, shares: Floats) -> float:
        """The condition number of the weighted features, without those that repeat others."""
        scaled = self._spanning / _scales(self._spanning[shares > 0])
        return float(np.linalg.cond((self.span(shares).columns.T * shares) @ scaled))

    def fitted(self, values: Floats) -> Floats:
        """The weights whose values are nearest these, in least squares over the states."""
        weights: Floats = values @ self.matrix if self.one_hot else self._inverse @ values
        return weights

    def rounded_otherwise(self) -> "Basis":
        """The same features but for their last bits, to see how much hangs on those."""
        noise = np.random.default_rng(0).uniform(-2e-16, 2e-16, self._spanning.shape)
        return Basis(self._spanning * (1 + noise), self.names)

    def rows(self, states: Array) -> "Basis":
        """These features, for states that each take the row with the given number."""
        same_span = None if self.same_span is None else self.same_span[states]
        return Basis(self.matrix[states], self.names, same_span)

    @property
    def _spanning(self) -> Floats:
        return self.matrix if self.same_span is None else self.same_span

    @functools.cached_property
    def _inverse(self) -> Floats:
        scales = _scales(self.matrix)
        inverse: Floats = np.linalg.pinv(self.matrix / scales, rtol=_DEPENDENT) / scales[:, None]
        return inverse


def _scales(matrix: Floats) -> Floats:
    largest = np.abs(matrix).max(axis=0)
    return np.where(largest > 0, largest, 1.0)


def _gram_schmidt(matrix: Floats, shares: Floats) -> Span:
    """Judging each column in its turn tells nearly dependent ones from dependent ones.

    Singular values cannot: those of raw powers sink as low as those of repeated columns.
    """
    kept = np.empty((min(matrix.shape), len(matrix)))
    rank, undetermined, least = 0, np.zeros(len(matrix), bool), 1.0
    for column in (matrix / _scales(matrix[shares > 0])).T:
        left = column.copy()
        for _ in range(2):  # the second pass removes the rounding of the first
            left -= (kept[:rank] @ (shares * left)) @ kept[:rank]
        size, whole = np.sqrt(shares @ left**2), np.sqrt(shares @ column**2)
        if rank < len(kept) and size > _DEPENDENT * whole:
            kept[rank], rank, least = left / size, rank + 1, min(least, size / whole)
        else:
            undetermined |= np.abs(left) > _UNTIED
    return Span(kept[:rank].T.copy(), undetermined, least)
