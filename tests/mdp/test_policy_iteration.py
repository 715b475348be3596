import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlsim
from tests.helpers import close, dense_values, random_arrays, random_mdp, refused

DISTANCES = [1, 2, 3, 1, 2, 3, 2, 2, 3, 2, 1, 3, 2, 1]


def mdp(*outcomes):
    """From (state, action, next state, reward), or with a probability too."""
    rows = [(*outcome, 1.0)[:5] for outcome in outcomes]
    data = pd.DataFrame(rows, columns=["state", "action", "next_state", "reward", "probability"])
    return rlsim.source(
        "model", data=data.assign(terminated=data["next_state"] == "end"), start="A"
    )


def test_gridworld_optimum():
    close(rlsim.solve("gridworld", policy="optimal"), -np.array(DISTANCES))
    tables = list(rlsim.value_iteration("gridworld"))
    close(tables, [-np.minimum(DISTANCES, k) for k in range(4)])


@given(st.integers(0, 999), st.sampled_from([0.3, 0.9, 1.0]))
def test_the_optimum_is_the_best_of_all_deterministic_policies(seed, gamma):
    every = [np.eye(2)[[*choice, 0]] for choice in itertools.product((0, 1), repeat=4)]
    best = np.max([dense_values(*random_arrays(seed), policy, gamma) for policy in every], axis=0)
    close(rlsim.solve(random_mdp(seed), gamma=gamma, policy="optimal"), best)
    *_, last = rlsim.value_iteration(random_mdp(seed), gamma=gamma, tolerance=1e-3)
    assert np.abs(last - best).max() <= 1e-3
    rounds = [each.values for each in rlsim.policy_iteration(random_mdp(seed), gamma=gamma)]
    assert (np.diff(rounds, axis=0) > -1e-12).all()
    close(rounds[-1], best)


@pytest.mark.parametrize(
    ("outcomes", "best"),
    [
        ([("A", "stay", "A", 0), ("A", "go", "end", 1)], 1),
        ([("A", "stay", "A", 0), ("A", "go", "end", -1)], 0),
        (
            [
                ("A", "on", "B", -1),
                ("A", "go", "end", -3),
                ("B", "stay", "B", 0),
                ("B", "go", "end", -9),
            ],
            -1,
        ),
        ([("A", "stay", "A", -1), ("A", "go", "end", -5)], -5),
        ([("A", "on", "B", 0), ("B", "on", "A", 0), ("B", "pay", "A", -1)], 0),
        ([("A", "on", "B", 0), ("A", "go", "end", -2), ("B", "on", "end", -1)], -1),
        (
            [
                ("A", "risk", "end", 9, 0.9),
                ("A", "risk", "B", 0, 0.1),
                ("A", "go", "end", 1),
                ("B", "stay", "B", -1),
            ],
            1,
        ),
    ],
)
def test_undiscounted_traps(outcomes, best):
    assert rlsim.solve(mdp(*outcomes), policy="optimal")["A"] == pytest.approx(best)


@pytest.mark.parametrize(
    ("rewards", "gamma"),
    [([1, 0, -1e10], 0.9), ([1, 0, -1e300], 0.9), ([1, 0], 1 - 2.0**-45), ([1, 1 - 1e-8], 0.99999)],
)
def test_the_best_action_is_not_tied_with_a_worse_one(rewards, gamma):
    source = mdp(*[("A", action, "A", reward) for action, reward in enumerate(rewards)])
    best = rlsim.solve(source, gamma=gamma, policy="optimal")
    assert best["A"] == pytest.approx(1 / (1 - gamma), rel=1e-9)


def test_ties_are_judged_within_each_state():
    small = [("A", "more", "end", 2e-9), ("A", "less", "end", 1e-9), ("A", "fall", "B", 0)]
    source = mdp(*small, ("B", "more", "end", -1e15))
    for predict in ("v", "q"):
        policy = rlsim.greedy(source, rlsim.solve(source, predict=predict))
        assert rlsim.solve(source, policy=policy)["A"] == 2e-9


def test_a_tie_survives_rounding():
    sums = [("A", "left", "B", 0.1), ("B", "left", "end", 0.2), ("A", "right", "end", 0.3)]
    *_, last = rlsim.policy_iteration(mdp(*sums))
    close(last.policy[0], 0.5)


def ladder(ups, reward):
    """Each action climbs with its own chance, shaped [state, action], or else falls a rung."""
    n, width = ups.shape
    moves, rung = np.zeros((n + 1, width, n + 1)), np.arange(n)
    moves[rung, :, rung + 1], moves[rung, :, np.maximum(rung - 1, 0)] = ups, 1 - ups
    moves[n, :, n] = 1
    return rlsim.source("model", transitions=moves, rewards=reward, terminal=[n], start=0)


@pytest.mark.parametrize("reward", [1.0, -1.0])
def test_the_optimum_where_values_dwarf_the_differences_between_actions(reward):
    ups = np.random.default_rng(0).permuted(np.tile([0.1, 0.12], (20, 1)), axis=1)
    up = 0.1 if reward > 0 else 0.12
    times = list(itertools.accumulate(range(20), lambda t, _: (1 + (1 - up) * t) / up, initial=0))
    close(rlsim.expected_return(ladder(ups, reward), policy="optimal"), reward * sum(times))


def test_an_optimum_past_all_precision_is_refused():
    source = ladder(np.tile([0.1, 0.12], (60, 1)), 1.0)
    with refused("too long to tell which actions are best; lower gamma"):
        rlsim.solve(source, policy="optimal")
    close(rlsim.expected_return(source, policy="optimal", gamma=0.99), 100)


def test_the_optimum_where_acting_at_random_would_take_for_ever():
    source = ladder(np.tile([0.0] * 9 + [1.0], (320, 1)), -1.0)
    close(rlsim.expected_return(source, policy="optimal"), -320)


def test_value_iteration_ignores_actions_that_a_state_lacks():
    source = mdp(("A", "on", "B", -1), ("B", "go", "end", -2))
    *_, last = rlsim.value_iteration(source)
    assert last.to_dict() == {"A": -3, "B": -2}


def test_an_endless_state_out_of_reach_does_not_bar_the_optimum():
    source = mdp(("A", "go", "end", 1), ("A", "quit", "end", 0), ("B", "stay", "B", -1))
    assert rlsim.solve(source, policy="optimal")["A"] == 1


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_optimum_does_not_depend_on_the_unit_of_reward(unit):
    idling = mdp(("A", "stay", "A", 0), ("A", "go", "end", -unit))
    first, *_, last = rlsim.policy_iteration(idling, policy="uniform")
    assert (first.values["A"], last.values["A"]) == (-unit, 0)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([("A", "stay", "A", 1), ("A", "go", "end", 0)], "gathered for ever from state 'A'"),
        ([("A", "stay", "A", -1)], "state 'A' has no finite value"),
    ],
)
def test_no_finite_optimum(outcomes, message):
    with refused(message):
        rlsim.solve(mdp(*outcomes), policy="optimal")
    with refused(message):
        rlsim.value_iteration(mdp(*outcomes))


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("predict", ["v", "q"])
@pytest.mark.parametrize("learner", ["mc", "td-lambda", "batch-td"])
def test_policy_iteration_with_a_learner_finds_the_optimum(learner, predict):
    *_, last = rlsim.policy_iteration(
        "gridworld", learner, episodes=8000, rounds=4, predict=predict
    )
    close(rlsim.solve("gridworld", policy=last.policy), -np.array(DISTANCES))


def test_policy_iteration_with_a_learner_walks_along_the_cliff():
    cliff = rlsim.source("gym", id="CliffWalking-v1", sample=True)
    *_, last = rlsim.policy_iteration(cliff, "td0", episodes=500)
    close(rlsim.expected_return(cliff, policy=last.policy), -(1 - 0.99**13) / 0.01)


@pytest.mark.parametrize("predict", ["v", "q"])
def test_an_action_is_not_chosen_for_its_initial_value(predict):
    good = [("A", "good", "B", 0), ("B", "good", "end", -5)]
    source = mdp(*good, ("A", "bad", "C", 0), ("C", "good", "end", -9))
    policy, slow = dict.fromkeys("ABC", "good"), rlsim.learner("td0", alpha=0.05)
    keywords = {"policy": policy, "episodes": 200, "explore": 0.05, "predict": predict}
    for each in rlsim.policy_iteration(source, slow, rounds=3, **keywords):
        assert rlsim.expected_return(source, policy=each.policy) == -5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"episodes": 5}, "only with a learner"),
        ({"learner": "mc", "episodes": 5, "rounds": 0}, "rounds must be"),
        ({"learner": "mc", "episodes": 5, "explore": 2}, "explore must be"),
        ({"learner": ["mc", "td0"], "episodes": 5}, "one learner"),
    ],
)
def test_policy_iteration_refuses_what_it_would_not_use(keywords, message):
    with refused(message):
        rlsim.policy_iteration("gridworld", **keywords)
