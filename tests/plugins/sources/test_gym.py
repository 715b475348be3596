import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import rlsim
from tests.helpers import close, episodes_of, identical, learned, refused


def gym(id, **parameters):
    return rlsim.source("gym", id=id, **parameters)


@pytest.mark.parametrize(
    ("id", "policy", "gamma", "value"),
    [
        ("FrozenLake-v1", "uniform", 1, 0.013940),
        ("FrozenLake-v1", None, None, 0.012356),
        ("FrozenLake-v1", "optimal", 1, 14 / 17),
        ("CliffWalking-v1", "optimal", 0.9, -7.458134),
        ("Taxi-v4", "uniform", 0.99, -384.804037),
        ("Taxi-v4", lambda _: 1, 0.9, -10),
    ],
)
def test_exact_values(id, policy, gamma, value):
    assert rlsim.expected_return(gym(id), policy=policy, gamma=gamma) == pytest.approx(
        value, abs=1e-6
    )


def test_a_taxi_that_always_goes_north_is_refused_at_gamma_one():
    with refused("never ends"):
        rlsim.run(gym("Taxi-v4"), "td0", episodes=1, gamma=1, policy=np.eye(6)[[1] * 500])


@pytest.mark.parametrize(
    ("id", "count"), [("FrozenLake-v1", 11), ("CliffWalking-v1", 37), ("Taxi-v4", 400)]
)
def test_only_states_that_are_acted_in_have_rows(id, count):
    assert len(rlsim.run(gym(id), "td0", steps=1).values) == count


@pytest.mark.parametrize("sample", [False, True])
def test_termination_wins_over_the_time_limit(sample):
    lake = gym(
        "FrozenLake-v1", options={"desc": ["SG"], "is_slippery": False}, time_limit=1, sample=sample
    )
    learner = rlsim.learner("td0", alpha=1, initial=5)
    assert learned(lake, learner, episodes=1, policy=lambda _: 2) == {0: 1}
    assert learned(
        lake, learner, episodes=1, policy=lambda _: 0, gamma=0.5, behaviour="uniform"
    ) != {0: 1}


@pytest.mark.parametrize(
    "id", ["FrozenLake-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4"]
)
@pytest.mark.parametrize("sample", [False, True])
def test_learning_reaches_the_values_of_p(id, sample):
    source = gym(id, sample=sample)
    policy = 0.7 * source.policy("optimal", 0.9) + 0.3 * source.policy("uniform", 0.9)
    result = rlsim.run(
        source,
        "batch-td",
        steps=40_000,
        every=40_000,
        gamma=0.9,
        policy=policy,
        recorders="weighted-rmse",
    )
    size = np.sqrt(np.average(result.values["true_value"] ** 2, weights=result.values["visits"]))
    assert result.metrics["weighted_rmse"][0] < 0.2 * size


@pytest.mark.parametrize("sample", [False, True])
def test_the_environments_time_limit_holds(sample):
    lengths = [len(steps) for steps in episodes_of(gym("Taxi-v4", sample=sample), episodes=5)]
    assert max(lengths) == 200


class Gusty(FrozenLakeEnv):
    def step(self, action):
        return super().step(0 if self.np_random.random() < 0.01 else action)


class Coin(gymnasium.Env):
    """State 5 ends with probability `heads`, though P says one half."""

    def __init__(self, heads):
        self.heads, self.initial_state_distrib = heads, [1, 0]
        self.observation_space = gymnasium.spaces.Discrete(2, start=5)
        self.action_space = gymnasium.spaces.Discrete(1, start=3)
        self.P = {
            5: {3: [(0.25, 5, 1, False), (0.25, 5, 1, False), (0, 6, 9, False), (0.5, 6, 1, True)]},
            6: {3: [(1, 5, 7, False)]},
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 5, {}

    def step(self, action):
        assert action == 3
        over = self.np_random.random() < self.heads
        return 5 + over, 1, over, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make("Taxi-v4", fickle_passenger=True),
        lambda: gymnasium.wrappers.TransformReward(
            gymnasium.make("FrozenLake-v1"), lambda r: 2 * r
        ),
        lambda: gymnasium.wrappers.StickyAction(gymnasium.make("FrozenLake-v1"), 0.1),
        Gusty,
        lambda: Coin(0.7),
    ],
)
def test_no_truth_where_p_does_not_describe_step(make):
    assert "rmse" not in rlsim.run(rlsim.source("gym", env=make()), "td0", steps=20).metrics
    with refused("needs a P"):
        rlsim.source("gym", env=make(), sample=True)


def test_repeated_entries_and_spaces_that_start_above_zero():
    values = rlsim.run(rlsim.source("gym", env=Coin(0.5)), "mc", episodes=3000, gamma=1).values
    assert values[["state", "true_value"]].to_numpy().tolist() == [[5, 2]]
    assert values["value"][0] == pytest.approx(2, abs=0.2)


def test_tuple_observations():
    result = rlsim.run(
        gym("Blackjack-v1"), "mc", episodes=3000, gamma=1, policy=lambda hand: int(hand[0] < 20)
    )
    values = result.values.query("obs_0 == 20 and obs_2 == 0")
    assert np.average(values["value"].fillna(0), weights=values["visits"]) == pytest.approx(
        0.58, abs=0.1
    )
    assert result.values.query("obs_0 == 31")["value"].isna().all()


def test_multi_discrete_observations():
    space = gymnasium.spaces.MultiDiscrete([4, 4])
    env = gymnasium.wrappers.TransformObservation(
        gymnasium.make("FrozenLake-v1"), lambda s: np.array(divmod(s, 4)), space
    )
    wrapped = rlsim.run(rlsim.source("gym", env=env), "td0", steps=300, predict="q").values
    plain = rlsim.run(gym("FrozenLake-v1"), "td0", steps=300, predict="q").values
    assert (
        wrapped.query("obs_0 == 0 and obs_1 == 1")["visits"].tolist()
        == plain.query("state == 1")["visits"].tolist()
    )


def test_continuous_observations_need_a_function():
    with refused("give observe"):
        gym("CartPole-v1")
    pole = gym("CartPole-v1", observe=lambda o: "left" if o[2] < 0 else "right")
    keywords = {
        "episodes": 5,
        "runs": 2,
        "policy": lambda o: [0.9, 0.1] if o[2] < 0 else [0.1, 0.9],
    }
    result = rlsim.run(pole, "mc", **keywords)
    identical(result, rlsim.run(pole, "mc", **keywords))
    assert set(result.values["state"]) == {"left", "right"}
    assert result.values["value"].nunique() == 4


def test_continuous_actions():
    pendulum = gym("Pendulum-v1", observe=lambda o: bool(o[0] > 0), time_limit=7)
    assert rlsim.run(pendulum, "td0", episodes=2).metrics["step"].tolist() == [7, 14]


def test_off_policy_stepping():
    lake = gym("FrozenLake-v1", options={"desc": ["SG"], "is_slippery": False})
    values = rlsim.run(lake, "td0", episodes=50, policy=lambda _: 2, behaviour="uniform").values
    close(values[["value", "true_value"]], 1)


def test_a_policy_that_draws_its_own_actions_has_no_truth():
    rng = np.random.default_rng(0)
    assert (
        "rmse"
        not in rlsim.run(
            gym("FrozenLake-v1"), "td0", steps=9, policy=lambda _: rng.integers(4)
        ).metrics
    )


@pytest.mark.parametrize(
    ("source", "policy", "message"),
    [
        ({"id": "FrozenLak-v1"}, None, "Did you mean"),
        ({}, None, "either id"),
        ({"id": "FrozenLake-v1"}, lambda _: 7, "an action from 0 to 3"),
        ({"id": "FrozenLake-v1", "start": 1}, None, "unless sample=True"),
        ({"id": "Blackjack-v1"}, "optimal", "unknown policy"),
    ],
)
def test_refusals(source, policy, message):
    with refused(message):
        rlsim.run({"name": "gym", **source}, "td0", steps=1, policy=policy)
