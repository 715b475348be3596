"""The linear controllers against their equations, on continuous states and on sparse features."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rlsim
from rlsim import learner
from tests.continuous.worlds import PROBES, WORLDS, Drift, Steps, steps_in, weights_in
from tests.control.examples import BUILT_IN
from tests.helpers import PACES, close, refused

ALPHA, GAMMA = 0.03, 0.9
RULES = {
    "q-learning": {"name": "linear-q-learning"},
    "sarsa": {"name": "linear-sarsa"},
    **{
        trace: {"name": "linear-sarsa", "lam": 0.8, "trace": trace}
        for trace in ("replacing", "accumulating", "true-online")
    },
}
CASES = [
    (rule, kind)
    for rule in RULES
    for kind in WORLDS
    if rule != "replacing" or WORLDS[kind].is_binary
]

both_ways = pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])


def first_weights(world):
    """No two actions tie."""
    return np.random.default_rng(2).normal(size=(2, world.matrix.shape[1]))


def controller(rule, world, **changes):
    given = {"features": world.features, "initial_weights": first_weights(world), "alpha": ALPHA}
    given |= RULES[rule] | changes
    return learner(given.pop("name"), **given)


def by_the_equations(rule, world, steps, gamma=GAMMA, is_default=False):
    """The final weights, and the greedy action at each moment of choice.

    After a cut, the next action is taken to be the greedy one.
    """
    w, lam = first_weights(world).ravel(), RULES[rule].get("lam", 0.0)
    z, g_, q_, greedy, is_first = 0 * w, 0.0, 0.0, [], True

    longest, trace = 0.0, (1 / max(1 - gamma * lam, 0.01)) ** 0.5

    def pairs(state):
        return np.kron(np.eye(2), world.encode(state))

    for i, s in enumerate(steps):
        if is_first or rule == "q-learning":
            greedy.append((pairs(s.state) @ w).argmax())
        is_first, g = s.terminated or s.cut, 0.0 if s.terminated else gamma
        next_action = (pairs(s.after) @ w).argmax()
        if not (is_first or rule == "q-learning"):  # it is chosen before the weights change
            greedy.append(next_action)
            next_action = steps[i + 1].action
        x = pairs(s.state)[s.action]
        q, ahead = w @ x, w @ pairs(s.after)[next_action]
        longest = max(longest, x @ x)
        alpha = 0.5 / (longest * trace * np.sqrt(1 + (i + 1) / 20_000)) if is_default else ALPHA
        if rule == "true-online":  # the trace includes α, so that α may vary
            z = g_ * lam * z + alpha * (1 - g_ * lam * z @ x) * x
            w = w + (s.reward + g * ahead - q_) * z - alpha * (q - q_) * x
        else:
            z = np.maximum(g_ * lam * z, x) if rule == "replacing" else g_ * lam * z + x
            w = w + alpha * (s.reward + g * ahead - q) * z
        g_, q_ = 0.0 if is_first else g, ahead
    return w, greedy


@both_ways
@pytest.mark.parametrize(("rule", "kind"), CASES)
def test_each_rule_is_its_equation_as_it_explores(rule, kind, compiled):
    world = WORLDS[kind]
    result = world.run(
        controller(rule, world, epsilon=0.4), episodes=40, every=7, compiled=compiled
    )
    steps = steps_in(result.tables["steps"])
    w, greedy = by_the_equations(rule, world, steps)
    close(weights_in(result)[0], w)
    close(result.values["value"], (world.matrix @ w.reshape(2, -1).T).ravel())
    strays = np.not_equal([s.action for s in steps], greedy)
    assert abs(strays.mean() - 0.2) < 4 * np.sqrt(0.2 * 0.8 / len(steps))


@both_ways
@pytest.mark.parametrize(("rule", "kind"), CASES)
def test_each_rule_is_its_equation_across_cuts(rule, kind, compiled):
    world = WORLDS[kind]
    result = world.run(controller(rule, world, epsilon=0.0), 8, steps=300, compiled=compiled)
    steps = steps_in(result.tables["steps"])
    assert sum(s.cut for s in steps) > 8 < sum(s.terminated for s in steps)
    w, greedy = by_the_equations(rule, world, steps)
    close(weights_in(result)[0], w)
    assert [s.action for s in steps] == greedy


@both_ways
@pytest.mark.parametrize(("rule", "kind"), [each for each in CASES if "finite" not in each[1]])
def test_the_default_steps_are_the_manuals(rule, kind, compiled):
    world = WORLDS[kind]
    result = world.run(controller(rule, world, alpha=None), episodes=15, compiled=compiled)
    w, _ = by_the_equations(rule, world, steps_in(result.tables["steps"]), is_default=True)
    close(weights_in(result)[0], w)


@both_ways
@pytest.mark.parametrize("rule", ["replacing", "accumulating", "true-online"])
@pytest.mark.parametrize("gamma", [0.0, 0.2, 1.0])
def test_a_trace_is_right_through_a_long_episode(gamma, rule, compiled):
    world = WORLDS["tiles"]
    keywords = {"gamma": gamma, "probes": PROBES, "recorders": Steps, "compiled": compiled}
    result = rlsim.run(
        Drift(ending=0.0), controller(rule, world, epsilon=0.0), steps=600, **keywords
    )
    w, _ = by_the_equations(rule, world, steps_in(result.tables["steps"]), gamma)
    close(weights_in(result)[0], w)


@pytest.mark.parametrize("kind", WORLDS)
def test_the_default_trace_is_replacing_only_for_binary_features(kind):
    world = WORLDS[kind]
    rule = "replacing" if world.is_binary else "true-online"
    result = world.run(controller(rule, world, trace=None), episodes=5, compiled=False)
    w, _ = by_the_equations(rule, world, steps_in(result.tables["steps"]))
    close(weights_in(result)[0], w)
    if not world.is_binary:
        with refused("a replacing trace needs features that are 0 or 1"):
            world.run(controller("replacing", world), episodes=5, compiled=False)


@both_ways
@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        *(("q-learning", "fourier"), ("sarsa", "tiles"), ("replacing", "tiles")),
        *(("replacing", "finite-binary"), ("true-online", "finite-sparse")),
    ],
)
def test_weights_depend_on_nothing_but_the_seed(rule, kind, compiled):
    world = WORLDS[kind]
    alone = controller(rule, world)

    def weights(learners, **changes):
        keywords = {"steps": 120, "every": 120, "runs": 3, "recorders": (), "compiled": compiled}
        table = world.run(learners, 8, **keywords | changes).tables["weights"]
        return table["weight"].to_numpy().reshape(3, -1, first_weights(world).size)

    expected = weights(alone)
    for changes in [{"every": 1}, {"every": 7}, *({"recorders": each} for each in PACES[1:])]:
        assert_array_equal(weights(alone, **changes), expected)
    for probes in [3, None] if world.is_continuous else []:
        assert_array_equal(weights(alone, probes=probes), expected)
    other = controller("q-learning", world, alpha=0.01)
    assert_array_equal(weights([other, alone])[:, 1:], expected)
    swept = controller(rule, world, alpha=[0.01, ALPHA, 0.02])
    assert_array_equal(weights(swept)[:, 1:2], expected)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_table_is_refused(name):
    with refused("it keeps a table, and this source's states are continuous.*linear-sarsa"):
        rlsim.run("mountain-car", name, steps=5)
