"""What a problem's stream does on average: the terms of exact errors and of TD's fixed points."""

import weakref
from typing import Self

import attrs
import numpy as np
from scipy import sparse

from rlsim.core.arrays import Floats
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.mdp import solver
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.graphs import Matrix

_SINGULAR = 1e-10
_FRAGILE, _UNSTEADY = 1e-6, 1e-4
"""Features this near to dependent are solved twice, and a value that moves this much is blank."""
_WORST_CONDITION = 1e15
"""Beyond this, rounding acts as further features, and two roundings may agree on a wrong fit."""
_TOO_ALIKE = (
    "the features are so alike where the time is spent that rounding would decide the answer; "
    "use fewer features, or a behaviour that spreads its time more evenly"
)
_KNOWN: "weakref.WeakKeyDictionary[Problem, Dynamics]" = weakref.WeakKeyDictionary()


@attrs.frozen(slots=False, eq=False)
class Dynamics:
    """What a problem's stream does on average, for recorders that measure exact errors.

    Get it from `rlsim.Dynamics.of(run.problem)`. Under `predict="q"` its states are pairs.
    """

    shares: Floats
    """d, the behaviour's share of time in each state, given the starts and any time limit."""
    moves: Matrix
    """γP under the policy being evaluated, sparse and shaped [state, next state]."""
    rewards: Floats
    """Each state's mean reward under that policy."""
    _true_values: Floats
    _start: Floats
    _acting_moves: Matrix
    _time_limit: int | None

    @classmethod
    def of(cls, problem: Problem) -> "Dynamics":
        """Return the dynamics of a problem that has a model and known policies.

        A problem with no single d is refused. That happens if its cuts cannot be foreseen, or if
        chance decides which set of states a run stays in for ever.
        """
        if problem not in _KNOWN:
            _KNOWN[problem] = cls._from_model(problem)
        return _KNOWN[problem]

    @classmethod
    def _from_model(cls, problem: Problem) -> Self:
        model, truth = problem.model, problem.true_values
        if problem.is_continuous:
            raise InputError(
                "it needs a model, and continuous states have none; rlsim.run scores learners "
                "there by rmse over the probes"
            )
        if problem.is_control:
            raise InputError("it needs a fixed policy, and a controller's changes; use rmse")
        if model is None or truth is None or problem.policy is None or problem.behaviour is None:
            raise InputError("it needs a source with a model, under known policies")
        if problem.irregular_cuts:
            raise InputError(
                "episodes may be cut at any time, so the share of time in each state is unknown; "
                "give a gym source regular_cuts=True if only its time limit cuts"
            )
        target = MarkovChain(model, problem.policy)
        acting = MarkovChain(problem.model_of_the_steps or model, problem.behaviour)
        start = model.exact_start() * ~acting.ends
        settled = np.unique(acting.classes[acting.reachable(start) & acting.unending])
        if problem.time_limit is None and len(settled) > 1:
            raise InputError(
                f"a run stays for ever in one of {len(settled)} sets of states, so runs differ in "
                "their shares of time; give the source a time_limit, or a start that leads to one"
            )
        shares = acting.visits(start, problem.time_limit)
        moves, rewards = [target.moves, acting.moves], target.rewards
        if problem.states.actions is not None:
            shares, start = ((each[:, None] * acting.policy).ravel() for each in (shares, start))
            moves, rewards = [each.pair_moves for each in (target, acting)], model.rewards.ravel()
        live = sparse.diags_array(~problem.terminal * 1.0)
        onward, acted = (sparse.csr_array(each @ live) for each in moves)
        return cls(shares, problem.gamma * onward, rewards, truth, start, acted, problem.time_limit)

    def fixed_point(self, basis: Basis, lam: float) -> Floats:
        """The values at which TD(λ)'s mean update is 0; at λ=1, the best fit to the truth.

        With Z the sum of the traces held in each state, they solve Zᵀ(r + γPv − v) = 0.
        """
        span, seen = basis.span(self.shares), self.shares > 0
        leans_on = (self.shares @ self.moves > 0) & ~seen & (lam < 1)
        if span.least < _FRAGILE or (span.undetermined & seen).any():
            even = basis.span(seen.astype(float))
            if even.columns.shape[1] == seen.sum() and not leans_on.any():  # any values fit
                values = even.columns @ (self._true_values[seen] @ even.columns[seen])
                return np.where(even.undetermined, np.nan, values)
        if (span.undetermined & seen).any():
            raise InputError(_TOO_ALIKE)
        if (span.undetermined & leans_on).any():
            raise InputError(
                "TD has no single fixed point here: it bootstraps from a state that has no share "
                "of the time, as where a time limit cuts every episode that reaches it"
            )
        values, unknown = self._solved(span.columns, lam), span.undetermined
        if span.least < _FRAGILE:
            other = self._solved(basis.rounded_otherwise().span(self.shares).columns, lam)
            sizes = np.abs(values) + np.sqrt(self.shares @ values**2)
            unknown = unknown | (np.abs(other - values) > _UNSTEADY * sizes)
            if self.shares @ unknown > 0.5 or (
                unknown.any() and basis.condition(self.shares) > _WORST_CONDITION
            ):
                raise InputError(_TOO_ALIKE)
        return np.where(unknown, np.nan, values)

    def _solved(self, span: Floats, lam: float) -> Floats:
        values: Floats
        if lam == 1:
            values = span @ (np.where(self.shares > 0, self._true_values, 0.0) * self.shares @ span)
            return values
        traces = self._traces(span, lam)
        system = traces.T @ (span - self.moves @ span)
        least = np.linalg.svd(system, compute_uv=False).min(initial=np.inf)
        if least < _SINGULAR * np.abs(traces.T @ span).max(initial=0.0):
            raise InputError("TD has no single fixed point with these features")
        values = span @ np.linalg.solve(system, traces.T @ self.rewards)
        return values

    def _traces(self, span: Floats, lam: float) -> Floats:
        fading, arriving = lam * self.moves, self.shares[:, None] * span
        if not (lam and span.size):
            return arriving
        if self._time_limit is None:
            leaks = np.maximum(1 - fading.sum(axis=1), 1 - lam)
            return solver.fixed_points(fading, arriving, leaks=leaks)
        # A cut clears the trace, so it is followed through an episode step by step.
        now, trace, total = self._start, np.zeros(span.shape), np.zeros(span.shape)
        for _ in range(self._time_limit):
            trace = fading.T @ trace + now[:, None] * span
            now, total = now @ self._acting_moves, total + trace
            if now.sum() < 1e-17 and np.abs(trace).max() <= 1e-17 * np.abs(total).max():
                break
        return total
