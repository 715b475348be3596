"""Gymnasium's environments as sources whose states are continuous."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import rlsim
from tests.helpers import close, identical, refused

POLE_TILES = rlsim.features(
    "tiles", tilings=8, count=4, low=[-2.4, -3, -0.21, -3.5], high=[2.4, 3, 0.21, 3.5]
)
LINE = spaces.Box(0, 100, (1,))


def gym(given, **parameters):
    return rlsim.source("gym", **{"id" if isinstance(given, str) else "env": given}, **parameters)


class Zero(rlsim.Learner):
    uses_rho = True

    def predict(self, observations):
        return np.zeros(len(observations))


def watch(source, **keywords):
    """The result, and each step of the runs, with vectors in place of its states."""
    seen = []

    class Watcher(Zero):
        @rlsim.hookimpl
        def on_transition(self, transition):
            t, vectors = transition, self.observations
            seen.append(t._replace(state=vectors[t.state], next_state=vectors[t.next_state]))

    result = rlsim.run(source, Watcher, **{"probes": 3, **keywords})
    return result, seen[-int(result.metrics.groupby("run")["step"].max().sum()) :]


def box_of(source):
    return source.control_problem(1.0).states.box


class Counter(gymnasium.Env):
    """It shows its age, and pays that too. `show` makes the observation."""

    def __init__(self, length=3, space=LINE, show=None, actions=None):
        self.length, self.show = length, show
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.place = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = self.place[:] = 0
        return self.observation(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        self.age += 1
        self.place += 1
        return self.observation(), self.pay(action), self.age == self.length, False, self.info()

    def observation(self):
        return self.show(self.age) if self.show else self.place

    def pay(self, action):
        return self.age

    def info(self):
        return {}


class Paying(Counter):
    def pay(self, action):
        return np.sum(action)


def test_the_box_comes_from_the_space():
    box, space = box_of(gym("CartPole-v1")), gymnasium.make("CartPole-v1").observation_space
    assert box.names == ("obs_0", "obs_1", "obs_2", "obs_3")
    assert box.high.tolist() == [space.high[0], np.inf, space.high[2], np.inf]
    largest = np.finfo(np.float32).max
    wide = spaces.Box(np.float32([-largest, -3.4e38, -1e30]), np.float32([1, largest, 1e30]))
    box = box_of(gym(Counter(space=wide)))
    assert np.isinf([box.low, box.high]).tolist() == [[True, True, False], [False, True, False]]
    whole = box_of(gym(Counter(space=spaces.Box(0, np.inf, (1,), int))))
    assert (whole.low[0], whole.high[0]) == (0, np.inf)


def test_unbounded_parts_need_low_and_high():
    learner = rlsim.learner("linear-td", features="tiles")
    with refused("obs_1 has no bounds; give the features low and high"):
        rlsim.run(gym("CartPole-v1"), learner, steps=1, probes=1)


GRID = spaces.Box(np.float32([[0, 1], [2, 3]]), 99)
MIXED = spaces.Dict(
    b=spaces.Tuple([spaces.Discrete(5, start=1), GRID]), a=spaces.MultiBinary(2), c=LINE
)


def grid(age):
    return np.float32([[0, 1], [2, 3]]) + age


def mixed(age):
    return {"a": np.int8([age > 0, 0]), "c": np.float32([age]), "b": (age + 1, grid(age))}


@pytest.mark.parametrize(
    ("space", "show", "low", "last"),
    [
        (LINE, None, [0], [3]),
        (spaces.Box(0, 9, ()), np.float32, [0], [3]),
        (GRID, grid, [0, 1, 2, 3], [3, 4, 5, 6]),
        (spaces.Tuple([GRID, LINE]), lambda n: (grid(n), [n]), [0, 1, 2, 3, 0], [3, 4, 5, 6, 3]),
        (MIXED, mixed, [1, 0, 1, 2, 3, 0, 0, 0], [4, 3, 4, 5, 6, 1, 0, 3]),
    ],
)
def test_observations_are_flattened_and_policies_get_them_whole(space, show, low, last):
    def policy(observation):
        assert repr(observation) == repr(env.observation())
        return env.age % 2

    env = Counter(space=space, show=show)
    _, steps = watch(gym(env), episodes=1, policy=policy)
    assert box_of(gym(env)).low.tolist() == low
    assert [t.action for t in steps] == [0, 1, 0]
    assert steps[0].state.tolist() == low  # though the environment may have changed it in place
    assert steps[-1].next_state.tolist() == last
    assert not hasattr(env, "age")


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(a=LINE, b=spaces.Text(3)), "cannot read; give observe"),
        (spaces.Sequence(LINE), "cannot read; give observe"),
        (spaces.Box(0, 255, (84, 84), np.uint8), "7,056 numbers.*observe"),
    ],
)
def test_spaces_that_need_observe(space, message):
    with refused(message):
        gym(Counter(space=space))


@pytest.mark.parametrize(
    ("space", "show", "message"),
    [
        (LINE, lambda n: np.float32([np.nan if n == 2 else 0]), "holds NaN"),
        (LINE, lambda n: np.zeros(1 + (n == 2)), "flat array of 1"),
        (GRID, lambda n: np.zeros((1, 4) if n == 2 else (2, 2)), "form of Box"),
        (MIXED, lambda n: {} if n == 2 else mixed(n), "form of Dict"),
    ],
)
@pytest.mark.parametrize("learner", ["linear-td", "linear-sarsa"])
def test_a_bad_observation_names_the_step_and_the_environment(space, show, message, learner):
    source = gym(Counter(space=space, show=show))
    learner = rlsim.learner(learner, features=lambda _: [1.0])
    with refused(f"step 2 of Counter: .*{message}"):
        rlsim.run(source, learner, episodes=1, probes=[box_of(source).low], compiled=False)


def test_a_registered_environment_is_called_by_its_id():
    with refused("step 0 of CartPole-v1: the observation holds NaN"):
        rlsim.run(gym("CartPole-v1", observe=lambda o: o * np.nan), Zero, steps=1)


def test_observe_may_give_an_array():
    source = gym(Counter(space=MIXED, show=mixed), observe=lambda o: 2 * o["b"][1])
    _, steps = watch(source, episodes=1, policy=lambda o: int(o["c"][0] == 1))
    assert [t.state[3] for t in steps] == [6, 8, 10]
    assert [t.action for t in steps] == [0, 1, 0]
    assert not box_of(source).is_bounded


def test_a_tuple_of_floats_is_still_a_label():
    source = gym(Counter(), observe=lambda o: (float(o[0]) / 2,))
    linear = rlsim.learner("linear-td", features=lambda label: [label[0]])
    for learner in ("mc", linear, "q-learning"):
        values = rlsim.run(source, learner, episodes=1, compiled=False).values
        assert set(values["state"]) == {(0.0,), (0.5,), (1.0,)}


def test_an_observe_that_remembers_sees_only_the_run():
    calls = itertools.count()
    source = gym("CartPole-v1", observe=lambda _: next(calls))
    assert rlsim.run(source, "td0", steps=2).values["state"].tolist() == [0, 1, 2]


def test_actions_that_start_above_zero_and_a_behaviour():
    source = gym(Paying(actions=spaces.Discrete(2, start=1)))
    _, steps = watch(source, steps=400, policy=lambda _: 1, behaviour=lambda _: {2: 0.75, 1: 0.25})
    assert {(t.action, t.reward, t.rho) for t in steps} == {(0, 1, 4), (1, 2, 0)}
    assert np.mean([t.action for t in steps]) == pytest.approx(0.75, abs=0.08)
    _, steps = watch(source, steps=50, policy=lambda _: [0.25, 0.75], behaviour="uniform")
    assert {(t.reward, t.rho) for t in steps} == {(1, 0.5), (2, 1.5)}
    _, steps = watch(source, steps=50, behaviour=lambda _: np.array([0.2, 0.8]))
    assert {(t.reward, t.rho) for t in steps} == {(1, 2.5), (2, 0.625)}


class Masked(Paying):
    """After the first step, only the action of the age's parity is allowed."""

    def step(self, action):
        assert not self.age or action == self.age % 2
        return super().step(action)

    def info(self):
        return {"action_mask": np.arange(2) == self.age % 2} if self.age else {}


def test_masks_hold_for_policies_and_controllers():
    _, steps = watch(gym(Masked(5)), episodes=1)
    assert [t.action for t in steps[1:]] == [1, 0, 1, 0]
    learner = rlsim.learner("linear-sarsa", features=lambda _: [1.0], epsilon=1)
    rlsim.run(gym(Masked(5)), learner, episodes=20, probes=1, compiled=False)
    with pytest.raises(AssertionError):
        watch(gym(Masked(5), masks=False), episodes=20)


def test_continuous_actions_come_from_the_policy_or_the_space():
    source = gym(Paying(actions=spaces.Box(0, 9, (2,))))
    _, steps = watch(source, episodes=1, policy=lambda o: np.float32([o[0], 1]))
    assert [t.reward for t in steps] == [1, 2, 3]
    paid = [[t.reward for t in watch(source, episodes=1, runs=2)[1]] for _ in range(2)]
    assert paid[0] == paid[1]
    assert len(set(paid[0])) == 6
    with refused("behaviour needs discrete actions"):
        watch(source, episodes=1, behaviour="uniform")
    with refused("needs a Discrete space"):
        rlsim.run(source, "linear-sarsa", episodes=1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("optimal", 'must be "uniform", or a function'),
        (np.eye(2), 'must be "uniform", or a function'),
        (lambda _: 2, "action"),
        (lambda _: [0.5, np.nan], "2 probabilities that sum to 1"),
        (lambda _: [1.5, -0.5], "2 probabilities that sum to 1"),
        (lambda _: np.ones((2, 2)) / 4, "2 probabilities that sum to 1"),
    ],
)
def test_bad_policies(policy, message):
    with refused(message):
        rlsim.run(gym(Counter()), Zero, episodes=1, policy=policy)


def test_a_policy_cannot_be_asked_about_another_vector():
    problem = gym(Counter()).problem(rlsim.Task(gamma=1, policy=lambda _: 0))
    with refused("only while its environment steps"):
        problem.policy(np.zeros(1))


def lean(observation):
    return int(observation[2] > 0)


def swing(observation):
    return np.float32([np.clip(observation[2], -1, 1)])


def own_return(id, state, policy, gamma, observe=np.float32):
    """From Gymnasium's bare dynamics, with no time limit."""
    env = gymnasium.make(id).unwrapped
    env.reset(seed=0)
    env.state, observation, total = np.array(state), observe(state), 0.0
    for k in range(400):
        observation, reward, terminated, _, _ = env.step(policy(observation))
        total += gamma**k * reward
        if terminated:
            break
    return total


@pytest.mark.filterwarnings("error")  # CartPole warns of any step after the end
@pytest.mark.parametrize(
    "source",
    [
        gym("CartPole-v1"),
        gym("CartPole-v1", time_limit=10),
        gym(wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1", 12)), time_limit=10),
    ],
)
def test_return_rmse_is_against_whole_returns(source):
    learner = rlsim.learner("linear-td", features=lambda o: [1, abs(o[2])], alpha=0.05)
    keywords = {"steps": 300, "every": 300, "gamma": 0.95, "probes": 30, "compiled": False}
    result = rlsim.run(source, learner, policy=lean, **keywords)
    probes = result.values.filter(like="obs_").to_numpy()
    returns = [own_return("CartPole-v1", probe, lean, 0.95) for probe in probes]
    close(result.values["return"], returns)
    close(result.metrics["return_rmse"], np.sqrt(np.mean((result.values["value"] - returns) ** 2)))
    assert "true_value" not in result.values


def test_the_pendulum_has_returns_past_its_limit():
    source = gym("Pendulum-v1", time_limit=5)
    result, steps = watch(source, episodes=2, gamma=0.7, policy=swing)
    assert [t.truncated for t in steps] == ([False] * 4 + [True]) * 2
    for x, y, speed, found in result.values[["obs_0", "obs_1", "obs_2", "return"]].to_numpy():
        state, seen = [np.arctan2(y, x), speed], [x, y, speed]
        expected = own_return("Pendulum-v1", state, swing, 0.7, lambda _, seen=seen: seen)
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("observe", [None, lambda seen: bool(seen[0] > 0)])
def test_a_torque_that_rlsim_never_sees_is_not_recorded(observe):
    source = gym("Pendulum-v1", time_limit=5, observe=observe)
    learner = rlsim.learner("linear-td", features=lambda _: [1.0])
    result = rlsim.run(source, learner, episodes=1, gamma=0.5, policy=swing, recorders="stream")
    steps = result.tables["stream"]
    assert len(steps) == 5
    assert "action" not in steps
    with pytest.raises(rlsim.InputError, match="action-share"):
        rlsim.run(source, learner, episodes=1, gamma=0.5, recorders="action-share")
    if observe:
        with pytest.raises(rlsim.InputError, match="action"):
            rlsim.estimate(steps, gamma=0.5, policy="uniform")


def limited(env=None):
    return wrappers.TimeLimit(env or Counter(6), 3)


def test_an_unknown_step_needs_a_promise_to_go_past_the_limit():
    result, _ = watch(gym(limited()), episodes=1, gamma=1)
    assert "return" not in result.values
    assert "return_rmse" not in result.metrics
    result, steps = watch(gym(limited(), regular_cuts=True), episodes=2, gamma=1, probes=30)
    assert [t.truncated for t in steps] == [False, False, True] * 2
    assert set(zip(result.values["obs_0"], result.values["return"], strict=True)) == {
        (0, 21),
        (1, 20),
        (2, 18),
    }


class OwnClock(Counter):
    def step(self, action):
        *outcome, _, info = super().step(action)
        return *outcome, self.age == 5, info


class ResetsAtOnce(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, info = self.env.reset()
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (wrappers.Autoreset(limited()), "starts a new episode"),
        (ResetsAtOnce(limited()), "starts a new episode"),
        (wrappers.TimeAwareObservation(limited()), "part of the state"),
        (limited(OwnClock(6)), "itself truncates at step 5"),
    ],
)
def test_no_return_is_made_up_past_the_limit(env, message):
    assert "return" not in rlsim.run(gym(env), Zero, episodes=1, probes=3).values
    with refused(f"past the time limit, but .*{message}"):
        rlsim.run(gym(env, regular_cuts=True), Zero, episodes=1, probes=3)


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, wrappers.NormalizeObservation])
def test_a_normaliser_must_have_settled_for_prediction(wrapper):
    env = wrapper(Counter())
    with refused(f"{wrapper.__name__} changes its scale"):
        rlsim.run(gym(env), Zero, episodes=1)
    controller = rlsim.learner("linear-sarsa", features=lambda _: [1.0])
    rlsim.run(gym(env), controller, episodes=1, probes=1, compiled=False)
    env.update_running_mean = False  # with the scale that it starts with, which is 1
    values = rlsim.run(gym(env), Zero, episodes=1, gamma=1, probes=30).values
    assert set(values["return"].round(5)) == {6, 5, 3}


@pytest.mark.parametrize("seed", range(3))
def test_the_built_in_car_moves_as_gymnasiums(seed):
    """The one difference is that it stops on the goal, and Gymnasium's passes that."""
    rng, theirs = np.random.default_rng(seed), gymnasium.make("MountainCar-v0").unwrapped
    ours = rlsim.source("mountain-car").control_problem(1).environment(rng)
    theirs.reset(seed=seed)
    ours.reset()
    ours.start_at(seen := np.array(theirs.state))
    terminated = has_hit_the_wall = False
    while not terminated:
        pumping = 2 * int(seen[1] >= 0) if has_hit_the_wall or seen[0] < 0 else 0
        action = int(rng.integers(3)) if rng.random() < 0.1 else pumping
        seen, reward, terminated, _ = ours.step(action)
        assert theirs.step(action)[1:3] == (reward, terminated)
        close(seen, [min(theirs.state[0], 0.5), theirs.state[1]])
        has_hit_the_wall |= seen.tolist() == [-1.2, 0]
    assert has_hit_the_wall


@pytest.mark.slow
def test_sarsa_learns_to_balance_the_pole():
    """A random policy lasts about 22 steps."""
    learner = rlsim.learner("linear-sarsa", features=POLE_TILES, alpha=0.03, lam=0.8)
    plain_sum = rlsim.recorder("episodes", discounted=False)
    result = rlsim.run(
        gym("CartPole-v1"), learner, episodes=300, every=50, runs=3, recorders=plain_sum
    )
    curve = result.metrics.groupby("episode")["episode_return"].mean()
    assert curve.iloc[-1] > max(100, 1.5 * curve.iloc[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear-td", "linear-sarsa"])
def test_workers_and_saved_runs_give_the_same(name):
    env = gymnasium.make("CartPole-v1")

    def policy(_):
        return [0.2, 0.8] if env.unwrapped.state[2] > 0 else [0.8, 0.2]

    def play(**keywords):
        policies = {"policy": policy, "behaviour": "uniform"} if name == "linear-td" else {}
        learner = rlsim.learner(name, features=POLE_TILES, alpha=0.01)
        return rlsim.run(gym(env), learner, steps=200, probes=5, **policies, **keywords)

    whole = play(runs=4, workers=1)
    assert whole.values.groupby("run")["value"].sum().nunique() == 4
    identical(whole, play(runs=4, workers=2))
    play(runs=2, out="saved")
    identical(whole, play(runs=4, out="saved"))


@pytest.mark.parametrize("source", ["mountain-car", gym("CartPole-v1")])
@pytest.mark.parametrize("learner", ["linear-td", "linear-sarsa"])
def test_continuous_states_cannot_be_aliased(source, learner):
    with refused("continuous states cannot be aliased"):
        rlsim.run(rlsim.source("aliased", source=source, width=2), learner, steps=1)


def test_a_generator_cannot_give_arrays():
    source = rlsim.source("generator", function=lambda _: [(np.zeros(2), 1, None, True)])
    with refused("not arrays; .* rlsim.Environment"):
        rlsim.run(source, "linear-td", steps=1)
