"""Checks of learners that have `predict`, whose states may all share their weights."""

import functools
from typing import Any
from unittest import mock

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.testing.converging import is_near
from rlsim.testing.tasks import ControlSample, Outcome, varied_for
from rlsim.testing.teaching import PATIENCE, teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, contrasted, expect_same, shown

_SINGLE_PRECISION = 1e-4
_TWO_CHOICES = ControlSample(
    [
        *(Outcome(0, action, 1, reward) for action, reward in enumerate((1.0, 0.6))),
        *(Outcome(1, action, 2, reward, True) for action, reward in enumerate((0.0, -1.0))),
        *(Outcome(2, action, 2, 1.0, True) for action in range(2)),
    ]
)
"""The first state is worth more than 0, and the second less. The third is only entered."""


def predict(spec: Spec[Learner]) -> None:
    """Its `predict` changes nothing, and answers for each observation alone."""
    run, own = varied_for(spec).taken_by(spec), spec.plugin.predict  # type: ignore[attr-defined]
    answers: list[tuple[Floats, Floats]] = []

    @functools.wraps(own)
    def row_by_row_first(learner: Learner, observations: Any) -> Any:
        """The real call comes last, since a learner may keep its workings to learn from."""
        if not (isinstance(observations, np.ndarray) and observations.ndim == 2):
            return own(learner, observations)
        alone = [np.array(own(learner, row[None]), float) for row in observations]
        together = own(learner, observations)
        answers.append((np.ravel(alone), np.array(together, float).ravel()))
        return together

    plain = teach(spec, run).history
    with mock.patch.object(spec.plugin, "predict", row_by_row_first):
        asked_more = teach(spec, run).history
    expect_same(
        plain,
        asked_more,
        "one run twice, with more calls of predict the second time",
        "predict changes the learner or draws random numbers, so its results depend on the "
        "recorders; do that in a hook",
    )
    for alone, together in answers:
        slack = _SINGLE_PRECISION * np.abs(together).max(initial=1.0)
        if np.isfinite(slack) and not np.allclose(alone, together, rtol=0, atol=slack):
            raise Fault(
                "some observations to predict one at a time, and then together",
                "the same values both times",
                contrasted(alone, together),
                "a row depends on the others; look for a mean, a max or a sum over the wrong "
                "axis, or scale the observations by fixed numbers",
            )


def convergence(spec: Spec[Learner]) -> None:
    """It approaches the true values."""
    _approaches_the_truth(
        spec,
        _TWO_CHOICES,
        "it does not approach the truth; check the sign of the error, the target, the gradient "
        "and the step size",
    )


def rho(spec: Spec[Learner]) -> None:
    """With `uses_rho`, it learns the target policy's values."""
    if not spec.prototype.uses_rho:
        raise NotApplicable("it does not claim uses_rho")
    try:
        _approaches_the_truth(
            spec,
            attrs.evolve(_TWO_CHOICES, behaviour=(0.8, 0.2)),
            "it claims uses_rho but does not correct for the behaviour; weight each update by "
            "transition.rho",
        )
    except Refused as refusal:
        raise NotApplicable(f"it accepts only on-policy streams: {refusal.reason}") from None


def _approaches_the_truth(spec: Spec[Learner], task: ControlSample, cause: str) -> None:
    for episodes in (3000, 3000 * PATIENCE):
        run = attrs.evolve(task, episodes=episodes).taken_by(spec)
        truth = np.array([0.8 - 0.5 * run.gamma, -0.5, 0.0])
        lesson = teach(spec, run, every=episodes // 200)
        if is_near(attrs.evolve(lesson, scored=np.arange(3) < 2), truth):
            return
    raise Fault(
        f"{episodes:,} episodes of two steps at gamma={run.gamma}"
        + ", drawn by another policy" * run.problem.off_policy,
        f"values near {shown(truth[:2])}",
        shown(lesson.settled[:2]),
        cause,
    )
