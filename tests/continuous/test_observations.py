"""Environments that give vectors, and the plugins that read them."""

import collections
import gc
import tracemalloc

import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close

BOTH = pytest.mark.parametrize("compiled", [False, True])
UNIT = {"low": 0, "high": 1}


@rlsim.compiled
class Line(rlsim.Environment):
    """Action 1 moves an eighth of the way to the end, and each step costs 1."""

    fails_at = -1

    def __init__(self, rng):
        self.steps = 0

    def reset(self):
        self.x = 0.0
        return np.array([self.x])

    def step(self, action):
        self.x, self.steps = self.x + action / 8, self.steps + 1
        if self.steps == self.fails_at:
            return self.spoilt(), -1.0, False, False
        return np.array([self.x]), -1.0, self.x == 1, False

    def spoilt(self):
        return np.array([np.nan])


@attrs.define
class Given(rlsim.Source):
    world: type = Line
    has_box: bool = True

    def control_problem(self, gamma):
        states = rlsim.Box([0], [1], ["x"]) if self.has_box else ()
        return rlsim.Problem(
            environment=self.world, gamma=gamma, actions=["wait", "go"], states=states
        )


def go(observation):
    return 1


def by_a_dict(observation):
    return {True: "go", False: "wait"}[bool(observation[0] < 2)]


def line(observation):
    return [1.0, observation[0]]


def run(learner, source=Given, **keywords):
    keywords = {"policy": go, "probes": [0, 0.5], "episodes": 400, "workers": 1} | keywords
    return rlsim.run(source, learner, **keywords)


@BOTH
@pytest.mark.parametrize(
    "policy", [go, lambda _: "go", lambda _: [0, 1], lambda _: {"go": 1}, by_a_dict]
)
def test_a_policy_may_return_an_index_a_label_or_chances(policy, compiled):
    learner = rlsim.learner("linear-td", features=line, alpha=0.3)
    close(run(learner, policy=policy, compiled=compiled).values["value"], [-8, -4], 1e-6)


@BOTH
@pytest.mark.parametrize("choice", [2, -1, "run", 0.5, [0.5, 0.6], [1.0], [2, -1], None])
def test_a_policy_that_returns_no_action_is_refused(choice, compiled):
    with pytest.raises(rlsim.InputError, match="policy"):
        run("linear-td", policy=lambda _: choice, compiled=compiled)


def test_an_environment_that_gives_arrays_needs_no_box_but_its_tiles_need_bounds():
    source = Given(has_box=False)
    with pytest.raises(rlsim.InputError, match=r"obs_0 has no bounds.*low and high"):
        run("linear-td", source)
    groups = rlsim.features("groups", count=16, **UNIT)
    result = run(rlsim.learner("linear-td", features=groups, alpha=1), source)
    close(result.values["value"], [-8, -4])
    result = run(rlsim.learner("linear-q-learning", features=groups, alpha=1), source, policy=None)
    close(result.values["value"], [-9, -8, -5, -4])


@BOTH
@pytest.mark.parametrize("learner", ["linear-td", "linear-q-learning"])
@pytest.mark.parametrize("fault", ["NaN", "shape"])
def test_a_bad_observation_is_an_error_that_names_its_step(fault, learner, compiled):
    @rlsim.compiled
    class Spoilt(Line):
        fails_at = 13

        def spoilt(self):
            return np.array([np.nan]) if fault == "NaN" else np.zeros(2)

    keywords = {"policy": go if learner == "linear-td" else None, "episodes": None}
    assert len(run(learner, Given(Spoilt), steps=12, compiled=compiled, **keywords).values)
    with pytest.raises(rlsim.InputError, match=f"step 13 of Spoilt.*{fault}"):
        run(learner, Given(Spoilt), steps=13, compiled=compiled, **keywords)


@pytest.mark.parametrize("learner", ["td0", "mc", "td-lambda", "sarsa", "ensemble"])
def test_a_table_is_refused(learner):
    with pytest.raises(rlsim.InputError, match="keeps a table"):
        run(learner, policy=None)


def test_other_uses_of_features_are_of_the_probes_and_a_state_indexes_no_table():
    class Tabulating(rlsim.LinearLearner):
        @rlsim.hookimpl
        def on_run_start(self):
            close(self.features**2, [[1, 0], [1, 0.25]])
            close(self.features[:, 1], self.features.T[1])

        @rlsim.hookimpl
        def on_transitions(self, batch):
            close(self.features[batch.state, 1], self.observations[batch.state].ravel())
            self.values[batch.state]

    with pytest.raises(IndexError, match="no index into a table"):
        run(rlsim.learner(Tabulating, features=line))


@attrs.define
class Nearest(rlsim.Learner):
    """TD(0) at α = 1 on a table by eighths, kept by the observations."""

    @rlsim.hookimpl
    def on_run_start(self):
        self.table = np.zeros(9)

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, seen = transition, self.observations
        here, ahead = int(8 * seen[t.state][0]), int(8 * seen[t.next_state, 0])
        self.table[here] = t.reward + t.discount * self.table[ahead]

    def predict(self, observations):
        return self.table[(8 * observations[:, 0]).astype(int)][:, None]


@rlsim.compiled
@attrs.define
class CompiledNearest(Nearest):
    pass


@pytest.mark.parametrize("learner", [Nearest, CompiledNearest])
def test_a_learner_reads_observations_and_reports_by_predict(learner):
    close(run(learner, episodes=8).values["value"], [-8, -4])


def test_predict_serves_finite_states_that_are_numbers():
    class Doubling(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            assert self.observations[transition.state] == transition.state

        def predict(self, observations):
            return 2 * observations[:, 0]

    values = rlsim.run("random-walk", Doubling, episodes=1).values
    close(values["value"], 2 * values["state"])


def test_a_predict_with_another_parameter_is_the_learners_own_affair():
    class Table(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[:] = 3

        def predict(self, state):
            return self.values[state]

    close(rlsim.run("random-walk", Table, episodes=1).values["value"], 3)


@BOTH
def test_a_controller_may_have_predict(compiled):
    @rlsim.compiled
    class Q(rlsim.Controller):
        @rlsim.hookimpl
        def on_run_start(self):
            self.table = np.zeros((9, 2))

        @rlsim.hookimpl
        def on_transition(self, transition):
            t = transition
            here, ahead = (8 * self.observations[np.array([t.state, t.next_state])])[:, 0]
            self.table[int(here), t.action] = t.reward + t.discount * self.table[int(ahead)].max()

        def predict(self, observations):
            return self.table[(8 * observations[:, 0]).astype(int)]

    result = run(Q, policy=None, compiled=compiled)
    close(result.values["value"], [-9, -8, -5, -4])
    assert result.metrics["episode_length"].tail(100).mean() < 9


@BOTH
def test_masked_actions_are_never_taken(compiled):
    @rlsim.compiled
    class Hurried(Line):
        def actions_available(self):
            return [self.x < 0.5, True]

        def start_at(self, state):
            self.x = state[0]

        def step(self, action):
            assert action or self.x < 0.5
            return super().step(action)

    groups, keywords = rlsim.features("groups", count=16), {"policy": None, "compiled": compiled}
    learner = rlsim.learner("linear-q-learning", features=groups, alpha=1, epsilon=0.5)
    close(run(learner, Given(Hurried), **keywords).values["value"], [-9, -8, -4])
    learner = rlsim.learner("linear-td", features=groups, alpha=1)
    close(run(learner, Given(Hurried), **keywords).values["value"][1], -4)


class Hurrying(Line):
    def actions_available(self):
        return [self.x < 0.5, True]


class HurryingAnywhere(Hurrying):
    def start_at(self, state):
        self.x = state[0]


@pytest.mark.parametrize("world", [Hurrying, HurryingAnywhere])
def test_a_probe_has_no_row_for_an_action_that_it_lacks(world):
    learner = rlsim.learner("linear-q-learning", features="groups", alpha=0)
    result = run(learner, Given(world), policy=None, probes=None, episodes=1, compiled=False)
    by_probe = result.values.groupby("state")
    assert (by_probe.size() == 1 + (by_probe["x"].first() < 0.5)).all()
    assert by_probe.size().nunique() == 2
    policy = result.policy().reset_index()
    assert not policy.loc[policy["x"] >= 0.5, "wait"].any()


class HurryingOutOfSight(Line):
    def actions_available(self):
        return [self.x < 2, True]


class SilentUntilOutOfSight(Line):
    def actions_available(self):
        return None if self.x < 2 else [False, True]


@pytest.mark.parametrize("world", [Hurrying, HurryingOutOfSight, SilentUntilOutOfSight])
def test_given_probes_are_refused_where_their_actions_cannot_be_known(world):
    with pytest.raises(rlsim.InputError, match="start_at"):
        run("linear-q-learning", Given(world), policy=None)


def test_a_curve_has_a_gap_where_its_action_is_lacking():
    probes, source = [0, 0.25, 0.5, 0.75], Given(HurryingAnywhere)
    result = run("linear-q-learning", source, policy=None, probes=probes, compiled=False)
    curves = [panel.lines[0].get_xydata() for panel in result.plot_values(columns="action").axes]
    assert sorted(np.isnan(curve[:, 1]).tolist() for curve in curves) == [
        [False] * 4,
        [False, False, True, True],
    ]


@BOTH
@pytest.mark.parametrize("features", [line, rlsim.features("groups", count=16)])
@pytest.mark.parametrize("shows_its_end", [True, False])
def test_a_terminal_state_has_the_features_0(shows_its_end, features, compiled):
    @rlsim.compiled
    class Ending(Line):
        def step(self, action):
            x, reward, terminated, _ = super().step(action)
            return None if terminated and not shows_its_end else x, reward, terminated, False

    @rlsim.compiled
    class Undiscounting(rlsim.LinearLearner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            t, w = transition, self.weights
            x, y = self.features[t.state], self.features[t.next_state]
            assert t.terminated == (len(np.flatnonzero(y)) == 0) == (y.sum() == 0)
            w += 0.3 * (t.reward + w @ y - w @ x) * x

    result = run(rlsim.learner(Undiscounting, features=features), Given(Ending), compiled=compiled)
    close(result.values["value"], [-8, -4], 1e-6)


def test_features_may_be_named_by_a_function():
    named = rlsim.learner("linear-td", features=lambda x: {"level": 1, "slope": x[0]}, alpha=0.3)
    weights = run(named).tables["weights"].set_index("feature")["weight"]
    close(weights[["level", "slope"]], [-8, 8], 1e-6)


@rlsim.compiled
class Regime(rlsim.Environment):
    """It stays for ever where it starts, and pays 1000 about once in a thousand steps."""

    def __init__(self, rng):
        self.rng = rng

    def reset(self):
        self.x = self.rng.random()
        return np.array([self.x])

    def start_at(self, state):
        self.x = state[0]

    def step(self, action):
        return np.array([self.x]), 1000.0 * (self.rng.random() < 0.001), False, False


def test_probes_of_a_task_with_no_end_come_from_many_starts():
    values = run("linear-td", Given(Regime), gamma=0, episodes=None, steps=1, probes=None).values
    assert values["x"].nunique() > 30
    assert abs(values["x"].mean() - 0.5) < 4 / np.sqrt(12 * 30)


def test_few_probes_get_enough_rollouts_to_meet_a_rare_reward():
    values = run("linear-td", Given(Regime), gamma=0, episodes=None, steps=1).values
    assert (abs(values["true_value"] - 1) < 4 * np.sqrt(999 / 10_000)).all()
    assert (values["true_value_se"] > 0).all()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("compiled", [True, False])
def test_a_learner_may_look_back_over_the_whole_run(compiled):
    @rlsim.compiled
    class Nostalgic(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            self.states, self.total = collections.deque(maxlen=140_001), 0.0

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.states.append(transition.state)
            self.total += self.observations[self.states[0]][0]

        def predict(self, observations):
            return np.full(len(observations), self.total)

    result = run(Nostalgic, episodes=None, steps=148_000, compiled=compiled)
    close(result.values["value"], 1000 * sum(range(8)) / 8)


@pytest.mark.parametrize("learner", ["linear-td", "linear-q-learning"])
def test_memory_does_not_grow_with_the_steps(learner):
    def peak(steps):
        tracemalloc.start()
        rlsim.run("mountain-car", learner, steps=steps, every=steps // 10, workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    rlsim.run("mountain-car", learner, steps=10, workers=1)
    assert peak(3_000_000) < 1.2 * peak(300_000)


@BOTH
def test_a_plugins_indices_count_each_time_that_they_are_given(compiled):
    @rlsim.compiled
    class Twice(rlsim.Features):
        def prepare(self, states):
            self.n_features = 10

        def indices(self, observation):
            return [int(8 * observation[0]), 9, 9][::-1]

    def whole(observation):
        return np.eye(10)[int(8 * observation[0])] + 2 * np.eye(10)[9]

    for step in ({"alpha": 0.01}, {"lam": 0.5}):
        learners = rlsim.learner("linear-td", features=[Twice, whole], **step)
        weights = run(learners, episodes=20, compiled=compiled).tables["weights"]["weight"]
        close(weights[:10], weights[10:])


@BOTH
@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (lambda x: [np.nan if x[0] > 0.7 else 1.0], "NaN"),
        (lambda x: [1.0] * (1 + (x[0] > 0.7)), "as many for each"),
        (np.eye(2), "rows mean nothing"),
        ("random", "only finite ones"),
    ],
)
def test_bad_features_are_refused(features, cause, compiled):
    with pytest.raises(rlsim.InputError, match=cause):
        run(rlsim.learner("linear-td", features=features), compiled=compiled)


@pytest.mark.parametrize("features", ["tiles", "groups", "fourier", "polynomial"])
def test_initial_holds_in_every_state_whatever_the_probes(features):
    learner = rlsim.learner("linear-td", features=features, alpha=0, initial=5)
    weights = [run(learner, probes=[x], episodes=1).tables["weights"]["weight"] for x in (0, 1)]
    close(*weights)
    close(run(learner, probes=np.linspace(0, 1, 9), episodes=1).values["value"], 5)


@pytest.mark.parametrize("features", ["tiles", "groups", "fourier", "polynomial"])
def test_features_are_the_same_among_finite_and_continuous_states(features):
    places, bounds = [i / 8 for i in range(9)], {"low": -0.013, "high": 1}  # none is on an edge
    chain = {"transitions": np.eye(9, k=1), "rewards": [-1] * 8 + [0], "terminal": [1.0]}
    finite = rlsim.source("model", **chain, states=places, start=0.0)
    learner = rlsim.learner("linear-td", features=rlsim.features(features, **bounds), alpha=0.05)
    expected = rlsim.run(finite, learner, episodes=30).values["value"]
    close(run(learner, probes=places[:-1], episodes=30).values["value"], expected)


def test_a_table_names_a_controller_whose_values_diverged():
    learners = [
        rlsim.learner("linear-q-learning", features=line, alpha=alpha, label=label)
        for alpha, label in ((0.1, "calm"), (50, "wild"))
    ]
    result = run(learners, policy=None, episodes=None, steps=500, runs=2, compiled=False)
    assert "The values of wild diverged" in str(result.table())


@pytest.mark.parametrize("name", ["linear-td", "linear-sarsa"])
def test_a_run_goes_on_from_a_saved_table_of_weights_in_any_order(name, tmp_path):
    policy = {"policy": None} if name == "linear-sarsa" else {}
    run(rlsim.learner(name, alpha=0.05), runs=2, out=tmp_path, **policy)
    both = rlsim.load(tmp_path).tables["weights"]
    learned = both[both["run"] == 1]

    def from_table(table):
        frozen = rlsim.learner(name, alpha=0, initial_weights=table)
        return run(frozen, episodes=None, steps=1, **policy).tables["weights"]["weight"]

    assert learned["weight"].nunique() > 3
    close(from_table(learned.sample(frac=1, random_state=0)), learned["weight"])
    for table, cause in (
        (both, "one learner in one run"),
        (learned[:0], "needs rows"),
        (learned.drop(columns="weight"), "the columns feature and weight"),
        (learned.assign(weight=np.nan), "finite"),
    ):
        with pytest.raises(rlsim.InputError, match=cause):
            from_table(table)


def test_initial_is_not_judged_by_a_lone_probe():
    frozen = rlsim.learner(
        "linear-td", features=lambda x: [x[0] < 0.5, x[0] >= 0.5], initial=5, alpha=0
    )
    close(run(frozen, probes=[0.25], episodes=1).tables["weights"]["weight"], [5, 5])
    sloping = rlsim.learner("linear-td", features=lambda x: [x[0]], initial=5)
    with pytest.raises(rlsim.InputError, match="initial_weights"):
        run(sloping, probes=[0.25], episodes=1)


@rlsim.compiled
class Kept(Line):
    """It keeps an array that compiled code has made, and tells `heard` of it at the end."""

    def reset(self):
        self.x, self.first = 0.0, np.array([0.0, 3.0])
        return self.first[:1]

    def close(self):
        heard.append((self.steps, getattr(self, "first", np.empty(0)).tolist()))


heard = []


@BOTH
@pytest.mark.parametrize("name", ["lstd", "linear-td"])
def test_an_environment_is_closed_whole_as_its_run_ends_and_not_by_the_collector(name, compiled):
    gc.disable()
    try:
        heard.clear()
        learner = rlsim.learner(name, features=line)
        run(learner, Given(Kept), runs=3, episodes=None, steps=1001, compiled=compiled)
        assert heard.count((1001, [0, 3])) == 3
    finally:
        gc.enable()


@BOTH
def test_a_reward_that_is_no_number_is_placed_among_the_steps_for_the_probes(compiled):
    @rlsim.compiled
    class Unpaid(Line):
        def step(self, action):
            self.steps += 1
            return (
                np.array([0.5]),
                np.nan if self.steps == 3000 else 1.0,
                self.steps % 9 == 0,
                False,
            )

    with pytest.raises(rlsim.InputError, match=r"step 3000 of Unpaid, .* probes: the reward"):
        run("linear-td", Given(Unpaid), probes=500, compiled=compiled)
    # These need far fewer steps, though a batch may hold that one.
    assert len(run("linear-td", Given(Unpaid), probes=2, episodes=9, compiled=compiled).values) == 2


@pytest.mark.parametrize("largest", [3.4e38, np.finfo(np.float32).max, 1e308, np.finfo(float).max])
def test_the_largest_number_of_a_type_is_no_bound(largest):
    box = rlsim.Box([-largest, -1e30, 0], [1, 1e30, largest])
    assert box.low.tolist() == [-np.inf, -1e30, 0]
    assert box.high.tolist() == [1, 1e30, np.inf]
    tiles = rlsim.features("tiles", low=[-largest], high=[largest])
    with pytest.raises(rlsim.InputError, match="x has no bounds"):
        run(rlsim.learner("linear-td", features=tiles))


def test_a_controllers_first_weights_mean_the_same_in_every_form():
    rows = [[1.0, 2.0], [3.0, 4.0]]
    labelled = pd.Series({("go", 1): 4, ("wait", 0): 1, ("go", 0): 3, ("wait", 1): 2})
    labelled = labelled.rename_axis(["action", "feature"])
    for given in (rows, np.array(rows), labelled, labelled.swaplevel()):
        frozen = rlsim.learner("linear-sarsa", features=line, alpha=0, initial_weights=given)
        result = run(frozen, policy=None, episodes=None, steps=1)
        close(result.values["value"], [1, 3, 2, 5])
