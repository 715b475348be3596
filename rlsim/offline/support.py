"""How much of each state's future the data does not show, and why."""

import enum
import functools
from collections.abc import Mapping

import attrs
import numpy as np
from scipy import sparse

from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.errors import InputError
from rlsim.mdp.solver import fixed_point
from rlsim.offline.averages import effective_sizes, ratio
from rlsim.offline.equations import Equations
from rlsim.offline.recording import Recording

MOST_UNSEEN = 0.05
"""A state with a larger share of its future unseen has no value."""
_LUCKIEST = 1e9
_LEAST_EVEN = 0.5
"""Products of ratios must keep this share of the effective sample that single ratios have."""


class Cause(enum.Enum):
    UNLEFT = "no value: the log does not show what follows it, or a state that it leads to"
    DEAD_END = "no value: here or later, no step that went on says where to; give next_state"
    ENDLESS = "no value: from here rewards were never seen to stop; use a gamma below 1"
    STAYING = (
        "no value: here or later, the few steps that the log has only stay put; if episodes end "
        "there, mark them as terminated"
    )
    UNLOGGED = "no value: here or later, the policy takes actions that the log lacks"
    UNEVEN = "no value: too few episodes followed the policy to their end; see batch-td"
    UNWEIGHTED = "no value: whole returns need the logged actions' probabilities; see batch-td"


@attrs.frozen(slots=False, eq=False)
class Support:
    equations: Equations
    gaps: Mapping[Cause, Floats]
    """For each node, the share of its own targets that is missing for this cause."""

    @classmethod
    def of_steps(cls, equations: Equations, recording: Recording) -> "Support":
        t = equations.targets
        has_ratios = recording.off_policy and not recording.counted
        unlogged = _missing_weight(equations) if has_ratios else np.zeros(t.n_nodes)
        if recording.unlogged is not None:
            unlogged[: t.n_states] = np.maximum(unlogged[: t.n_states], recording.unlogged)
        unleft = np.bincount(t.node, minlength=t.n_nodes) == 0
        is_state = 1.0 * (np.arange(t.n_nodes) < t.n_states)
        gaps = {
            Cause.STAYING: equations.unseen_exits,
            Cause.UNLEFT: unleft * is_state,
            Cause.DEAD_END: unleft * (1 - is_state),
            Cause.UNLOGGED: np.where(equations.empty, 1.0, unlogged) * ~unleft,
            Cause.ENDLESS: equations.paying_for_ever * 1.0,
        }
        return cls(equations, gaps)

    def of_returns(self, equations: Equations) -> "Support":
        """The support of whole returns, where this is that of the same log's single steps."""
        t, unleft, dead = equations.targets, self.gaps[Cause.UNLEFT], self.gaps[Cause.DEAD_END]
        # Returns that go round unpaid are no end, if single steps show a way out.
        circular = self.equations.solved & ~(
            equations.solved | equations.empty | equations.paying_for_ever
        )
        gaps = {
            Cause.STAYING: self.gaps[Cause.STAYING],
            Cause.UNLEFT: unleft + circular,
            Cause.DEAD_END: dead,
            Cause.ENDLESS: (equations.paying_for_ever | self.equations.paying_for_ever).astype(
                float
            ),
        }
        if (t.weight != 1).any() or self.gaps[Cause.UNLOGGED].any():
            evenness = _evenness(equations)
            uneven = (evenness < _LEAST_EVEN * _evenness(self.equations)) | equations.empty
            gaps[Cause.UNLOGGED] = self.shares[Cause.UNLOGGED]
            unexplained = (unleft + dead == 0) & (gaps[Cause.UNLOGGED] <= MOST_UNSEEN)
            gaps[Cause.UNEVEN] = np.where(uneven, 1.0, _missing_weight(equations)) * unexplained
        if (steps := self.equations.targets).pairs is not None:
            # Counted ratios are right step by step, but not in products: a whole episode may have
            # kept to one action, as in an A/B test.
            followed = np.flatnonzero(np.diff(steps.episode[: len(steps.pairs)]) == 0)
            longer = np.bincount(steps.node[followed], minlength=t.n_nodes) > 0
            gaps[Cause.UNLOGGED] = self.shares[Cause.UNLOGGED]
            gaps[Cause.UNWEIGHTED] = 1.0 * (longer & (gaps[Cause.UNLOGGED] <= MOST_UNSEEN))
            gaps.pop(Cause.UNEVEN, None)
        return Support(equations, gaps)

    @functools.cached_property
    def shares(self) -> dict[Cause, Floats]:
        """For each node, the discounted chance of meeting a gap, by the cause of the first."""
        scale = np.maximum(sum(self.gaps.values()), 1.0)
        return {cause: self._reach(gap / scale) for cause, gap in self.gaps.items()}

    @property
    def unseen(self) -> Floats:
        total: Floats = np.sum(list(self.shares.values()), axis=0)
        return total

    @property
    def holds(self) -> Mask:
        """The nodes that have a value."""
        return self.unseen <= MOST_UNSEEN

    @property
    def leaning(self) -> Mask:
        """The nodes whose values rest on later values, and so on the Markov property."""
        return 1 - self.equations.leaks > MOST_UNSEEN

    def doubt(self, extreme: Floats) -> Floats:
        """How far each value would move if all that is unseen were worth `extreme`."""
        return self._reach(self.gap * (extreme - self.equations.values))

    def reasons(self) -> Array:
        """For each node, why it has no value, or else empty text."""
        texts = np.array([cause.value for cause in self.shares], object)
        return np.where(self.holds, "", texts[np.argmax(list(self.shares.values()), axis=0)])

    @functools.cached_property
    def gap(self) -> Floats:
        """For each node, the share of its own targets that is missing."""
        gap: Floats = np.minimum(sum(self.gaps.values()), 1.0)
        return gap

    def _reach(self, amounts: Floats) -> Floats:
        if not amounts.any():
            return amounts
        moves = sparse.diags_array(1 - self.gap) @ self.equations.moves
        return fixed_point(moves, amounts, leaks=self.gap + (1 - self.gap) * self.equations.leaks)


def refuse_impossible_ratios(recording: Recording) -> None:
    """True ratios average at most 1, so bets on more than that multiply a stake only by luck."""
    rho = recording.rho
    stakes = (0.01, 0.1, 0.5) if recording.off_policy else ()
    if any(np.log1p(stake * (rho - 1)).sum() > np.log(_LUCKIEST) for stake in stakes):
        raise InputError(
            f"the importance ratios average {rho.mean():.3g}, and true ones cannot exceed 1 by so "
            "much; give on each row the probability of the action that was taken on that row"
        )


def _missing_weight(equations: Equations) -> Floats:
    """Importance weights average 1. What they lack, beyond chance, belongs to unseen actions."""
    t = equations.targets
    counts = equations.total(np.ones(len(t.node)))
    deviation = t.weight - ratio(equations.mass, counts)[t.node]
    by_group = t.by_group(deviation).power(2).sum(axis=1)
    noise = np.sqrt(np.maximum(equations.total(deviation**2), by_group))
    by_chance = np.maximum(3 * noise, 1.0)  # a few like ratios show no noise at all
    missing = ratio(np.maximum(counts - equations.mass - by_chance, 0.0), counts)
    missing[t.n_states :] = 0.0  # the steps that go on are not a fair sample of the actions
    return missing


def _evenness(equations: Equations) -> Floats:
    """The effective sample, as a share of what it would be with no weights."""
    counts = equations.targets.by_group(np.ones(len(equations.targets.node)))
    return ratio(equations.effective_groups, effective_sizes(counts))
