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


def test_greedy_shares_ties_and_takes_v_or_q():
    for values in (rlsim.solve("gridworld"), rlsim.solve("gridworld", predict="q")):
        policy = rlsim.greedy("gridworld", values)
        close(policy[[1, 3, 5]], [[0, 0, 0, 1], [0, 0.5, 0, 0.5], [0.5, 0, 0, 0.5]])
    close(rlsim.greedy("gridworld", np.tile([0, 1, 0, 1], (16, 1)))[7], [0, 0.5, 0, 0.5])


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


@pytest.mark.parametrize("predict", ["v", "q"])
@pytest.mark.parametrize("learner", ["mc", "td-lambda", "batch-td"])
def test_policy_iteration_with_a_learner_finds_the_optimum(learner, predict):
    *_, last = rlsim.policy_iteration(
        "gridworld", learner, episodes=8000, rounds=4, predict=predict
    )
    close(rlsim.solve("gridworld", policy=last.policy), -np.array(DISTANCES))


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
