import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlsim
from rlsim.offline.quantiles import LowQuantile
from tests.helpers import close, log_of, random_mdp, refused
from tests.offline import simulated
from tests.offline.simulated import games


@pytest.mark.parametrize(("group", "unit"), [(None, "episode"), ("game", "game")])
def test_intervals_are_as_wide_as_the_resampled_units_imply(group, unit):
    data = games(0)
    row = rlsim.estimate(rlsim.source("log", data=data, group=group), "mc").iloc[0]
    close(row["value"], data["reward"].mean())
    expected = 2 * 1.96 * data.groupby(unit)["reward"].mean().sem()
    # One more observation, 3 deviations out, adds about a quarter among 60, and less among 600.
    assert 0.95 < (row["value_high"] - row["value_low"]) / expected < (1.4 if group else 1.15)


def test_a_summary_of_resampled_runs_does_not_shrink_with_their_number():
    data = games(1)
    log = rlsim.source("log", data=data, resample=True)
    row = rlsim.run(log, "mc", runs=300, every=600, recorders="episodes").summary("final").iloc[0]
    width = row["episode_return_high"] - row["episode_return_low"]
    assert width == pytest.approx(2 * 1.96 * data["reward"].sem(), rel=0.2)


def by_learner(log, learners=None, column="value", **keywords):
    """Shaped [learner, state]."""
    table = rlsim.estimate(log, learners, **{"resamples": 0} | keywords)
    return table[column].to_numpy().reshape(table["learner"].nunique(), -1)


def test_cut_returns_are_completed_from_the_values_themselves():
    table = rlsim.estimate(log_of(*["a 1 end", *["a 1 a"] * 9] * 100))
    close(table["value"], [10, 10])
    # The value is 1 / p, so its interval is near the reciprocal of Clopper and Pearson's.
    low, high = stats.binomtest(100, 1000).proportion_ci()
    close(table[["value_low", "value_high"]], [[1 / high, 1 / low]] * 2, 0.2)


def test_both_estimators_by_hand():
    log = log_of("A 1 B 2 end", "A 4 B 0 A", "B 6 end")
    # mc: A = (3 + 4 + A) / 2, B = (2 + A + 6) / 3. batch-td: A = 2.5 + B, B = (8 + A) / 3.
    close(by_learner(log), [[7, 5], [7.75, 5.25]])
    # At gamma=0.5: A = (2 + 4 + A / 4) / 2, B = (8 + A / 2) / 3.
    close(by_learner(log, "mc", gamma=0.5), [[24 / 7, 68 / 21]])
    log = log_of("A 1 A 1 A 1 end", "A 5 end")
    close(by_learner(log, rlsim.learner("mc", visit=["every", "first"])), [[11 / 4], [4]])


@pytest.mark.parametrize("next_state", [True, False])
def test_a_censored_customer_is_worth_200(next_state):
    log, _, _ = simulated.panel(np.random.default_rng(0), 4000, next_state=next_state)
    table = rlsim.estimate(log, ["mc", "batch-td", "td0", "n-step"], resamples=40)
    assert table["value"].between(170, 230).all()
    assert table["value"].between(table["value_low"], table["value_high"]).all()
    assert (table["value_low"] < 200).all()
    assert (table["value_high"] > 200).all()
    steps = log.recording(rlsim.Task(gamma=1)).columns
    exact = steps["reward"].sum() / steps["terminated"].sum()
    close(table["value"][1], exact)
    close(rlsim.run(log, "batch-td", every=4000).values["value"], [exact])


def test_a_step_that_went_on_unseen_is_like_the_others_that_went_on():
    rows = [(0, "A", 1, 0), (0, "B", 10, 1), (1, "A", 1, 0), (1, "C", 20, 1), (2, "A", 1, 1)]
    rows += [(3, "A", 1, 0), (4, "A", 1, 0)]
    data = pd.DataFrame(rows, columns=["episode", "state", "reward", "terminated"])
    log = rlsim.source("log", data=data)
    close(by_learner(log), [[1 + 4 / 5 * 15, 10, 20]] * 2)
    close(rlsim.run(log, "batch-td").values["value"], [1 + 4 / 5 * 15, 10, 20])


@pytest.mark.parametrize(
    ("episodes", "values", "reason"),
    [
        (["A 1 B 1 C", "D 1 end"], [None, None, None, 1], "does not show what follows"),
        (["A 1 B 1 B", "D 1 end"], [None, None, 1], "never seen to stop"),
        (["A 1 B 0 B", "D 1 end"], [None, None, 1], "only stay put"),
        (["A 1 B 0 B"] * 100 + ["D 1 end"], [1, 0, 1], None),
    ],
)
def test_what_the_log_does_not_show_is_blank(episodes, values, reason):
    table = rlsim.estimate(log_of(*episodes), ["mc", "batch-td", "td0"], resamples=0)
    close(table["value"][: 2 * len(values)], np.array(values * 2, float))
    assert table["value"].isna().tolist() == [value is None for value in values] * 3
    assert all(reason in note for note in table["note"][table["value"].isna()])


def test_steps_that_never_say_where_they_went():
    data = pd.DataFrame({"episode": range(1000), "state": "a", "reward": 1})
    data["terminated"] = data["episode"] % 10 == 0
    lone = rlsim.source("log", data=data)
    close(by_learner(lone), [[10], [10]])
    close(rlsim.run(lone, "batch-td").values["value"], [10])
    data.loc[1000] = 1000, "b", 5, True
    log = rlsim.source("log", data=data.assign(reward=np.where(data["terminated"], 10, 1)))
    for gamma, value in ((1, np.nan), (0, 1.9)):
        close(by_learner(log, gamma=gamma), [[value, 10]] * 2)
        close(rlsim.run(log, "batch-td", gamma=gamma).values["value"], [value, 10])
    assert "give next_state" in rlsim.estimate(log)["note"][0]


def test_an_action_that_is_nowhere_in_the_log_has_no_value():
    log = acted([(0, "s", "a", 1), (1, "t", "a", 2)])
    close(by_learner(log, policy={"s": "b", "t": {"a": 1, "b": 0}}), [[np.nan, 2]] * 2)


def test_returns_that_only_go_round_are_not_taken_for_an_end():
    close(by_learner(log_of("A 0 B 0 A", "B 1 end")), [[np.nan, np.nan], [1, 1]])


def test_a_lower_gamma_is_a_remedy_for_rewards_that_never_stop():
    close(by_learner(log_of("A 1 B 1 B"), gamma=0.5), [[2, 2]] * 2)


def test_an_interval_spans_the_little_that_is_unseen():
    log = log_of(*["A 0 end", "A 1 end"] * 4800, *["A 0 B"] * 400)
    row = rlsim.estimate(log, "batch-td", resamples=100).iloc[0]
    close(row["value"], 0.5)
    # B may be worth 0 or 1, and sampling adds 0.01.
    close(row[["value_low", "value_high"]].astype(float), [0.47, 0.53], 0.004)


def acted(rows, probability=0.5):
    data = pd.DataFrame(rows, columns=["episode", "state", "action", "reward"])
    return rlsim.source("log", data=data.assign(probability=probability), ends="terminated")


@pytest.mark.parametrize("probability", [0.5, 1])
def test_an_action_that_was_never_logged_has_no_value(probability):
    rows = [row for i in range(200) for row in [(i, "before", "b", 1), (i, "s", "a", 1)]]
    log = acted([*rows, (200, "t", "b", 3)], probability)
    policy = dict.fromkeys(["before", "s", "t"], "b")
    table = rlsim.estimate(log, ["mc", "batch-td", "td0"], policy=policy, resamples=20)
    close(table["value"], [np.nan, np.nan, 3] * 3)
    assert table[["value_low", "value_high"]].isna().all(axis=None)
    assert table["note"][table["state"] != "t"].str.contains("actions that the log lacks").all()


def test_a_replay_too_has_no_value_where_an_action_was_never_logged():
    rows = [(0, "r", "a", 1), (0, "s", "a", 2), (1, "r", "b", 4)]
    log, learners = acted(rows), ["td0", "batch-td"]
    assert rlsim.run(log, learners, policy="uniform").values["value"].isna().all()
    q = rlsim.run(log, learners, policy="uniform", predict="q").values["value"]
    close(q, [np.nan, 4, 2, np.nan] * 2)


@pytest.mark.parametrize("rho", [0, 0.5])
def test_ratios_that_fall_short_of_1_show_a_missing_action(rho):
    data = {"episode": np.arange(200).repeat(2), "state": ["r", "s"] * 200, "reward": 1}
    log = rlsim.source("log", data=data | {"rho": [1, rho] * 200})
    assert np.isnan(by_learner(log)).all()


def test_weighted_returns_by_hand():
    log = acted([(0, "s", "a", 1), (0, "t", "a", 2), (1, "s", "b", 0), (1, "t", "b", 5)])
    # The ratios are 1.2 for a and 0.8 for b.
    returns = (1.44 * 3 + 0.64 * 5) / (1.44 + 0.64)
    close(by_learner(log, policy=[[0.6, 0.4]] * 2), [[returns, 3.2], [0.6 + 3.2, 3.2]])


def test_far_from_the_behaviour_only_batch_td_answers():
    log, keywords, truth = simulated.off_policy(np.random.default_rng(0))
    mc, batch = rlsim.estimate(log, **keywords).to_dict("records")
    assert np.isnan(mc["value"])
    assert "see batch-td" in mc["note"]
    assert batch["value_low"] < truth["s"] < batch["value_high"] < 2 * batch["value_low"]


def test_long_episodes_do_not_overflow_the_weights():
    rho = np.tile([2.0, 0.0], 3000)
    data = {"episode": np.arange(6000) % 2, "state": "s", "reward": 1, "rho": rho}
    close(by_learner(rlsim.source("log", data=data), gamma=0.5)[1], [2], 0.01)


def test_target_probabilities_that_fall_short_of_1_show_a_missing_action():
    data = pd.DataFrame({"episode": range(20), "state": "s", "action": list("a" * 18 + "bb")})
    data = data.assign(reward=1, probability=[0.9] * 18 + [0.1] * 2)
    for of_b, value in ((0.6, np.nan), (0.8, 1)):
        log = rlsim.source("log", data=data.assign(target_probability=[0.2] * 18 + [of_b] * 2))
        close(by_learner(log), [[value]] * 2)
        close(rlsim.run(log, "batch-td").values["value"], [value])


def test_probabilities_that_cannot_be_the_logged_actions_are_refused():
    rows = [(i, "s", action, 1 * (action == "a")) for i, action in enumerate("aaabbbbbbb" * 20)]
    with refused("ratios average 1.67"):
        rlsim.estimate(acted(rows, 0.3), policy="uniform")
    close(by_learner(acted(rows, 0.3), policy="uniform", behaviour=[[0.3, 0.7]]), [[0.5]] * 2)


def test_a_well_seen_state_does_not_borrow_the_scale_of_an_unconnected_one():
    small = np.random.default_rng(0).normal(1, 0.1, 500)
    data = {"episode": range(1000), "state": ["a", "b"] * 500}
    log = rlsim.source("log", data=data | {"reward": np.c_[small, 1e6 * small].ravel()})
    widths = np.diff(rlsim.estimate(log, "mc")[["value_low", "value_high"]]).ravel()
    np.testing.assert_allclose(widths, 2 * 1.96 * stats.sem(small) * np.array([1, 1e6]), rtol=0.2)


def test_a_state_of_many_visits_and_few_purchases_does_borrow_it():
    rng = np.random.default_rng(0)
    data = {"episode": range(10_000), "state": np.arange(10_000) // 100}
    data["reward"] = (rng.random(10_000) < 0.02) * rng.lognormal(0, 1.5, 10_000)
    table, truth = rlsim.estimate(pd.DataFrame(data), "mc", resamples=200), 0.02 * np.exp(1.125)
    assert ((table["value_low"] < truth) & (truth < table["value_high"])).mean() >= 0.95


@pytest.mark.parametrize(("count", "paid"), [(5, 0), (20, 1), (50, 0), (50, 3)])
def test_zeros_and_ones_get_clopper_and_pearsons_interval(count, paid):
    log = log_of(*["A 1 end"] * paid, *["A 0 end"] * (count - paid), *["B 1 end"] * 2)
    rows = rlsim.estimate(log, resamples=20_000).query("state == 'A'")
    exact = stats.binomtest(paid, count).proportion_ci()
    np.testing.assert_allclose(rows[["value_low", "value_high"]], [exact] * 2, rtol=0.1, atol=1e-4)


def test_a_rare_state_widens_the_states_that_lean_on_it():
    log = log_of(*["A 0 B"] * 1000, *["B 0 end"] * 10, "C 1 end", "C 1 end")
    high = by_learner(log, column="value_high", resamples=2000)[:, :2]
    close(high, np.full((2, 2), 1 - 0.025 ** (1 / 10)), 0.04)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("simulate", "settings"),
    [
        (simulated.panel, {"customers": 100, "next_state": False}),
        (simulated.panel, {"customers": 150, "churn": 0.002, "gamma": 0.99}),
        (simulated.tiers, {"customers": 100}),
        (simulated.visits, {"count": 5, "states": 40}),
        (simulated.visits, {"count": 20, "rewards": "exponential"}),
        (simulated.grouped, {"groups": 5, "alike": 0, "chance": 0.5}),
        (simulated.grouped, {"groups": 20, "alike": 1, "chance": 0.05}),
        (simulated.off_policy, {"episodes": 20, "length": 2}),
    ],
)
def test_intervals_cover_the_truth(simulate, settings):
    shares = simulated.coverage(simulate, 50, resamples=100, **settings)
    assert (shares["missed"] <= 0.1).all()
    assert shares["shown"]["batch-td"] > 0.9


@pytest.mark.parametrize(
    ("episodes", "reason"),
    [
        (["A 1 end", "A 3 end"], "fewer than 5"),
        (["A 1 A 2 end", *["B 3 end"] * 5], "only one episode"),
        (["A 1 end"] * 9, "the same"),
    ],
)
def test_a_value_without_an_interval_says_why(episodes, reason):
    rows = rlsim.estimate(log_of(*episodes)).query("state == 'A'")
    assert rows["value"].notna().all()
    assert rows[["value_low", "value_high"]].isna().all(axis=None)
    assert rows["note"].str.contains(reason).all()


def test_a_learner_that_has_not_converged_is_not_shown_with_confidence():
    log = log_of(*["A 9 end", "A 11 end"] * 20)
    row = rlsim.estimate(log, rlsim.learner("td0", alpha=0.001), resamples=40).iloc[0]
    assert row["value_low"] <= row["value"] < 1
    assert row["value_high"] > 10


def test_a_learner_has_no_value_where_it_learned_nothing_or_diverged():
    log = log_of(*["A 1 B 1 end"] * 2000)
    learners = [rlsim.learner("mc", visit="start"), rlsim.learner("td0", alpha=5)]
    table = rlsim.estimate(log, learners, resamples=0)
    close(table["value"], [2, np.nan, np.nan, np.nan])
    assert "does not learn" in table["note"][1]
    assert "diverged" in table["note"][2]


def test_estimates_do_not_depend_on_the_order_or_the_names_of_the_episodes():
    steps = rlsim.run(random_mdp(0, time_limit=3), "mc", episodes=80, recorders="stream").tables[
        "stream"
    ]
    others = steps.assign(episode=-steps["episode"]).sample(frac=1, random_state=0)
    tables = [
        rlsim.estimate(rlsim.source("log", data=data), ["mc", "batch-td", "td0"], resamples=20)
        for data in (steps, others)
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_many_states_get_the_intervals_of_few():
    few = ["A 0 A 1 end", "A 2 B 1 end", "B 0 A", "B 3 end"] * 50
    padding = [f"x{i} 1 end" for i in range(300)]
    widths = [
        np.diff(rlsim.estimate(log, resamples=500).query("state < 'x'").iloc[:, -3:-1])
        for log in (log_of(*few), log_of(*few, *padding))
    ]
    np.testing.assert_allclose(*widths, rtol=0.15)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_resamples():
    states = np.arange(40_000) // 2
    log = rlsim.source("log", data={"episode": range(40_000), "state": states, "reward": states})
    peaks = []
    for resamples in (100, 400):
        tracemalloc.start()
        table = rlsim.estimate(log, "mc", resamples=resamples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    close(table["value"], np.arange(20_000))
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("count", [10, 39, 400])
def test_a_bound_from_few_resamples_or_many_has_its_tail(count):
    lowest = LowQuantile(4000, count, 0.025)
    for block in np.array_split(np.random.default_rng(0).normal(size=(count, 4000)), 3):
        lowest.add(block)
    assert 0.02 < stats.norm.cdf(lowest.bound(np.zeros(4000))).mean() < 0.06


def test_a_log_tells_its_behaviour_or_none():
    rows = [(0, "s", "a", 1), (1, "s", "b", 0)]
    task = rlsim.Task(gamma=1, policy=[[0.9, 0.1]])
    close(acted(rows, [0.3, 0.7]).problem(task).behaviour, [[0.3, 0.7]])
    assert acted(rows, [0.3, 0.3]).problem(task).behaviour is None
    assert acted([*rows, (2, "s", "a", 1)], [0.3, 0.5, 0.5]).problem(task).behaviour is None


def test_bad_input_is_refused():
    with refused("for recorded data"):
        rlsim.estimate("gridworld")
    with refused("resamples must be a whole number"):
        rlsim.estimate(log_of("A 1 end"), resamples=-1)
    with refused("part 'note'"):
        data = {"episode": [1], "a": 1, "note": 2, "reward": 1}
        rlsim.estimate(rlsim.source("log", data=data, state=["a", "note"]))


def two_kinds_of_customer(watched):
    """Half leave at 3% a month and half at 30%. Each pays 10 a month."""
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=3000)
    life = rng.geometric(np.array([0.03, 0.3])[kind])
    months = np.minimum(life, rng.integers(1, watched + 1, len(life)))
    data = pd.DataFrame({"episode": np.arange(len(life)).repeat(months), "reward": 10})
    data["terminated"] = data.groupby("episode").cumcount() + 1 == life.repeat(months)
    return data.assign(state=kind.repeat(months))


@pytest.mark.parametrize(("watched", "kept"), [(12, []), (100_000, ["mc"])])
def test_a_value_that_leans_on_states_that_hide_something_has_no_interval(watched, kept):
    table = rlsim.estimate(two_kinds_of_customer(watched).assign(state="any"), resamples=100)
    assert table.dropna()["learner"].tolist() == kept
    lost = table[table["value_low"].isna()]
    assert lost["note"].str.contains("how long the episode has lasted").all()


def test_the_intervals_return_once_the_state_holds_what_was_hidden():
    table = rlsim.estimate(two_kinds_of_customer(12), resamples=400, confidence=0.99)
    truth = pd.Series([10 / 0.03, 10 / 0.3] * 2)
    assert truth.between(table["value_low"], table["value_high"]).all()
