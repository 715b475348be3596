"""What the functions and commands beside `rlsim.run` make of a continuous source."""

import numpy as np
import pytest

import rlsim
from tests.experiment.drifting import Line, Slope, line
from tests.helpers import close, refused

CAR = "mountain-car"


@pytest.mark.parametrize(
    "call",
    [
        rlsim.solve,
        rlsim.expected_return,
        rlsim.evaluate_policy,
        rlsim.policy_iteration,
        rlsim.value_iteration,
        rlsim.estimate,
        rlsim.estimate_return,
        rlsim.fit_model,
        lambda source: rlsim.solve(source, lam=0),
        lambda source: rlsim.bellman(source, 0),
        lambda source: rlsim.greedy(source, 0),
        lambda source: rlsim.target_moments(source, 0),
        lambda source: rlsim.cross_validate(source, "linear-td"),
        lambda source: rlsim.replay(source, "linear-td", steps=1, gamma=0, compiled=False),
        lambda source: rlsim.replay(source, "linear-sarsa", steps=1),
    ],
)
def test_what_needs_a_model_a_log_or_a_table_points_to_run(call):
    with refused(r"; .*rlsim\.run"):
        call(CAR)


@pytest.mark.parametrize(
    "words", [("solve", CAR), ("replay", "-s", CAR, "-l", "linear-sarsa", "--steps", 1)]
)
def test_so_do_the_commands(cli, words):
    assert "rlsim.run" in cli(*words, code=2)


def test_the_table_of_features_has_a_row_for_each_probe():
    table = rlsim.feature_table(Line, line, probes=[0.25, 0.5])
    assert (table.index.name, table.index.tolist()) == ("x", [0.25, 0.5])
    assert table.to_numpy().tolist() == [[1, 0.25], [1, 0.5]]


def test_its_rows_times_the_weights_are_a_runs_values():
    result = rlsim.run(CAR, "linear-td", steps=200, gamma=0.5, probes=7, seed=3, compiled=False)
    table = rlsim.feature_table(CAR, probes=result.values)
    assert table.index.names == ["position", "velocity"]
    assert table.sum(axis=1).tolist() == [8] * 7
    close(table @ result.tables["weights"]["weight"].to_numpy(), result.values["value"])
    assert rlsim.feature_table(CAR, probes=7, seed=3).equals(table)


def test_finite_states_take_no_probes():
    with refused("leave them out"):
        rlsim.feature_table("cliff", probes=3)


@pytest.mark.parametrize(
    ("source", "learner"),
    [("cliff", "linear-sarsa"), ("blackjack", "linear-q-learning"), ("random-walk", Slope)],
)
def test_learners_with_no_table_are_replayed_on_finite_states(source, learner):
    page = rlsim.replay(source, learner, steps=30, compiled=False)
    assert np.size(page.save("page.html").read_text())
