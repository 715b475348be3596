"""How features reach a linear learner: their forms, their names, and what is refused."""

import functools

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rlsim
from tests.helpers import close, identical, log_of, refused

WALK = rlsim.source("random-walk", states=3)
X = np.array([[1.0, 0.5], [1.0, -2.0], [0.0, 3.0]])
FRAME = pd.DataFrame(X, index=[1, 2, 3], columns=["a", "b"])


@rlsim.compiled
@attrs.define
class MyLinearTD(rlsim.LinearLearner):
    alpha: float = 0.01

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, w = transition, self.weights
        x, y = self.features[t.state], self.features[t.next_state]
        w += self.alpha * (t.reward + t.discount * (w @ y) - w @ x) * x


class InOrder(rlsim.Features):
    def matrix(self, states):
        return pd.DataFrame({"label": states.labels})


def power(k, state):
    return [1, state**k]


def weights(source, learner, **keywords):
    return rlsim.run(source, learner, **{"steps": 1, **keywords}).tables["weights"]


@pytest.mark.parametrize(
    "given",
    [
        X,
        X.tolist(),
        sparse.csr_array(X),
        np.vstack([[np.nan, 7], X, [8, 9]]),
        FRAME[::-1],
        FRAME.rename(index=str),
        pd.concat([FRAME, pd.DataFrame({"a": [np.nan]}, index=[99])]),
        FRAME[::-1].rename_axis("State").reset_index(),
        {3: [0, 3], 1: (1, 0.5), 2: X[1]},
        {1: {"a": 1, "b": 0.5}, 2: {"b": -2, "a": 1}, 3: {"b": 3}},
        lambda state: X[state - 1],
        lambda state: {k: x for k, x in FRAME.loc[state].items() if x},
    ],
)
def test_every_form_gives_the_same_features(given):
    close(rlsim.feature_table(WALK, given), X)
    expected = weights(WALK, rlsim.learner(MyLinearTD, features=X), steps=50)["weight"]
    for learner in (rlsim.learner(MyLinearTD, features=given), MyLinearTD(features=given)):
        close(weights(WALK, learner, steps=50)["weight"], expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((4, 2)), r"5 rows, or 3 without the terminal states, not \[4, 2\]"),
        (np.ones(3), r"shaped \[state, feature\]"),
        (np.ones((3, 0)), "there are none"),
        (np.zeros((3, 2)), "0 in every state"),
        ([[1, 2], [3], [4, 5]], "differ in length"),
        ([1, 2, 3], "features must be an array"),
        (FRAME.mask(FRAME == -2), "feature 'b' of the state 2 is nan"),
        (FRAME[:2], "the state 3 is missing"),
        (pd.DataFrame(X), "the state 3 is missing"),
        (pd.concat([FRAME, FRAME[:1]]), "appears twice"),
        (FRAME.assign(b="x"), "the column 'b' does not hold numbers"),
        (FRAME.reset_index(), "may hold row numbers"),
        (FRAME.assign(action="left"), 'needs predict="q"'),
        (lambda s: [1] * s, "the state 1 gets 1 and the state 2 gets 2"),
        (lambda s: [np.inf], "of the state 1 is inf"),
        ("furier", "did you mean 'fourier'"),
        ("td0", "td0 is a learner, not a set of features"),
        ({"name": "fourier", "order": 10**9}, "the limit is"),
    ],
)
def test_bad_features_are_refused_by_their_cause(given, message):
    with refused(message):
        rlsim.run(WALK, rlsim.learner(MyLinearTD, features=given), steps=1)


def test_weights_that_would_not_fit_in_memory_are_refused():
    learner = rlsim.learner("linear-td", features=np.ones((3, 10**6)))
    with refused("mostly for the table of weights"):
        rlsim.run(WALK, learner, steps=1, runs=10**6)


def test_one_hot_features_of_a_large_problem_are_refused():
    with refused("without features, each state has its own"):
        rlsim.run(rlsim.source("random-walk", states=20_000), "linear-td", steps=1)


@pytest.mark.parametrize("source", ["blackjack", "gridworld"])
def test_states_can_be_named_by_their_parts(source):
    parts = pd.DataFrame(rlsim.as_source(source).model.states.parts)
    parts = parts[~rlsim.as_source(source).model.terminal].reset_index(drop=True)
    frame = parts.assign(x=np.arange(len(parts))).sample(frac=1, random_state=0)
    close(rlsim.feature_table(source, frame.set_index(list(parts)[::-1]))["x"], parts.index)
    with refused("could name the states or be features"):
        rlsim.feature_table(source, frame.reset_index(drop=True))


def test_a_plugins_frame_with_no_index_of_its_own_is_in_the_states_order():
    def source(states):
        return rlsim.source("model", transitions=np.eye(3), rewards=[1, 1, 1], states=states)

    assert rlsim.feature_table(source([2, 0, 5]), InOrder)["label"].tolist() == [2, 0, 5]
    with refused("row numbers or labels"):
        rlsim.feature_table(source([2, 0, 1]), InOrder)
    close(rlsim.feature_table(source([2, 0, 1]), "polynomial")[1], [1, 1 / 3, 2 / 3])


@pytest.mark.parametrize("heading", ["state", "State "])
def test_a_plugins_frame_is_read_by_its_column_of_states(heading):
    class Keyed(rlsim.Features):
        def matrix(self, states):
            return FRAME[::-1].rename_axis(heading).reset_index()

    close(rlsim.feature_table(WALK, Keyed), X)


def test_each_action_gets_a_copy_unless_the_features_describe_pairs():
    copies = rlsim.feature_table(WALK, FRAME, predict="q")
    close(copies, [np.kron(action, x) for x in X for action in np.eye(2)])
    assert copies.columns.tolist() == [("a", "left"), ("b", "left"), ("a", "right"), ("b", "right")]
    by_pair = np.arange(20.0).reshape(5, 2, 2)
    table = rlsim.feature_table(WALK, by_pair, predict="q")
    close(table, by_pair[1:4].reshape(6, 2))
    for other in (table[::-1].reset_index(), table.reset_index("state"), by_pair[1:4]):
        close(rlsim.feature_table(WALK, other, predict="q"), table)


def test_features_sweep_under_names_that_keep_them_apart():
    first, second = (lambda s: [1, s]), (lambda s: [1, s * s])
    given = [None, rlsim.features("fourier", order=[1, 2]), functools.partial(power, 3), X, 2 * X]
    given += [rlsim.features(FRAME, label="mine"), first, second]
    learners = [rlsim.learner("lstd", features=given), rlsim.learner("tdc", features=second)]
    result = rlsim.run(WALK, learners, steps=1)
    names = result.metrics["features"].tolist()
    assert names[1:4] == ["fourier(order=1)", "fourier(order=2)", "power(3)"]
    assert names[4].startswith("array 3×2 ")
    assert names[4] != names[5]
    assert names[6:] == ["mine", "<lambda>", "<lambda> #2", "<lambda> #2"]
    assert result.metrics["learner"].iloc[-1] == "tdc(features=<lambda> #2)"
    found = result.tables["weights"].groupby("learner")["feature"].agg(list).tolist()
    assert (found[0], found[2], found[6]) == ([1, 2, 3], [0, 1, 2], ["a", "b"])


@pytest.mark.parametrize(
    ("source", "given", "expected"),
    [
        ("baird", {}, [1, 1, 1, 1, 1, 1, 10, 1]),
        ("baird", {"initial": 0}, [0] * 8),
        ("baird", {"initial_weights": 2}, [2] * 8),
        ("baird", {"features": np.ones((7, 8))}, [0] * 8),
        (WALK, {"features": FRAME, "initial_weights": {"b": 4}}, [0, 4]),
        (WALK, {"features": X, "initial": {1: 3, 2: -2, 3: 6}}, [2, 2]),
    ],
)
def test_where_the_weights_start(source, given, expected):
    close(weights(source, rlsim.learner("linear-td", alpha=0, **given))["weight"], expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"initial_weights": [1, 2, 3]}, "one for each of the 2 features"),
        ({"initial_weights": {"c": 1}}, "unknown feature 'c'"),
        ({"initial_weights": [1, np.nan]}, "finite"),
        ({"initial_weights": 1, "initial": 1}, "not both"),
    ],
)
def test_bad_first_weights_are_refused(given, message):
    with refused(message):
        weights(WALK, rlsim.learner("linear-td", features=FRAME, **given))


def test_a_child_told_to_start_at_zero_does_not_take_the_sources_weights():
    parent = rlsim.learner("variance-td", variance_learner="tdc")
    close(rlsim.run("baird", parent, steps=100).values["variance"], 0)
    ensemble = rlsim.learner("ensemble", members=rlsim.learner("tdc", alpha=0))
    close(rlsim.run("baird", ensemble, steps=1).values["value"], [3] * 6 + [12])


def test_a_runs_learners_share_the_features_that_it_draws():
    result = rlsim.run("collision", ["lstd", "tdc"], steps=500, runs=3, seed=4)
    tables = [rlsim.feature_table("collision", seed=4, run=run).to_numpy() for run in range(3)]
    assert len({each.tobytes() for each in tables}) == 3
    learned = result.tables["weights"]["weight"].to_numpy().reshape(3, 2, 6)
    close(result.values["value"], np.einsum("rsf,rlf->rls", tables, learned).ravel())


def test_features_on_a_log_and_on_states_found_during_the_run():
    log = log_of("A 1 B 2 end", "B 4 end")
    result = rlsim.run(log, rlsim.learner("lstd", features={"A": [1], "B": [1], "Z": [9]}))
    close(result.values["value"], 3.5)

    def steps(rng):
        state = int(rng.choice([5, 15, 25]))
        yield state, state, None, True

    source = rlsim.source("generator", function=steps)
    groups = rlsim.features("groups", count=3, low=0, high=30)
    found = weights(source, rlsim.learner("lstd", features=groups), steps=3, runs=8)
    close(found["weight"], 5 + 10 * found["feature"])
    with refused("finds its states as it goes"):
        weights(source, rlsim.learner("lstd", features=X))


def test_features_on_gymnasium():
    lake, groups = rlsim.source("gym", id="FrozenLake-v1"), rlsim.features("groups", count=4)
    learner = rlsim.learner("lstd", features=groups)
    result = rlsim.run(lake, learner, episodes=3000, every=3000, recorders="rmspbe")
    close(result.values["value"], rlsim.solve(lake, features=groups), 0.05)
    assert result.metrics["rmspbe"].item() < 0.01


@pytest.mark.parametrize("compiled", [True, False])
def test_values_and_features_cannot_be_changed(compiled):
    @rlsim.compiled
    class Tabular(rlsim.LinearLearner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] += 1

    @rlsim.compiled
    class Scaling(rlsim.LinearLearner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            x = self.features[transition.state]
            x *= 2

    for learner in (Tabular, Scaling):
        with pytest.raises(ValueError, match="read-only"):
            rlsim.run(WALK, learner, steps=1, compiled=compiled)


@pytest.mark.slow
def test_company_workers_and_saving_change_no_bit():
    choices = [FRAME, "tiles", lambda s: [s]]
    learners = [rlsim.learner("tdc", features=choices, alpha=[0.01, 0.02, None]), "td0", "lstd"]
    keywords = {"steps": 300, "every": 100, "runs": 3, "recorders": ["rmsve", "rmspbe"]}
    here = rlsim.run(WALK, learners, workers=1, **keywords)
    rlsim.run(WALK, learners, out="out", **keywords | {"runs": 1})
    identical(here, rlsim.run(WALK, learners, workers=2, out="out", **keywords))
    identical(here, rlsim.load("out"))
    alone = rlsim.run(WALK, learners[0][1], **keywords).metrics
    among = here.metrics[here.metrics["learner"] == alone["learner"][0]]
    assert (among[["rmsve", "rmspbe"]].to_numpy() == alone[["rmsve", "rmspbe"]].to_numpy()).all()
    changed = rlsim.learner("tdc", features=[FRAME + 1, *choices[1:]], alpha=[0.01, 0.02, None])
    grown = rlsim.run(WALK, [changed, *learners[1:]], out="out", **keywords)
    identical(grown, rlsim.run(WALK, [changed, *learners[1:]], **keywords))


def test_policy_iteration_with_a_linear_learner():
    learner = rlsim.learner("lstd", initial_weights=5)
    *_, last = rlsim.policy_iteration("gridworld", learner, episodes=400, rounds=3, gamma=0.95)
    optimal = rlsim.expected_return("gridworld", policy="optimal")
    close(rlsim.expected_return("gridworld", policy=last.policy), optimal)


def test_features_by_flags(cli):
    learner = "linear-td features=fourier features.order=1,2"
    output = cli("run", "-s", "random-walk", "-l", learner, "--steps", 5)
    assert "linear-td(features=fourier(order=2))" in output
    output = cli("solve", "random-walk", "states=3", "--features", "groups count=1", "--lam", 1)
    assert output.splitlines()[1].startswith("The best fit")
    values = [float(line.split()[1]) for line in output.splitlines()[3:6]]
    close(values, 0)
    late = "linear-td features.order=1 features=fourier"
    assert "before the parameters" in cli("run", "-s", "boyan", "-l", late, "--steps", 5, code=2)
