"""The checks pass right linear learners and features, and name the faults of wrong ones."""

import attrs
import numpy as np
import pytest

import rlsim


@attrs.define
class Right(rlsim.LinearLearner):
    alpha: float = 0.02

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, w = transition, self.weights
        x, y = self.features[t.state], self.features[t.next_state]
        self.move(self.alpha * (t.reward + t.discount * (w @ y) - w @ x), x, t.state)

    def move(self, change, x, state):
        self.weights += change * x


class TakesThemForBinary(Right):
    def move(self, change, x, state):
        self.weights[x > 0] += change


class IndexesByState(Right):
    def move(self, change, x, state):
        self.weights[state] += change


class Unseeded(rlsim.Features):
    def matrix(self, states):
        return np.random.default_rng().normal(size=(len(states), 2))


class OneRowShort(rlsim.Features):
    def matrix(self, states):
        return np.ones((len(states) - 1, 2))


def findings(plugin, *checks):
    cases = [case for case in rlsim.testing.cases(plugin) if str(case).endswith(checks)]
    return {case.finding.check: case.finding.status for case in cases}


@pytest.mark.parametrize(
    ("plugin", "check"),
    [
        (TakesThemForBinary, "features"),
        (IndexesByState, "features"),
        (Unseeded, "randomness"),
        (OneRowShort, "matrix"),
    ],
)
def test_a_fault_is_found(plugin, check):
    assert findings(plugin, check) == {check: "failed"}


def test_a_learners_own_features_are_set_aside():
    learner = Right(features=np.ones((50, 2)), initial_weights=[1, 2])
    assert set(findings(learner, "convergence", "features").values()) == {"passed"}


def test_a_slow_learner_is_not_blamed_for_other_faults():
    assert findings(rlsim.learner("gtd2", alpha=0.02), "tail") == {"tail": "passed"}
    assert findings(Right(alpha=1e-5), "features") == {"features": "skipped"}
