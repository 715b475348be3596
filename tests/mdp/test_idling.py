"""States that go round without reward, and rewards that cancel."""

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused


def mdp(*outcomes, **more):
    """From (state, action, next state, reward), or with a probability too. None is the end."""
    rows = [(*outcome, 1.0)[:5] for outcome in outcomes]
    data = pd.DataFrame(rows, columns=["state", "action", "next_state", "reward", "probability"])
    return rlsim.source("model", data=data.assign(terminated=data["next_state"].isna()), **more)


@pytest.mark.parametrize(
    ("start", "value"), [(None, 10), ("uniform", 10), ("each", 10), ([0.5, 0.5], 5), (1, 0)]
)
def test_only_a_chosen_start_counts_an_absorbing_state(start, value):
    source = rlsim.source("model", transitions=[[0.9, 0.1], [0, 1]], rewards=[1, 0], start=start)
    close(rlsim.expected_return(source), value)


def test_a_model_that_is_all_absorbing_is_worth_nothing():
    assert rlsim.expected_return(rlsim.source("model", transitions=np.eye(2), rewards=0)) == 0


def test_idling_in_a_poor_state_does_not_raise_the_return():
    source = mdp(("A", "go", None, 9), ("B", "go", None, 1), ("B", "wait", "B", 0))
    close(rlsim.expected_return(source, policy={"A": "go", "B": "go"}), 5)
    close(rlsim.expected_return(source, policy={"A": "go", "B": "wait"}), 4.5)


@pytest.mark.parametrize("initial", [0, 100, -100, [5, -7, 3]])
@pytest.mark.parametrize("waits_in", ["A", "C"])
@pytest.mark.parametrize("debt", [11, 6])
def test_value_iteration_through_a_loop_without_reward(initial, waits_in, debt):
    loop = ("A", "wait", waits_in, 0), ("C", "wait", "A", 0)
    source = mdp(*loop, ("A", "borrow", "B", 10), ("B", "repay", None, -debt))
    *_, last = rlsim.value_iteration(source, initial=initial)
    close(last, [max(10 - debt, 0), -debt, max(10 - debt, 0)])


def test_sweeps_that_go_round_are_refused_at_once():
    loop = ("A", "on", "B", 1), ("B", "on", "A", -1)
    source = mdp(*loop, ("A", "out", None, -5), ("B", "out", None, -5))
    with refused(r"after \d sweeps .* no nearer, so use rlsim.solve"):
        list(rlsim.value_iteration(source))
    close(rlsim.solve(source, policy="optimal"), [-4, -5])


@pytest.mark.parametrize("big", [1e7, 1e12, 1e17])
def test_rewards_that_cancel_within_a_state(big):
    source = mdp(("A", 0, "A", big, 0.1), ("A", 0, "A", 0.01, 0.8), ("A", 0, "A", -big, 0.1))
    for values in (
        rlsim.solve(source, gamma=0.5),
        rlsim.solve(source, gamma=0.5, predict="q"),
        rlsim.bellman(source, 0.016, gamma=0.5),
        list(rlsim.value_iteration(source, gamma=0.5))[-1],
    ):
        assert values.item() == pytest.approx(0.016, rel=1e-9)
    source = mdp(*[("A", action, None, pay) for action, pay in enumerate([big, 3, -big])])
    close(rlsim.solve(source), 1)
