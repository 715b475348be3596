"""What a page says of a learner that blows up, against the checkpoints of `rlsim.run`."""

import attrs
import numpy as np
import pytest

import rlsim
from tests.helpers import log_of
from tests.replays.helpers import content

WILD = rlsim.learner("linear-td", alpha=0.5)


@attrs.define
class Scripted(rlsim.Learner):
    """State A's value after each step is the next of these."""

    script: tuple[float, ...] = ()
    taken: int = 0

    @rlsim.hookimpl
    def on_transition(self):
        self.values[0] = self.script[self.taken]
        self.taken += 1


def alarms(source, learner, **options):
    return content(source, learner, **options)["learners"][0]["alarms"]


@pytest.mark.parametrize(
    ("source", "learner", "options"),
    [
        ("baird", WILD, {}),
        ("gridworld", rlsim.learner("td0", alpha=9), {}),
        ("cliff", rlsim.learner("q-learning", alpha=9), {}),
        (log_of("A 3 B 5 " * 149 + "A 3 B 5 end"), rlsim.learner("td0", alpha=9), {"gamma": 0.5}),
    ],
    ids=["linear", "tabular", "control", "no truth"],
)
def test_divergence_is_dated_as_if_every_step_were_a_checkpoint(source, learner, options):
    metrics = rlsim.run(source, learner, steps=300, every=1, **options).metrics
    step = metrics.loc[~metrics["diverged"], "step"].max() + 1
    said = alarms(source, learner, steps=300, every=100, **options)[-1]
    assert said == [step, f"diverged at step {step}"]


def test_a_divergence_among_the_skipped_steps_is_not_dated_exactly():
    options = {"steps": 200, "every": 50}
    assert alarms("baird", WILD, skip=150, **options) == [[0, "diverged by step 100"]]
    assert alarms("baird", WILD, skip=70, **options) == [[0, "diverged by step 70"]]
    assert alarms("baird", WILD, skip=60, **options)[-1] == [1, "diverged at step 61"]


def test_the_checkpoints_say_whether_it_diverged_and_recovered():
    script = 1e9, 0, 0, 0, 1e9, 1e9, 0, 0, 0, 0, 0, 1e9
    said = alarms(log_of("A 1 " * 12 + "end"), Scripted(script=script), steps=12, every=3)
    assert said == [[5, "diverged at step 5"], [9, ""], [12, "diverged at step 12"]]


@pytest.mark.parametrize("skip", [0, 150])
def test_growth_is_counted_from_the_start_of_the_run(skip):
    learner = rlsim.learner("linear-td", alpha=0.05)
    errors = np.array(content("baird", learner, steps=200)["learners"][0]["curve"])
    taken = (errors[skip:] > 10 * errors[0]).argmax()
    said = alarms("baird", learner, steps=200, skip=skip)
    assert said[0] == [taken, "error has grown over 10-fold"]


def test_noise_is_no_alarm_in_a_learner_that_starts_at_the_truth():
    walk = rlsim.source("random-walk", states=3)
    learner = rlsim.learner("td0", alpha=0.5, initial={1: -0.5, 2: 0.0, 3: 0.501})
    (shown,) = content(walk, learner, episodes=9)["learners"]
    assert (max(shown["curve"]) > 10 * shown["curve"][0], shown["alarms"]) == (True, [])
