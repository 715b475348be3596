import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.learners.linear.traces import lam_field

_RANK = 1e-13
"""A singular value this far below the largest is rounding."""


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LSTD(rlsim.LinearLearner):
    """Least-squares TD(λ): with A = Σz(x − y)ᵀ and b = Σrz, w = A⁺b."""

    uses_rho = True

    lam: float = lam_field()

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.z, self.b = np.zeros(len(self.prior)), np.zeros(len(self.prior))
        self.by_state = np.zeros(self.features.shape)
        """A is by_stateᵀ @ features, so a step needs no outer product."""

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        z[:] = t.rho * (z + self.features[t.state])
        self.by_state[t.state] += z
        self.by_state[t.next_state] -= t.discount * z
        self.b += t.reward * z
        z *= 0.0 if t.truncated else t.discount * self.lam

    @property
    def weights(self) -> Floats:
        """Solved when read. What the data leaves open stays as it began."""
        a = self.by_state.T @ self.features
        return self.prior + least_squares(a, self.b - a @ self.prior, self.scales)

    @weights.setter
    def weights(self, first: Floats) -> None:
        largest = np.abs(self.features).max(axis=0)
        self.prior, self.scales = first, np.where(largest > 0, largest, 1.0)


def least_squares(a: Floats, b: Floats, scales: Floats) -> Floats:
    """A⁺b. The rank is judged with every feature at one scale, or small ones would be lost."""
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return np.full(len(b), np.nan)
    left, sizes, right = np.linalg.svd(a / scales / scales[:, None])
    kept = sizes > _RANK * sizes[0]
    b = _without(left[:, ~kept] / scales[:, None], b)
    solution = (b / scales) @ left[:, kept] / sizes[kept] @ right[kept] / scales
    return _without(right[~kept].T / scales[:, None], solution)


def _without(directions: Floats, vector: Floats) -> Floats:
    if not directions.size:
        return vector
    basis = np.linalg.qr(directions).Q
    rest: Floats = vector - basis @ (vector @ basis)
    return rest
