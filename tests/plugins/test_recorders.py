import numpy as np
import pytest

import rlsim
from rlsim.experiment.definition import Experiment
from tests.helpers import close, log_of, refused

WALK = rlsim.source("random-walk", states=3, left_reward=0)


def frozen(initial):
    return rlsim.learner("td0", alpha=0, initial=initial)


def test_rmse_is_uniform_over_the_reachable_states():
    assert rlsim.run(WALK, frozen(0), episodes=1).metrics["rmse"][0] == pytest.approx(
        np.sqrt(14 / 48)
    )
    # Always going right from the centre never reaches state 1, and every value is 1.
    result = rlsim.run(WALK, frozen({1: 99, 2: 1, 3: 3}), episodes=1, policy="optimal", gamma=0.5)
    assert result.metrics["rmse"][0] == pytest.approx(np.sqrt((0.5**2 + 2**2) / 2))


def test_weighted_rmse_weights_by_visits():
    result = rlsim.run(WALK, frozen(0), episodes=20, recorders="weighted-rmse")
    expected = np.sqrt(np.average([1 / 16, 4 / 16, 9 / 16], weights=result.values["visits"]))
    close(result.metrics["weighted_rmse"].iloc[-1], expected)


def test_episode_returns_and_lengths():
    log = log_of("A 1 B 2 end", "A 4 end", "B 8 A 8 B 8 A")
    metrics = rlsim.run(log, "td0", gamma=0.5, every=2, recorders="episodes").metrics
    close(metrics[["episode_return", "episode_length"]], [[3, 1.5], [14, 3]])
    by_step = rlsim.run(log, "td0", gamma=0.5, steps=3, recorders="episodes").metrics
    close(by_step["episode_return"], [np.nan, 2, 4])


def test_td_error_is_under_the_table_of_the_checkpoint_before():
    metrics = rlsim.run(log_of("A 3 B 1 end", "A 0 B 1 end"), "mc", recorders="td-error").metrics
    close(metrics[["td_error", "td_error_rms"]], [[2, np.sqrt(5)], [-1.5, np.sqrt(4.5)]])


@pytest.mark.slow_after(1)
def test_coverage():
    metrics = rlsim.run(log_of("A 0 end", "B 0 A 0 B 0 end"), "mc", recorders="coverage").metrics
    close(metrics[["coverage", "min_visits"]], [[0.5, 0], [1, 2]])


def test_snapshots():
    log, recorder = log_of("A 2 end", "A 4 end", "A 9 end"), rlsim.recorder("snapshots", at=[0, 2])
    kept = rlsim.run(log, ["mc", frozen(7)], recorders=recorder).tables["snapshots"]
    assert kept[["algorithm", "episode", "state", "value"]].to_numpy().tolist() == [
        *(["mc", 0, "A", 0], ["td0", 0, "A", 7], ["mc", 2, "A", 3], ["td0", 2, "A", 7]),
    ]


@pytest.mark.parametrize(
    ("recorder", "message"),
    [
        ("weighted-rmse", "true values are known"),
        ({"name": "snapshots", "at": 5}, "episode 5 is not a checkpoint"),
        ({"name": "snapshots", "greedy": True}, "needs a source with a model"),
    ],
)
def test_refusals(recorder, message):
    with refused(message):
        rlsim.run(log_of("A 1 end"), "mc", recorders=recorder)


def test_the_stream_expects_a_row_for_each_step_of_each_episode():
    (plan,) = Experiment.prepare("random-walk", "td0", "stream", episodes=30).plans
    assert plan.recorders[1].prototype.table_rows(plan.run) == 30 * 10 * 10
