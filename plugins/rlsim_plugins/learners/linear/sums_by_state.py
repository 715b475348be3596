"""The sums of `lstd` among finite states."""

import numpy as np

from rlsim import Floats, Mask, Transition

ROUNDING = 1e-13
"""A singular value this small, beside the terms that made it, is 0."""


class SumsByState:
    """A would square the features' condition number, so the sums are of orthonormal ones."""

    def __init__(self, features: Floats, entered: Mask) -> None:
        self.features, self.to_weights = features, _orthonormalising(features[entered])
        self.x = features @ self.to_weights
        self.z, self.b = np.zeros(self.x.shape[1]), np.zeros(self.x.shape[1])
        self.by_state = np.zeros(self.x.shape)  # A is by_stateᵀ @ x, which spares an outer product

    def add(self, t: Transition, fading: float) -> None:
        z = self.z
        z[:] = t.rho * (z + self.x[t.state])
        self.by_state[t.state] += z
        self.by_state[t.next_state] -= t.discount * z
        self.b += t.reward * z
        z *= fading

    def solution(self, first: Floats) -> Floats:
        sums = self.by_state.T
        gross = (np.abs(sums) @ np.abs(self.x)).max(initial=0.0)
        if not np.isfinite(gross):
            return first * np.nan
        left, sizes, right = np.linalg.svd(sums @ self.x)
        kept = sizes > ROUNDING * gross
        inverse = self.to_weights @ (right[kept].T / sizes[kept]) @ left[:, kept].T

        def solved_from(w: Floats) -> Floats:
            change: Floats = inverse @ (self.b - sums @ (self.features @ w))
            return w + change

        w = solved_from(first)
        if kept.sum() < len(w):  # drop the part of the change that the data does not call for
            rows = np.linalg.qr(self.features.T @ (self.by_state @ left[:, kept])).Q
            nearest = first + rows @ ((w - first) @ rows)
            moved = np.abs(sums @ (self.features @ nearest - self.features @ w))
            size = np.abs(self.features @ w).max() + np.abs(self.features @ first).max()
            if (moved <= 1e-6 * gross * size).all():
                w = nearest  # which features of wildly different sizes can spoil
        return solved_from(w)  # once more, to undo rounding


def _orthonormalising(features: Floats) -> Floats:
    """The matrix that mixes these columns into orthonormal ones, whatever their units."""
    largest = np.abs(features).max(axis=0)
    scales = np.where(largest > 0, largest, 1.0)
    _, sizes, right = np.linalg.svd(features / scales, full_matrices=False)
    kept = sizes > ROUNDING * sizes[0]
    mixing: Floats = right[kept].T / sizes[kept] / scales[:, None]
    return mixing
