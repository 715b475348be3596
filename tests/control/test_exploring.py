"""`temperature` and `epsilon_decay`: how often each action is taken, and what is expected of it."""

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rlsim
from rlsim import learner
from tests.control.examples import BUILT_IN, listed, q_of, steps_of
from tests.helpers import close, identical, random_mdp, refused

Q, PAYS = np.array([0.5, 1.5, -0.25]), [1, 10, 100]
"""Episodes have two steps, so the digits of a return count the actions."""


@rlsim.compiled
class Counter(rlsim.Environment):
    def __init__(self, rng):
        self.rng = rng

    def reset(self):
        return np.array([self.rng.random()])

    def step(self, action):
        return self.reset(), float(PAYS[action]), False, False


class Counters(rlsim.Source):
    def control_problem(self, gamma):
        box = rlsim.Box([0.0], [1.0])
        return rlsim.Problem(
            environment=Counter, states=box, actions=list("abc"), gamma=gamma, time_limit=2
        )


def one_state():
    return listed(*(("s", a, "s", pay) for a, pay in zip("abc", PAYS, strict=True)), time_limit=2)


def played(kind, exploring, **keywords):
    """By a controller that has the values Q, and learns nothing."""
    name, _, where = kind.partition(" ")
    first = {"initial": pd.DataFrame({"state": "s", "action": list("abc"), "value": Q})}
    if name.startswith("linear"):
        first = {"features": rlsim.features("groups", count=1) if where else [[1.0]]}
        first["initial_weights"] = Q[:, None]
    source, probes = (Counters, {"probes": [0.5]}) if where else (one_state(), {})
    keywords = {"episodes": 4, "every": 1, "gamma": 1.0, "workers": 1, **probes, **keywords}
    return rlsim.run(source, learner(name, alpha=0.0, **first, **exploring), **keywords)


def assert_taken_with(chances, result):
    """`chances` is shaped [episode, action]."""
    returns = result.metrics.pivot(index="run", columns="episode", values="episode_return")
    counts = (returns.to_numpy(int)[:, :, None] // PAYS % 10).sum(axis=0)
    for taken, expected in zip(counts, chances, strict=True):
        assert not taken[expected == 0].any()
        for count, chance in zip(taken, expected, strict=True):
            assert stats.binomtest(count, 2 * len(returns), chance).pvalue > 1e-4


def greedy_but_for(epsilon, values):
    return epsilon / len(values) + (1 - epsilon) * (np.arange(len(values)) == values.argmax())


LINEAR = ["linear-q-learning", "linear-sarsa"]
KINDS = ["q-learning", *LINEAR, *(f"{name} continuous" for name in LINEAR)]
KINDS += [name for name in BUILT_IN if name != "q-learning"]


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("compiled", "runs"), [(False, 150), (True, 3000)])
def test_a_temperature_gives_the_softmax(kind, compiled, runs):
    result = played(kind, {"temperature": 0.7}, runs=runs, compiled=compiled)
    assert_taken_with([special.softmax(Q / 0.7)] * 4, result)


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("compiled", "runs"), [(False, 150), (True, 3000)])
def test_epsilon_falls_with_each_episode_and_starts_afresh_in_each_run(kind, compiled, runs):
    result = played(kind, {"epsilon": 0.9, "epsilon_decay": 0.5}, runs=runs, compiled=compiled)
    assert_taken_with([greedy_but_for(0.9 * 0.5**k, Q) for k in range(4)], result)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:5])
@pytest.mark.parametrize("exploring", [{"temperature": 0.7}, {"epsilon": 1, "epsilon_decay": 0.6}])
def test_compiled_runs_explore_as_python_does(exploring, kind):
    identical(*(played(kind, exploring, runs=30, compiled=each) for each in (True, False)))


@pytest.mark.parametrize(
    ("exploring", "chances"),
    [
        ({"temperature": 1e-6}, [[0, 1, 0]] * 4),
        ({"temperature": 1e9}, [[1 / 3] * 3] * 4),
        ({"epsilon": 1.0, "epsilon_decay": 0.0}, [[1 / 3] * 3, *[[0, 1, 0]] * 3]),
        ({"epsilon": 1.0, "epsilon_decay": 1.0}, [[1 / 3] * 3] * 4),
    ],
)
def test_the_extremes(exploring, chances):
    assert_taken_with(np.array(chances), played("sarsa", exploring, runs=50, compiled=False))


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("temperature", [0.5, 1e9])
def test_a_softmax_leaves_out_the_actions_that_a_state_lacks(temperature, compiled):
    source = listed(("s", "a", "t", 0), ("t", "b", "end", 1), ("t", "c", "end", 3), start="s")
    spec = learner("expected-sarsa", alpha=1.0, temperature=temperature)
    result = rlsim.run(source, spec, episodes=200, gamma=1, compiled=compiled)
    paid = np.array([1.0, 3.0])
    assert result.metrics["episode_return"].isin(paid).all()
    q = q_of(result)
    close(q.loc["s", "a"], special.softmax(q.loc["t", ["b", "c"]] / temperature) @ q.loc["t"][1:])


POLICIES = {
    "softmax": ({"temperature": 0.7}, lambda values, episode: special.softmax(values / 0.7)),
    "decay": (
        {"epsilon": 0.9, "epsilon_decay": 0.97},
        lambda values, episode: greedy_but_for(0.9 * 0.97**episode, values),
    ),
}


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("exploring", "policy"), POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize("name", ["expected-sarsa", "mc-control"])
def test_targets_expect_the_policy_that_explores(name, exploring, policy, compiled):
    spec = learner(name, alpha=0.3, **exploring)
    keywords = {"episodes": 60, "runs": 2, "gamma": 0.9, "compiled": compiled}
    result = rlsim.run(random_mdp(3, time_limit=3), spec, recorders="stream", **keywords)
    for run in range(2):
        q, episode, waiting = np.zeros((5, 2)), 0, []
        for t in (t for t in steps_of(result) if t.run == run):
            waiting.append(t)
            has_ended = t.terminated or t.truncated
            if has_ended or name == "expected-sarsa":
                following, targets = policy(q[t.next_state], episode) @ q[t.next_state], {}
                for each in reversed(waiting):  # so a pair's first visit has the last word
                    targets[each.state, each.action] = following = each.reward + 0.9 * following
                for pair, target in targets.items():
                    q[pair] += 0.3 * (target - q[pair])
                waiting = []
            episode += has_ended
        close(q_of(result, run), q[:4])


@attrs.define
class OwnTemperature(rlsim.Controller):
    temperature: float = 100.0
    alpha: float = 0.0


def test_a_field_of_the_same_name_is_left_to_its_class():
    first = pd.DataFrame({"state": "s", "action": list("abc"), "value": Q})
    spec = learner(OwnTemperature, epsilon=0, initial=first)
    result = rlsim.run(one_state(), spec, episodes=20, gamma=1)
    assert (result.metrics["episode_return"] == 20).all()


@pytest.mark.parametrize(
    ("exploring", "message"),
    [
        ({"temperature": 1.0, "epsilon": 0.2}, "temperature replaces ε-greedy"),
        ({"temperature": 1.0, "epsilon_decay": 0.9}, "temperature replaces ε-greedy"),
        *(({"temperature": each}, "temperature") for each in (0, -1.0, np.nan, np.inf)),
        *(({"epsilon_decay": each}, "epsilon_decay") for each in (-0.1, 1.1, np.nan)),
    ],
)
@pytest.mark.parametrize("kind", ["sarsa", "linear-sarsa continuous"])
def test_bad_settings_are_refused(kind, exploring, message):
    with refused(message):
        played(kind, exploring, compiled=False)
