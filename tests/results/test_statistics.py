import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlsim
from rlsim.results import statistics
from tests.helpers import close, refused

TICK = rlsim.source("chain", dt=1, noise=0)
"""One state, worth 1."""


@attrs.define
class Guess(rlsim.Learner):
    """Its error is `error`, plus normal noise."""

    error: float = 10.0
    tag: int = 0

    @rlsim.hookimpl
    def on_episode_end(self):
        self.values[0] = 1 + self.error + self.rng.normal()


def scores(result, over="mean"):
    by_run = result.metrics.groupby(["learner", "run"])["rmse"]
    return (by_run.mean() if over == "mean" else by_run.last()).unstack()


def expected_interval(sample, confidence=0.95):
    """The formula in docs/methods/statistics.md, from SciPy's statistics."""
    n = len(sample)
    t = stats.t.isf((1 - confidence) / 2, n - 1)
    doubt = np.sqrt(6 * (n - 2) / (n + 1) / (n + 3))
    skews = (1 + 6 / np.sqrt(n)) * stats.skew(sample) * np.array([-1, 1]) + 2 * doubt
    reach = np.clip(t + skews * (2 * t * t + 1) / 6 / np.sqrt(n), t, 2 * t)
    return np.mean(sample) + [-1, 1] * reach * stats.sem(sample)


def interval(samples, confidence=0.95, resampled=False):
    units, unbounded = pd.DataFrame(samples), rlsim.Metric(low=-np.inf)
    return statistics.with_interval(units, "score", unbounded, confidence, resampled).to_numpy().T


def coverage(samples, truth, **keywords):
    _, low, high = interval(samples, **keywords)
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("over", ["mean", "final"])
def test_the_summary_is_the_t_interval_widened_for_skew(over):
    result = rlsim.run("random-walk", ["td0", "n-step"], episodes=5, runs=7)
    expected = [expected_interval(row, 0.9) for row in scores(result, over).to_numpy()]
    summary = result.summary(over, confidence=0.9)
    close(summary[["rmse_low", "rmse_high"]], expected)
    close(summary["rmse"], scores(result, over).mean(axis=1))


def test_one_run_has_no_interval():
    summary = rlsim.run("random-walk", "mc", episodes=2).summary()
    assert summary[["rmse", "rmse_low", "rmse_high"]].isna().iloc[0].tolist() == [False, True, True]


@pytest.mark.parametrize(("runs", "widest"), [(2, 1.0001), (10, 1.4), (100, 1.1), (20_000, 1.001)])
def test_intervals_of_normal_scores_cover_and_approach_students(runs, widest):
    samples = np.random.default_rng(0).normal(size=(max(20_000 // runs, 20), runs))
    _, low, high = interval(samples)
    plain = stats.ttest_1samp(samples, 0, axis=1).confidence_interval()
    assert (low <= plain.low + 1e-9).all()
    assert (high >= plain.high - 1e-9).all()
    assert np.mean(high - low) < widest * np.mean(plain.high - plain.low)


def test_intervals_over_ten_runs_of_skewed_real_errors_cover_94_percent():
    learners = ["mc", "td0", rlsim.learner("n-step", n=4, alpha=0.4)]
    result = rlsim.run("random-walk", learners, episodes=10, every=5, runs=1000, workers=1)
    drawn = np.random.default_rng(0).integers(1000, size=(4000, 10))
    for over in ("mean", "final"):
        runs = scores(result, over).to_numpy()
        for row in (*runs, *(runs[1:] - runs[0])):
            assert 0.94 <= coverage(row[drawn], row.mean()) <= 0.99


def test_an_interval_of_an_error_stops_at_0_and_one_of_a_difference_does_not():
    result = rlsim.run(TICK, rlsim.learner(Guess, error=0, tag=range(20)), episodes=1, runs=2)
    assert result.summary()["rmse_low"].min() == 0
    lopsided = pd.DataFrame([[0.0] * 12, [0.01] * 11 + [9.0]])
    regrets = statistics.with_interval(lopsided, "regret", rlsim.Metric(), 0.95, False)
    assert regrets["regret_low"][1] == 0
    assert statistics.paired(lopsided, 0, 0.95, False)["difference_low"][1] < 0


@pytest.mark.parametrize("confidence", [0.95, 1 - 0.05 / 10])
@pytest.mark.parametrize("runs", [2, 5, 20, 39, 100, 400])
def test_few_resamples_claim_no_more_than_they_have(runs, confidence):
    """The interval of a bootstrap distribution must hold that share of it."""
    samples = np.random.default_rng(1).normal(size=(1000, runs))
    _, low, high = interval(samples, confidence, resampled=True)
    missed = np.mean(stats.norm.cdf(low) + stats.norm.sf(high))
    assert 0.2 * (1 - confidence) < missed < 1.15 * (1 - confidence)


def test_comparisons_are_paired_and_corrected():
    result = rlsim.run(
        "random-walk", ["mc", rlsim.learner("td0", alpha=[0.1, 0.5])], episodes=5, runs=9
    )
    baseline, *others = scores(result).to_numpy()
    expected = [expected_interval(row - baseline, 1 - 0.05 / 2) for row in others]
    table = result.compare("mc")
    close(table[["difference_low", "difference_high"]], expected)
    assert table["significant"].tolist() == [not low < 0 < high for low, high in expected]
    with refused("td0 has 2 settings"):
        result.compare("td0")
    with refused("did you mean 'rmse'"):
        result.compare("mc", "rsme")


def test_best_gains_nothing_among_equal_settings():
    learners = [
        rlsim.learner(Guess, tag=range(100 * g, 100 * g + 100), label=f"g{g}") for g in range(20)
    ]
    result = rlsim.run(TICK, learners, episodes=1, runs=4)
    best = result.best()
    assert best["settings"].tolist() == [100] * 20
    assert best["rmse"].mean() == pytest.approx(10, abs=3 / np.sqrt(2 * 20))
    assert result.summary()["rmse"].to_numpy().reshape(20, 100).min(axis=1).mean() < 9


def test_best_names_edges_and_ranks_divergence_last():
    learners = [
        rlsim.learner(Guess, error=[-30, 0, 30], label="inside"),
        rlsim.learner(Guess, error=[20, 40, 60], label="edge"),
        rlsim.learner(Guess, error=[-1e9, 50], label="wild"),
    ]
    result = rlsim.run(TICK, learners, episodes=1, runs=6)
    assert result.best()[["group", "error", "at_edge"]].to_numpy().tolist() == [
        *(["inside", 0, ""], ["edge", 20, "error"], ["wild", 50, ""]),
    ]
    close(result.best("algorithm")["rmse"], scores(result).iloc[1, 1::2].mean())
    assert result.compare("inside(error=0)")["difference"].tolist()[-2] == np.inf
    with refused("runs=2 or more"):
        rlsim.run(TICK, learners, episodes=1).best()


def test_many_sources_are_the_units():
    garnets = rlsim.source("garnet", states=8, seed=range(5))
    result = rlsim.run(garnets, ["mc", "td0"], steps=300, runs=3)
    assert result.metrics["source"].unique().tolist() == [
        f"garnet(seed={seed})" for seed in range(5)
    ]
    by_source = result.metrics.pivot_table("rmse", "learner", "source_seed").to_numpy()
    close(
        result.summary()[["rmse_low", "rmse_high"]],
        [expected_interval(row) for row in by_source],
    )
    close(
        result.compare("mc")[["difference_low", "difference_high"]].iloc[0],
        expected_interval(by_source[1] - by_source[0]),
    )
    close(result.summary(by_source=True)["rmse"], by_source.T.ravel())
    close(
        result.values.query("source_seed == 3")["value"],
        rlsim.run(garnets[3], ["mc", "td0"], steps=300, runs=3).values["value"],
    )


def test_bias_and_variance():
    result = rlsim.run(TICK, Guess(error=2), episodes=1, runs=2000)
    row = result.bias_variance().iloc[0]
    assert [row["bias2"], row["variance"]] == pytest.approx([4, 1], abs=0.25)
    close(row["mse"], (result.metrics["rmse"] ** 2).mean())


def test_a_run_that_recovers_has_not_diverged_at_the_end():
    class Spike(rlsim.Learner):
        @rlsim.hookimpl
        def on_episode_end(self):
            self.values[:] = 0 if self.values.any() else 1e30

    result = rlsim.run("random-walk", Spike, episodes=2, runs=3)
    assert [result.summary(over)["diverged"][0] for over in ("mean", "final")] == [3, 0]


def test_the_seeds_of_a_problem_share_no_random_numbers():
    class Draw(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            self.values[:] = self.rng.random()

    def first_steps(seeds):
        garnets = rlsim.source("garnet", states=1000, seed=seeds)
        sources = [rlsim.source("aliased", source=each, width=1) for each in garnets]
        result = rlsim.run(sources, Draw, steps=1, recorders="stream")
        return result.tables["stream"]["state"].tolist(), result.values["value"].unique().tolist()

    states, draws = first_steps([0, 1, 2])
    assert len(set(states)) == len(draws) == 3
    assert first_steps([1, 2]) == (states[1:], draws[1:])


def test_divergence_is_infinite_in_bias_and_variance_but_not_in_the_streams_metrics():
    learners = rlsim.learner("td0", alpha=[0.1, 3])
    result = rlsim.run("gridworld", learners, episodes=60, runs=3, recorders="episodes")
    assert np.isinf(result.bias_variance()[["bias2", "mse"]]).all(axis=1).tolist() == [False, True]
    assert result.summary()["episode_return"].nunique() == 1


def test_errors_over_different_states_are_not_compared():
    learners = [rlsim.learner("mc", visit="start"), "td0"]
    with refused("scored on different states"):
        rlsim.run("random-walk", learners, episodes=5, runs=3).compare("td0")
    anywhere = rlsim.source("random-walk", start="uniform")
    assert len(rlsim.run(anywhere, learners, episodes=5, runs=3).compare("td0")) == 1


def test_each_seed_is_drawn_beside_its_own_truth():
    garnets = rlsim.source("garnet", states=5, seed=range(3))
    lines = rlsim.run(garnets, "td0", steps=5).plot_values().axes[0].lines
    drawn = [line.get_ydata() for line in lines if line.get_color() == "#595959"]
    close(drawn, [rlsim.solve(each) for each in garnets])


@pytest.mark.parametrize(("declared", "expected"), [((), np.inf), (("coverage_95",), 0.5)])
def test_a_metric_stands_after_divergence_only_if_it_is_declared_the_streams(declared, expected):
    class Covers(rlsim.Recorder):
        of_the_stream = declared

        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"coverage_95": 0.5}

    wild = rlsim.learner("td0", alpha=3.0)
    rlsim.run("gridworld", wild, episodes=200, recorders=[Covers, "coverage"], out="out")
    assert rlsim.load("out").summary("final").loc[0, ["coverage_95", "coverage"]].tolist() == [
        expected,
        1.0,
    ]


def test_a_parameter_may_be_named_like_a_column_of_learners():
    @attrs.define
    class Slow(rlsim.Learner):
        learner_rate: float = 0.1

    result = rlsim.run("chain", rlsim.learner(Slow, learner_rate=[0.1, 0.2]), episodes=1)
    assert result.select(learner_rate=0.2).metrics["learner_rate"].tolist() == [0.2]
