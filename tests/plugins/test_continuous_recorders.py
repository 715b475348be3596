"""The built-in recorders among continuous states, and with learners that keep no table."""

import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.experiment.drifting import Drift, Line, Slope, linear
from tests.helpers import close, refused

LEARNERS = [linear(), linear("linear-sarsa")]


def play(recorders, learner=LEARNERS[0], source=Line, **options):
    options = {"steps": 3000, "every": 700, "probes": 3, "compiled": False} | options
    return rlsim.run(source, learner, recorders=recorders, **options)


def source_in(environment, names=("x",), **fields):
    class Given(rlsim.Source):
        def control_problem(self, gamma):
            box = rlsim.Box([0] * len(names), [1] * len(names), names)
            return rlsim.Problem(
                environment=environment, states=box, actions=["a", "b"], gamma=gamma, **fields
            )

    return Given


@pytest.mark.parametrize(
    "recorder",
    [
        *["coverage", "weighted-rmse", "rmsve", "rmspbe", "greedy-return", "greedy-path"],
        rlsim.recorder("action-share", state=0),
    ],
)
@pytest.mark.parametrize("learner", LEARNERS)
def test_those_that_need_visits_or_a_model_refuse(learner, recorder):
    with refused("continuous.*; "):
        play(recorder, learner)


def test_td_error_refuses():
    with refused("only the probes' values"):
        play("td-error")


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_stream_has_each_part_before_and_after(learner):
    steps = play("stream", learner).tables["stream"]
    assert {"state", "next_state"}.isdisjoint(steps)
    assert steps["x"].tolist() == steps["reward"].tolist()
    goes_on = ~steps["terminated"][:-1]
    assert steps["next_x"][:-1][goes_on].tolist() == steps["x"].shift(-1)[:-1][goes_on].tolist()
    assert steps["terminated"].tolist() == (steps["next_x"] == 1).tolist()


def test_an_end_with_no_observation_is_blank():
    class Vanishes(Drift):
        def step(self, action):
            after, *others = super().step(action)
            return None if others[1] else after, *others

    steps = play("stream", source=source_in(Vanishes), steps=50).tables["stream"]
    assert steps["next_x"].isna().tolist() == steps["terminated"].tolist()


def test_a_part_may_not_hide_another_column():
    with refused("a part 'reward'"):
        play("stream", source=source_in(Drift, ["reward"]))


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["linear-td", "linear-q-learning"])
def test_a_long_stream_is_recorded_in_one_play(learner):
    starts = []

    class Counts(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_start(self):
            starts.append(1)

    options = {"steps": 300_000, "every": 300_000, "compiled": True}
    steps = play(["stream", Counts], learner, "mountain-car", **options).tables["stream"]
    assert len(starts) == 1
    moved = np.clip(steps["position"] + steps["next_velocity"], -1.2, 0.5)
    is_free = steps["next_position"] > -1.2
    close(steps["next_position"][is_free], moved[is_free])


@pytest.mark.parametrize("learner", LEARNERS)
def test_shares_rates_and_returns_are_those_of_the_stream(learner):
    recorders = ["stream", "steps", "episodes", rlsim.recorder("action-share", action="run")]
    result = play(recorders, learner, runs=2)
    steps, metrics = result.tables["stream"], result.metrics
    steps["stretch"], steps["ran"] = (steps["order"] - 1) // 700, steps["action"] == "run"
    stretches = steps.groupby(["run", "stretch"])
    close(metrics["action_share"], stretches["ran"].mean())
    close(metrics["reward_rate"], stretches["reward"].mean())
    episodes = steps.groupby(["run", "episode"]).agg(
        paid=("reward", "sum"), stretch=("stretch", "last"), whole=("terminated", "last")
    )
    whole = episodes[episodes["whole"]]
    close(metrics["episode_return"], whole.groupby(["run", "stretch"])["paid"].mean())
    close(metrics.groupby("run")["mean_return"].last(), whole.groupby("run")["paid"].mean())


def test_a_first_episode_that_never_ends_is_worth_its_rate_for_ever():
    class Endless(Drift):
        def step(self, action):
            self.x = 1.0 - (self.x > 0.5)
            return np.array([self.x]), 2 * self.x, False, False

    metrics = play("steps", LEARNERS[1], source_in(Endless), gamma=0.9, probes=[0]).metrics
    close(metrics[["reward_rate", "running_return", "mean_return"]].iloc[-1], [1, 10, 10])


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_last_snapshot_is_the_values(learner):
    result = play(rlsim.recorder("snapshots", at=3000), learner)
    columns = ["state", "x", "value"]
    pd.testing.assert_frame_equal(result.tables["snapshots"][columns], result.values[columns])


@pytest.mark.parametrize("source", ["cliff", "max-bias"])
def test_one_hot_control_is_recorded_as_a_table_is(source):
    recorders = ["rmse", "weighted-rmse", "coverage", "action-share", "greedy-return"]
    recorders += ["greedy-path", "stream", rlsim.recorder("snapshots", greedy=True)]
    linear, plain = (
        play(recorders, rlsim.learner(name, alpha=0.5), source, steps=300, every=100, probes=None)
        for name in ("linear-q-learning", "q-learning")
    )
    close(linear.metrics[plain.metric_names], plain.metrics[plain.metric_names])
    for table, column in [("greedy_path", "state"), ("stream", "state"), ("snapshots", "greedy")]:
        assert linear.tables[table][column].tolist() == plain.tables[table][column].tolist()


def test_a_learner_with_predict_is_recorded_on_finite_states_as_its_table_would_be():
    @attrs.define(slots=False, kw_only=True)
    class Fixed(Slope):
        @rlsim.hookimpl
        def on_run_start(self):
            pass

        @rlsim.hookimpl
        def on_transition(self, transition):
            pass

        def predict(self, observations):
            return 1 + observations[:, 0]

    table = rlsim.learner("td0", alpha=1e-300, initial={s: 1 + s for s in range(1, 20)})
    recorders = ["td-error", "rmsve", "rmspbe", "weighted-rmse", "greedy-return"]
    own, plain = (play(recorders, x, "random-walk", probes=None) for x in (Fixed, table))
    close(own.metrics[plain.metric_names], plain.metrics[plain.metric_names])
