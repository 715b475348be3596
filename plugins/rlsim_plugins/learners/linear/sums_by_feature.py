"""The sums of `lstd` among continuous states, where no state's features are known beforehand."""

import math

import numpy as np
from scipy import linalg

from rlsim import Array, Floats, Transition
from rlsim_plugins.learners.linear.sums_by_state import ROUNDING

_LAST_BIT = float(np.finfo(float).eps)
_MOST_GROWTH = 1e6


class SparseSums:
    """A and b themselves. Features that are 0 or 1 can bear to have their condition squared."""

    def __init__(self, features: Floats, has_trace: bool) -> None:
        self.features, count = features, features.shape[1]
        self.columns, self.b = np.zeros((count, count)), np.zeros(count)  # each of A's is a row
        self.z, self.additions = np.zeros(count) if has_trace else None, np.zeros(count)

    def add(self, t: Transition, fading: float) -> None:
        x, z = self.features[t.state], self.z
        if z is None:
            self.add_along(t, t.rho * x)
        else:
            z += x
            z *= t.rho
            self.add_along(t, z)
            z *= fading

    def add_along(self, t: Transition, z: Floats) -> None:
        self.add_outer(z, self.features[t.state], 1.0)
        if not t.terminated:
            self.add_outer(z, self.features[t.next_state], -t.discount)
        self.b += t.reward * z

    def add_outer(self, z: Floats, x: Floats, factor: float) -> None:
        for feature in np.flatnonzero(x):
            self.columns[feature] += factor * x[feature] * z
            self.additions[feature] += 1.0

    def solution(self, first: Floats) -> Floats:
        met = np.flatnonzero(self.additions)
        sizes = np.sqrt(self.additions[met])
        a = self.columns[np.ix_(met, met)].T / sizes[:, None]
        # The same terms are added again and again, so their rounding need not cancel.
        noise = ROUNDING + _LAST_BIT * self.additions.max()
        w = first.copy()
        w[met] = _nearest_solution(a, self.b[met] / sizes, first[met], sizes, noise)
        return w


class RotatedSums:
    """A would square the features' condition number, so it is kept as two factors.

    Give each step the row [z, x − y, r]. Rotating rows changes no sum of products of the columns,
    and leaves only k rows [Z, D, R] whose first part is not 0. Then A = ZᵀD and b = ZᵀR.
    """

    def __init__(self, features: Floats) -> None:
        self.features, count = features, features.shape[1]
        self.rows, self.new = np.zeros((count, 2 * count + 1)), np.zeros(2 * count + 1)
        self.z, self.squares, self.steps = np.zeros(count), np.zeros(count), 0

    def add(self, t: Transition, fading: float) -> None:
        z, new, count = self.z, self.new, len(self.z)
        x, y = self.features[t.state], t.discount * self.features[t.next_state]
        z[:] = t.rho * (z + x)
        new[:count], new[count:-1], new[-1] = z, x - y, t.reward
        for i in range(count):
            if new[i]:
                _rotate(self.rows[i, i:], new[i:])
        self.squares += x * x + y * y
        self.steps += 1
        z *= fading

    def solution(self, first: Floats) -> Floats:
        if not np.isfinite(self.rows).all():
            return first * np.nan
        traces, rest = np.hsplit(self.rows, [len(first)])
        noise = ROUNDING + 8 * _LAST_BIT * math.sqrt(self.steps)
        lengths = np.hypot.reduce(traces, axis=0)
        q, r, _ = linalg.qr(traces / np.where(lengths > 0, lengths, 1.0), pivoting=True)
        equations = q[:, : _rank(r, noise)].T @ rest  # Zᵀ(Dw − R) = 0, without the factor Zᵀ
        sizes = np.sqrt(np.where(self.squares > 0, self.squares, 1.0))
        return _nearest_solution(equations[:, :-1], equations[:, -1], first, sizes, noise)


def _rotate(kept: Floats, new: Floats) -> None:
    """Turn the two rows so that `new` starts with 0."""
    length = math.hypot(kept[0], new[0])
    cos, sin = kept[0] / length, new[0] / length
    turned = cos * kept + sin * new
    new[:] = cos * new - sin * kept
    kept[:] = turned


def _nearest_solution(a: Floats, b: Floats, first: Floats, sizes: Floats, noise: float) -> Floats:
    """The w nearest to `first` for which aw = b. The terms of `a / sizes` were of the order of 1.

    QR with pivots finds the rank several times as fast as an SVD.
    """
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return first * np.nan
    if not a.any():
        return first
    target, r, order = linalg.qr_multiply(a / sizes, b - a @ first, pivoting=True)
    rank, sizes = _rank(r, noise), sizes[order]
    solved = linalg.solve_triangular(r[:rank, :rank], np.c_[target[:rank], r[:rank, rank:]])
    # In the units of `sizes`: one solution, and the directions in which there are others.
    change = np.append(solved[:, 0], np.zeros(len(first) - rank))
    free = np.vstack([-solved[:, 1:], np.eye(len(first) - rank)])
    least = change - free @ np.linalg.lstsq(free / sizes[:, None], change / sizes)[0]
    if np.abs(least).max() <= _MOST_GROWTH * np.abs(change).max():
        change = least  # which features of wildly different sizes can spoil
    w: Floats = first + (change / sizes)[order.argsort()]
    return w


def _rank(r: Array, noise: float) -> int:
    pivots = np.abs(r.diagonal())
    return int(np.count_nonzero(pivots > noise * max(pivots[0], 1.0)))
