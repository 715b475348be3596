import random
import threading

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TimeLimit, TransformReward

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


@pytest.mark.slow_after(1)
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


def test_continuous_observations_need_a_function_for_a_table():
    with refused("keeps a table, and this source's states are continuous"):
        rlsim.run(gym("CartPole-v1"), "mc", episodes=1, probes=1)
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
        ({"id": "Blackjack-v1"}, "optimal", "needs a P .* the environment has no P"),
    ],
)
def test_refusals(source, policy, message):
    with refused(message):
        rlsim.run({"name": "gym", **source}, "td0", steps=1, policy=policy)


@pytest.mark.parametrize(
    "policy",
    [
        lambda _: pd.Series([0.0, 0, 1, 0], [3, 1, 2, 0]).iloc[[2, 0, 1, 3]],
        lambda _: {2: 1},
        pd.DataFrame({2: [1], 0: [0]}),
    ],
)
def test_labelled_policies(policy):
    lake = gym("FrozenLake-v1", options={"desc": ["SG"], "is_slippery": False})
    values = rlsim.run(lake, "mc", episodes=1, gamma=0.5, policy=policy).values
    close(values[["value", "true_value"]], 1)


def test_a_random_map_is_one_map():
    def walk(**keywords):
        lake = gym("FrozenLake-v1", options={"map_name": None, "is_slippery": False})
        return rlsim.run(lake, "mc", episodes=1, gamma=0.9, policy=policy, **keywords)

    lake = gym("FrozenLake-v1", options={"map_name": None, "is_slippery": False})
    policy = np.eye(4)[lake.policy("optimal", 0.9).argmax(axis=1)]
    walk(runs=2, out="saved")
    seen = walk(runs=4, out="saved").values.query("visits > 0")
    close(seen["value"], seen["true_value"])
    assert (seen["value"] == 1).sum() == 4


class Corridor(gymnasium.Env, EzPickle):
    """Three steps, each of which pays `pay` and some `noise`."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, pay=1.0, noise=None, locked=False):
        EzPickle.__init__(self, pay, noise, locked)
        self.pay = pay
        self.noise, self.lock = noise, threading.Lock() if locked else None
        self.rng, self.body = np.random.default_rng(0), np.zeros(2, int)
        self.place = self.body[1:]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body[:] = 0
        return 0, {}

    def step(self, action):
        self.body += 1
        generators = {"own": self.rng, "numpy": np.random, "python": random, "module": RNG}
        noise = generators[self.noise].random() if self.noise else 0
        return int(self.body[1]), self.pay + noise, self.body[1] == 3, False, {}


RNG, CORRIDOR = np.random.default_rng(0), Corridor()


def returns(source, runs=2, **keywords):
    """Of each run's first episode, from each state."""
    values = rlsim.run(source, "mc", episodes=1, runs=runs, gamma=1, **keywords).values
    return values["value"].dropna().to_numpy().reshape(runs, -1)


def place_in_the_corridor(_):
    return int(CORRIDOR.place[0])


def test_functions_that_refer_to_the_environment():
    env = Corridor()
    body = env.body
    for paid in (lambda _: env.place[0], lambda _: body[0], lambda _, own=body: own[0]):
        close(returns(rlsim.source("gym", env=TransformReward(env, paid))), [[6, 5, 3]] * 2)
    for given, observe in ((env, lambda _: int(env.place[0])), (CORRIDOR, place_in_the_corridor)):
        close(returns(rlsim.source("gym", env=given, observe=observe)), [[3, 2, 1]] * 2)
    steps = episodes_of(rlsim.source("gym", env=env), episodes=1, policy=lambda _: body[0] % 2)
    assert steps[0]["action"].tolist() == [0, 1, 0]
    assert env.body is body
    assert not body.any()


def test_what_a_wrapper_remembers_starts_afresh_in_each_run():
    paid = []

    def total(reward):
        paid.append(reward)
        return sum(paid)

    close(returns(rlsim.source("gym", env=TransformReward(Corridor(), total))), [[6, 5, 3]] * 2)
    assert paid == []


def test_changes_to_the_environment_count():
    env = Corridor()
    env.pay = 2
    source = rlsim.source("gym", env=env)
    close(returns(source)[:, 0], 6)
    env.pay = 5
    close(returns(source)[:, 0], 15)


def test_the_truth_follows_a_change():
    env = FrozenLakeEnv(desc=["SG"], is_slippery=False)
    source = rlsim.source("gym", env=env)
    close(rlsim.solve(source, policy="optimal"), 1)
    env.P[0][2] = [(1, 1, 7, True)]
    close(rlsim.solve(source, policy="optimal"), 7)
    close(returns(source), 7)
    env.lock = threading.Lock()
    with refused("cannot be copied"):
        rlsim.solve(source)


@pytest.mark.parametrize("noise", ["own", "numpy", "python", "module"])
def test_every_generator_is_seeded_by_the_run(noise):
    def states():
        return np.random.get_state()[2], random.getstate(), RNG.bit_generator.state  # noqa: NPY002

    source, before = rlsim.source("gym", env=Corridor(noise=noise)), states()
    first = returns(source)
    assert len(np.unique(first)) == 6
    np.testing.assert_array_equal(returns(source, runs=3)[:2], first)
    assert states() == before


def test_an_environment_that_cannot_be_copied():
    with refused("cannot be copied .* gymnasium.register"):
        rlsim.source("gym", env=Corridor(locked=True))
    gymnasium.register("Locked-v0", lambda: Corridor(noise="own", locked=True))
    assert len(np.unique(returns(gym("Locked-v0")))) == 6


@pytest.mark.slow
def test_workers_run_what_this_process_runs(monkeypatch):
    class Registered(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1)

        def __init__(self, locked=False):
            self.pay = 1 if locked else random.SystemRandom().random()
            self.lock = threading.Lock() if locked else None

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, self.pay, True, False, {}

    spec = gymnasium.envs.registration.EnvSpec("Registered-v0", Registered)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = Corridor()
    env.pay = 2
    sources = [
        gym(spec.id),
        gym(spec.id, options={"locked": True}),
        rlsim.source("gym", env=TransformReward(env, lambda pay: pay * env.place[0])),
    ]
    values = rlsim.run(sources, "mc", episodes=1, runs=3, gamma=1, workers=2).values
    first = values.query("state == 0")["value"].to_numpy().reshape(3, 3)
    close(first, [[first[0, 0]] * 3, [1] * 3, [12] * 3])


class Tabled(Coin):
    def __init__(self, **attributes):
        super().__init__(0.5)
        vars(self).update(attributes)

    def step(self, action):
        if self.render_mode == "human":
            self.render()
        return super().step(action)

    def render(self):
        raise AssertionError("a frame was rendered")


TOSS = [(0.5, 5, 1, False), (0.5, 6, 1, True)]


@pytest.mark.parametrize(
    "table",
    [
        {5: {3: TOSS}},
        {5: {3: TOSS}, 6: {}},
        {5: {3: TOSS}, 6: {3: [(0.1, 99, np.nan, False)]}},
        {5: {3: [TOSS[0], (0.5, None, 1, True)]}},
        np.broadcast_to(np.array(TOSS, np.float32), (7, 4, 2, 4)),
    ],
)
def test_the_truth_from_a_table_that_is_partial_or_an_array(table):
    close(rlsim.solve(rlsim.source("gym", env=Tabled(P=table)), gamma=1), [2])


@pytest.mark.parametrize(
    "attributes",
    [
        {"P": np.full((2, 1, 2), 0.5)},
        {"P": np.full((7, 4, 4), 0.25)},
        {"P": 101.3},
        {"P": {}},
        {"P": {5: {3: []}}},
        {"P": {5: {3: TOSS[:1]}}},
        {"P": {5: {3: [(0.5, 5, 1), (0.5, 6, 1)]}}},
        {"P": {5: {3: [TOSS[0], (0.5, 6, 1, False)]}}},
        {"initial_state_distrib": [0.9, 0.1]},
    ],
)
def test_an_environment_runs_whatever_its_p_is(attributes):
    result = rlsim.run(rlsim.source("gym", env=Tabled(**attributes)), "td0", steps=5)
    assert "true_value" not in result.values
    assert result.values["visits"].sum() == 5


def test_the_check_of_p_renders_nothing():
    env = Tabled(render_mode="human")
    close(rlsim.solve(rlsim.source("gym", env=env), gamma=1), [2])
    assert env.render_mode == "human"


def test_time_limits_around_an_environment_without_a_spec():
    env = TimeLimit(TimeLimit(FrozenLakeEnv(desc=["SF"]), 3), 5)
    assert rlsim.source("gym", env=env).episode_limit == 3
