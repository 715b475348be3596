"""With no step size given, every learner gets near the truth."""

import numpy as np
import pytest

import rlsim
from tests.helpers import close, dense_values, learned, random_arrays, random_mdp, table

OFF_POLICY = [
    *rlsim.learner("mc", weighting=["ordinary", "weighted"]),
    *rlsim.learner("td-lambda", trace=["replacing", "accumulating"], offline=[False, True]),
    *("td0", "n-step", "batch-td", "dp", "variance-td"),
]
ALL = [
    *OFF_POLICY,
    *rlsim.learner("lambda-return", offline=[False, True]),
    "true-online",
    "waiting-td",
    "ensemble",
]
TARGET, UNIFORM = np.tile([0.9, 0.1], (5, 1)), np.full((5, 2), 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_long_horizons(seed):
    learners = ["mc", "td0", "n-step", "td-lambda", "true-online", "lambda-return", "batch-td"]
    garnet = rlsim.source("garnet", states=50, seed=seed)
    values = rlsim.run(garnet, learners, gamma=0.99, steps=10**5, every=10**5).values
    assert values["true_value"].min() > 35
    assert (values["value"] - values["true_value"]).abs().max() < 2.5


def test_cut_episodes_do_not_hold_monte_carlo_back():
    constant = rlsim.source("model", transitions=[[1.0]], rewards=[1.0], time_limit=5)
    assert learned(constant, "mc", gamma=0.95, episodes=100_000)[0] == pytest.approx(20, abs=0.2)


@pytest.mark.slow
def test_no_default_diverges_on_long_undiscounted_episodes():
    summary = rlsim.run("random-walk", ALL, episodes=1500, every=100).summary("final")
    assert not summary["diverged"].any()
    assert summary["rmse"].max() < 0.15


def test_no_default_diverges_far_off_policy():
    learners = ["td0", "n-step", "td-lambda", "batch-td", rlsim.learner("mc", weighting="weighted")]
    keywords = {"policy": "optimal", "behaviour": "uniform", "episodes": 20_000, "every": 100}
    summary = rlsim.run("gridworld", learners, **keywords).summary("final")
    assert not summary["diverged"].any()
    assert summary["rmse"].max() < 0.05


def exact(policy, predict):
    transitions, rewards = random_arrays(65)
    values = dense_values(transitions, rewards, policy, 0.8)
    action_values = (transitions * (rewards + 0.8 * np.append(values, 0))).sum(axis=2)[:-1]
    return values if predict == "v" else action_values.ravel()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("predict", ["v", "q"])
@pytest.mark.parametrize(("learners", "behaviour"), [(ALL, None), (OFF_POLICY, "uniform")])
def test_learners_reach_the_target_policys_values(learners, behaviour, predict):
    target, other = exact(TARGET, predict), exact(UNIFORM, predict)
    quick = [each for each in learners if each not in ("dp", "variance-td")]
    keywords = {"policy": TARGET, "behaviour": behaviour, "predict": predict, "gamma": 0.8}
    source = random_mdp(65, time_limit=6)
    assert np.abs(target - other).max() > 0.4
    for group, episodes, tolerance in (
        (quick, 400_000, 0.06),
        (["dp"], 50, 1e-9),
        (["variance-td"], 8000, 0.15),
    ):
        result = rlsim.run(source, group, episodes=episodes, every=episodes, **keywords)
        tables = result.values["value"].to_numpy().reshape(-1, len(target))
        assert np.abs(tables - target).max() < tolerance
        close(result.values["true_value"][: len(target)], target)


def test_ensemble_is_the_mean_and_spread_of_its_members():
    members = [rlsim.learner("td0", alpha=[0.1, 0.5]), "mc"]
    alone = table("gridworld", members, episodes=20).reshape(3, -1)
    result = rlsim.run("gridworld", rlsim.learner("ensemble", members=members), episodes=20)
    close(result.values["value"], alone.mean(axis=0))
    close(result.values["spread"], alone.std(axis=0))
    close(result.metrics["mean_spread"].iloc[-1], alone.std(axis=0).mean())


def test_variance_td_learns_the_variance_of_the_return():
    # The return is ±1 with mean v, so its variance is 1 − v².
    walk = rlsim.source("random-walk", states=3)
    values = rlsim.run(walk, rlsim.learner("variance-td", initial=3), episodes=8000).values
    assert values["variance"].tolist() == pytest.approx([0.75, 1, 0.75], abs=0.03)


def test_variance_td_discounts_by_gamma_squared():
    source = random_mdp(4)
    exact = rlsim.target_moments(source, 0.0, 200, gamma=0.7)["variance"]
    values = rlsim.run(source, "variance-td", episodes=8000, gamma=0.7).values
    assert values["variance"].tolist() == pytest.approx(exact.tolist(), rel=0.06)


LAMBDAS = [0, 0.5, 0.8, 0.95, 1]
WITH_TRACES = rlsim.learner("td-lambda", lam=LAMBDAS, trace=["replacing", "accumulating"])


def errors(source, learners, **keywords):
    keywords = {"episodes": 20_000, "every": 20_000, "runs": 4} | keywords
    return rlsim.run(source, learners, **keywords).summary("final")["rmse"]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("time_limit", [3, 1, 2, 5, 10, 30, None])
def test_every_lambda_reaches_the_truth_under_any_time_limit(time_limit):
    """The values run to −22, and the table starts at 0."""
    learners = [
        *("td0", "mc", "n-step", "waiting-td", WITH_TRACES),
        *rlsim.learner("td-lambda", lam=LAMBDAS, trace="accumulating", offline=True),
        *rlsim.learner("true-online", lam=LAMBDAS),
        *rlsim.learner("lambda-return", lam=LAMBDAS, offline=[False, True]),
    ]
    source, most = rlsim.source("gridworld", time_limit=time_limit), 1.6 if time_limit == 1 else 0.9
    assert errors(source, learners).max() < most
    retrace = rlsim.learner("retrace", lam=LAMBDAS)
    assert errors(source, retrace, predict="q", episodes=50_000).max() < most


@pytest.mark.parametrize("time_limit", [None, 50])
def test_and_off_policy_where_clipped_ratios_break_the_traces(time_limit):
    garnet = rlsim.source("garnet", time_limit=time_limit)
    keywords = {"policy": "optimal", "behaviour": "uniform", "gamma": 0.99}
    keywords |= {"episodes": None, "steps": 10**6, "every": 10**6, "runs": 1}
    assert errors(garnet, WITH_TRACES, **keywords).max() < 0.5  # of values near 70


def test_sarsa_reaches_a_random_policys_values_under_a_short_time_limit():
    source = rlsim.source("gridworld", time_limit=3)
    learners = rlsim.learner("sarsa", lam=LAMBDAS, epsilon=1)
    truth = rlsim.run(source, "td0", predict="q", episodes=1).values["true_value"].to_numpy()
    tables = table(source, learners, episodes=50_000, every=50_000).reshape(len(LAMBDAS), -1)
    assert np.sqrt(((tables - truth) ** 2).mean(axis=1)).max() < 0.9
