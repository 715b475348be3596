"""Saved studies of continuous sources."""

from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.experiment.drifting import Drift, Line, Slope, linear
from tests.helpers import identical, refused

OPTIONS = {"steps": 40, "every": 20, "runs": 2, "compiled": False, "workers": 1}
CAR, OTHER_CAR = rlsim.source("mountain-car", time_limit=[15, 16])
TD = "linear-td"
MANY = np.linspace([-1, 0], [0, 0], 501)


def play(source=Line, learners=TD, out="out", **options):
    return rlsim.run(source, learners, out=out, **OPTIONS | {"gamma": 0.5} | options)


def assert_refused(message, *arguments, **options):
    def contents():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    before = contents()
    with refused(message):
        play(*arguments, **options)
    assert contents() == before


def below(edge):
    return lambda observation: int(observation[0] < edge)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        (TD, Slope, {"probes": 5, "rollouts": 2}),
        (Slope, linear(), {"probes": 5, "policy": below(0.5), "rollouts": 2}),
        ("linear-sarsa", linear("linear-q-learning"), {"probes": 5}),
    ],
)
def test_it_grows_in_every_way_to_the_bits_of_one_play(first, second, options):
    play(Line, first, **options)
    play(Line, first, **options, runs=3)
    play(Line, second, **options)
    play(CAR, [first, second], **options, recorders="stream")
    whole = options | {"runs": 3, "recorders": ["stream", "snapshots", "action-share"]}
    fresh = play([Line, CAR], [first, second], None, **whole)
    identical(play([Line, CAR], [first, second], **whole), fresh)
    identical(rlsim.load("out"), fresh)


def test_it_resumes_after_an_interruption():
    @attrs.define(slots=False, kw_only=True)
    class Stops(Slope):
        @rlsim.hookimpl
        def on_run_end(self, run):
            if run.index == 2 and not Path("go").exists():
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        play(Line, Stops, runs=4, probes=3)
    assert rlsim.load("out").values["run"].unique().tolist() == [0, 1]
    Path("go").touch()
    identical(*(play(Line, Stops, out, runs=4, probes=3) for out in ("out", None)))


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({"probes": 5}, {"probes": 6}, "probes was 5, now 6"),
        ({"probes": [[0, 0]]}, {"probes": [[0.1, 0]]}, "probes was"),
        ({"probes": MANY}, {"probes": MANY[::-1]}, "probes was '501 states"),
        ({"probes": 2, "rollouts": 2}, {"probes": 2, "rollouts": 3}, "rollouts was 2, now 3"),
    ],
)
def test_other_probes_are_refused_even_for_a_new_learner(before, after, cause):
    play(CAR, **{"rollouts": 2} | before)
    assert_refused(cause, CAR, linear(), **{"rollouts": 2} | after)


def test_the_same_probes_may_come_in_another_form():
    first = play(CAR, probes=[[0, 0], [-1, 0]])
    identical(play(CAR, probes=pd.DataFrame({"velocity": -0.0, "position": [0, -1]})), first)


def test_finite_sources_come_and_go_beside_the_probes():
    play("random-walk", Slope)
    play(CAR, Slope, probes=[[0, 0]], rollouts=2)
    play("random-walk", Slope, runs=3)
    assert_refused("probes was", CAR, Slope, probes=3, rollouts=2)
    both = ["random-walk", CAR], Slope
    identical(*(play(*both, out, probes=[[0, 0]], rollouts=2) for out in ("out", None)))


def test_a_source_with_too_many_probes_to_list_is_asked_for_when_it_must_be_replayed():
    play(CAR, Slope, probes=MANY, rollouts=2)
    assert_refused("include that source and its probes", "random-walk", Slope)
    play(["random-walk", CAR], Slope, probes=MANY, rollouts=2)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("source", "learner"), [(CAR, TD), (CAR, linear()), (OTHER_CAR, TD)])
@pytest.mark.parametrize("role", ["policy", "behaviour"])
def test_another_function_as_a_policy_is_refused_whatever_is_added(role, source, learner):
    def options(lean):
        return {"probes": 2, "rollouts": 2, role: lambda _: [0.4 - lean, 0.2, 0.4 + lean]}

    play(CAR, TD, **options(0.3))
    cause = "experiment: the function of the policy or behaviour now behaves otherwise"
    assert_refused(cause, source, learner, **options(-0.3), runs=3)
    play(source, learner, **options(0.3), runs=3)


def test_so_it_is_where_the_saved_learner_is_not_at_hand_and_every_step_pays_alike():
    play(CAR, Slope, probes=2, policy=lambda _: 0)
    assert_refused("the policy or behaviour now behaves", CAR, TD, probes=2, policy=lambda _: 2)
    play(CAR, TD, probes=2, policy=lambda _: 0)


def test_one_controller_joins_another_that_is_not_at_hand():
    @attrs.define(slots=False, kw_only=True)
    class Idle(rlsim.LinearController):
        pass

    play(Line, Idle, probes=2)
    identical(*(play(Line, "linear-sarsa", out, probes=2) for out in ("out", None)))


def test_another_function_as_features_is_refused():
    def learner(power, **others):
        return linear(features=lambda observation: [1, observation[0] ** power], **others)

    play(Line, learner(1), probes=3)
    assert_refused("the learner linear-td.* now behaves otherwise", Line, learner(2), probes=3)
    assert_refused("the learner linear-td.* now behaves", Line, learner(2, alpha=0.2), probes=3)


@pytest.mark.parametrize(
    ("learner", "method", "edited"),
    [
        (TD, "reset", lambda self: np.array([0.5])),
        (TD, "start_at", lambda self, state: None),
        ("linear-sarsa", "reset", lambda self: np.array([0.5])),
    ],
)
def test_another_environment_is_refused(learner, method, edited, monkeypatch):
    play(Line, learner, probes=3)
    monkeypatch.setattr(Drift, method, edited)
    assert_refused("the source Line now behaves otherwise", Line, learner, probes=3, runs=3)


def test_a_source_that_declares_no_box_can_be_left_out_of_a_study_of_controllers():
    @attrs.define(slots=False, kw_only=True)
    class Bare(rlsim.Source):
        noise: float = 0.0

        def control_problem(self, gamma):
            def make(rng):
                return Drift(rng, self.noise)

            return rlsim.Problem(environment=make, actions=["walk", "run"], gamma=gamma)

    for noise in (0.1, 0.2):
        play(rlsim.source(Bare, noise=noise), linear("linear-sarsa"), probes=3)
    assert len(rlsim.load("out").layout.sources) == 2
