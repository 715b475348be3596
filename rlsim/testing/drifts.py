"""A learner that starts from the true values should stay there, but for its own bias and noise."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.testing.scripts import episode, scripted
from rlsim.testing.teaching import teach

Drift: TypeAlias = Callable[[Spec[Learner], int], Floats]
"""How far each state's value leaves the truth, in the run with this number."""

_REPEATS = 300
_RUNS = 6
_REWARDS = np.array([1, 2, 1, 3, 1, 2, 1, 1, 3, 2]) / 20


def undue_drift(spec: Spec[Learner], tested: Drift, usual: Drift | None, slack: float) -> float:
    """The largest drift on a stream, or 0 if noise or the bias on a usual stream explains it."""
    first = tested(spec, 0)
    if np.abs(first).max() <= slack:
        return 0.0
    allowed = slack + 2 * (np.abs(usual(spec, 0)).max() if usual else 0.02)
    if np.abs(first).max() <= allowed:
        return 0.0
    drifts = np.array([first, *(tested(spec, index) for index in range(1, _RUNS))])
    mean = np.abs(drifts.mean(axis=0))
    return 0.0 if (mean - 2 * drifts.std(axis=0) <= allowed).all() else float(mean.max())


@attrs.frozen(eq=False)
class Chain:
    """Ten fixed steps, whose rewards give their states these values. No step has any error."""

    gamma: float
    values: Floats
    states: Sequence[int] = range(11)
    cut: bool = False
    """Whether an episode is cut halfway, and the next one goes on from there."""

    @classmethod
    def plain(cls, gamma: float) -> "Chain":
        """With small rewards above 0."""
        return cls(gamma, np.array([np.polyval(_REWARDS[t:][::-1], gamma) for t in range(10)]))

    def drift(self, spec: Spec[Learner], index: int) -> Floats:
        """As a share of the largest value, beyond the drift when everything is 0."""
        errors = self._errors(spec, index, 1.0)
        if np.allclose(errors, 0.0):
            return errors
        drift: Floats = (errors - self._errors(spec, index, 0.0)) / np.abs(self.values).max()
        return drift

    def _errors(self, spec: Spec[Learner], index: int, scale: float) -> Floats:
        states, values = self.states, scale * np.append(self.values, 0.0)
        rewards, truth = values[:-1] - self.gamma * values[1:], values[np.argsort(states)]
        script = [episode(states, rewards)]
        if self.cut:
            script = [episode(states[:6], rewards[:5], cut=True), episode(states[5:], rewards[5:])]
        run = scripted(
            spec, script * _REPEATS, time_limit=5 if self.cut else None, gamma=[self.gamma]
        )
        lesson = teach(spec, run, initial=truth, index=index, every=run.budget.total // 30)
        errors: Floats = (lesson.settled - truth)[lesson.scored]
        return errors
