"""Checks of linear learners beyond one-hot features."""

from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.events import Run
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs.copying import own_copy, set_state
from rlsim.specs.features.given import spec_of_data
from rlsim.specs.spec import Spec
from rlsim.testing.converging import is_near
from rlsim.testing.samples import Sample
from rlsim.testing.teaching import PATIENCE, teach
from rlsim.testing.verdicts import Fault, NotApplicable, contrasted, same, shown

_MIXED = np.array(
    [
        [0.0, -0.7, 0.0, 0.2, 0.0, 0.4],
        [0.3, 0.0, -0.6, 0.0, 0.0, -0.5],
        [-0.8, 0.2, 0.0, 0.0, 0.0, -0.3],
        [0.0, 0.3, -0.2, -0.7, 0.0, 0.4],
        [0.5, 0.5, 0.5, 0.5, 0.0, 0.5],
    ]
)
"""Of both signs, shared between states, and able to express any values. One is always 0."""


def with_features(spec: Spec[Learner], features: Any) -> Spec[Learner]:
    """A linear learner with its own features and weights set aside, since they fit other states."""
    if not isinstance(spec.prototype, LinearLearner):
        return spec
    changes = {"features": features and spec_of_data(features), "initial_weights": None}
    prototype = own_copy(spec.prototype)
    set_state(prototype, changes)
    given = {name: value for name, value in spec.given.items() if name not in changes}
    return attrs.evolve(spec, prototype=prototype, given=given)


def mixed(state: int) -> Floats:
    """Features for the states of `Sample`."""
    row: Floats = _MIXED[state]
    return row


def features(spec: Spec[Learner]) -> None:
    """It learns through any features, and not just one-hot ones."""
    one_hot, spec = spec, with_features(spec, mixed)
    _ignores_the_numbering(spec, Sample(300).taken_by(spec))
    for episodes in (3000, 3000 * PATIENCE):
        run = Sample(episodes).taken_by(spec)
        truth, lesson = run.problem.true_values, teach(spec, run)
        assert truth is not None
        if is_near(lesson, truth):
            return
    assert truth is not None
    if not is_near(teach(one_hot, Sample(3000).taken_by(one_hot)), truth):
        raise NotApplicable("it misses the truth with one-hot features too; fix convergence first")
    raise Fault(
        f"{run.budget.total:,} {run.budget.unit}s of a four-state problem, with six features "
        "of both signs that can express its values",
        f"values near {shown(truth[lesson.scored])}",
        shown(lesson.settled[lesson.scored]),
        "it takes the features for one-hot or binary; a value is weights @ features[state], "
        "and each weight moves in proportion to its feature",
    )


def _ignores_the_numbering(spec: Spec[Learner], run: Run) -> None:
    reordered = with_features(spec, lambda state: _MIXED[state, ::-1])
    reseeded = attrs.evolve(run, seed=1)  # the same stream, with another `self.rng`
    plain, other = teach(spec, run).final, teach(reordered, run).final
    if same(plain, teach(spec, reseeded).final) and not np.allclose(
        plain, other, rtol=1e-6, atol=1e-6
    ):
        raise Fault(
            "one stream, with the features in one order and then in the reverse",
            "the same values both times",
            contrasted(plain, other),
            "it indexes weights or a trace by the state; those have an entry for each feature",
        )
