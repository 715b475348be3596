import attrs

import rlsim
from rlsim import Floats
from rlsim_plugins.learners.lambdas import lam_field
from rlsim_plugins.learners.linear.sums_by_feature import RotatedSums, SparseSums
from rlsim_plugins.learners.linear.sums_by_state import SumsByState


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

    Continuous states:
        With k features, its memory follows k², and so does a step's time. If they give n `indices`,
        as `tiles` do, a step's time follows n² at λ = 0, and otherwise nk.
    """

    uses_rho = True

    lam: float = lam_field(0.0)
    """λ, from 0 for one-step targets to 1 for whole returns."""

    @property
    def one_step(self) -> bool:  # type: ignore[override]
        return self.lam == 0

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.sums: SumsByState | SparseSums | RotatedSums
        if not run.problem.is_continuous:
            entered = run.problem.reachable | (run.problem.model is None)
            self.sums = SumsByState(self.features, entered)
            return
        # `bytes_needed` is not asked of a child, nor told of a source's own features.
        count = self.features.shape[1]
        what = f"lstd's sums over {count:,} features; give fewer features"
        rlsim.refuse_oversize(_bytes_by_feature(count), what)
        if self.has_sparse_features:
            self.sums = SparseSums(self.features, has_trace=self.lam > 0)
        else:
            self.sums = RotatedSums(self.features)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t = transition
        self.sums.add(t, 0.0 if t.truncated else t.discount * self.lam)

    @property
    def weights(self) -> Floats:
        """Solved when read: of all the solutions, the nearest to the first weights."""
        return self.sums.solution(self.first)

    @weights.setter
    def weights(self, first: Floats) -> None:
        self.first = first

    def bytes_needed(self, run: rlsim.Run, basis: rlsim.Basis | None) -> int:
        """The sums, and the factors by which they are solved."""
        if basis is None:
            return 0
        if run.problem.is_continuous:
            return _bytes_by_feature(basis.matrix.shape[1])
        return 9 * basis.matrix.nbytes


def _bytes_by_feature(count: int) -> int:
    return 6 * 8 * count**2
