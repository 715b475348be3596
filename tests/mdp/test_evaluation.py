import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import rlsim
from tests.helpers import (
    close,
    dense_values,
    episodes_of,
    learned,
    random_arrays,
    random_mdp,
    refused,
)

GRID = [-14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14]


def test_gridworld():
    values = rlsim.solve("gridworld")
    assert values.index.tolist() == list(range(1, 15))
    close(values, GRID)
    close(rlsim.expected_return("gridworld"), np.mean(GRID))


def test_gridworld_action_values():
    q = rlsim.solve("gridworld", predict="q")
    close(
        [q[11, "down"], q[7, "down"], q[1, "left"], q[1, "right"], q[1, "up"]],
        [-1, -15, -1, -21, -15],
    )


def test_walks():
    close(rlsim.solve(rlsim.source("random-walk", states=5, left_reward=0)), np.arange(1, 6) / 6)
    n = 100_000
    close(rlsim.solve(rlsim.source("random-walk", states=n)), np.linspace(-1, 1, n + 2)[1:-1], 1e-7)


def test_blackjack():
    values = rlsim.solve("blackjack")
    assert (len(values), values.index.names) == (200, ["player", "dealer", "usable_ace"])
    assert values[13, 2, True] == pytest.approx(-0.2772041918, abs=1e-10)


@given(st.integers(0, 999), st.sampled_from([0.0, 0.5, 1.0]))
def test_solve_is_the_linear_algebra(seed, gamma):
    policy = np.random.default_rng(seed).dirichlet([1, 1], size=5)
    expected = dense_values(*random_arrays(seed), policy, gamma)
    policy[-1] = np.nan  # the row of a terminal state is ignored
    close(rlsim.solve(random_mdp(seed), gamma=gamma, policy=policy), expected)


@pytest.mark.parametrize(
    ("source", "gamma"),
    [
        ({"name": "garnet", "states": 600}, 0.999),
        ({"name": "gridworld", "size": 25}, 1.0),
        ({"name": "gridworld", "size": 18}, 0.9),
    ],
)
def test_large_models_agree_with_a_dense_solve(source, gamma):
    model = rlsim.as_source(source).model
    chances, n = model.probability / len(model.actions), len(model.states)
    moves = np.zeros((n, n))
    np.add.at(moves, (model.state, model.next_state), chances * ~model.terminated)
    expected = np.linalg.solve(
        np.eye(n) - gamma * moves, np.bincount(model.state, chances * model.reward, n)
    )
    close(rlsim.solve(source, gamma=gamma), expected[~model.terminal], 1e-8)


def test_a_shuffled_walk_is_solved_though_iteration_stalls():
    n = 5000
    order = np.random.default_rng(0).permutation(n)
    moves = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(n, n)).tocsr()[order][:, order]
    close(rlsim.fixed_point(moves, np.ones(n)), (order + 1) * (n - order), 1e-7)


def test_an_absorbing_state_is_terminal():
    source = rlsim.source("model", transitions=[[0, 1], [0, 1]], rewards=[1, 0], states="AT")
    assert rlsim.solve(source).to_dict() == {"A": 1, "T": 0}
    for name in ("mc", "td0"):
        assert learned(source, rlsim.learner(name, initial=5), episodes=3) == {"A": 1}
    assert rlsim.bellman(source, 5.0)["A"] == 1
    assert [*rlsim.evaluate_policy(source, initial=5)][-1].tolist() == [1, 0]


def test_a_paying_loop_matters_only_where_it_can_be_reached():
    arrays = {"transitions": np.eye(4)[[3, 2, 2, 3]], "rewards": [1, 1, 1, 0], "terminal": [3]}
    close(rlsim.solve(rlsim.source("model", start=0, **arrays)), [1, np.nan, np.nan])
    assert (
        rlsim.run(rlsim.source("model", start=0, **arrays), "mc", episodes=1).metrics["rmse"][0]
        == 0
    )
    close(rlsim.expected_return(rlsim.source("model", start=0, **arrays)), 1)
    *_, last = rlsim.evaluate_policy(rlsim.source("model", start=0, **arrays))
    close(last, [1, np.nan, np.nan])
    with refused("state 2 has no finite value"):
        rlsim.evaluate_policy(rlsim.source("model", start=[0.5, 0.5, 0, 0], **arrays))
    with refused("state 2 has no finite value"):
        rlsim.solve(rlsim.source("model", start=1, **arrays))


def test_rewards_that_cancel_in_a_loop_are_still_refused():
    with refused("no finite value"):
        rlsim.solve(
            rlsim.source("model", transitions=np.full((2, 2), 0.5), rewards=[[1, -1], [1, -1]])
        )


def test_the_lectures_sweeps():
    v = list(itertools.islice(rlsim.evaluate_policy("gridworld"), 11))
    close([v[0], v[1]], [np.zeros(14), -np.ones(14)])
    close(v[2][:4], [-1.75, -2, -2, -1.75])
    close(v[3][:3], [-2.4375, -2.9375, -3])
    close(v[10][:3].round(1), [-6.1, -8.4, -9.0])
    close(rlsim.bellman("gridworld", v[3], 7), v[10])


def test_the_operator_takes_a_table_with_or_without_its_terminal_states():
    for values in ([0, 4, 0], [9, 0, 4, 0, 9]):
        walk = rlsim.source("random-walk", states=3)
        close(rlsim.bellman(walk, values, 0), [0, 4, 0])
        close(rlsim.bellman(walk, values), [1.5, 0, 2.5])
        close(rlsim.target_moments(walk, values)["variance"], [6.25, 0, 2.25])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.0, -1), "whole number"),
        ((0.0, 1.5), "whole number"),
        (([1, 2],), "needs 16 values"),
        (({3: np.nan},), "state 3 is nan"),
    ],
)
def test_the_operator_refuses(arguments, message):
    with refused(message):
        rlsim.bellman("gridworld", *arguments)


def test_the_tolerance_is_tight_by_default_and_never_zero():
    *_, last = rlsim.evaluate_policy("gridworld")
    assert np.abs(last - GRID).max() <= 1e-9
    with refused("tolerance must be above 0"):
        list(rlsim.evaluate_policy("gridworld", tolerance=0))


def test_finding_closed_classes_leaves_the_matrix_as_it_was():
    moves = sparse.csr_array(([1.0, 0.0, 1.0], [0, 1, 0], [0, 2, 3]))
    assert (rlsim.closed_classes(moves, np.zeros(2, bool)) >= 0).tolist() == [True, False]
    assert moves.data.tolist() == [1, 0, 1]


def test_in_place_sweeps_use_new_values_at_once():
    _, first = itertools.islice(rlsim.evaluate_policy("gridworld", in_place=True), 2)
    close(first[:3], [-1, -1.25, -1.3125])
    chain = rlsim.MarkovChain(rlsim.source("gridworld").model, np.full((16, 4), 0.25))
    close(chain.sweep(np.zeros(16), 1.0)[1:4], [-1, -1, -1])


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("source", "gamma"), [("random-walk", 1.0), ("gridworld", 1.0), ("garnet", 0.99)]
)
def test_the_stopping_rule_bounds_the_true_error(source, gamma, in_place):
    *_, last = rlsim.evaluate_policy(
        source, gamma=gamma, in_place=in_place, initial=3, tolerance=0.01
    )
    assert 1e-3 < (last - rlsim.solve(source, gamma=gamma)).abs().max() <= 0.01


def test_an_impossible_tolerance_does_not_hang():
    sweeps = rlsim.mdp.evaluation.until_near(
        np.ones(1), np.ones(1), 0.1, np.array([3.0]), lambda values: values // 3 * 2
    )
    with refused("after 2 sweeps the error is still 1;"):
        list(sweeps)


@pytest.mark.parametrize("unit", [1e-200, 1e-11, 1.0, 1e15])
@pytest.mark.parametrize("iterate", [rlsim.evaluate_policy, rlsim.value_iteration])
def test_sweeps_reach_each_value_in_any_unit(iterate, unit):
    source = rlsim.source("model", transitions=np.eye(3), rewards=[unit, 1e-12 * unit, 0])
    *_, last = iterate(source, gamma=0.9, initial=[0, 0, unit])
    close(last / [unit, 1e-12 * unit, 1e-12 * unit], [10, 10, 0])
    *_, last = iterate(source, gamma=0.9, tolerance=1e-30 * unit)
    close(last / unit, [10, 1e-11, 0])


def test_tables_and_starts_are_read_by_their_labels():
    moves = {"transitions": [[0.5, 0.5], [0, 1]], "rewards": [10, 1], "states": ["a", "b"]}
    source = rlsim.source("model", **moves)
    for table in (pd.Series({"b": 2, "a": 4}), pd.DataFrame({"value": {"b": 2, "a": 4}})):
        close(rlsim.bellman(source, table, gamma=0.5), [11.5, 2])
        close(next(rlsim.evaluate_policy(source, gamma=0.5, initial=table)), [4, 2])
    start = pd.Series({"b": 0.25, "a": 0.75})
    for model in (
        source.model.with_start(start),
        rlsim.source("model", start=start, **moves).model,
        type(source)(start=start, **moves).model,
    ):
        close(model.start, [0.75, 0.25])
    v = rlsim.solve("blackjack")
    close(rlsim.bellman("blackjack", v.swaplevel(0, 1)[::-1]), v)


def test_outcomes_are_read_by_their_labels():
    columns = {
        "state": pd.Series({"x": 0, "y": 1}),
        "action": 0,
        "next_state": pd.Series({"y": 2, "x": 1}),
        "probability": 1.0,
        "terminal": pd.Series({"end": True, "a": False, "b": False}),
        "start": pd.Series({"b": 1.0, "end": 0.0, "a": 0.0}),
    }
    labels = ["a", "b", "end"], ["go"]
    model = rlsim.Model.from_outcomes(*labels, reward=pd.Series({"y": 5, "x": 3}), **columns)
    close([model.next_state, model.reward], [[1, 2], [3, 5]])
    close([model.terminal, model.start], [[0, 0, 1], [0, 1, 0]])
    with refused("Series with different labels"):
        rlsim.Model.from_outcomes(*labels, reward=pd.Series([3, 5]), **columns)


@pytest.mark.parametrize("n", [1, 3])
def test_target_moments_match_sampled_targets(n):
    estimates, gamma = np.array([1.0, -2.0, 0.5, 3.0, 0.0]), 0.8
    source = random_mdp(5, start=1, time_limit=n)
    steps = rlsim.run(source, "td0", episodes=60_000, recorders="stream").tables["stream"]
    weight = gamma ** steps.groupby("episode").cumcount()
    parts = weight * (steps["reward"] + gamma * steps["truncated"] * estimates[steps["next_state"]])
    targets = parts.groupby(steps["episode"]).sum()
    mean, variance = rlsim.target_moments(source, estimates, n, gamma=gamma).loc[1]
    assert mean == pytest.approx(targets.mean(), abs=4 * targets.sem())
    assert variance == pytest.approx(targets.var(), rel=0.03)


def test_longer_targets_have_less_bias_and_more_variance():
    moments = [rlsim.target_moments("random-walk", 0.0, n) for n in (1, 4, 16, 64)]
    biases = [(each["mean"] - rlsim.solve("random-walk")).abs().mean() for each in moments]
    assert (np.diff(biases) < 0).all()
    assert (np.diff([each["variance"].mean() for each in moments]) > 0).all()


def test_the_sampler_draws_each_outcome_at_its_rate():
    policy, start = np.tile([0.25, 0.75], (5, 1)), [0.1, 0.2, 0.3, 0.4, 0]
    keywords = {"episodes": 30_000, "policy": policy, "recorders": "stream"}
    steps = rlsim.run(random_mdp(7, start=start), "td0", **keywords).tables["stream"]
    counts = steps.groupby(["state", "action", "next_state"]).size().to_numpy().reshape(4, 2, 5)
    expected = (
        counts.sum(axis=(1, 2), keepdims=True) * policy[:4, :, None] * random_arrays(7)[0][:4]
    )
    assert stats.chisquare(counts.ravel(), expected.ravel()).pvalue > 0.001
    starts = steps.groupby("episode")["state"].first().value_counts().sort_index()
    assert stats.chisquare(starts, 30_000 * np.array(start[:4])).pvalue > 0.001


@pytest.mark.parametrize(("limit", "shares"), [(None, [1, 2, 1]), (2, [1, 2, 1]), (3, [1, 3, 1])])
def test_shares_of_visits(limit, shares):
    # From the centre of three states: one visit, then half to each side, then half to the centre.
    model = rlsim.source("random-walk", states=3).model
    chain = rlsim.MarkovChain(model, np.full(model.available.shape, 0.5))
    close(chain.visits(model.start, limit)[~model.terminal], np.divide(shares, sum(shares)))


def test_starts_and_time_limits():
    each = episodes_of(
        rlsim.source("random-walk", states=3, start="each", time_limit=2), episodes=60
    )
    assert [steps["state"].iloc[0] for steps in each] == [1, 2, 3] * 20
    assert all(len(steps) == 2 or steps["terminated"].iloc[-1] for steps in each)
    assert max(map(len, each)) == 2
    fixed = episodes_of(rlsim.source("gridworld", start=6), episodes=5)
    assert {steps["state"].iloc[0] for steps in fixed} == {6}
    with refused("terminal state 0"):
        rlsim.solve(rlsim.source("gridworld", start=0))


def test_the_length_of_episodes_is_solved_once(monkeypatch):
    solved, usual = [], rlsim.MarkovChain.episode_length
    monkeypatch.setattr(
        rlsim.MarkovChain, "episode_length", lambda *given: solved.append(1) or usual(*given)
    )
    problem = rlsim.source("random-walk", states=5).problem(rlsim.Task(gamma=1))
    close([problem.episode_length(), problem.episode_length()], [3 * 3] * 2)
    assert len(solved) == 1


@pytest.mark.parametrize("column", ["state", "action", "next_state"])
@pytest.mark.parametrize("dtype", [float, object])
@pytest.mark.parametrize("excess", [0.7, 1e30, np.inf, np.nan])
def test_an_index_with_a_fraction_is_refused_and_a_whole_float_is_not(column, dtype, excess):
    columns = {"state": [0.0, 1.0], "action": [0.0, 0.0], "next_state": [1.0, 0.0]}
    columns = {name: np.array(indices, dtype) for name, indices in columns.items()}
    others = {"probability": 1, "reward": 1}
    assert rlsim.Model.from_outcomes("xy", "a", **columns, **others).next_state.tolist() == [1, 0]
    columns[column][0] += excess
    with pytest.raises(rlsim.InputError, match=f"^{column} must hold indices"):
        rlsim.Model.from_outcomes("xy", "a", **columns, **others)
