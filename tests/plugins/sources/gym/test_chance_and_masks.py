import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import rlsim
from tests.control.examples import BUILT_IN, MyQ, Switches, q_of
from tests.helpers import PACES, close, identical, refused, table

DIE = spaces.Discrete(6)


class Base(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}


def paying(draw, base=Base):
    class Pays(base):
        def step(self, action):
            return 0, float(draw(self)), True, False, {}

    return Pays


class Unseeded(Base):
    def reset(self, *, seed=None, options=None):
        self.own = np.random.default_rng()
        return 0, {}


class Shared(Base):
    dice = spaces.Discrete(100)


class Spawns(Base):
    def __init__(self):
        super().__init__()
        self.seeds, self.bits = np.random.SeedSequence(), np.random.PCG64(1)


class RollsGlobally(Base):
    def step(self, action):
        return 0, float(DIE.sample()), True, False, {}


class Built(Base):
    def __init__(self):
        super().__init__()
        self.prize = np.random.default_rng().random()


def gym(env, **parameters):
    return rlsim.source("gym", env=env, **parameters)


@pytest.mark.parametrize("learner", ["mc", "q-learning"])
@pytest.mark.parametrize(
    "make",
    [
        paying(lambda env: env.observation_space.sample()),
        paying(lambda env: np.random.default_rng(env.seeds.spawn(1)[0]).random(), Spawns),
        paying(lambda env: env.bits.random_raw() % 1000, Spawns),
        paying(lambda env: env.action_space.sample()),
        paying(lambda env: env.np_random.random(), Unseeded),
        paying(lambda env: env.own.random(), Unseeded),
        paying(lambda env: env.dice.sample(), Shared),
        paying(lambda env: spaces.Box(0, 1).sample()[0]),
        RollsGlobally,
    ],
)
def test_one_seed_gives_one_result_and_each_run_its_own(make, learner):
    first, second = (
        rlsim.run(gym(make()), learner, episodes=40, runs=2, recorders="stream") for _ in range(2)
    )
    identical(first, second)
    rewards = first.tables["stream"]["reward"].to_numpy().reshape(2, -1)
    assert (rewards[0] != rewards[1]).any()
    assert len(set(rewards[0])) > 1


def test_what_a_constructor_draws_with_no_seed_is_the_same_each_time():
    gymnasium.register(
        "Built-v0", paying(lambda env: env.prize + env.np_random.random() * 0, Built)
    )
    try:
        first, second = (table(rlsim.source("gym", id="Built-v0"), "mc", episodes=1) for _ in "12")
    finally:
        del gymnasium.registry["Built-v0"]
    assert first[0] == second[0]


def test_generators_outside_a_run_stay_unseeded():
    rlsim.run(gym(RollsGlobally()), "mc", episodes=1)
    assert np.random.default_rng().random() != np.random.default_rng().random()
    assert np.random.bit_generator.randbits.__self__.__class__.__name__ == "SystemRandom"


@pytest.mark.parametrize("recorders", PACES[1:])
def test_a_recorder_changes_no_global_normal_and_the_users_own_is_kept(recorders):
    bandit = gym(paying(lambda env: np.random.normal())())  # noqa: NPY002
    np.random.seed(1)  # noqa: NPY002
    np.random.normal()  # noqa: NPY002
    watched = table(bandit, "q-learning", episodes=21, recorders=recorders)
    assert np.random.normal() == np.random.RandomState(1).normal(size=2)[1]  # noqa: NPY002
    assert_array_equal(watched, table(bandit, "q-learning", episodes=21, every=21))


class Masked(gymnasium.Env):
    """Two steps. Each action pays its number, but 2 would pay 10 where it is masked, in state 1."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

    def mask(self):
        return np.array([1, 1, self.state == 0], np.int8)

    def info(self):
        return {"action_mask": self.mask()}

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, self.info()

    def step(self, action):
        reward, ends, self.state = 10 if (self.state, action) == (1, 2) else action, self.state, 1
        return 1, float(reward), bool(ends), False, self.info()


class MaskedByMethod(Masked):
    def info(self):
        return {}

    def action_masks(self):
        return self.mask().astype(bool).tolist()


def with_table(*rows_of_state_1):
    env = Masked()
    env.initial_state_distrib = [1, 0]
    env.P = {
        0: {a: [(1.0, 1, a, False)] for a in range(3)},
        1: {a: [(1.0, 1, reward, True)] for a, reward in enumerate(rows_of_state_1)},
    }
    return env


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    "source", [gym(Masked()), gym(MaskedByMethod()), gym(Masked(), observe=lambda o: f"s{o}")]
)
def test_no_controller_takes_a_masked_action(source, compiled):
    learners = [rlsim.learner(name, epsilon=0.5, initial=50) for name in BUILT_IN]
    result = rlsim.run(
        source, learners, episodes=300, gamma=1, recorders="stream", compiled=compiled
    )
    assert result.tables["stream"]["reward"].max() == 2
    greedy = result.select("q-learning")
    close(q_of(greedy), [[1, 2, 3], [0, 1, np.nan]])
    assert greedy.policy().to_numpy().tolist() == [[0, 0, 1], [0, 1, 0]]


def test_a_policy_shares_its_chances_among_the_actions_that_are_left():
    close(table(gym(Masked()), "mc", episodes=4000), [1.5, 0.5], 0.03)
    policy = {"policy": lambda _: [0.1, 0.3, 0.6], "behaviour": "uniform"}
    close(table(gym(Masked()), "td0", episodes=4000, gamma=1, **policy), [2.25, 0.75], 0.03)
    with refused("in state 1 the environment masks every action that the policy takes"):
        table(gym(Masked()), "mc", episodes=1, policy=lambda _: 2)
    assert table(gym(Masked(), masks=False), "mc", episodes=1, policy=lambda _: 2)[1] == 10


@pytest.mark.parametrize(
    ("rows", "masks", "best"), [((0, 1, 10), None, 12), ((0, 1, 10), True, 3), ((0, 1), None, 3)]
)
def test_masked_actions_stay_only_where_p_describes_them(rows, masks, best):
    source = gym(with_table(*rows), masks=masks)
    close(rlsim.expected_return(source, policy="optimal", gamma=1), best)
    values = rlsim.run(source, "q-learning", episodes=2000, gamma=1).values
    close(values["value"], values["true_value"])
    assert values["value"].max() == best


@pytest.mark.slow
def test_taxi_keeps_its_masked_actions_unless_told():
    def rewards(**parameters):
        taxi = rlsim.source("gym", id="Taxi-v4", **parameters)
        result = rlsim.run(taxi, "td0", steps=2000, recorders="stream")
        assert "rmse" in result.metrics
        return set(result.tables["stream"]["reward"])

    assert -10 in rewards() - rewards(masks=True)


def test_a_mask_that_the_state_does_not_settle_is_refused_in_control():
    with refused("other actions than it had there before"):
        rlsim.run(gym(Masked(), observe=lambda _: 0), MyQ, episodes=1)


class Clocked(gymnasium.Env):
    """Action 0 seldom leaves, and the others always do. P does not know of the clock."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(4)
    initial_state_distrib = (1.0,)

    def __init__(self, clock, leaving=0.02):
        self.clock, self.leaving = clock, leaving
        self.P = {0: {a: [(1.0, 0, 1.0, True)] for a in range(4)}}
        self.P[0][0] = [(1 - leaving, 0, 1.0, False), (leaving, 0, 1.0, True)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        ends = action or self.np_random.random() < self.leaving or self.age == self.clock
        return 0, 1.0, bool(ends), False, {}


def test_a_clock_that_only_a_patient_policy_meets_leaves_no_truth():
    def values(clock):
        return rlsim.run(
            gym(Clocked(clock)), "mc", episodes=500, gamma=1, policy=lambda _: 0
        ).values

    assert "true_value" not in values(20)
    close(values(None)["true_value"], 50)


@pytest.mark.parametrize("learner", ["mc", rlsim.learner(MyQ, epsilon=0, initial=1e6)])
def test_a_run_that_refutes_p_is_refused_with_a_remedy_that_works(learner):
    env, keywords = Clocked(6000, leaving=1e-9), {"steps": 20_000}
    keywords |= {"policy": lambda _: 0} if learner == "mc" else {}
    with refused(r"do not follow its P.*gymnasium.Wrapper"):
        rlsim.run(gym(env), learner, **keywords)
    assert "true_value" not in rlsim.run(gym(gymnasium.Wrapper(env)), learner, **keywords).values


class Follows(gymnasium.Env):
    """Makes one draw a step from `real`, which is what `P` claims unless it is given."""

    def __init__(self, claimed, real=None):
        self.P, self.real = claimed, real or claimed
        self.observation_space = spaces.Discrete(len(claimed))
        self.action_space = spaces.Discrete(len(claimed[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        outcomes = self.real[self.state][action]
        bounds = np.cumsum([chance for chance, *_ in outcomes])
        _, self.state, reward, ends = outcomes[bounds.searchsorted(self.np_random.random())]
        return self.state, reward, ends, False, {}


def coin(chance, reward=1.0):
    return [(chance, 0, reward, True), (1 - chance, 0, 0.0, True)]


def corridor(length, last):
    """Action 0 goes on, and action 1 gives up."""
    onward = [[(1.0, state + 1, 0.0, False)] for state in range(length - 1)]
    return [[each, [(1.0, 0, 0.0, True)]] for each in [*onward, last]]


@pytest.mark.parametrize("n_actions", [1, 2, 3])
def test_an_environment_that_follows_p_keeps_its_truth(n_actions):
    close(rlsim.expected_return(gym(Follows([[coin(0.5)] * n_actions]))), 0.5)


def test_a_reward_may_come_in_single_precision_or_as_an_array():
    for reward in np.float32(0.1), np.array([0.1]):
        source = gym(Follows([[coin(1, 0.1)]], [[coin(1, reward)]]))
        values = rlsim.run(source, "mc", episodes=1).values
        close(values[["value", "true_value"]], 0.1, 1e-7)
    with refused("a reward must be one number"):
        table(gym(Follows([[coin(1)]], [[coin(1, np.ones(2))]])), "mc", episodes=1)


def test_short_runs_refute_p_together():
    source = gym(Follows(corridor(60, coin(0.5)), corridor(60, coin(0.9))))
    rlsim.run(source, "td0", episodes=20, policy=lambda _: 0)
    with refused("do not follow its P"):
        rlsim.run(source, "td0", episodes=20, runs=100, policy=lambda _: 0, workers=1)


def test_controllers_that_share_a_seed_do_not_count_its_luck_twice():
    source, learners = (
        gym(Follows([[coin(0.5)]])),
        rlsim.learner(MyQ, alpha=np.arange(1, 300) / 300),
    )
    close(rlsim.run(source, learners, episodes=3).values["true_value"], 0.5)


def test_a_chance_that_changes_within_an_episode_leaves_no_truth():
    class Moody(Follows):
        def reset(self, *, seed=None, options=None):
            self.real = leaving(0.5) if self.real != leaving(0.5) else leaving(1 / 18)
            return super().reset(seed=seed)

    def leaving(chance):
        return [[[(chance, 0, 1.0, True), (1 - chance, 0, 1.0, False)]]]

    with refused("trial steps disagree with P"):
        rlsim.solve(gym(Moody(leaving(0.1))))


def test_a_start_that_is_too_rare_for_the_trials_is_not_taken_for_none():
    class Rare(Follows):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.state = int(self.np_random.random() < 1e-9)
            return self.state, {}

    source = gym(Rare([[coin(0.5)], [coin(1, 1e12)]]))
    with refused("the chance of each start is unknown"):
        rlsim.expected_return(source)


def test_a_start_that_the_environment_denies_is_refused():
    class Late(Follows):
        initial_state_distrib, resets = (1, 0), 0

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.resets += 1
            self.state = int(self.resets > 11_000)
            return self.state, {}

    with refused("started in state 1"):
        table(gym(Late([[coin(1)], [coin(1)]])), "mc", episodes=11_001)


def test_masks_are_found_at_the_end_of_a_long_corridor():
    class Guarded(Follows):
        def action_masks(self):
            return [1, 1, 0]

    rows = [[*row, coin(1, 100.0)] for row in corridor(40, coin(1))]
    close(rlsim.expected_return(gym(Guarded(rows), masks=True), policy="optimal", gamma=1), 1)
    close(rlsim.solve(gym(Guarded(rows), masks=True, time_limit=5), policy="optimal", gamma=1), 1)


def test_a_task_whose_p_has_no_end_is_scored_by_all_its_steps():
    ring = Follows([[[(1.0, 0, reward, False)] for reward in (1.0, 0.0)]])
    result = rlsim.run(gym(ring), Switches(after=100), steps=1000, gamma=0.5)
    close([result.table(over=over).iloc[0, 0].mean for over in ("mean", "final")], [1.8, 2])


def test_a_mask_that_a_wrapper_adds_is_heeded_whatever_p_describes():
    class ByMethod(gymnasium.Wrapper):
        def action_masks(self):
            return [1, 0]

    class ByInfo(gymnasium.Wrapper):
        def reset(self, **keywords):
            return self.env.reset(**keywords)[0], {"action_mask": [1, 0]}

    for wrapper in ByMethod, ByInfo:
        source = gym(wrapper(Follows([[coin(1), coin(1, 100.0)]])))
        close(table(source, "mc", episodes=50), 1)
    described = gym(gymnasium.Wrapper(with_table(0, 1, 10)))
    assert table(described, "mc", episodes=1, policy=lambda _: 2)[1] == 10


def test_a_mask_must_be_of_the_wrappers_actions():
    class Flip(gymnasium.ActionWrapper):
        def action(self, action):
            return 2 - action

    class Translates(Flip):
        def action_masks(self):
            return self.env.mask()[::-1]

    with refused("Flip changes the actions"):
        gym(Flip(Masked()))
    result = rlsim.run(gym(Translates(Masked())), "q-learning", episodes=300, gamma=1)
    close(q_of(result), [[3, 2, 1], [np.nan, 1, 0]])


@pytest.mark.parametrize(
    ("observation", "message"), [(0.4, "no whole number"), (np.zeros(1, int), "unknown state")]
)
def test_an_observation_must_fit_its_space(observation, message):
    class Misfit(Base):
        P = [[coin(1)] * 2] if np.ndim(observation) else None

        def reset(self, *, seed=None, options=None):
            return observation, {}

    with refused(message):
        table(gym(paying(lambda _: 1, Misfit)()), "mc", episodes=1)


class FourValues(Base):
    def step(self, action):
        return 0, 1.0, True, {}


class NoSeed(FourValues):
    def reset(self):
        return 0


class NoInfo(Base):
    def reset(self, *, seed=None, options=None):
        return 1, 0


@pytest.mark.parametrize(
    "env", [FourValues(), NoSeed(), NoInfo(), gymnasium.wrappers.TimeLimit(FourValues(), 5)]
)
def test_the_old_api_is_named(env):
    with refused("the old Gym API"):
        gym(env)


def test_a_wrapper_may_translate_the_old_api():
    class Translates(gymnasium.Wrapper):
        def step(self, action):
            *step, info = self.env.step(action)
            return *step, False, info

    assert table(gym(Translates(FourValues())), "mc", episodes=1)[0] == 1


@pytest.mark.parametrize("learner", ["mc", "q-learning"])
def test_a_space_may_fill_its_small_type(learner):
    class Small(gymnasium.Env):
        observation_space = spaces.Discrete(128, start=128, dtype=np.uint8)
        action_space = spaces.Discrete(2, start=126, dtype=np.int8)

        def reset(self, *, seed=None, options=None):
            return np.uint8(255), {}

        def step(self, action):
            return np.uint8(128), 3.0, True, False, {}

    values = rlsim.run(gym(Small()), learner, episodes=1).values.dropna(subset="value")
    assert values[["state", "value"]].to_numpy().tolist() == [[255, 3]]
