import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.learners.lambdas import lam_field

_ROUNDING = 1e-13
"""A singular value this small, beside the terms that made it, is 0."""


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LSTD(rlsim.LinearLearner):
    """Least-squares TD(λ): solves for the weights, and needs no step size.

    With the symbols of `rlsim list linear-td`, and sums over all the steps so far::

        z = ρ(g⁻λz + x)
        A = Σz(x − y)ᵀ,  b = Σrz
        w = the solution of Aw = b that is nearest to the first weights

    It solves at each checkpoint, so with hundreds of features raise the run's `every`. The
    features' units and offsets do not matter, and `polynomial` stays accurate to about order 17.
    """

    uses_rho = True

    lam: float = lam_field(0.0)
    """λ, from 0 for one-step targets to 1 for whole returns."""

    @property
    def one_step(self) -> bool:  # type: ignore[override]
        return self.lam == 0

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        """A would square the features' condition number, so the sums are of orthonormal ones."""
        entered = run.problem.reachable | (run.problem.model is None)
        self.to_weights = _orthonormalising(self.features[entered])
        self.x = self.features @ self.to_weights
        self.z, self.b = np.zeros(self.x.shape[1]), np.zeros(self.x.shape[1])
        self.by_state = np.zeros(self.x.shape)  # A is by_stateᵀ @ x, which spares an outer product

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        z[:] = t.rho * (z + self.x[t.state])
        self.by_state[t.state] += z
        self.by_state[t.next_state] -= t.discount * z
        self.b += t.reward * z
        z *= 0.0 if t.truncated else t.discount * self.lam

    @property
    def weights(self) -> Floats:
        """Solved when read: of all the solutions, the nearest to the first weights."""
        sums = self.by_state.T
        gross = (np.abs(sums) @ np.abs(self.x)).max(initial=0.0)
        if not np.isfinite(gross):
            return self.first * np.nan
        left, sizes, right = np.linalg.svd(sums @ self.x)
        kept = sizes > _ROUNDING * gross
        inverse = self.to_weights @ (right[kept].T / sizes[kept]) @ left[:, kept].T

        def solved_from(w: Floats) -> Floats:
            change: Floats = inverse @ (self.b - sums @ (self.features @ w))
            return w + change

        w = solved_from(self.first)
        if kept.sum() < len(w):  # drop the part of the change that the data does not call for
            rows = np.linalg.qr(self.features.T @ (self.by_state @ left[:, kept])).Q
            nearest = self.first + rows @ ((w - self.first) @ rows)
            moved = np.abs(sums @ (self.features @ nearest - self.features @ w))
            size = np.abs(self.features @ w).max() + np.abs(self.features @ self.first).max()
            if (moved <= 1e-6 * gross * size).all():
                w = nearest  # which features of wildly different sizes can spoil
        return solved_from(w)  # once more, to undo rounding

    @weights.setter
    def weights(self, first: Floats) -> None:
        self.first = first

    def bytes_needed(self, run: rlsim.Run, basis: rlsim.Basis | None) -> int:
        return 9 * basis.matrix.nbytes if basis else 0  # the sums, and the factors of their SVD


def _orthonormalising(features: Floats) -> Floats:
    """The matrix that mixes these columns into orthonormal ones, whatever their units."""
    largest = np.abs(features).max(axis=0)
    scales = np.where(largest > 0, largest, 1.0)
    _, sizes, right = np.linalg.svd(features / scales, full_matrices=False)
    kept = sizes > _ROUNDING * sizes[0]
    mixing: Floats = right[kept].T / sizes[kept] / scales[:, None]
    return mixing
