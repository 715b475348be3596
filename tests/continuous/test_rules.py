"""Each linear predictor against its equations, on continuous states and on sparse features."""

import math

import attrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rlsim
from rlsim import learner
from rlsim.core import memory
from tests.continuous import literal
from tests.continuous.worlds import (
    HIGH,
    LOW,
    PROBES,
    TILE_NAMES,
    WORLDS,
    Drift,
    Steps,
    steps_in,
    weights_in,
)
from tests.helpers import PACES, MyTD, close, refused

STEPPED = {"alpha": [0.02, None], "lam": [0.0, 0.7]}
SETTINGS = {
    "linear-td": STEPPED,
    "lstd": {"lam": [0.0, 0.7]},
    "linear-mc": {"alpha": [0.02, None]},
    "linear-true-online": STEPPED,
    "tdc": STEPPED | {"eta": [0.5, 2.0]},
    "tdrc": STEPPED | {"eta": 2.0, "beta": 0.3},
    "gtd2": STEPPED | {"eta": 0.5},
    "htd": STEPPED | {"eta": 2.0},
    "emphatic-td": STEPPED | {"beta": [None, 0.4]},
    "tree-backup": STEPPED,
    "v-trace": STEPPED | {"clip": [math.inf, 1.0]},
}
ON_POLICY_ONLY = ("linear-mc", "linear-true-online")
TILES, FOURIER = WORLDS["tiles"], WORLDS["fourier"]

both_ways = pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
in_each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
with_each_kind = pytest.mark.parametrize("world", [TILES, FOURIER], ids=["tiles", "fourier"])


def first_weights(world):
    return np.random.default_rng(2).normal(size=world.matrix.shape[1])


def sweep_of(name, world, **changes):
    given = SETTINGS[name] | changes
    return learner(name, features=world.features, initial_weights=first_weights(world), **given)


def expected_of(name, specs, world, steps):
    own = [{key: spec.parameters[key] for key in SETTINGS[name]} for spec in specs]
    return np.array([literal.learned(name, world, steps, first_weights(world), **x) for x in own])


def seen_in(result, world, **keywords):
    return literal.seen(world, steps_in(result.tables["steps"]), **keywords)


@both_ways
@in_each_world
@pytest.mark.parametrize("name", SETTINGS)
def test_each_rule_is_its_equation(name, world, compiled):
    specs = sweep_of(name, world)
    for off_policy in [False] if name in ON_POLICY_ONLY else [False, True]:
        policies = world.policies if off_policy else {"policy": world.policies["policy"]}
        result = world.run(specs, 8, steps=300, every=70, compiled=compiled, **policies)
        steps = seen_in(result, world, off_policy=off_policy)
        assert sum(s.cut for s in steps) > 8 < sum(not s.g for s in steps)
        expected = expected_of(name, specs, world, steps)
        close(weights_in(result, len(specs)), expected)
        close(result.values["value"], (expected @ world.matrix.T).ravel())


def test_tiles_are_named_by_tiling_and_place():
    result = TILES.run(learner("linear-td", features=TILES.features), steps=1, compiled=False)
    assert result.tables["weights"]["feature"].tolist() == TILE_NAMES


@both_ways
@pytest.mark.parametrize("off_policy", [False, True])
def test_a_trace_is_right_through_a_long_episode(off_policy, compiled):
    specs = sweep_of("linear-td", TILES, alpha=[0.002, None], lam=[0.1, 0.9, 1.0])
    policies = TILES.policies if off_policy else {"policy": TILES.policies["policy"]}
    keywords = {"gamma": 0.9, "probes": PROBES, "recorders": Steps, "compiled": compiled}
    result = rlsim.run(Drift(ending=0.0), specs, steps=1000, every=1000, **keywords, **policies)
    steps = seen_in(result, TILES, off_policy=off_policy)
    close(weights_in(result, len(specs)), expected_of("linear-td", specs, TILES, steps))


@both_ways
@pytest.mark.parametrize("kind", ["finite-binary", "finite-sparse"])
@pytest.mark.parametrize("name", ["linear-td", "tdc", "lstd"])
def test_sparse_features_answer_each_question(name, kind, compiled):
    world, gammas = WORLDS[kind], [0.9, 0.5, 0.0]
    specs, (policy, behaviour) = sweep_of(name, world), world.policies.values()
    keywords = {"steps": 200, "every": 200, "compiled": compiled, "policy": behaviour}
    questions = [rlsim.question(gamma=gamma, policy=policy) for gamma in gammas]
    questions.append(rlsim.question(gamma=0.8))
    result = world.run(specs, 8, questions=questions, gamma=None, **keywords)
    steps = steps_in(world.run("td0", 8, **keywords).tables["steps"])
    streams = [literal.seen(world, steps, gamma, off_policy=True) for gamma in gammas]
    streams.append(literal.seen(world, steps, 0.8))
    expected = [expected_of(name, specs, world, each) for each in streams]
    close(weights_in(result).ravel(), np.ravel(expected))


@pytest.mark.slow_after(4)
@both_ways
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("linear-td", kind) for kind in WORLDS),
        *(("lstd", "tiles"), ("lstd", "fourier"), ("linear-mc", "tiles"), ("tdc", "tiles")),
    ],
)
def test_weights_depend_on_nothing_but_the_steps(name, kind, compiled):
    world = WORLDS[kind]
    own = {key: np.ravel(given)[-1 if key == "lam" else 0] for key, given in SETTINGS[name].items()}
    alone = sweep_of(name, world, **own)

    def weights(learners, **changes):
        keywords = {"steps": 120, "every": 120, "runs": 2, "recorders": (), "compiled": compiled}
        table = world.run(learners, 8, **keywords | changes).tables["weights"]
        return table["weight"].to_numpy().reshape(2, -1, world.matrix.shape[1])

    expected = weights(alone)
    for changes in [{"every": 1}, {"every": 7}, *({"recorders": each} for each in PACES[1:])]:
        assert_array_equal(weights(alone, **changes), expected)
    for probes in [3, PROBES[:1]] if world.is_continuous else []:
        assert_array_equal(weights(alone, probes=probes), expected)
    other = learner("gtd2", features=world.features, alpha=0.02)
    assert_array_equal(weights([other, alone])[:, 1:], expected)
    key = "alpha" if "alpha" in own else "lam"
    swept = sweep_of(name, world, **own | {key: [0.01, own[key], 0.03]})
    assert_array_equal(weights(swept)[:, 1:2], expected)


@with_each_kind
@pytest.mark.parametrize("steps", [1, 2, 5])
def test_lstd_with_little_data_stays_nearest_its_first_weights(steps, world):
    specs = sweep_of("lstd", world)
    result = world.run(specs, steps=steps, compiled=False)
    close(weights_in(result, 2), expected_of("lstd", specs, world, seen_in(result, world)))


def values_by_lstd(features, **keywords):
    keywords = {"steps": 400, "every": 400, "compiled": False} | keywords
    return TILES.run(learner("lstd", features=features, lam=0.5), **keywords).values["value"]


@pytest.mark.parametrize(
    "features",
    [
        lambda s: [1, 20240100 + s[0], s[1]],
        lambda s: [1e-9, 1e9 * s[0], s[1]],
        lambda s: [1, 1e-20 * s[0], 1, s[1], 0],
        lambda s: [1e-15, s[0], s[1], 0.1 + 2 * s[0] - s[1] / 3],
    ],
)
def test_lstd_learns_the_same_from_any_features_that_span_the_same_values(features):
    close(values_by_lstd(features), values_by_lstd(lambda s: [1, *s]), 1e-6)


def test_lstd_does_not_square_the_condition_of_powers():
    def chebyshev(s):
        return np.polynomial.chebyshev.chebvander(2 * (s[0] - LOW[0]) / (HIGH - LOW)[0] - 1, 14)[0]

    powers = rlsim.features("polynomial", order=14, parts="x")
    close(values_by_lstd(powers), values_by_lstd(chebyshev), 1e-4)


@rlsim.compiled
class Strips(rlsim.Features):
    """Each of two sets of strips sums to 1, so one feature is spare."""

    n_features = 5

    def indices(self, observation):
        return np.array([int(observation[0] > 0.0), 2 + int(6.0 * (observation[1] - 10.0))])


@rlsim.compiled
class WholeStrips(rlsim.Features):
    def encode(self, observation):
        x = np.zeros(5)
        x[int(observation[0] > 0.0)] = x[2 + int(6.0 * (observation[1] - 10.0))] = 1.0
        return x


@pytest.mark.slow
@pytest.mark.parametrize("lam", [0.0, 0.7])
def test_lstd_does_not_take_the_rounding_of_many_steps_for_data(lam):
    learners = [learner("lstd", features=each, lam=lam) for each in (Strips, WholeStrips)]
    result = TILES.run(learners, steps=10**7, every=10**7, recorders=())
    sparse, whole = weights_in(result, 2)
    close(sparse, whole, 1e-7)
    close(sparse @ [1, 1, -1, -1, -1], 0, 1e-7)


def test_lstd_refuses_more_features_than_it_has_memory_for(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**9)
    many = learner("lstd", features=rlsim.features("tiles", count=50))
    with refused("mostly for lstd"):
        TILES.run(many, steps=1, compiled=False)
    with refused("lstd's sums over 20,808 features"):
        TILES.run(learner("ensemble", members=[many]), steps=1, compiled=False)


@both_ways
def test_monte_carlo_learns_as_it_goes_from_an_episode_that_never_ends(compiled):
    """0.5²⁰ is under a millionth, so whenever 40 steps are waiting, the oldest 20 are learned."""
    spec = sweep_of("linear-mc", TILES, alpha=0.02)
    keywords = {"gamma": 0.5, "probes": PROBES, "recorders": Steps, "compiled": compiled}
    result = rlsim.run(Drift(ending=0.0), spec, steps=210, **keywords)
    steps, w = seen_in(result, TILES, gamma=0.5), first_weights(TILES)
    for start in range(0, 200, 20):
        waiting = steps[start : start + 40]
        paid = np.array([*(s.r for s in waiting), w @ waiting[-1].after])
        for i, s in enumerate(waiting if start == 180 else waiting[:20]):
            w = w + 0.02 * (paid[i:] @ 0.5 ** np.arange(len(paid) - i) - w @ s.x) * s.x
    close(weights_in(result)[0], w)


@pytest.mark.slow
def test_monte_carlo_reaches_back_through_an_episode_longer_than_is_kept_at_first():
    spec, length = learner("linear-mc", features=Strips, alpha=0.1), 300_000
    keywords = {"gamma": 1, "probes": PROBES, "recorders": Steps}
    result = rlsim.run(Drift(length, ending=0.0), spec, episodes=1, **keywords)
    steps, w = steps_in(result.tables["steps"]), np.zeros(5)
    returns = np.cumsum([s.reward for s in reversed(steps)])[::-1]
    for step, following in zip(steps, returns, strict=True):
        on = Strips().indices(step.state)
        w[on] += 0.1 * (following - w[on].sum())
    close(weights_in(result)[0], w)


def td(world, **given):
    return learner("linear-td", features=world.features, **given)


def by_td(world, steps, **given):
    return literal.learned("linear-td", world, steps, np.zeros(world.matrix.shape[1]), **given)


@both_ways
@with_each_kind
def test_an_ensemble_is_the_mean_of_its_members(world, compiled):
    parent = learner("ensemble", members=[td(world, alpha=0.02, lam=0.7), td(world, alpha=0.05)])
    result = world.run(parent, 8, steps=200, compiled=compiled, **world.policies)
    steps = seen_in(result, world, off_policy=True)
    members = [by_td(world, steps, alpha=0.02, lam=0.7), by_td(world, steps, alpha=0.05)]
    close(result.values["value"], np.mean(members @ world.matrix.T, axis=0))
    close(result.values["spread"], np.std(members @ world.matrix.T, axis=0))


@both_ways
@with_each_kind
@pytest.mark.parametrize("inner", ["linear-td", "lstd"])
def test_a_replay_of_the_latest_step_repeats_it(inner, world, compiled):
    given = {"alpha": 0.02} if inner == "linear-td" else {}
    child = learner(inner, features=world.features, **given)
    parent = learner("experience-replay", inner=child, capacity=1, replays=2)
    result = world.run(parent, 8, steps=200, every=200, compiled=compiled, **world.policies)
    steps = [s for s in seen_in(result, world, off_policy=True) for _ in range(3)]
    expected = literal.learned(inner, world, steps, np.zeros(world.matrix.shape[1]), **given)
    close(result.values["value"], world.matrix @ expected)


@pytest.mark.slow
def test_a_replay_of_old_steps_is_the_same_compiled():
    parent = learner("experience-replay", inner=td(TILES, alpha=0.02), replays=2)
    both = [TILES.run(parent, 8, steps=2000, compiled=each) for each in (True, False)]
    close(*(each.values["value"] for each in both))


@attrs.define
class PredictingTD(rlsim.Learner):
    uses_rho = True

    @rlsim.hookimpl
    def on_run_start(self):
        self.w = np.zeros(len(TILE_NAMES))

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        x, y = (TILES.encode(self.observations[each]) for each in (t.state, t.next_state))
        self.w += 0.05 * t.rho * (t.reward + t.discount * self.w @ y - self.w @ x) * x

    def predict(self, observations):
        return [self.w @ TILES.encode(each) for each in observations]


@both_ways
@pytest.mark.parametrize("of_value", [td(TILES, alpha=0.05), PredictingTD], ids=["linear", "own"])
def test_the_variance_is_learned_from_squared_errors(of_value, compiled):
    of_variance = td(FOURIER, alpha=0.02)
    parent = learner("variance-td", value_learner=of_value, variance_learner=of_variance)
    result = TILES.run(parent, 8, steps=200, every=200, compiled=compiled, **TILES.policies)
    w, squared = np.zeros(len(TILE_NAMES)), []
    streams = (seen_in(result, world, off_policy=True) for world in (TILES, FOURIER))
    for s, other in zip(*streams, strict=True):
        delta = s.r + s.g * w @ s.after - w @ s.x
        squared.append(other._replace(r=delta**2, g=s.g**2))
        w += 0.05 * s.rho * delta * s.x
    close(result.values["value"], TILES.matrix @ w)
    close(result.values["variance"], FOURIER.matrix @ by_td(FOURIER, squared, alpha=0.02))


def test_the_variance_needs_a_learner_that_has_a_value_for_any_state():
    inner = learner("ensemble", members=["linear-td"])
    parent = learner("variance-td", value_learner=inner, variance_learner="linear-td")
    with refused("value_learner must be linear or have predict"):
        TILES.run(parent, steps=5, compiled=False)


TABULAR = [
    *("mc", "td0", "n-step", "td-lambda", "true-online", "lambda-return", "waiting-td"),
    *("batch-td", "dp", "retrace", MyTD),
]


@both_ways
@pytest.mark.parametrize("name", TABULAR)
def test_a_table_is_refused_alone_and_as_a_child(name, compiled):
    for each in (
        name,
        learner("ensemble", members=["linear-td", name]),
        learner("experience-replay", inner=name),
        learner("variance-td", value_learner=name, variance_learner="linear-td"),
    ):
        with refused("it keeps a table, and this source's states are continuous; use a linear"):
            TILES.run(each, steps=5, compiled=compiled)
