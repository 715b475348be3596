"""Solves v = r + W v by iteration, and proves a bound on each value's error.

With A = I − W, the error is A⁻¹ times the residual. No entry of A⁻¹ is negative, so wherever
A t ≥ f and the residual is within ε f, the error is within ε t. Here f is what flows through each
state, |r| + W |v|, and t comes from a second, rough solve.
"""

import functools

import attrs
import numpy as np
from numba.extending import register_jitable
from scipy.sparse import linalg as sparse_linalg

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints
from rlsim.mdp.graphs import Matrix
from rlsim.mdp.preconditioners import Guess

_ERROR = 1e-11
"""The bound that is proved, relative to each value's size."""
_NEGLIGIBLE = 1e-280
_LONGEST_ROUND = 500


class _NoProofError(Exception):
    """The steps ran out, or the iteration broke down."""


@attrs.define(eq=False)
class _Estimate:
    """Values as the sum of two floats, since one is too coarse to have a small residual."""

    high: Floats
    low: Floats

    def add(self, change: Floats, sizes: Floats) -> None:
        """`high` stays as it is once it is nearly right, so that its rounding stays the same."""
        low = self.low + change
        high = np.where(np.abs(low) > 1e-12 * sizes, self.high + low, self.high)
        self.high, self.low = high, low - (high - self.high)


@attrs.define(slots=False, eq=False)
class Iteration:
    """Rounds of BiCGSTAB, each of which solves for what the last one left."""

    weights: Matrix
    leaks: Floats
    transposed: bool
    most_steps: int
    guess: Guess | None
    """Solves a similar chain, as a preconditioner."""

    def solve(self, rewards: Floats) -> Floats | None:
        """The values, or None if they are not proved accurate within the steps allowed."""
        self._steps_left = self.most_steps
        try:
            return self._proved(rewards)
        except _NoProofError:
            return None

    def _proved(self, rewards: Floats) -> Floats:
        """Correct the values until the residual is within a share of the flow that proves them."""
        n = len(rewards)
        values, bound = (_Estimate(np.zeros(n), np.zeros(n)) for _ in range(2))
        residual, flow, tolerance = rewards, np.abs(rewards), 1e-12
        gross, may_cancel = np.zeros(n), rewards.min() < 0 < rewards.max()
        while True:
            if _within(residual, tolerance * flow):
                tolerance = self._tolerance(flow, bound)
                if _within(residual, tolerance * flow):
                    return values.high + values.low
                if may_cancel and tolerance < 1e-16:
                    # What is left of long gains and losses is known only to their last digit.
                    self._steps_left += self.most_steps
                    gross = self._flow(rewards, self._proved(np.abs(rewards)))
                    flow, may_cancel = np.maximum(flow, 1e-4 * gross), False
                    continue
            sizes = np.maximum(flow, gross) / self._leaving
            values.add(self._correction(residual, tolerance * flow), sizes)
            residual = self._residual(rewards, values)
            flow = np.maximum(self._flow(rewards, values.high), 1e-4 * gross)

    def _tolerance(self, flow: Floats, bound: _Estimate) -> float:
        """How small the residual must be, as a share of the flow, for the error to be small."""
        live = flow > _NEGLIGIBLE / _ERROR
        flow, sizes = flow * live, (flow / self._leaving)[live]
        if not live.any():
            return 1.0
        if not self.transposed and self.leaks.min() > 0:  # then a constant t may do
            tolerance = _ERROR * sizes.min() / (flow / self.leaks).max()
            if tolerance > 1e-15:
                return float(tolerance)
        while not _within(residual := self._residual(flow, bound), flow / 2):
            bound.add(self._correction(residual, flow / 2), np.abs(bound.high))
        if not (bound.high[live] > 0).all():
            raise _NoProofError
        return float(_ERROR * (sizes / (2 * bound.high[live])).min())

    def _correction(self, residual: Floats, limits: Floats) -> Floats:
        def count(_: Floats | None = None) -> None:
            self._steps_left -= 1
            if self._steps_left < 0:
                raise _NoProofError

        count()
        guess = self.guess or (lambda flow: flow / self._leaving)
        system, similar = (
            sparse_linalg.LinearOperator(self.weights.shape, apply, dtype=float)
            for apply in (self._net, guess)
        )
        # Rounding in large values would hide what is left to do in small ones.
        wanted = np.abs(residual) > limits / 100
        unit = np.abs(residual[wanted]).max()  # BiCGSTAB's test for breakdown is not relative
        tolerance = np.clip(limits[wanted].min() / unit / 100, 1e-13, 1e-3)
        change, _ = sparse_linalg.bicgstab(
            system,
            wanted * residual / unit,
            rtol=tolerance,
            maxiter=_LONGEST_ROUND,
            M=similar,
            callback=count,
        )
        return np.asarray(unit * change)

    def _residual(self, rewards: Floats, estimate: _Estimate) -> Floats:
        residual = rewards - self._net(estimate.high)
        return residual - self._net(estimate.low) if estimate.low.any() else residual

    def _net(self, values: Floats) -> Floats:
        """A v, with no more error than comes of changing each weight in its last digit."""
        net = _net_by_column if self.transposed else _net_by_row
        return net(self.weights.indptr, self.weights.indices, self.weights.data, self.leaks, values)

    def _flow(self, rewards: Floats, values: Floats) -> Floats:
        moving = self._moving.T if self.transposed else self._moving
        return np.asarray(np.abs(rewards) + moving @ np.abs(values))

    @functools.cached_property
    def _moving(self) -> Matrix:
        """The weights of the steps to other states."""
        moving = self.weights.copy()
        rows = np.repeat(np.arange(len(self.leaks), dtype=np.int32), np.diff(moving.indptr))
        moving.data[moving.indices == rows] = 0.0
        return moving

    @functools.cached_property
    def _leaving(self) -> Floats:
        return np.asarray(self.leaks + self._moving @ np.ones(len(self.leaks)))


def _within(residual: Floats, limits: Floats) -> bool:
    """Every round is judged here, so this is where one that overflowed is abandoned."""
    if not (np.isfinite(residual).all() and np.isfinite(limits).all()):
        raise _NoProofError
    return bool((np.abs(residual) <= limits + _NEGLIGIBLE).all())


@kernel
def _net_by_row(first: Ints, to: Ints, weight: Floats, leaks: Floats, values: Floats) -> Floats:
    net = np.empty(len(values))
    for i, value in enumerate(values):
        total = leaks[i] * value
        for e in range(np.uint64(first[i]), np.uint64(first[i + 1])):
            total += weight[e] * (value - values[np.uint64(to[e])])
        net[i] = total
    return net


@kernel
def _net_by_column(first: Ints, to: Ints, weight: Floats, leaks: Floats, values: Floats) -> Floats:
    """Whatever one state loses another gains, to twice the digits of a float."""
    net = np.zeros((len(values), 2))
    for i, value in enumerate(values):
        _accumulate(net, i, leaks[i] * value)
        for e in range(first[i], first[i + 1]):
            if to[e] != i:
                _accumulate(net, i, weight[e] * value)
                _accumulate(net, to[e], -weight[e] * value)
    return net[:, 0] + net[:, 1]


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _accumulate(sums: Floats, i: int, term: float) -> None:
    """Knuth's two-sum: the second column gathers what rounding takes from the first."""
    before = sums[i, 0]
    sums[i, 0] = total = before + term
    added = total - before
    sums[i, 1] += (before - (total - added)) + (term - added)
