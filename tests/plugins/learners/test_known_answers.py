"""Small streams whose right values can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, learned, log_of, refused, source_of, table

STEPPED = ["mc", "td0", "n-step", "td-lambda", "true-online", "lambda-return", "waiting-td"]
EVERY = [*({"name": name, "alpha": 1} for name in STEPPED), {"name": "batch-td"}]
every_learner = pytest.mark.parametrize("learner", EVERY, ids=lambda spec: spec["name"])


@pytest.fixture(params=[True, False], ids=["twin", "textbook"])
def learn(request):
    def call(source, learner, gamma=1.0, **parameters):
        spec = {"name": learner} if isinstance(learner, str) else learner
        return pytest.approx(
            learned(source, spec | parameters, gamma=gamma, compiled=request.param)
        )

    return call


def test_first_visit_is_not_last_visit(learn):
    assert learn(log_of("A 1 A 2 end"), "mc", visit="first") == {"A": 3}
    assert learn(log_of("A 1 A 2 end"), "mc") == {"A": 2.5}


def test_first_visits_are_counted_afresh_in_each_episode(learn):
    assert learn(log_of("A 1 A 2 end", "A 7 end"), "mc", visit="first") == {"A": 5}


@every_learner
def test_last_reward_is_not_discounted(learn, learner):
    assert learn(log_of("A 1 end"), learner, gamma=0.9) == {"A": 1}


@every_learner
def test_no_bootstrap_from_a_terminal(learn, learner):
    assert learn(log_of("A 1 end"), learner, initial=5) == {"A": 1}


@every_learner
def test_bootstrap_at_a_cut(learn, learner):
    assert learn(log_of("A 1 B"), learner, initial=5) == {"A": 6}


@pytest.mark.parametrize("name", ["mc", "n-step"])
def test_estimate_at_a_cut_is_read_once(learn, name):
    assert learn(log_of("A 1 B 2 A"), name, alpha=1, initial=5) == {"A": 8, "B": 7}


def test_episode_shorter_than_n(learn):
    assert learn(log_of("A 1 B 2 end"), "n-step", n=3, alpha=1) == {"A": 3, "B": 2}


def test_n_step_reads_the_table_when_the_nth_reward_is_seen(learn):
    # A gets 1 + 1 + V(C)/4 = 2; then B gets 2 + 2 + V(A)/4, from the new V(A).
    values = learn(log_of("A 1 B 2 C 4 A 8 end"), "n-step", gamma=0.5, n=2, alpha=1)
    assert values == {"A": 8, "B": 4.5, "C": 8}


@pytest.mark.parametrize("first", ["A 0 end", "A 0 C"])
@pytest.mark.parametrize("name", ["td-lambda", "true-online"])
def test_traces_end_with_the_episode(learn, name, first):
    assert learn(log_of(first, "B 1 end"), name, lam=1, alpha=1) == {"A": 0, "B": 1}


@pytest.mark.parametrize(("trace", "weight"), [("replacing", 1), ("accumulating", 1.25)])
def test_a_revisit_replaces_or_adds_to_the_trace(learn, trace, weight):
    values = learn(log_of("A 0 A 1 end"), "td-lambda", gamma=0.5, lam=0.5, alpha=0.1, trace=trace)
    assert values == {"A": 0.1 * weight}


def test_integer_rewards(learn):
    data = pd.DataFrame({"episode": [0, 0], "state": ["A", "B"], "reward": [1, 1]})
    assert learn(rlsim.source("log", data=data), "mc", gamma=0.5) == {"A": 1.5, "B": 1}


def test_decay_counts_this_update(learn):
    second = 0.5 / 2**0.5
    expected = 1 + second * (4 - 1)
    assert learn(log_of("A 2 end", "A 4 end"), "td0", alpha=0.5, decay=0.5) == {"A": expected}


def test_default_step_size_follows_its_formula(learn):
    # The first step is 1 and leaves H = 1 + γ; so c = 2 and the second step is 2 / 3.
    assert learn(log_of("A 3 B", "A 6 B"), "td0", gamma=0.5) == {"A": 3 + 2 / 3 * 3}


@pytest.mark.parametrize(("trace", "step"), [("accumulating", 1.2 / 2.2), ("replacing", 2**-0.6)])
def test_default_step_size_of_traces(learn, trace, step):
    # H = 1.5, so c = 1 + 2 (H − 1)(1 − λ) = 1.2; replacing traces floor the step at k^-0.6.
    log = log_of("A 3 B 0 end", "A 6 B 0 end")
    values = learn(log, "td-lambda", gamma=0.5, lam=0.8, trace=trace)
    assert values == {"A": 3 + step * 3, "B": 0}


@pytest.mark.parametrize("name", ["td-lambda", "true-online", "lambda-return"])
def test_a_return_that_is_cut_at_once_has_the_default_step_of_td0(learn, name):
    assert learn(log_of("A 3 B", "A 6 B"), name, gamma=0.5, lam=1) == {"A": 3 + 2 / 3 * 3}


def test_horizon_sums_the_next_rewards_alone(learn):
    values = learn(log_of("A 1 B 2 C 4 end"), "mc", gamma=0.5, horizon=2, initial=100)
    assert values == {"A": 2, "B": 4, "C": 4}


@pytest.mark.parametrize("compiled", [True, False])
def test_a_window_that_the_budget_cuts_short_is_dropped(compiled):
    grid, learner = rlsim.source("gridworld", start=6), rlsim.learner("mc", horizon=3)
    assert not table(grid, learner, steps=1, compiled=compiled).any()


def test_start_visits_update_the_first_state_alone(learn):
    assert learn(log_of("A 1 B 2 A 4 end"), "mc", visit="start") == {"A": 7, "B": 0}


def test_cut_episodes_can_be_dropped(learn):
    assert learn(log_of("A 9 B", "A 1 end"), "mc", drop_cut=True) == {"A": 1}


def test_waiting_td_bootstraps_from_its_frozen_copy(learn):
    log = log_of("B 4 end", "A 1 B", "C 1 B")
    assert learn(log, "waiting-td", period=2, alpha=1) == {"A": 1, "B": 4, "C": 5}


def test_offline_increments_all_come_from_the_table_at_the_start(learn):
    log = log_of("A 0 A 1 end")
    assert learn(log, "lambda-return", lam=1, alpha=0.5, offline=True) == {"A": 1}
    assert learn(log, "lambda-return", lam=1, alpha=0.5) == {"A": 0.75}


def test_default_steps_do_not_overshoot_offline(learn):
    assert learn(log_of("A 0 A 0 A 1 end"), "lambda-return", lam=1, offline=True) == {"A": 1}


def test_batch_td_on_sutton_and_bartos_predictor(learn):
    log = log_of("A 0 B 0 end", *["B 1 end"] * 6, "B 0 end")
    assert learn(log, "batch-td") == {"A": 0.75, "B": 0.75}
    assert learn(log, "mc") == {"A": 0, "B": 0.75}


def test_batch_td_keeps_initial_in_a_closed_class(learn):
    log = log_of("A 1 B 1 C 1 B")
    assert learn(log, "batch-td", initial=7) == {"A": 8, "B": 7, "C": 7}
    assert learn(log, "batch-td", gamma=0.5) == {"A": 2, "B": 2, "C": 2}


def test_batch_td_remembers_a_closed_class_after_other_episodes_end(learn):
    assert learn(log_of("A 1 A", "B 1 end"), "batch-td", initial=7) == {"A": 7, "B": 1}


def test_batch_td_has_a_closed_class_until_the_way_out_is_seen():
    result = rlsim.run(log_of("A 1 A 1 end"), "batch-td", steps=2, recorders="snapshots")
    assert result.tables["snapshots"]["value"].tolist() == [0, 2]


def test_batch_td_counts_no_way_out_that_the_target_never_takes(learn):
    data = {"episode": [0, 0], "state": ["A", "A"], "reward": [1, 1], "rho": [2, 0]}
    assert learn(rlsim.source("log", data=data), "batch-td", initial=7) == {"A": 7}


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [({}, [-1.75, -2]), ({"period": 2}, [-1, -1]), ({"period": 2, "in_place": True}, [-1, -1.25])],
)
def test_dp_sweeps_once_a_period(parameters, expected):
    close(table("gridworld", rlsim.learner("dp", **parameters), steps=2)[:2], expected)


def test_dp_waits_a_whole_period():
    assert not table("gridworld", rlsim.learner("dp", period=2), steps=1).any()


@pytest.mark.parametrize(
    ("name", "documented"),
    [("n-step", {"n": 4}), ("waiting-td", {"period": 100}), ("td-lambda", {"lam": 0.8})],
)
def test_documented_defaults(name, documented):
    learners = [name, rlsim.learner(name, **documented)]
    close(*table("garnet", learners, steps=300).reshape(2, -1))


def test_batch_td_on_many_states(learn):
    steps = " ".join(f"s{i} 1" for i in range(400))
    assert learn(log_of(f"{steps} end"), "batch-td") == {f"s{i}": 400 - i for i in range(400)}


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        ({"name": "mc", "weighting": "ordinary"}, (6 * 3 + 0.5 * 5) / 2),
        ({"name": "mc", "weighting": "weighted"}, (6 * 3 + 0.5 * 5) / 6.5),
        ({"name": "n-step", "alpha": 0.1}, 1.8 + 0.05 * (5 - 1.8)),
        ({"name": "td0", "alpha": 0.1}, 0.2 + 0.05 * (5 - 0.2)),
        ({"name": "td-lambda", "alpha": 0.1, "lam": 0.5}, 0.5 + 0.05 * (5 - 0.5)),
    ],
)
@pytest.mark.parametrize("compiled", [True, False])
def test_importance_ratios(learner, expected, compiled):
    data = {"episode": [0, 0, 1], "state": list("ABA"), "reward": [1, 2, 5], "rho": [2, 3, 0.5]}
    values = learned(rlsim.source("log", data=data, ends="terminated"), learner, compiled=compiled)
    assert values["A"] == pytest.approx(expected)


@pytest.mark.parametrize("compiled", [True, False])
def test_horizon_under_a_time_limit_is_unbiased(compiled):
    # Each step pays 1 and ends with probability 1/2, so two steps pay 1.5 on average.
    coin = rlsim.source(
        "model", transitions=[[0.5, 0.5], [0, 1]], rewards=[1, 0], terminal=[1], time_limit=3
    )
    values = learned(coin, rlsim.learner("mc", horizon=2), episodes=8000, compiled=compiled)
    assert values[0] == pytest.approx(1.5, abs=0.02)


WALK, GARNET = {"name": "random-walk"}, {"name": "garnet"}


@pytest.mark.parametrize(
    ("source", "learner", "keywords", "message"),
    [
        (GARNET, {"visit": "first"}, {"steps": 9}, "may never end"),
        (GARNET, {"visit": "start"}, {"steps": 9}, "may never end"),
        (GARNET, {"drop_cut": True}, {"steps": 9}, "may never end"),
        (GARNET, {"name": "td-lambda", "offline": True}, {"steps": 9}, "may never come"),
        (GARNET, {}, {"episodes": 1}, "give steps"),
        (GARNET, {}, {"steps": 9, "gamma": 1}, r"state \d+ has no finite value"),
        (WALK | {"time_limit": 5}, {"visit": "start"}, {"episodes": 1}, "never updated"),
        (WALK, {"visit": "start"}, {"steps": 9}, "never updated"),
        (WALK | {"time_limit": 5}, {"horizon": 6}, {"episodes": 1}, "no window of 6"),
        (WALK, {"horizon": 2, "drop_cut": True}, {"episodes": 1}, "leave out drop_cut"),
        (log_of("A 1 B"), {"horizon": 2}, {}, "unknown lengths"),
        (WALK, {}, {"episodes": 1, "policy": "optimal", "behaviour": "uniform"}, "needs weighting"),
        (
            WALK,
            {"name": "true-online"},
            {"steps": 1, "policy": "optimal", "behaviour": "uniform"},
            "uses_rho",
        ),
        (
            WALK,
            {"name": "td0"},
            {"steps": 1, "behaviour": "optimal"},
            "'left', which the behaviour never",
        ),
        (WALK, {"name": "dp", "in_place": True}, {"steps": 1, "predict": "q"}, "synchronous"),
        (log_of("A 1 end"), {"name": "dp"}, {}, "needs a source with a model"),
    ],
)
def test_refusals(source, learner, keywords, message):
    with refused(message):
        rlsim.run(source, {"name": "mc"} | learner, **keywords)


@pytest.mark.parametrize(
    "allowed",
    [({"start": "each"}, {}), ({}, {"horizon": 5}), ({}, {"drop_cut": True})],
)
def test_start_visits_under_a_limit_are_allowed_where_sound(allowed):
    source, learner = allowed
    walk = rlsim.source("random-walk", states=3, time_limit=5, **source)
    result = rlsim.run(walk, rlsim.learner("mc", visit="start", **learner), episodes=3000)
    assert result.metrics["rmse"].iloc[-1] < 0.06


def test_start_visits_are_scored_over_start_states():
    result = rlsim.run("random-walk", rlsim.learner("mc", visit="start"), episodes=7)
    centre = result.values.set_index("state")["value"][10]
    assert result.metrics["rmse"].iloc[-1] == pytest.approx(np.abs(centre))


def test_start_visits_of_action_values_are_scored_over_the_pairs_that_start():
    # Only (2, right) starts an episode, and it is worth γ; the table stays at 0.
    walk, frozen = (
        rlsim.source("random-walk", states=3),
        rlsim.learner("mc", visit="start", alpha=0),
    )
    result = rlsim.run(walk, frozen, episodes=1, predict="q", policy="optimal", gamma=0.5)
    assert result.metrics["rmse"].iloc[-1] == pytest.approx(0.5)


@pytest.mark.parametrize("learner", [{"name": "mc"}, {"name": "lambda-return", "lam": 1}])
def test_undiscounted_returns_of_an_endless_stream_are_refused_before_it_is_drawn(learner):
    endless = rlsim.Problem(
        stream=lambda _: pytest.fail("drawn"), gamma=1.0, states=rlsim.States("a"), continuing=True
    )
    with refused("no returns at gamma=1"):
        rlsim.run(source_of(endless), learner, steps=1)
