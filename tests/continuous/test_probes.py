"""Probes, on a stochastic source whose values are known by mathematics."""

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlsim
from rlsim.core.errors import say_once
from tests.helpers import close, refused

KEPT = 0.8


@rlsim.compiled
class Spring(rlsim.Environment):
    """x′ = 0.8x + the action + noise, and a step pays x′. The state also shows the episode's age.

    It cuts an episode from the age `limit` on, and at any step with the chance `cutting`.
    """

    def __init__(self, rng, ending, limit, cutting):
        self.rng, self.ending, self.limit, self.cutting = rng, ending, limit, cutting
        self.x, self.age = 0.0, 0.0

    def reset(self):
        self.x, self.age = 0.0, 0.0
        return np.array([self.x, self.age])

    def step(self, action):
        self.x, self.age = KEPT * self.x + action + self.rng.normal(), self.age + 1.0
        is_cut = self.rng.random() < self.cutting or self.age >= self.limit
        return np.array([self.x, self.age]), self.x, self.rng.random() < self.ending, is_cut


@rlsim.compiled
class SettableSpring(Spring):
    def start_at(self, state):
        self.x, self.age = float(state[0]), 0.0


@attrs.define
class Springs(rlsim.Source):
    ending: float = 0.2
    time_limit: int | None = None
    cutting: float = 0.0
    settable: bool = False

    def control_problem(self, gamma):
        cls, limit = SettableSpring if self.settable else Spring, float(self.time_limit or np.inf)
        return rlsim.Problem(
            environment=lambda rng: cls(rng, self.ending, limit, self.cutting),
            states=rlsim.Box([-np.inf, 0], [np.inf, np.inf], ["x", "age"]),
            actions=["rest", "push"],
            gamma=gamma,
            time_limit=self.time_limit,
            continuing=not (self.ending or self.time_limit or self.cutting),
            irregular_cuts=self.cutting > 0,
        )


def mostly_push(observation):
    return np.array([0.2, 0.8])


def value(x, gamma, ending):
    """V(x) = E[x′ + cV(x′)], where c = γ(1 − ending), is linear in x."""
    c = gamma * (1 - ending)
    slope = KEPT / (1 - c * KEPT)
    return slope * x + 0.8 * (1 + c * slope) / (1 - c)


@rlsim.compiled
class Line(rlsim.Features):
    def encode(self, observation):
        return np.array([1.0, observation[0]])


def probed(source, **keywords):
    keywords = {"steps": 5, "gamma": 0.9, "policy": mostly_push, "compiled": False} | keywords
    return rlsim.run(source, rlsim.learner("linear-td", features=Line, alpha=0.01), **keywords)


def assert_centred(errors, at_most):
    """They are independent, and enough to show a bias of `at_most`."""
    assert abs(np.mean(errors)) < 3.5 * stats.sem(errors) < at_most


TASKS = {
    "episodes": (Springs(), {}),
    "undiscounted": (Springs(), {"gamma": 1.0}),
    "time-limit": (Springs(time_limit=3), {}),
    "undiscounted-time-limit": (Springs(time_limit=3), {"gamma": 1.0}),
    "only-a-time-limit": (Springs(ending=0.0, time_limit=3), {"gamma": 0.7}),
    "continuing": (Springs(ending=0.0), {"gamma": 0.7}),
    "off-policy": (Springs(time_limit=6), {"behaviour": "uniform"}),
}
in_each_task = pytest.mark.parametrize(("source", "keywords"), TASKS.values(), ids=TASKS)


def errors_of(column, values, source, keywords):
    return values[column] - value(values["x"], keywords.get("gamma", 0.9), source.ending)


@pytest.mark.slow
@pytest.mark.parametrize("rollouts", [None, 400])
@in_each_task
def test_the_intervals_of_true_values_cover(source, keywords, rollouts):
    probes = np.linspace([-5, 0], [10, 0], 200)
    settable, errors, covered = attrs.evolve(source, settable=True), [], []
    for seed in range(10):
        given = {"probes": probes, "rollouts": rollouts, "seed": seed, "compiled": True}
        values = probed(settable, **given, **keywords).values
        errors += errors_of("true_value", values, source, keywords).tolist()
        covered += (np.abs(errors[-200:]) <= 1.96 * values["true_value_se"]).tolist()
    assert 0.92 < np.mean(covered) < 0.97
    assert_centred(errors, 0.2)


def test_the_standard_error_is_that_of_the_mean_return():
    """At γ = 0 a return is one reward, whose variance is 1 + 0.8 × 0.2."""
    probes = np.linspace([-5, 0], [10, 0], 50)
    result = probed(Springs(settable=True), probes=probes, rollouts=40, gamma=0.0)
    values = result.values
    assert_centred(40 * values["true_value_se"] ** 2 - 1.16, 0.2)
    assert_centred(values["true_value"] - value(values["x"], 0.0, 0.2), 0.12)
    errors = values["value"] - values["true_value"]
    close(result.metrics["rmse"].iloc[-1], np.sqrt(np.mean(errors**2)))
    assert not {"return", "visits"} & set(values)


@pytest.mark.slow
@in_each_task
def test_returns_are_unbiased(source, keywords):
    """One seed's probes share episodes, so the seeds give the error."""
    given = {"probes": 500, "compiled": True, **keywords}
    frames = [probed(source, seed=seed, **given).values for seed in range(40)]
    assert_centred([errors_of("return", each, source, keywords).mean() for each in frames], 0.6)


@pytest.mark.slow
@pytest.mark.parametrize("settable", [False, True])
@pytest.mark.parametrize("behaviour", [None, "uniform"])
@pytest.mark.parametrize("time_limit", [None, 4])
def test_drawn_probes_follow_the_policys_own_steps(time_limit, behaviour, settable):
    """The age k has a share in proportion to 0.8ᵏ, and there x has the mean 4(1 − 0.8ᵏ)."""
    source = Springs(time_limit=time_limit, settable=settable)
    values = probed(source, probes=5000, behaviour=behaviour, compiled=True).values
    ages = values["age"].to_numpy(int)
    shares = 0.8 ** np.arange(time_limit or 1000)
    expected = np.bincount(np.arange(len(shares)).clip(max=12), shares) / shares.sum()
    assert stats.chisquare(np.bincount(ages.clip(max=12)), 5000 * expected).pvalue > 0.001
    assert_centred(values["x"] - 4 * (1 - KEPT**ages), 0.1)


@pytest.mark.slow
def test_drawn_probes_of_a_continuing_task_follow_its_long_run():
    x = probed(Springs(ending=0.0), probes=5000, compiled=True).values["x"]
    assert_centred(x - 4, 0.1)
    assert_centred((x - 4) ** 2 - 1.16 / (1 - KEPT**2), 0.3)


def test_with_no_truth_the_error_is_against_the_returns():
    result = probed(Springs(time_limit=3), probes=20, runs=2)
    assert "rmse" not in result.metrics
    assert not {"true_value", "true_value_se", "visits"} & set(result.values)
    first, second = (rows for _, rows in result.values.groupby("run"))
    close(first[["x", "age", "return"]], second[["x", "age", "return"]], 0)
    errors = second["value"] - second["return"]
    close(result.metrics["return_rmse"].iloc[-1], np.sqrt(np.mean(errors**2)))


def test_probes_are_held_out_from_the_runs():
    class Met(rlsim.Recorder):
        @rlsim.hookimpl
        def on_transitions(self, batch):
            met.extend(self.run.observations[batch.next_state][:, 0])

        @rlsim.hookimpl
        def on_run_start(self, run):
            self.run = run

    met = []
    values = probed(Springs(), probes=20, steps=500, runs=2, recorders=Met, workers=1).values
    assert len(met) == 1000
    assert not set(met) & set(values["x"])


@pytest.mark.parametrize("settable", [False, True])
def test_irregular_cuts_leave_no_metric(settable):
    result = probed(Springs(cutting=0.1, settable=settable), probes=30)
    assert not {"rmse", "return_rmse"} & set(result.metrics)
    assert not {"true_value", "true_value_se", "return"} & set(result.values)
    assert result.values["value"].notna().sum() == 30


def test_given_probes_have_no_returns():
    result = probed(Springs(), probes=pd.DataFrame({"age": [0, 2], "x": [1.5, -1.0]}))
    assert result.values[["x", "age"]].to_numpy().tolist() == [[1.5, 0], [-1, 2]]
    assert not {"rmse", "return_rmse"} & set(result.metrics)
    assert not {"true_value", "return"} & set(result.values)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        *(({"probes": each}, "probes must be") for each in (0, -3, 2.5, True, np.nan, "many")),
        *(
            ({"probes": each}, r"shaped \[probe, part\] with the parts \['position', 'velocity'\]")
            for each in ([], [-0.5, 0.0], [[-0.5, 0.0, 1.0]], np.zeros((0, 2)), np.zeros((1, 1, 2)))
        ),
        ({"probes": [[-0.5, 0.0], [-0.5]]}, "probes"),
        ({"probes": [["left", 0.0]]}, "probes"),
        ({"probes": {"position": [-0.5], "velocity": [0.0]}}, "probes"),
        ({"probes": [[-0.5, 0.0], [0.0, -0.5]]}, "probe 1 has velocity = -0.5; give a number from"),
        ({"probes": [[np.nan, 0.0]]}, "probe 0 has position = nan"),
        ({"probes": [[0.0, np.inf]]}, "probe 0 has velocity = inf"),
        ({"probes": pd.DataFrame({"x": [0.0], "v": [0.0]})}, "needs the columns"),
        ({"probes": 10**6 + 1}, "the limit is 1,000,000"),
        *(({"rollouts": each}, "rollouts.? must be") for each in (0, 1, 2.5, "many")),
    ],
)
def test_bad_probes_are_refused(keywords, message):
    with refused(message):
        rlsim.run("mountain-car", "linear-td", steps=1, compiled=False, **keywords)


def test_probes_and_rollouts_do_not_pass_in_silence_where_they_mean_nothing(caplog):
    with refused("are for continuous states"):
        rlsim.run("random-walk", "linear-td", steps=1, probes=5)
    say_once.cache_clear()
    probed(Springs(settable=True), rollouts=5)
    assert "there are no rollouts" not in caplog.text
    probed(Springs(), rollouts=5)
    assert "there are no rollouts" in caplog.text
    say_once.cache_clear()
    caplog.clear()
    rlsim.run("mountain-car", "linear-sarsa", steps=1, rollouts=5)
    assert "since they need a fixed policy" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("settable", [False, True])
def test_a_return_that_never_ends_is_refused(settable):
    with refused("may have no finite value; lower gamma"):
        probed(Springs(ending=0.0, settable=settable), gamma=1.0, compiled=True)


def test_a_source_that_cannot_use_rollouts_ignores_them_beside_one_that_can():
    sources = [Springs(), Springs(settable=True)]
    both = probed(sources, rollouts=5, probes=3).values
    close(both["return"][:3], probed(sources[0], probes=3).values["return"], 0)
    alone = probed(sources[1], rollouts=5, probes=3).values
    close(both["true_value"][3:], alone["true_value"], 0)


def test_a_result_with_no_error_says_why_and_which_metrics_it_has():
    result = probed(Springs(), probes=[[0, 0]], steps=100, recorders="episodes")
    with refused("no error to measure.*the metrics are .*episode_return"):
        result.table()


def test_a_study_with_rollouts_grows_on_a_source_that_has_no_use_for_them(tmp_path):
    given = {"rollouts": 5, "probes": 3}
    probed([Springs(settable=True), Springs()], out=tmp_path, **given)
    grown = probed(Springs(), out=tmp_path, runs=2, **given)
    close(grown.values["return"], probed(Springs(), runs=2, probes=3).values["return"], 0)


def test_a_table_says_that_it_leaves_out_a_source_with_no_error_to_measure(caplog):
    sources = [rlsim.source(Springs, label="set", settable=True), rlsim.source(Springs, label="no")]
    result = probed(sources, probes=[[0, 0]], rollouts=2)
    assert "Left out, for want of rmse: no." in str(result.table())
    assert "no has no true values, so what goes by rmse leaves it out" in caplog.text
