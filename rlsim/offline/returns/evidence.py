"""What the estimators work from: a log's episodes under a policy, and its counted model."""

import functools
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints
from rlsim.offline.averages import means, ratio
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.equations import Equations
from rlsim.offline.returns import baselines
from rlsim.offline.returns.estimators import Episodes, Estimator, Returns, weighted
from rlsim.offline.support import Cause, Support
from rlsim.offline.targets import Targets
from rlsim.offline.unseen import UnseenOutcome, return_range

_NEAR = 0.8
"""Kish's share of the steps."""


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

    @classmethod
    def of(cls, data: DiscountedRecording, policy: Any, seed: int) -> Self:
        has_table = policy is not None and data.recording.policy is not None
        return cls(data, has_table and "action" in data.recording.columns, seed)

    @functools.cached_property
    def model(self) -> DiscountedRecording:
        if not self.has_table:
            return self.logged
        return attrs.evolve(self.logged, recording=self.logged.recording.with_counted_ratios())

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

    def shares_for(self, *, by_ratios: bool) -> dict[Cause, float]:
        """Ratios need no way out of a state, except to complete the episodes that were cut."""
        if not (by_ratios and self.shares[Cause.STAYING]):
            return self.shares
        whole = weighted(self.central.episodes)
        at_cuts = whole.discount * self.support.shares[Cause.STAYING][whole.after]
        return self.shares | {Cause.STAYING: float(at_cuts.mean())}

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
    def unavailable(self) -> Floats:
        """For each step, the policy's further chance of an action that was not open on that row.

        An action logged with certainty shows that. The model borrows from the state's other rows,
        but no ratio can.
        """
        recording = self.logged.recording
        if not self.has_table or recording.probability is None:
            return np.zeros(recording.bounds[-1])
        lacking = 1 - recording.rho - self._unlogged
        return np.where((recording.probability > 1 - 1e-9) & (lacking > 1e-9), lacking, 0.0)

    def reach_of_unavailable(self, *, discounted: bool) -> float:
        """The policy's chance of meeting an action that was not open, by importance sampling."""
        if not self.unavailable.any():
            return 0.0
        episodes, rho = self.central.episodes, self.logged.recording.rho
        met, _ = episodes.total(self.unavailable, rho * episodes.discount if discounted else rho)
        return float(met.mean())

    @functools.cached_property
    def central(self) -> Case:
        """The policy keeps to the logged actions, in its own proportions where it has any."""
        recording, steps = self.logged.recording, self.model.steps
        n, kept = recording.bounds[-1], 1 - self._unlogged - self.unavailable
        v, q = baselines.from_other_folds(recording, self.logged.gamma, self.has_table, self.seed)
        is_free = (kept > 1e-12) & (self.unavailable == 0)
        episodes = Episodes(
            bounds=recording.bounds,
            state=recording.columns["state"],
            rho=np.where(is_free, ratio(recording.rho, kept), 1.0),
            reward=steps.reward[:n],
            discount=steps.discount[:n],
            after=steps.after[:n],
            v=v,
            q=np.where(is_free, q, v),
        )
        return Case(episodes, self.support.equations)

    @functools.cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the most that any future is taken to be worth."""
        return (
            min(self.unseen.least.min(), -self._best_path(-1)),
            max(self.unseen.most.max(), self._best_path(1)),
        )

    @functools.cached_property
    def is_near(self) -> bool:
        """Whether the policy is so like the logged one that the log's returns could be its own."""
        rho = self.model.recording.rho
        return bool(rho.mean() ** 2 >= _NEAR * (rho**2).mean() > 0)

    @functools.cached_property
    def whole_returns(self) -> tuple[Floats, Floats]:
        """Each episode's return, completed at any cut, and its rewards alone."""
        whole = weighted(self.central.episodes)
        return whole.under(self.support.equations.values), whole.reward

    @functools.cached_property
    def step_range(self) -> tuple[float, float]:
        """What one more step of the model could be worth, with all that follows it."""
        if self.is_near:
            return self.unseen.least.min(), self.unseen.most.max()
        steps = self.model.steps
        targets = steps.under(self.support.equations.values)
        return return_range(np.append(targets, steps.reward), targets)

    @functools.cached_property
    def limits(self) -> tuple[float, float]:
        """The extremes, where they hold however long the policy's episodes are."""
        columns, (worst, best) = self.logged.recording.columns, self.extremes
        on_the_way = columns["reward"][~columns["terminated"]]
        return (
            min(worst, columns["reward"].min()) if (on_the_way >= 0).all() else -np.inf,
            max(best, columns["reward"].max()) if (on_the_way <= 0).all() else np.inf,
        )

    def cases(self, *, by_ratios: bool) -> list[Case]:
        """The worst case and the best, which are one if nothing is unseen."""
        unavailable = self.unavailable * by_ratios
        if not (sum(self.shares.values()) or unavailable.any()):
            return [self.central]
        episodes, gap = self.central.episodes, self.support.gap
        first = episodes.bounds[:-1]
        on_the_way = gap - by_ratios * self.support.gaps[Cause.STAYING]
        here = np.clip(on_the_way[episodes.state] + unavailable, 0.0, 1.0)
        ahead = np.roll(here, -1)
        ahead[episodes.bounds[1:] - 1] = gap[episodes.last_state]
        discount = episodes.discount * (1 - ahead)
        return [
            Case(
                attrs.evolve(
                    episodes,
                    reward=episodes.reward + episodes.discount * ahead * worth,
                    discount=discount,
                ),
                equations,
                here[first],
                worth,
            )
            for worth, equations in zip(self.extremes, self._bounding_models, strict=True)
        ]

    @functools.cached_property
    def _bounding_models(self) -> list[Equations]:
        """The model in the worst case and in the best."""
        gap = self.support.gap
        if not gap.any():
            return [self.support.equations] * 2
        return [Equations(self.model.steps.ending_by(gap, worth)) for worth in self.extremes]

    @property
    def _unlogged(self) -> Floats:
        return self.support.gaps[Cause.UNLOGGED][self.logged.recording.columns["state"]]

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
