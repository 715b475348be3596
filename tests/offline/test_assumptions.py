"""Values that rest on what a log does not show, or on what it refutes."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rlsim
from rlsim.core.errors import say_once
from rlsim.offline import systems
from tests.helpers import close, log_of, refused
from tests.offline import decisions

ALWAYS_X = dict.fromkeys(range(300), "x")


def lingering(seed, episodes=5000, logged=0.1, watched=10**6):
    """A step stays put or, half the time, ends and pays 1 with chance 0.8."""
    rng = np.random.default_rng(seed)
    life = rng.geometric(0.5, episodes)
    episode = np.arange(episodes).repeat(np.minimum(life, watched))
    ends = np.append(np.diff(episode) > 0, True) & (life <= watched)[episode]
    state, is_x = rng.integers(300, size=episodes)[episode], rng.random(len(episode)) < logged
    data = {"episode": episode, "state": state, "next_state": state, "terminated": ends}
    data |= {"action": np.where(is_x, "x", "y"), "reward": ends * (rng.random(len(ends)) < 0.8)}
    return pd.DataFrame(data).assign(probability=np.where(is_x, logged, 1 - logged))


@pytest.mark.parametrize("gamma", [1, 0.99, 0.9])
@pytest.mark.parametrize("seed", range(2))
def test_a_pair_that_is_only_seen_to_stay_is_unknown(seed, gamma):
    truth = 0.4 / (1 - 0.5 * gamma)
    row = rlsim.estimate_return(lingering(seed), policy=ALWAYS_X, gamma=gamma, resamples=200).iloc[
        0
    ]
    assert np.isnan(row["value"])
    assert row["value_low"] < truth < row["value_high"]
    assert "only staying put" in row["note"]


def test_so_is_a_state_in_which_every_episode_was_cut():
    data = lingering(0, 600, watched=1).drop(columns=["action", "probability"])
    was_left = data.groupby("state")["terminated"].any()
    table = rlsim.estimate(data, resamples=0)
    assert (table["value"].notna() == table["state"].map(was_left)).all()
    assert table["note"][table["value"].isna()].str.contains("only stay put").all()


def test_so_are_states_that_are_only_seen_to_lead_to_each_other():
    log = log_of(*["A 0 B 0 A 0 B 1 end"] * 5, "C 0 D 0 C")
    close(rlsim.estimate(log, "batch-td", resamples=0)["value"], [1, 1, np.nan, np.nan])


@pytest.mark.parametrize("gamma", [1, 0.99])
def test_one_stay_is_no_proof_though_other_steps_never_stay(gamma):
    log = log_of(*["A 0 B 10 end"] * 200, "W 0 W", "W 0 W")
    close(
        rlsim.estimate(log, "batch-td", gamma=gamma, resamples=0)["value"], [10 * gamma, 10, np.nan]
    )
    assert rlsim.solve(rlsim.fit_model(log)).to_dict() == {"A": 10, "B": 10}


def test_one_stay_is_no_proof_in_a_log_that_shows_no_end():
    log = log_of(*["A 1 A 1 A"] * 30, "A 1 C 0 C")
    assert np.isnan(rlsim.estimate(log, "batch-td", gamma=0.9, resamples=0)["value"][1])


def test_a_cycle_that_a_policy_closes_by_a_rare_step():
    rows = [(i, *step) for i in range(200) for step in [("a", "on", 0, "b"), ("b", "on", 9, None)]]
    data = pd.DataFrame([*rows, (200, "b", "back", 0, "a")])
    data.columns = ["episode", "state", "action", "reward", "next_state"]
    data["terminated"] = data["next_state"].isna()
    table = rlsim.estimate(data, "batch-td", policy={"a": "on", "b": "back"}, resamples=0)
    assert table["note"].str.contains("only stay put").all()


def test_a_state_that_stays_too_often_for_chance_is_an_end():
    log = log_of(*["A 0 A 1 end", "A 0 A 0 B 0 B 0 B"] * 50)
    close(rlsim.estimate(log, "batch-td", resamples=0)["value"], [0.5, 0])


def test_whole_episodes_need_no_way_out_of_the_model():
    table = rlsim.estimate_return(lingering(0, 2000, logged=0.6), policy=ALWAYS_X, resamples=200)
    weighted = table.set_index("estimator").loc["weighted"]
    assert weighted["value_low"] < 0.8 < weighted["value_high"]
    assert weighted["note"] == ""


def test_a_fitted_model_refuses_a_policy_that_would_stay_by_chance():
    rows = [(i, "a", "go", 1, "a", True) for i in range(9)] + [(9, "a", "wait", 0, "a", False)]
    names = ["episode", "state", "action", "reward", "next_state", "terminated"]
    data = pd.DataFrame(rows, columns=names)
    with refused("in state 'a' the policy takes steps .* only staying put"):
        rlsim.solve(rlsim.fit_model(data), policy={"a": "wait"})
    close(rlsim.solve(rlsim.fit_model(data), policy="optimal"), 1)
    often = rlsim.fit_model(data.assign(n=200), weight="n")
    close(rlsim.solve(often, policy={"a": "wait"}), 0)


def funnel(seed, chances, between=("shop",), episodes=4000):
    """The channel decides the chance of converting, though the later states do not show it."""
    rng = np.random.default_rng(seed)
    channel = rng.integers(len(chances), size=episodes)
    paths = pd.DataFrame({"state": [[f"channel {c}", *between] for c in channel]})
    steps = paths.explode("state").reset_index(names="episode")
    converted = rng.random(episodes) < np.array(chances)[channel]
    return steps.assign(reward=converted[steps["episode"]] & (steps["state"] == between[-1]))


@pytest.mark.parametrize("resamples", [0, 100])
@pytest.mark.parametrize("between", [["shop"], ["home", "cart", "shop"]])
def test_a_value_that_its_own_returns_refute_is_blank(between, resamples):
    table = rlsim.estimate(funnel(0, [0.1, 0.9], between), resamples=resamples)
    table = table.set_index(["learner", "state"])
    channels = ["channel 0", "channel 1"]
    close(table["value"]["mc"][channels], [0.1, 0.9], 0.02)
    assert table["value"]["batch-td"][channels].isna().all()
    assert table["note"]["batch-td"][channels].str.contains("depend on earlier states").all()
    close(table["value"]["batch-td", "shop"], 0.5, 0.02)


def test_a_fitted_model_says_that_its_log_refutes_it(caplog):
    say_once.cache_clear()
    rlsim.fit_model(funnel(0, [0.5, 0.5]))
    assert not caplog.text
    rlsim.fit_model(funnel(0, [0.1, 0.9]))
    assert "the model is wrong" in caplog.text


def test_many_states_refute_the_model_together():
    table = rlsim.estimate(funnel(0, [0.1, 0.9] * 200), "batch-td", resamples=100)
    assert table["value_low"][:-1].isna().all()
    assert table["value"][:-1].isna().mean() > 0.5


@pytest.mark.parametrize("chances", [[0.5, 0.5], [0.002] * 50, [0.3] * 400])
def test_a_true_model_is_not_refuted(chances):
    for seed in range(10):
        table = rlsim.estimate(funnel(seed, chances), "batch-td", resamples=0)
        assert (table["note"] == "").all()


def test_a_state_that_a_new_policy_reaches_by_other_ways():
    log, keywords, _ = decisions.hidden_state(np.random.default_rng(0), 3000)
    table = rlsim.estimate(log, resamples=0, **keywords).set_index(["learner", "state"])
    assert table["value"].isna().tolist() == [False, True, True, True]
    close(table["value"]["mc", 0], 1.6, 0.1)


@pytest.mark.parametrize("as_rho", [False, True])
@pytest.mark.parametrize("policy", [[0, 1], [0.1, 0.9]])
def test_a_time_limit_and_no_next_state_refute_nothing(policy, as_rho):
    moves, pay = np.array([[[0.9, 0.1], [0.1, 0.9]]] * 2), np.array([[0, 0], [1, 1.0]])
    rng, policy = np.random.default_rng(0), np.array([policy] * 2)
    data = decisions.played(
        rng, moves, pay, decisions.NOISES["none"], np.full((2, 2), 0.5), 5000, 4
    )
    data, task = data.drop(columns="next_state"), {"policy": policy}
    if as_rho:
        data, task = data.assign(rho=2 * policy[0, data.pop("action")]), {}
    row = rlsim.estimate_return(data, gamma=0.5, confidence=0.99, **task).iloc[0]
    assert row["value_low"] < decisions.worth(moves, pay, policy, 0.5) < row["value_high"]


@pytest.mark.parametrize(("n", "reach"), [(20, 1), (300, 1), (100, 100), (300, 300)])
def test_resamples_are_solved_alike_however_the_chain_is_shaped(n, reach):
    rng = np.random.default_rng(0)
    origin = np.arange(n).repeat(6)
    to = (origin + rng.integers(-reach, reach + 1, len(origin))).clip(0, n - 1)
    label = rng.permutation(n)
    moves = sparse.csr_array((np.full(len(to), 0.15), (label[origin], label[to])), (n, n))
    entries, rewards = moves.data * rng.random((3, moves.nnz)), rng.normal(size=(3, n))
    found = systems.many_at_once(moves)[0](entries, rewards)
    for row, paid, values in zip(entries, rewards, found, strict=True):
        dense = sparse.csr_array((row, moves.indices, moves.indptr), (n, n)).toarray()
        close(values, np.linalg.solve(np.eye(n) - dense, paid), 1e-3)


def test_a_long_chain_is_not_iterated(monkeypatch):
    monkeypatch.setattr(systems, "_iterated", None)
    reward = np.random.default_rng(0).normal(size=(20, 300))
    data = {"episode": np.arange(20).repeat(300), "state": np.tile(np.arange(300), 20)}
    table = rlsim.estimate(pd.DataFrame(data | {"reward": reward.ravel()}), "batch-td")
    close(table["value"][0], reward.sum(axis=1).mean())
    assert table["value_low"][0] < 0 < table["value_high"][0]
