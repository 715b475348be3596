import re

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused
from tests.offline import decisions, simulated

NAMES = ["model", "doubly-robust", "per-decision", "weighted", "ordinary"]
THREE = pd.DataFrame(
    [
        (1, "a", "x", 1, 0.5),
        (1, "b", "x", 2, 0.5),
        (2, "a", "y", 0, 0.5),
        (2, "b", "y", 4, 0.5),
        (3, "a", "x", 3, 0.5),
    ],
    columns=["episode", "state", "action", "reward", "probability"],
).assign(terminated=[0, 1, 0, 1, 1])
NEW = {"a": {"x": 0.8, "y": 0.2}, "b": {"x": 0.25, "y": 0.75}}
"""Its ratios on the five rows are 1.6, 0.5; 0.4, 1.5; and 1.6."""


def returns(log, **keywords):
    return rlsim.estimate_return(log, **keywords).set_index("estimator")


@pytest.mark.parametrize("g", [1, 0.5, 0])
def test_each_estimator_by_hand(g):
    b = 0.25 * 2 + 0.75 * 4
    # Each episode's q comes from the other two, in which an unseen action has its state's value.
    ax, ay = 3, 4 * g
    first = (0.8 * ax + 0.2 * ay) + 1.6 * (1 - ax + g * (4 + 0.5 * (2 - 4)))
    ax = (1 + 2 * g + 3) / 2
    second = ax + 0.4 * (0 - ax + g * (2 + 1.5 * (4 - 2)))
    ax, ay = 1 + g * b, g * b
    third = (0.8 * ax + 0.2 * ay) + 1.6 * (3 - ax)
    whole = 0.8 * (1 + 2 * g) + 0.6 * (4 * g) + 1.6 * 3
    expected = [
        0.8 * (2 + g * b / 2) + 0.2 * g * b,
        (first + second + third) / 3,
        (1.6 + g * 0.8 * 2 + g * 0.6 * 4 + 1.6 * 3) / 3,
        whole / (0.8 + 0.6 + 1.6),
        whole / 3,
    ]
    table = rlsim.estimate_return(THREE, policy=NEW, gamma=g)
    assert list(table.columns) == [
        *("estimator", "value", "value_low", "value_high", "effective_episodes", "unsupported"),
        "note",
    ]
    assert list(table["estimator"]) == NAMES
    close(table["value"], expected)
    close(table["effective_episodes"][3:], 3**2 / (0.8**2 + 0.6**2 + 1.6**2))
    assert not table["unsupported"].any()
    assert table["value_low"].isna().all()
    assert table["note"].str.contains("fewer than 5").all()


def test_weighted_and_ordinary_differ_by_the_mean_weight():
    table = returns(THREE, policy={"a": "x", "b": "x"})  # whole weights 4, 0 and 2
    close(table["value"][["weighted", "ordinary"]], [18 / 6, 18 / 3])


@pytest.mark.parametrize("seed", range(4))
def test_the_logged_policy_gets_the_mean_return(seed):
    rng = np.random.default_rng(seed)
    data = decisions.played(
        rng, *decisions.random_model(4, 2, 5), decisions.NOISES["normal"], np.full((4, 2), 0.5), 40
    )
    table = returns(data, resamples=200)
    close(table["value"], data.groupby("episode")["reward"].sum().mean())
    close(table["effective_episodes"], 40)
    paid = data["reward"] * 0.9 ** data.groupby("episode").cumcount()
    close(returns(data, gamma=0.9, resamples=0)["value"][1:], paid.sum() / 40)


def test_the_interval_of_a_mean_is_the_usual_one():
    reward = np.random.default_rng(0).normal(size=20_000)
    row = returns(pd.DataFrame({"episode": range(20_000), "state": "a", "reward": reward}))
    reach = 1.96 * reward.std() / 20_000**0.5
    close((row["value_high"] - row["value"]) / reach, 1, 0.06)
    close((row["value"] - row["value_low"]) / reach, 1, 0.06)


def test_a_cut_episode_is_completed_by_the_model():
    data = simulated.panel_frame(np.random.default_rng(0))
    expected = data["reward"].sum() / data["terminated"].sum()  # pay, over the rate of churn
    for log in (data, data.drop(columns="next_state")):
        close(returns(log, resamples=0)["value"], expected)


def test_a_cut_episode_off_policy_by_hand():
    cut = pd.DataFrame([(4, "a", "y", 2, 0.5, 0)], columns=THREE.columns)
    data = pd.concat([THREE, cut]).assign(terminated=[0, 1, 0, 1, 1, 0], next_state="b")
    table = returns(data, policy=NEW, gamma=0.5)
    whole = 0.8 * 2 + 0.6 * 2 + 1.6 * 3 + 0.4 * (2 + 0.5 * 3.5)
    close(table["value"][["weighted", "ordinary"]], [whole / 3.4, whole / 4])


def test_weights_and_the_order_of_episodes():
    counts = THREE["episode"].map({1: 7, 2: 4, 3: 9})
    copies = [
        rows.assign(episode=f"{name}-{copy}")
        for name, rows in THREE.groupby("episode")
        for copy in range(counts[rows.index[0]])
    ]
    weighted = returns(THREE.assign(n=counts), weight="n", policy=NEW)
    assert weighted["value_low"].notna().all()
    pd.testing.assert_frame_equal(weighted, returns(pd.concat(copies[::-1]), policy=NEW))


def test_groups_widen_the_interval():
    data = simulated.games(0)
    apart, together = (returns(data, group=group).loc["ordinary"] for group in (False, "game"))
    by_game = data.groupby("game")["reward"].mean()
    assert apart["value_high"] - apart["value_low"] < 2 * by_game.sem()
    assert 3.8 < (together["value_high"] - together["value_low"]) / by_game.sem() < 5


def test_the_model_needs_no_probabilities():
    bare = THREE.drop(columns="probability")
    table = returns(bare, policy=NEW)
    close(table["value"]["model"], 3.7)
    assert table["value"][1:].isna().all()
    assert table["note"][1:].str.contains("probabilities").all()
    values = rlsim.estimate(bare, policy=NEW).set_index(["learner", "state"])
    close(values["value"]["batch-td"], [3.7, 3.5])
    close(values["value"]["mc"], [np.nan, 3.5])
    assert "probabilities" in values["note"]["mc", "a"]
    halves = returns(bare, policy=NEW, behaviour="uniform")
    pd.testing.assert_frame_equal(halves, returns(THREE, policy=NEW))


def test_which_action_was_logged_adds_nothing_to_the_models_interval():
    action = np.random.default_rng(0).integers(2, size=10_000)
    data = {"episode": range(10_000), "state": "a", "action": action, "reward": action}
    row = returns(pd.DataFrame(data), policy=[[0.4, 0.6]]).loc["model"]
    assert 0.599 < row["value_low"] < 0.6 < row["value_high"] < 0.601


def test_ratios_in_the_log_give_the_same_as_the_policy():
    with_ratios = THREE.drop(columns=["action", "probability"]).assign(
        rho=[1.6, 0.5, 0.4, 1.5, 1.6]
    )
    close(returns(with_ratios)["value"][2:], returns(THREE, policy=NEW)["value"][2:])


def two_steps(count=400):
    """Half the episodes go on from a to b, where only x is logged. Every return is 0 or 1."""
    rows = [(i, "a", "x", i % 2 == 0 and i % 4 == 0, i % 2 == 0) for i in range(count)]
    rows += [(i, "b", "x", i % 4 == 1, True) for i in range(1, count, 2)]
    columns = ["episode", "state", "action", "reward", "terminated"]
    return pd.DataFrame(rows, columns=columns).assign(probability=1.0)


def test_an_unlogged_action_spans_its_worst_and_best_case():
    table = returns(two_steps(), policy={"a": "x", "b": {"x": 0.2, "new": 0.8}})
    close(table["unsupported"], 0.4)
    assert table["value"].isna().all()
    assert table["note"].str.contains("such as 'new' in state 'b'").all()
    known = 0.25 + 0.5 * 0.2 * 0.5
    assert table["value_low"].between(known - 0.08, known).all()
    assert table["value_high"].between(known + 0.4, known + 0.48).all()


def test_the_printed_table_has_the_intervals_and_says_why():
    table = rlsim.estimate_return(two_steps(), policy={"a": "x", "b": "<new>"})
    assert re.search(r"model +\[0\.\d+, 0\.\d+\] +\d+ +50%", str(table))
    assert "such as '<new>' in state 'b'; the interval spans the worst and the best" in str(table)
    assert "&lt;new&gt;" in table._repr_html_()
    assert type(table[["value"]]) is pd.DataFrame
    assert table["effective_episodes"].dtype == float


def test_a_rare_unlogged_action_leaves_a_value():
    table = returns(two_steps(), policy={"a": "x", "b": {"x": 0.96, "new": 0.04}}, gamma=0.5)
    close(table["unsupported"], 0.02)  # a chance, which is not discounted
    close(table["value"], 0.25 + 0.5 * 0.5 * 0.5)


def test_an_unlogged_action_may_be_as_good_as_the_best_for_ever():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=4000)
    data = {"episode": np.arange(4000) // 100, "state": "s", "action": action, "reward": action}
    row = returns(pd.DataFrame(data), ends="truncated", policy={"s": "new"}, gamma=0.95).loc[
        "model"
    ]
    close(row["unsupported"], 1)
    assert row["value_low"] <= 0
    assert row["value_high"] >= 20 - 1e-9


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"next_state": "b"}, "never shows being left"),
        ({"next_state": "a"}, "use a gamma below 1"),
        ({"state": list("ab") * 5}, "give next_state"),
    ],
)
def test_a_future_that_the_log_does_not_show(columns, note):
    data = {"episode": range(10), "state": "a", "reward": range(10), "terminated": False}
    table = returns(pd.DataFrame(data | columns))
    assert table[["value", "value_low", "value_high"]].isna().all(axis=None)
    assert table["note"].str.contains(note).all()


def test_episodes_that_all_earn_the_same_show_no_spread():
    table = returns(
        pd.DataFrame({"episode": np.arange(60) // 3, "state": [0, 1, 2] * 20}), reward=-1
    )
    close(table["value"], -3)
    assert table["note"].str.contains("every return in the log is the same").all()


def test_weights_that_collapse_give_no_number():
    log, keywords, _ = decisions.fixed_length(np.random.default_rng(0), 500, length=30, shift=0.8)
    table = returns(log, **keywords)
    assert table["value"][1:].isna().all()
    assert table["note"][1:].str.contains("too few episodes").all()
    assert table["value_low"]["model"] < 30 * 0.65 < table["value_high"]["model"]


@pytest.mark.parametrize(
    ("episodes", "followed", "shown"),
    [(30, 15, 3), (30, 14, 1), (100, 11, 1), (100, 9, 0), (1000, 21, 3), (1000, 19, 0)],
)
def test_weights_need_enough_episodes_that_follow_the_policy(episodes, followed, shown):
    action = 1 * (np.arange(episodes) < followed)
    reward = action + np.random.default_rng(0).normal(size=episodes)
    data = {"episode": range(episodes), "state": "a", "action": action, "reward": reward}
    data["probability"] = np.where(action, followed, episodes - followed) / episodes
    row = returns(pd.DataFrame(data), policy={"a": 1}, resamples=200).loc["weighted"]
    close(row["effective_episodes"], followed)
    assert row["value":"value_high"].notna().sum() == shown
    close(row["value"], reward[:followed].mean() if shown else np.nan)


def test_a_value_outlasts_its_interval_where_heavy_episodes_may_be_missing():
    rows = decisions.trials(decisions.offers, 10, resamples=50, episodes=200, shift=0.6)
    rows = rows.query("estimator == 'doubly-robust' and effective_episodes >= 20 and not shown")
    assert rows["value"].count() >= 5
    close(rows["value"].mean() / rows["truth"].mean(), 1, 0.15)


@pytest.mark.parametrize("groups", [[0], [0, 1], range(6), [*range(25), *[25] * 200]])
def test_weights_that_are_even_but_all_tiny_give_no_number(groups):
    steps = np.arange(20 * len(groups))
    data = {"episode": steps // 20, "team": np.repeat(groups, 20), "state": steps, "rho": 0.7}
    table = returns(pd.DataFrame(data).assign(reward=steps), group="team", ends="terminated")
    assert table["value"][1:].isna().all()
    assert table["note"][1:].str.contains("the weights average 0.000798").all()


@pytest.mark.parametrize("groups", [1, 2, 5])
def test_sound_weights_in_few_groups_keep_their_values(groups):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = choices(np.full(400, 0.5), 0, rng).assign(team=np.arange(400) % groups)
        table = returns(data, group="team", policy={"s": "offer"}, resamples=0)
        assert table["value"].notna().all()


def test_probabilities_that_cannot_be_right():
    action = np.random.default_rng(0).integers(2, size=2000)
    data = {"episode": range(2000), "state": "a", "action": action, "reward": action}
    table = returns(pd.DataFrame(data).assign(probability=0.8), policy="uniform")
    assert table["value"][1:].isna().all()
    assert table["note"][1:].str.contains("no value").all()


@pytest.mark.slow
def test_doubly_robust_is_unbiased_where_the_model_is_wrong():
    rows = decisions.trials(decisions.hidden_state, 150, resamples=0, episodes=100)
    errors = (rows["value"] - rows["truth"]).groupby(rows["estimator"])
    assert abs(errors.mean()["doubly-robust"]) < 3 * errors.sem()["doubly-robust"] < 0.06
    assert errors.count()["model"] < 0.1 * 150  # which would be off by 0.6


def covers(table, truth):
    return (table["value_low"] < truth) & (truth < table["value_high"])


def test_a_model_that_forgets_the_action_before_has_no_value():
    log, keywords, truth = decisions.hidden_state(np.random.default_rng(0), 3000)
    table = returns(log, **keywords)
    assert table.loc["model", "value":"value_high"].isna().all()
    assert "also depend on the action before" in table["note"]["model"]
    assert covers(table, truth)[1:].all()


def test_a_model_that_forgets_an_earlier_step_has_no_value():
    rng = np.random.default_rng(0)  # the first action decides what the third step pays
    action = rng.integers(2, size=(3000, 3))
    data = {"episode": np.arange(9000) // 3, "state": np.arange(9000) % 3, "action": action.ravel()}
    data |= {"reward": np.outer(action[:, 0], [0, 0, 1]).ravel(), "probability": 0.5}
    table = returns(pd.DataFrame(data), policy=[[0.2, 0.8]] * 3)
    assert table.loc["model", "value":"value_high"].isna().all()
    assert "earlier states" in table["note"]["model"]


def test_a_model_that_lacks_the_time_has_no_interval():
    action = np.random.default_rng(0).integers(2, size=5000)
    data = pd.DataFrame({"episode": np.arange(5000) // 10, "state": "s", "action": action})
    row = returns(data.assign(reward=action), policy={"s": 1}, gamma=0.9).loc["model"]
    assert np.isnan(row["value_low"])
    assert "how long the episode has lasted" in row["note"]


def test_cuts_spread_a_wrong_model_to_every_estimator():
    rng = np.random.default_rng(0)  # half the customers leave at once, and the rest seldom do
    life = np.where(rng.random(2000) < 0.5, 1, rng.geometric(0.02, 2000))
    episode = np.arange(2000).repeat(np.minimum(life, 12))
    data = pd.DataFrame({"episode": episode, "state": "paying", "reward": 10})
    data["terminated"] = data.groupby("episode").cumcount() + 1 == life[episode]
    table = returns(data)
    assert table["value_low"].isna().all()
    assert table["note"].str.contains("how long the episode has lasted").all()


def choices(chance, reward, rng):
    offered = rng.random(len(chance)) < chance
    data = {
        "episode": range(len(chance)),
        "state": "s",
        "action": np.where(offered, "offer", "wait"),
    }
    data["probability"] = np.where(offered, chance, 1 - chance)
    return pd.DataFrame(data | {"reward": reward + rng.normal(size=len(chance))})


def test_the_model_heeds_probabilities_that_depend_on_what_the_state_hides():
    rng = np.random.default_rng(0)
    is_keen = rng.random(5000) < 0.5
    data = choices(np.where(is_keen, 0.8, 0.2), 2 * is_keen, rng)
    assert covers(returns(data, policy={"s": "offer"}), 1).all()
    close(rlsim.solve(rlsim.fit_model(data), predict="q"), 1, 0.06)
    with refused("probability='propensity' .*probability=False"):
        returns(data.rename(columns={"probability": "propensity"}), policy={"s": "offer"})


@pytest.mark.parametrize("share", [0.04, 0.2])
def test_rows_on_which_the_policys_action_was_not_open(share):
    rng = np.random.default_rng(0)
    is_held_out = rng.random(5000) < share
    table = returns(choices(0.5 * ~is_held_out, 3 * is_held_out, rng), policy={"s": "offer"})
    close(table["unsupported"], [0, *[is_held_out.mean()] * 4])
    assert covers(table, 3 * share)[1:].all()
    assert table["value"][1:].isna().all() == (share > 0.05)
    assert "whether the logged action was certain" in table["note"]["model"]


def test_values_say_that_an_action_was_not_always_open():
    rng = np.random.default_rng(0)
    data = choices(np.repeat([0.5, 0], 500), 0, rng)
    assert rlsim.estimate(data, policy={"s": "offer"})["note"].str.contains("not open").all()


def test_the_logged_policys_long_returns_do_not_widen_the_model():
    grid = rlsim.source("gridworld")
    steps = rlsim.run(grid, "mc", episodes=2000, recorders="stream").tables["stream"]
    best = pd.DataFrame(grid.policy("optimal", 1), grid.model.states, grid.model.actions)
    row = returns(steps[["episode", "state", "action", "reward"]], policy=best).loc["model"]
    assert row["value_low"] < -2 < row["value_high"] < row["value_low"] + 0.1


def test_an_arm_that_is_drawn_once():
    rng = np.random.default_rng(0)
    arm, first = rng.integers(2, size=1000), np.arange(1000)
    episode = first.repeat(rng.geometric(0.2, 1000))
    data = pd.DataFrame({"episode": episode, "state": "s", "action": arm[episode], "reward": 1})
    data["probability"] = np.where(data["episode"].duplicated(), 1, 0.5)
    table = returns(data, policy={"s": 1})
    lengths = data[data["action"] == 1].groupby("episode").size()
    close(table["value"]["weighted"], lengths.mean())
    assert not table["unsupported"].any()
    assert (table["value_high"] - table["value_low"])[
        [*NAMES[:2], "weighted"]
    ].max() < 7 * lengths.sem()


def test_rounded_probabilities_and_an_offset_change_nothing():
    rng = np.random.default_rng(0)
    action = rng.integers(3, size=20_000)
    data = pd.DataFrame({"episode": range(20_000), "state": "s", "action": action})
    data = data.assign(reward=action + rng.normal(size=20_000), probability=1 / 3)
    exact = returns(data, policy={"s": 2})
    close(returns(data.assign(probability=0.33), policy={"s": 2})["value"][2:], exact["value"][2:])
    moved = returns(data.assign(reward=data["reward"] + 1000), policy={"s": 2})
    widths = [(t["value_high"] - t["value_low"])[[*NAMES[:2], "weighted"]] for t in (exact, moved)]
    close(widths[0] / widths[1], 1, 0.1)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("simulate", "settings", "all_show"),
    [
        (decisions.offers, {"episodes": 200, "shift": 0.2}, True),
        (decisions.offers, {"episodes": 200, "shift": 0.9, "length": 20}, False),
        (decisions.offers, {"episodes": 200, "cut": 3, "gamma": 0.9, "states": 25}, True),
        (decisions.offers, {"episodes": 200, "unlogged": 0.5, "noise": "clicks"}, True),
        (decisions.contexts, {"episodes": 600, "states": 3}, True),
        (decisions.one_in_each, {}, True),
        (decisions.offers, {"episodes": 500, "length": 40, "cut": 4, "shift": 0.8}, True),
        (
            decisions.fixed_length,
            {"episodes": 1000, "length": 10, "shift": 0.6, "noise": "none"},
            True,
        ),
        (decisions.from_starts(simulated.panel, {"paying": 1}), {"customers": 40}, True),
    ],
)
def test_coverage(simulate, settings, all_show):
    rows = decisions.trials(simulate, 60, resamples=200, **settings)
    shares = rows.groupby("estimator")[["shown", "missed"]].mean()
    assert shares["missed"].max() <= 0.12
    assert shares["shown"]["model"] > 0.9
    assert (shares["shown"].min() > 0.9) == all_show


def test_forms_of_the_policy():
    long = pd.DataFrame(
        [(s, a, p) for s, row in NEW.items() for a, p in row.items()] + [("elsewhere", "x", 1)],
        columns=["state", "action", "probability"],
    )
    wide = long.pivot(index="state", columns="action", values="probability").fillna(0)
    by_pair = long.set_index(["state", "action"])["probability"]
    for policy in (long, wide, wide.T, by_pair, by_pair.swaplevel(), NEW | {"elsewhere": "x"}):
        close(returns(THREE, policy=policy)["value"]["model"], 3.7)
        close(rlsim.expected_return(rlsim.fit_model(THREE), policy=policy), 3.7)
    chosen = pd.DataFrame({"state": ["b", "a", "c"], "action": ["y", "x", "x"]})
    for policy in (chosen, chosen.set_index("state")["action"], ["x", "y"], [0, 1]):
        close(returns(THREE, policy=policy)["value"]["model"], 2 + 4 / 2)
    with refused("in state 'b' the policy takes no action"):
        returns(THREE, policy={"a": "x", "B": "x"})
    with refused("unknown action 'X' in the policy; did you mean 'x'"):
        returns(THREE, policy={"a": "X", "b": "x"})


def test_what_is_no_log():
    with refused("this is for recorded data"):
        rlsim.estimate_return("random-walk")
    with refused("unknown parameter 'episode'; those of a log go to rlsim.source"):
        rlsim.estimate_return(rlsim.source("log", data=THREE), episode="game")
    with refused("cannot read missing.csv"):
        rlsim.estimate_return("missing.csv")
