"""The figures of Sutton and Barto's control tasks: exact, or from an independent simulation."""

import gymnasium
import numpy as np
import pytest

import rlsim
from tests.control.examples import BUILT_IN, MyQ
from tests.helpers import close


@pytest.mark.parametrize(
    ("name", "best"), [("cliff", -13), ("windy", -15), ("maze", 0.95**13), ("max-bias", 0)]
)
def test_optimal_returns(name, best):
    close(rlsim.expected_return(name, policy="optimal"), best)


def test_the_cliff_under_epsilon_greedy_on_the_optimal_values():
    cliff = rlsim.source("cliff")
    policy = 0.9 * cliff.policy("optimal", 1.0) + 0.1 * cliff.policy("uniform", 1.0)
    assert rlsim.expected_return(cliff, policy=policy) == pytest.approx(-50.800048, abs=1e-6)
    fixed = rlsim.learner(MyQ, alpha=0.0, initial=rlsim.solve(cliff, policy="optimal", predict="q"))
    returns = rlsim.run(cliff, fixed, episodes=100_000, every=100).metrics["episode_return"]
    assert abs(returns.mean() + 50.800048) < 4 * returns.sem()


def test_max_bias_pays_a_standard_normal_less_a_tenth():
    moments = rlsim.target_moments("max-bias", 0.0).loc["B"]
    close(moments, [-0.1, 1.0])


def agrees(scores, mean, deviation, runs):
    return abs(scores.mean() - mean) < 4 * np.hypot(scores.sem(), deviation / np.sqrt(runs)) + 5e-4


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [("sarsa", -36.5, 3.9), ("expected-sarsa", -28.2, 1.0), ("q-learning", -55.9, 3.2)],
)
def test_returns_on_the_cliff(name, mean, deviation):
    metrics = rlsim.run("cliff", rlsim.learner(name, alpha=0.5), episodes=500, runs=100).metrics
    assert agrees(metrics.groupby("run")["episode_return"].mean(), mean, deviation, 100)


@pytest.mark.parametrize(("planning", "mean", "deviation"), [(0, 82.5, 20.9), (50, 17.5, 1.2)])
def test_steps_in_the_maze(planning, mean, deviation):
    dyna = rlsim.learner("dyna-q", alpha=0.1, planning=planning)
    later = rlsim.run("maze", dyna, episodes=50, runs=100).metrics.query("episode > 1")
    assert agrees(later.groupby("run")["episode_length"].mean(), mean, deviation, 30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mean", "deviation"), [("q-learning", 0.379, 0.147), ("double-q", 0.118, 0.075)]
)
def test_maximisation_bias(name, mean, deviation):
    share, learner = (
        rlsim.recorder("action-share", state="A", action="left"),
        rlsim.learner(name, alpha=0.1),
    )
    result = rlsim.run("max-bias", learner, episodes=300, every=300, runs=500, recorders=share)
    assert agrees(result.metrics["action_share"], mean, deviation, 1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "episodes", "near"),
    [
        ("cliff", 10_000, -17),  # the path along the top, which is best while exploring
        ("windy", 10_000, -17),
        ("maze", 10_000, 0.95**15),
        ("max-bias", 10_000, 0.0),
        ("blackjack", 500_000, -0.054),
    ],
)
def test_default_steps_find_a_near_optimal_policy(task, episodes, near):
    budget = {"episodes": episodes, "every": episodes, "runs": 5}
    result = rlsim.run(task, BUILT_IN, recorders="greedy-return", **budget)
    assert (result.metrics.groupby("learner")["greedy_return"].median() >= near - 1e-12).all()


def by_value_iteration(name):
    env = gymnasium.make(name).unwrapped
    moves, paid = (
        np.zeros((len(env.P), len(env.P[0]), len(env.P))),
        np.zeros((len(env.P), len(env.P[0]))),
    )
    for s, a in np.ndindex(paid.shape):
        for chance, entered, reward, over in env.P[s][a]:
            moves[s, a, entered] += chance * (not over)
            paid[s, a] += chance * reward
    values = np.zeros(len(paid))
    while np.abs(values - (values := (paid + 0.99 * moves @ values).max(axis=1))).max() > 1e-13:
        pass
    return env.initial_state_distrib @ values


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "epsilon", "steps"), [("Taxi", 0.7, 300_000), ("FrozenLake", 0.5, 300_000)]
)
def test_q_learning_reaches_the_optimum_by_real_steps_in_gymnasium(name, epsilon, steps):
    name = max(each for each in gymnasium.registry if each.startswith(f"{name}-v"))
    source, learner = rlsim.source("gym", id=name), rlsim.learner("q-learning", epsilon=epsilon)
    result, best = (
        rlsim.run(source, learner, steps=steps, recorders="greedy-return"),
        by_value_iteration(name),
    )
    close(result.metrics["greedy_return"].iloc[-1], best)
    close(rlsim.expected_return(source, policy=result.policy()), best)


def test_monte_carlo_control_takes_every_visit_where_no_episode_ends():
    learners = rlsim.learner("mc-control", visit=["first", "every"])
    first, every = (
        rlsim.run("garnet", learners, steps=3000).values["value"].to_numpy().reshape(2, -1)
    )
    assert (first == every).all()
