"""A wrapper that changes the rewards must not be scored by its inner source's model."""

import attrs
import pytest

import rlsim
from tests.helpers import close, refused


@attrs.define
class Scaled(rlsim.Source):
    scale: float = 10.0
    digits: int = 12

    def problem(self, task):
        inner = rlsim.source("random-walk", states=5).problem(task)

        def stream(rng):
            return (batch.replace(reward=self.scale * batch.reward) for batch in inner.stream(rng))

        truth = (self.scale * inner.true_values).round(self.digits)
        return attrs.evolve(inner, stream=stream, true_values=truth)


@pytest.mark.parametrize("scale", [10, 0.1, -1, 1.02])
def test_it_gives_no_action_values_and_fails_its_check(scale):
    with refused("model does not fit its true_values.*model=None"):
        rlsim.run(Scaled(scale), "td0", episodes=1, predict="q")
    failed = [each for each in rlsim.testing.check(Scaled(scale)) if each.status == "failed"]
    assert [each.check for each in failed] == ["truth"]


def test_its_state_values_are_still_scored():
    values = rlsim.run(Scaled(), "td0", episodes=1).values
    close(values["true_value"], [-20 / 3, -10 / 3, 0, 10 / 3, 20 / 3])


def test_a_truth_that_is_only_rounded_fits():
    values = rlsim.run(Scaled(1, digits=3), "td0", episodes=1, predict="q").values
    close(values["true_value"].tail(2), [0.333, 1])
