"""The greedy policy: its exact worth, its table and its picture."""

import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.patches import FancyArrow

import rlsim
from rlsim.mdp import returns
from tests.control.examples import MyQ, listed
from tests.helpers import close, dense_values, random_arrays, random_mdp, refused


@pytest.fixture(params=["dense", "sparse"])
def worth(request):
    def of(source, policy, gamma=1.0):
        found = rlsim.PolicyReturns(source.model, gamma)
        policy = source.policy(policy, gamma)
        return found(policy[None])[0] if request.param == "dense" else found._of_large(policy)

    return of


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("gamma", [0.0, 0.9, 1.0])
def test_returns_equal_linear_algebra(worth, seed, gamma):
    policy = np.random.default_rng(seed).dirichlet([1, 1], 5)
    truth = dense_values(*random_arrays(seed), policy, gamma).mean()
    close(worth(random_mdp(seed), policy, gamma), truth)


@pytest.mark.parametrize(
    ("there", "back", "expected"),
    [(-1, 0, -np.inf), (3, -1, np.inf), (1, -3, -np.inf), (1, -1, np.nan), (0, 0, 3.0)],
)
def test_a_policy_that_may_loop_at_gamma_1(worth, there, back, expected):
    rows = [
        ("a", "go", "b", 2, 0.5),
        ("a", "go", "end", 4, 0.5),
        ("b", "go", "c", there),
        ("c", "go", "b", back),
    ]
    close(worth(listed(*rows, start="a"), "uniform"), expected)


def test_a_long_chain_takes_the_sparse_way_and_repeats_are_right():
    n = returns._LARGEST_DENSE + 100
    rows = [
        (i, name, i + 1 if i < n - 1 else "end", -cost)
        for i in range(n)
        for name, cost in (("x", 1), ("y", 2))
    ]
    source = listed(*((str(s), a, str(t), r) for s, a, t, r in rows), start="0")
    policies = np.array([np.tile(row, (n + 1, 1)) for row in ([1, 0], [1, 0], [0.5, 0.5], [0, 1])])
    close(rlsim.PolicyReturns(source.model, 1.0)(policies), [-n, -n, -1.5 * n, -2 * n])


@pytest.mark.parametrize("horizon", [None, 3])
def test_the_recorder_scores_each_checkpoints_table(horizon):
    recorders = [rlsim.recorder("greedy-return", horizon=horizon), "snapshots"]
    result = rlsim.run(random_mdp(5), MyQ, episodes=25, gamma=0.9, recorders=recorders)
    transitions, rewards = random_arrays(5)
    wanted = []
    for q in result.tables["snapshots"]["value"].to_numpy().reshape(25, 4, 2):
        best = np.vstack([q == q.max(axis=1, keepdims=True), [1, 1]])
        policy = best / best.sum(axis=1, keepdims=True)
        moves = 0.9 * np.einsum("sa,sat->st", policy, transitions)[:4, :4]
        paid = np.einsum("sa,sat,sat->s", policy, transitions, rewards)[:4]
        wanted.append(
            sum(np.linalg.matrix_power(moves, k) @ paid for k in range(horizon or 400)).mean()
        )
    close(result.metrics["greedy_return"], wanted)
    assert len(set(wanted)) > 2


@pytest.mark.parametrize("predict", ["v", "q"])
def test_it_scores_one_step_of_improvement_in_prediction(predict):
    exact = rlsim.learner("td0", alpha=0.0, initial=rlsim.solve("gridworld", predict=predict))
    result = rlsim.run("gridworld", exact, episodes=1, predict=predict, recorders="greedy-return")
    close(result.metrics["greedy_return"], -(4 * 1 + 6 * 2 + 4 * 3) / 14)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "source",
    [
        "windy",
        "blackjack",
        "max-bias",
        listed(("a", "x", "pit", 1), ("a", "y", "pit", 2), ("pit", "x", "pit", 0), start="a"),
    ],
    ids=["windy", "blackjack", "max-bias", "absorbing"],
)
def test_the_policy_goes_back_to_solve_and_run(source):
    result = rlsim.run(
        source, ["sarsa", "q-learning"], episodes=2000, runs=2, recorders="greedy-return"
    )
    policy = result.policy("q-learning", run=1)
    close(rlsim.expected_return(source, policy=policy), result.metrics["greedy_return"].iloc[-1])
    values, exact = (
        rlsim.run(source, "td0", policy=policy, episodes=1).values,
        rlsim.solve(source, policy=policy),
    )
    close(values["true_value"], exact[: len(values)])


def test_a_policy_keeps_the_order_of_actions_where_the_first_state_lacks_some():
    class Gate(rlsim.Environment):
        def __init__(self, rng):
            self.place = 0

        def reset(self):
            self.place = 0
            return 0

        def actions_available(self):
            return np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0]][self.place], bool)

        def step(self, action):
            self.place += 1
            return self.place, 1.0 + action, self.place == 3, False

    class Gates(rlsim.Source):
        def control_problem(self, gamma):
            return rlsim.Problem(environment=Gate, actions=["y", "z", "x"], gamma=gamma)

    policy = rlsim.run(Gates, "q-learning", episodes=300).policy()
    assert list(policy) == ["y", "z", "x"]
    close(policy, [[0, 0, 1], [0, 0, 1], [0, 1, 0]])


def test_a_policy_that_is_not_one_is_refused():
    result = rlsim.run("cliff", [MyQ, MyQ(alpha=50.0)], steps=5000)
    with refused("name one, such as learner='MyQ'"):
        result.policy()
    with refused("unknown run 3"):
        result.policy("MyQ", run=3)
    with refused("diverged"):
        result.policy({"alpha": 50.0})
    with refused("action values"):
        rlsim.run("maze", "td0", episodes=1).policy()


def arrows(panel):
    drawn = (each for each in panel.patches if isinstance(each, FancyArrow))
    return {(int(a._y), int(a._x), int(np.sign(a._dy)), int(np.sign(a._dx))) for a in drawn}


def test_the_cliffs_picture_has_the_path_and_the_arrows():
    result = rlsim.run("cliff", "q-learning", episodes=300, recorders="greedy-path")
    assert result.tables["greedy_path"]["state"].tolist() == [36, *range(24, 36), 47]
    learned, optimal = result.plot_policy().axes
    along = {(3, 0, -1, 0), *((2, column, 0, 1) for column in range(11)), (2, 11, 1, 0)}
    above = {
        (row, c, *move)
        for row in (0, 1)
        for c in range(12)
        for move in [(1, 0), (0, 1)][: 2 - c // 11]
    }
    assert along <= arrows(learned)
    assert arrows(optimal) == along | above
    close(learned.lines[0].get_xydata()[[0, 1, -1]], [[0, 3], [0, 2], [11, 3]])
    plt.close("all")


def test_numbered_states_and_actions_can_be_drawn_as_a_grid():
    lake = rlsim.source("gym", id="FrozenLake-v1", options={"is_slippery": False}, sample=True)
    result = rlsim.run(lake, "q-learning", episodes=10)
    with refused("give actions="):
        result.plot_policy(width=4)
    optimal = result.plot_policy(width=4, actions=["left", "down", "right", "up"]).axes[-1]
    assert {(0, 0, 1, 0), (0, 0, 0, 1), (3, 2, 0, 1)} <= arrows(optimal)
    plt.close("all")


def test_blackjacks_exact_strategy_is_a_map():
    figure = rlsim.run("blackjack", "mc-control", episodes=10).plot_policy()
    (hard,) = (p for p in figure.axes if p.get_title() == "optimal\nno usable ace")
    sticks = hard.images[0].get_array() == 1
    assert (12 + sticks.argmax(axis=0)).tolist() == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]
    plt.close("all")


def test_names_go_to_numbered_actions_in_rising_order():
    moves = {0: {1: [(1, 1, 0, False)]}, 1: {0: [(1, 0, -1, False)], 1: [(1, None, 1, True)]}}
    result = rlsim.run(rlsim.source("model", transitions=moves), MyQ, episodes=1)
    optimal = result.plot_policy(width=2, actions=["left", "right"]).axes[-1]
    assert arrows(optimal) == {(0, 0, 0, 1), (0, 1, 0, 1)}
    plt.close("all")


def test_snapshots_name_a_controllers_greedy_actions():
    kept = rlsim.run(
        "cliff", MyQ, episodes=3, recorders=rlsim.recorder("snapshots", greedy=True)
    ).tables["snapshots"]
    is_best = kept["value"] == kept.groupby(["episode", "state"])["value"].transform("max")
    assert [row.action in row.greedy.split() for row in kept.itertuples()] == is_best.tolist()
