"""Looks for signs that the states hide something, which would make the counted model wrong.

If a state holds all that matters, nothing earlier in the episode can predict a step's surprise.
"""

import functools
from collections.abc import Iterator
from typing import Self

import attrs
import numpy as np
from scipy import special

from rlsim.core.arrays import Array, Floats, Ints, Mask, sums
from rlsim.offline.averages import means, ratio
from rlsim.offline.returns.evidence import Evidence

_ERRORS = 4.0
"""In standard errors. Chance alone goes so far about once in 10,000 logs."""
_BY_CHANCE = 2 * special.ndtr(-_ERRORS)
_SUSPECT = 2.0
"""In standard errors. Chance alone takes one state in twenty so far."""


@attrs.frozen(slots=False, eq=False)
class Surprises:
    """How far each step's target lies from those of its state and action."""

    evidence: Evidence
    weight: Floats
    """How much each step counts."""

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        """Each step counts by its ratio, since only the steps that the policy takes matter."""
        return cls(evidence, evidence.model.recording.rho)

    @functools.cached_property
    def refutation(self) -> str:
        """A note on what predicts the surprises, or empty text."""
        for name in self._predictors():
            return (
                f"the model is wrong, since outcomes also depend on {name}; put that in the state"
            )
        return ""

    @property
    def contradicted(self) -> Mask:
        """Where the model is refuted, the states whose own returns speak against its values."""
        return self._misfit > _SUSPECT

    def _predictors(self) -> Iterator[str]:
        evidence = self.evidence
        age, was_certain = evidence.logged.recording.ages, 1.0 * (evidence.unavailable > 0)
        if self._predicts(np.log1p(age)):
            yield "how long the episode has lasted"
        before = np.where(age > 0, np.roll(np.minimum(self.weight, 2.0), 1), 1.0)
        if evidence.model.recording.off_policy and self._predicts(before):
            yield "the action before"
        if was_certain.any() and Surprises(evidence, np.ones(len(age)))._predicts(was_certain):
            yield "whether the logged action was certain"
        if self._returns_differ():
            yield "earlier states"

    def _predicts(self, clue: Array) -> bool:
        centred = self._centred(clue)
        terms = centred * self._surprise
        by_group = sums(self.evidence.model.steps.group[: len(terms)], terms, 0)
        variance = max(terms @ terms, by_group @ by_group, centred**2 @ self._variance)
        return bool(abs(terms.sum()) > _ERRORS * np.sqrt(variance))

    def _returns_differ(self) -> bool:
        """Whether one state's returns are far from its value, or those of many states are off."""
        tested, suspects = np.count_nonzero(self._misfit), np.count_nonzero(self.contradicted)
        of_one = tested * 2 * special.ndtr(-self._misfit.max())
        of_many = special.bdtrc(suspects - 1, tested, 2 * special.ndtr(-_SUSPECT))
        return bool(suspects and min(of_one, of_many) < _BY_CHANCE)

    @functools.cached_property
    def _misfit(self) -> Floats:
        """For each state, its value's distance from its first visits' returns, in standard errors.

        A return less the value is the discounted sum of the surprises that follow.
        """
        t, n = self.evidence.model.steps, len(self.weight)
        onward = t.discount[:n] * np.minimum(self.weight, 1.0)  # whole ratios add much noise
        bounds, first = self.evidence.logged.recording.bounds, t.is_first_visit[:n]

        def to_the_end(amounts: Floats, discount: Floats) -> Floats:
            summed = attrs.evolve(t, reward=amounts, discount=discount).to_episode_ends(bounds)
            return np.where(first, summed.reward, 0.0)

        state, errors = t.node[:n], to_the_end(self._surprise, onward)
        by_group = t.by_group(np.pad(errors, (0, len(t.node) - n))).power(2).sum(axis=1)
        expected = sums(state, to_the_end(self._variance, onward**2), t.n_states)
        noise = np.sqrt(np.maximum(by_group[: t.n_states], expected))
        return ratio(np.abs(sums(state, errors, t.n_states)), noise)

    @functools.cached_property
    def _surprise(self) -> Floats:
        values = self.evidence.support.equations.values
        targets = self.evidence.model.steps.under(values)[: len(self.weight)]
        return self.weight * self._centred(targets)

    @functools.cached_property
    def _variance(self) -> Floats:
        """What each surprise's square is expected to be."""
        return means(self._kinds, self._surprise**2)[self._kinds]

    def _centred(self, amounts: Floats) -> Floats:
        """Less the mean of their kind, and without what is only rounding."""
        centred = amounts - means(self._kinds, amounts, 0, self.weight)[self._kinds]
        return np.where(np.abs(centred) > 1e-9 * np.abs(amounts).max(), centred, 0.0)

    @functools.cached_property
    def _kinds(self) -> Ints:
        recording = self.evidence.logged.recording
        return recording.pairs if self.evidence.has_table else recording.columns["state"]
