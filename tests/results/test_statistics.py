import attrs
import numpy as np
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


@pytest.mark.parametrize("over", ["mean", "final"])
def test_the_summary_is_scipys_t_interval(over):
    result = rlsim.run("random-walk", ["mc", "td0"], episodes=5, runs=7)
    tests = [stats.ttest_1samp(row, 0) for row in scores(result, over).to_numpy()]
    summary = result.summary(over, confidence=0.9)
    close(summary[["rmse_low", "rmse_high"]], [test.confidence_interval(0.9) for test in tests])
    close(summary["rmse"], scores(result, over).mean(axis=1))


def test_one_run_has_no_interval():
    summary = rlsim.run("random-walk", "mc", episodes=2).summary()
    assert summary[["rmse", "rmse_low", "rmse_high"]].isna().iloc[0].tolist() == [False, True, True]


def test_intervals_cover_95_percent_of_the_time():
    summary = rlsim.run(TICK, rlsim.learner(Guess, tag=range(1500)), episodes=1, runs=4).summary()
    covered = (summary["rmse_low"] < 10) & (summary["rmse_high"] > 10)
    assert covered.mean() == pytest.approx(0.95, abs=0.015)


def test_intervals_of_skewed_real_errors_cover_nearly_as_often():
    runs = scores(rlsim.run("random-walk", "mc", episodes=5, every=5, runs=9000)).to_numpy()
    _, low, high = statistics.interval(runs.reshape(300, 30))
    assert np.mean((low < runs.mean()) & (runs.mean() < high)) == pytest.approx(0.95, abs=0.04)


def test_comparisons_are_paired_and_corrected():
    result = rlsim.run(
        "random-walk", ["mc", rlsim.learner("td0", alpha=[0.1, 0.5])], episodes=5, runs=9
    )
    baseline, *others = scores(result).to_numpy()
    expected = [stats.ttest_rel(row, baseline).confidence_interval(1 - 0.05 / 2) for row in others]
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
        rlsim.learner(Guess, error=[20, 40], label="edge"),
        rlsim.learner(Guess, error=[-1e9, 50], label="wild"),
    ]
    result = rlsim.run(TICK, learners, episodes=1, runs=6)
    assert result.best()[["group", "error", "at_edge"]].to_numpy().tolist() == [
        *(["inside", 0, ""], ["edge", 20, "error"], ["wild", 50, "error"]),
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
        np.transpose(stats.ttest_1samp(by_source, 0, axis=1).confidence_interval()),
    )
    close(
        result.compare("mc")[["difference_low", "difference_high"]].iloc[0],
        stats.ttest_rel(*by_source[::-1]).confidence_interval(),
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
