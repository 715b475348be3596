"""Policies that read the environment, and environments whose `step` is not what it seems."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import TimeLimit, TransformReward

import rlsim
from tests.helpers import close, refused

DOWN, RIGHT = 1, 2
HORIZON = rlsim.learner("mc", horizon=2)


def small_lake():
    """Right and then down reaches the goal."""
    return TimeLimit(FrozenLakeEnv(desc=["SF", "HG"], is_slippery=False), 9)


class Agent:
    def __init__(self, env):
        self.lake = env.unwrapped

    def __call__(self, _):
        return DOWN if self.lake.s else RIGHT


READERS = [
    Agent,
    lambda env: Agent(env).__call__,
    lambda env: lambda _: DOWN if env.unwrapped.s else RIGHT,
    lambda env: lambda _: DOWN if env.get_wrapper_attr("s") else RIGHT,
    lambda env: lambda _: DOWN if getattr(env.unwrapped, "s", 0) else RIGHT,
    lambda env: lambda _: DOWN if env._elapsed_steps else RIGHT,
    lambda env: functools.partial(lambda lake, _: DOWN if lake.s else RIGHT, env.unwrapped),
]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("reset", [False, True])
def test_a_policy_that_reads_the_environment_runs_with_no_truth(reader, reset):
    env = small_lake()
    if reset:
        env.reset(seed=0)
    source, policy = rlsim.source("gym", env=env), reader(env)
    values = rlsim.run(source, "mc", episodes=2, gamma=0.5, policy=policy).values
    assert "true_value" not in values
    close(values["value"][:2], [0.5, 1])
    with refused("only the observation"):
        rlsim.solve(source, policy=policy)
    with refused("only the observation"):
        rlsim.run(rlsim.source("gym", env=env, sample=True), "mc", episodes=2, policy=policy)


def test_a_reading_that_matters_only_where_no_trial_goes():
    env = FrozenLakeEnv(desc=["S" + "F" * 200 + "G"])
    env.reset(seed=0)
    with refused("only the observation"):
        rlsim.solve(rlsim.source("gym", env=env), policy=lambda _: RIGHT * (env.s != 199))


def test_a_behaviour_may_read_the_environment_but_not_draw():
    env, rng = small_lake(), np.random.default_rng(0)
    play = functools.partial(
        rlsim.run, rlsim.source("gym", env=env), "batch-td", episodes=2, gamma=0.5, policy="optimal"
    )
    close(play(behaviour=Agent(env)).values["value"][:2], [0.5, 1])
    with refused("behaviour draws its own"):
        play(behaviour=lambda _: rng.integers(4))


def test_a_policy_that_reads_constants_keeps_its_truth():
    env = small_lake()
    source = rlsim.source("gym", env=env)

    def policy(state):
        return np.eye(env.action_space.n)[DOWN if state % env.unwrapped.ncol else RIGHT]

    close(rlsim.solve(source, gamma=0.5, policy=policy), [0.5, 1])
    close(rlsim.solve(source, gamma=1, policy=lambda _: [1 - 0.9 - 0.1, 0.5, 0.5, 0]), [0.5, 1])
    with pytest.raises(AttributeError):
        rlsim.solve(source, policy=lambda state: state.row)


@pytest.mark.parametrize("inner", [False, True])
def test_a_step_that_was_replaced_on_the_instance(inner):
    env = small_lake()
    layer = env.unwrapped if inner else env
    old = layer.step

    def step(action):
        state, reward, *rest = old(action)
        return state, 100 * reward, *rest

    layer.step = step
    source = rlsim.source("gym", env=env)
    values = rlsim.run(source, "mc", episodes=1, gamma=0.5, policy=Agent(env)).values
    close(values["value"][:2], [50, 100])
    assert not source.has_model


class Machine(gymnasium.Env):
    """Pays 1 a step until it fails, as P says, or until a limit that P does not know."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

    def __init__(self, ends_at=None, cuts_at=None):
        self.ends_at, self.cuts_at, self.initial_state_distrib = ends_at, cuts_at, [1, 0]
        self.P = {0: {0: [(0.998, 0, 1, False), (0.002, 1, 1, True)]}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        fails = self.np_random.random() < 0.002
        return int(fails), 1, fails or self.age == self.ends_at, self.age == self.cuts_at, {}


def test_an_environment_that_terminates_by_the_clock_has_no_truth():
    assert not rlsim.source("gym", env=Machine(ends_at=200)).has_model
    for env in (Machine(), Machine(cuts_at=200), TimeLimit(Machine(), 200)):
        close(rlsim.solve(rlsim.source("gym", env=env), gamma=1), 500)


class Impatient(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        return state, reward, terminated, truncated or state == 1, info


@pytest.mark.parametrize("env", [Impatient(small_lake()), TimeLimit(Machine(cuts_at=3), 9)])
def test_a_horizon_is_refused_where_something_else_may_truncate(env):
    with refused("cut at unknown lengths"):
        rlsim.run(rlsim.source("gym", env=env), HORIZON, episodes=20)
    with refused("leave out regular_cuts"):
        rlsim.run(rlsim.source("gym", env=env, regular_cuts=True), HORIZON, episodes=20)


def test_a_horizon_is_taken_where_only_the_time_limit_truncates():
    source = rlsim.source("gym", env=TimeLimit(Machine(), 9), regular_cuts=True)
    close(rlsim.run(source, HORIZON, episodes=9, gamma=1).values["value"], 2, 0.05)
    lake = rlsim.source("gym", env=TransformReward(small_lake(), lambda _: 1))
    close(rlsim.run(lake, HORIZON, episodes=1, gamma=1, policy=lambda _: 0).values["value"][0], 2)
