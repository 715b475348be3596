"""What the estimators work from: a log's episodes under a policy, and its counted model."""

import functools
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.equations import Equations, means, ratio
from rlsim.offline.recording import Recording
from rlsim.offline.returns.estimators import Episodes, Estimator, Returns
from rlsim.offline.support import Cause, Support
from rlsim.offline.targets import Targets
from rlsim.offline.unseen import UnseenOutcome

_FOLDS = 5


class Case(NamedTuple):
    """The log under one assumption about what it does not show."""

    episodes: Episodes
    equations: Equations
    gap: Floats | float = 0.0
    """For each episode, the chance that its very first step is unseen."""
    worth: float = 0.0
    """Of all that follows an unseen step."""

    def returns(self, estimator: Estimator) -> Returns:
        found, seen = estimator.returns(self.episodes), 1 - self.gap
        reward = self.gap * self.worth + seen * found.reward
        return found._replace(reward=reward, discount=seen * found.discount)


@attrs.frozen(slots=False, eq=False)
class Evidence:
    logged: DiscountedRecording
    has_table: bool
    """The policy is known action by action, and not just by the ratios of the steps."""
    seed: int

    @functools.cached_property
    def model(self) -> DiscountedRecording:
        return self._counted(self.logged.recording, self.logged.gamma)

    @property
    def support(self) -> Support:
        return self.model.support("steps")

    @functools.cached_property
    def unseen(self) -> UnseenOutcome:
        return UnseenOutcome.of(self.model)

    @property
    def first(self) -> Ints:
        recording = self.logged.recording
        return recording.columns["state"][recording.bounds[:-1]]

    @functools.cached_property
    def shares(self) -> dict[Cause, float]:
        """The share of the policy's discounted future that is unseen, by its cause."""
        return {cause: share[self.first].mean() for cause, share in self.support.shares.items()}

    @functools.cached_property
    def unsupported(self) -> float:
        """The policy's chance of reaching an action that was never logged there."""
        gap = np.minimum(self.support.gaps[Cause.UNLOGGED] + self.support.gaps[Cause.UNLEFT], 1)
        if not gap.any():
            return 0.0
        steps = Targets.of_steps(self.model.recording, 1.0)
        later = Equations(attrs.evolve(steps, reward=0 * steps.reward).ending_by(gap, 1.0)).values
        return min(float((gap + (1 - gap) * later)[self.first].mean()), 1.0)

    @functools.cached_property
    def central(self) -> Case:
        """The policy keeps to the logged actions, in its own proportions where it has any."""
        recording, steps = self.logged.recording, self.model.steps
        state, n = recording.columns["state"], recording.bounds[-1]
        kept = (1 - self.support.gaps[Cause.UNLOGGED])[state]
        rho = np.where(kept > 1e-12, ratio(recording.rho, kept), 1.0)
        v, q = self._from_other_folds()
        episodes = Episodes(
            bounds=recording.bounds,
            state=state,
            rho=rho,
            reward=steps.reward[:n],
            discount=steps.discount[:n],
            after=steps.after[:n],
            v=v,
            q=np.where(kept > 1e-12, q, v),
        )
        return Case(episodes, self.support.equations)

    @functools.cached_property
    def cases(self) -> tuple[Case, ...]:
        """The worst case and the best, which are one if nothing is unseen."""
        if sum(self.shares.values()) == 0:
            return (self.central,)
        worst = min(self.unseen.least.min(), -self._best_path(-1))
        best = max(self.unseen.most.max(), self._best_path(1))
        return self._if_worth(worst), self._if_worth(best)

    def _if_worth(self, worth: float) -> Case:
        gap, n = self.support.gap, len(self.central.episodes.state)
        steps = self.model.steps.ending_by(gap, worth)
        episodes = attrs.evolve(
            self.central.episodes, reward=steps.reward[:n], discount=steps.discount[:n]
        )
        return Case(episodes, Equations(steps), gap[self.first], worth)

    def _best_path(self, sign: int) -> float:
        """The mean of sign × reward along a path of nothing but the log's best actions.

        The path is as long as the log's longest episode, and goes on where episodes are cut.
        """
        recording, gamma = self.logged.recording, self.logged.gamma
        ends = recording.columns["terminated"]
        kinds = 2 * recording.pairs + ends
        reward = sign * means(kinds, recording.columns["reward"])[kinds]
        if ends.all():
            return float(reward.max())
        step, last = reward[~ends].max(), reward.max() if ends.any() else -np.inf
        if recording.cut.any():
            best_value = (sign * self.support.equations.values).max()
            last = max(last, step / (1 - gamma) if gamma < 1 else step + best_value)
        before = np.diff(recording.bounds).max() - 1
        paid = before if gamma == 1 else (1 - gamma**before) / (1 - gamma)
        return float(max(last, step * paid + gamma**before * last))

    def _counted(self, recording: Recording, gamma: float) -> DiscountedRecording:
        counted = recording.with_counted_ratios() if self.has_table else recording
        return DiscountedRecording(counted, gamma)

    def _from_other_folds(self) -> tuple[Floats, Floats]:
        """Each step's v and q. Any model will do, so long as v is the policy's mean of q."""
        recording = self.logged.recording
        v, q = np.zeros((2, recording.bounds[-1]))
        if recording.counted or not recording.groups.any():
            return v, q
        if not (recording.off_policy or self.has_table):  # where they would cancel
            return v, q
        folds = recording.folds(_FOLDS, self.seed)
        state, pairs = recording.columns["state"], recording.pairs
        for fold in np.unique(folds):
            by_state, by_pair = self._fitted(recording.select(np.flatnonzero(folds != fold)))
            own = (folds == fold).repeat(np.diff(recording.bounds))
            v[own] = by_state[state[own]]
            q[own] = v[own] if by_pair is None else by_pair.ravel()[pairs[own]]
        return v, q

    def _fitted(self, recording: Recording) -> tuple[Floats, Floats | None]:
        """The counted model's V, and with a table its Q, in which an unseen action is average."""
        t = self._counted(recording, self.logged.gamma).steps
        values, policy = Equations(t, rough=True).values, self._within_the_log
        if policy is None or t.pairs is None:
            return values, None
        errors = (t.under(values) - values[t.node])[: len(t.pairs)]
        advantages = means(t.pairs, errors, policy.size).reshape(policy.shape)
        values = values[: t.n_states]
        return values + (policy * advantages).sum(axis=1), values[:, None] + advantages

    @functools.cached_property
    def _within_the_log(self) -> Floats | None:
        """The policy's table, over the actions that were logged."""
        recording = self.logged.recording
        if not self.has_table or recording.policy is None:
            return None
        kept = recording.policy * (recording.counts > 0)
        return ratio(kept, kept.sum(axis=1, keepdims=True))
