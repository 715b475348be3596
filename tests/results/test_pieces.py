"""A result that is read piece by piece gives what its whole frames do."""

import os
import pickle
import shutil
import tracemalloc
from pathlib import Path
from random import Random

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt

import rlsim
from rlsim import learner, source
from rlsim.core import memory
from rlsim.results import export
from rlsim.results.moments import Moments
from rlsim.storage import parts
from rlsim.storage.stored import Folded
from tests.helpers import MyTD, close, identical, log_of, refused
from tests.results.test_statistics import expected_interval

TD = learner("td0", alpha=[0.1, 0.4])
GARNETS = source("garnet", states=4, seed=range(4))
EPISODES = ["a 1 b 2 end", "b 5 end", "a 0 a 3 end", "b -1 a 2 end"]


@attrs.define
class Fitful(MyTD):
    """It reports only in some runs, and diverges in others."""

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.index = run.index
        self.values[:] = np.inf if run.index == 3 else 0

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"total": self.values.sum()} if self.index % 3 == 1 else None


@pytest.fixture
def in_pieces(monkeypatch):
    return lambda size=200: monkeypatch.setattr(parts, "PIECE_BYTES", size)


def study_of(kind, random):
    """Sources, learners and keywords."""
    keywords = {"runs": random.randint(4, 7), "seed": random.randint(0, 9), "workers": 1}
    keywords |= {"steps": 12, "every": 5, "recorders": ["snapshots", "td-error"]}
    if kind == "problems":
        return [source("random-walk", states=3), *GARNETS, "gridworld"], ["mc", *TD], keywords
    if kind == "fitful":
        return [source("random-walk", states=3), *GARNETS[:2]], [*TD, Fitful], keywords
    if kind == "linear":
        return ["collision"], [*learner("linear-td", alpha=[0.1, 50.0]), "td0"], keywords
    if kind == "control":
        keywords |= {"recorders": ["greedy-path"]}
        return ["cliff", "maze"], [*learner("sarsa", alpha=[0.1, 0.5]), "q-learning"], keywords
    log = source("log", data=log_of(*EPISODES).data, resample=True)
    return [log], ["mc", *TD], {"runs": 40, "every": 2, "recorders": "td-error", "workers": 1}


def outcome(work, result):
    try:
        return work(result)
    except rlsim.InputError as error:
        return str(error)


def drawn(figure):
    lines = [line.get_xydata() for panel in figure.axes for line in panel.lines]
    plt.close(figure)
    return pd.DataFrame(np.vstack(lines))


STATISTICS = [
    lambda result: result.summary(),
    lambda result: result.summary("final", by_source=True),
    lambda result: result.best(),
    lambda result: result.table().astype(float),
    lambda result: result.tuned().table().map(str),
    lambda result: result.tuned().metrics,
    lambda result: result.compare(result.layout.learners[0]["learner"]),
    lambda result: result.curves(result.metric_names[0]),
    lambda result: result.curves(result.metric_names[-1], by_source=True),
    lambda result: result.bias_variance(),
    lambda result: result.policy(result.layout.learners[0]["learner"], "cliff", run=2),
    lambda result: drawn(result.plot_values(legend=False)),
]


def agree(result, whole):
    assert result.metric_names == whole.metric_names
    for work in STATISTICS:
        found, expected = outcome(work, result), outcome(work, whole)
        if isinstance(expected, str):
            assert found == expected
        else:
            pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-12)
    identical(result, whole)


@pytest.mark.slow_after(5)
@pytest.mark.parametrize("kind", ["problems", "fitful", "control", "resampled", "linear"])
@pytest.mark.parametrize("seed", range(3))
def test_every_statistic_of_a_folder_equals_that_of_the_whole_frames(seed, kind, in_pieces):
    random = Random(f"{seed} {kind}")
    sources, learners, keywords = study_of(kind, random)
    whole = rlsim.run(sources, learners, **keywords)
    labels = [each["learner"] for each in whole.layout.learners]
    problems = list(dict.fromkeys(whole.layout.problems))
    some = random.sample(labels, 2), random.sample(problems, min(len(problems), 2))
    fewer = whole.select(*some, runs=keywords["runs"] - 1)
    in_pieces(whole.pieces.n_rows("metrics") * 2)
    rlsim.run(sources, learners[:1], **keywords | {"runs": 3}, out="out")
    rlsim.run(sources, learners, **keywords, out="out")
    unsaved, saved = rlsim.run(sources, learners, **keywords), rlsim.load("out")
    assert whole.pieces.is_whole > (saved.pieces.is_whole or unsaved.pieces.is_whole)
    in_pieces(whole.pieces.n_rows("metrics") * random.randint(5, 25))
    agree(saved, whole)
    agree(random.choice([saved, unsaved]).select(*some, runs=keywords["runs"] - 1), fewer)
    identical(unsaved, whole)


def test_a_folder_with_gaps_is_read_alike_in_pieces(in_pieces):
    keywords = {"steps": 12, "every": 4, "out": "out"}
    rlsim.run(["random-walk", *GARNETS], TD, runs=5, **keywords)
    rlsim.run("random-walk", ["mc", Fitful], runs=4, recorders="td-error", **keywords)
    whole = rlsim.load("out")
    in_pieces()
    agree(rlsim.load("out"), whole)


@pytest.mark.parametrize("size", [300, 10**7])
def test_curves_and_scores_are_those_of_pandas_on_the_frames(size, in_pieces):
    in_pieces(size)
    result = rlsim.run(["random-walk", *GARNETS], TD, steps=300, every=100, runs=9, out="out")
    metrics, curves, summary = result.metrics, result.curves(), result.summary()
    assert list(curves)[:2] + list(curves)[-4:] == [
        *("problem", "learner", "step", "rmse", "rmse_low", "rmse_high")
    ]
    assert len(curves) == 2 * 2 * 3
    for table, keys in ((curves, ["learner", "step"]), (summary, ["learner"])):
        for _, row in table.iterrows():
            is_walk = row["problem"] == "random-walk"
            own = metrics[(metrics[keys] == row[keys]).all(axis=1)]
            own = own[(own["source"] == "random-walk") == is_walk]
            samples = own.groupby("run" if is_walk else "source")["rmse"].mean()
            assert len(samples) == (9 if is_walk else 4)
            expected = np.maximum(expected_interval(samples.to_numpy()), 0)
            close(row[["rmse", "rmse_low", "rmse_high"]].astype(float), [samples.mean(), *expected])


def test_curves_are_what_a_plot_draws_and_can_be_exported():
    result = rlsim.run("random-walk", [*TD, Fitful], episodes=4, runs=5)
    curves = result.curves(confidence=0.95)
    for line, (_, own) in zip(result.plot().axes[0].lines, curves.groupby("learner"), strict=False):
        close(line.get_xydata(), own[["episode", "rmse"]].replace(np.inf, np.nan))
    assert np.isinf(curves["rmse"][curves["learner"] == "Fitful"]).all()
    (path,) = result.export(".", tables="curves")
    close(pd.read_csv(path)["rmse"], curves["rmse"])
    assert (
        "| learner | episode | rmse |" in result.export(".", "md", tables="curves")[0].read_text()
    )
    assert "curves.csv" not in [path.name for path in result.export("all")]
    with refused("unknown metric 'rmes'"):
        result.curves("rmes")


@given(st.integers(0, 999), st.integers(0, 12), st.sampled_from([1e-200, 1.0, 1e200]))
def test_moments_merge_into_those_of_all_the_samples(seed, cut, scale):
    rng = np.random.default_rng(seed)
    samples = rng.lognormal(size=(12, 6)) + np.array([0, 0, 0, 0, 0, 1e4])
    samples[2:, :3][rng.random((10, 3)) < 0.4] = np.nan
    frame = pd.DataFrame(samples)
    offsets = frame - frame.mean()
    merged = Moments.of(scale * samples[:cut]).merged(Moments.of(scale * samples[cut:]))
    close(merged.size, frame.count())
    close(merged.mean / scale, frame.mean())
    close(merged.spread / scale, frame.std(ddof=0))
    close(merged.skew, (offsets**3).mean() / frame.std(ddof=0) ** 3, 1e-7)
    close(np.divide([merged.least, merged.most], scale), [frame.min(), frame.max()])


def test_an_infinite_sample_outlasts_any_merge():
    one, other = np.array([[np.inf, 1, np.inf, np.nan]]), np.array([[1, -np.inf, np.inf, np.inf]])
    assert Moments.of(one).merged(Moments.of(other)).mean.tolist() == [
        np.inf,
        -np.inf,
        *[np.inf] * 2,
    ]


def test_folding_keeps_every_bit_and_only_what_differs():
    jobs, lesson = [(0, run) for run in range(50)], np.arange(100)
    table = {
        "source": np.zeros(15_000, np.int32),
        "run": np.arange(50).repeat(300),
        "step": np.tile(lesson, 150),
        "zero": np.tile(np.repeat([0.0, -0.0, np.nan], 100), 50),
        "label": np.array([1, True, 1.0] * 50, object).repeat(100),
        "score": np.random.default_rng(0).random(15_000),
    }
    folded = Folded(table, jobs, 3)
    assert len(pickle.dumps(folded)) < 1.05 * table["score"].nbytes
    for name, cells in folded.around((0, 7), (0, 9)).items():
        assert list(map(repr, cells)) == list(map(repr, table[name][2100:3000]))


@pytest.mark.parametrize("format", ["csv", "parquet", "jsonl", "xlsx", "md"])
def test_an_export_in_pieces_is_that_of_the_whole_frame(format, in_pieces):
    """The sources' states are numbers, tuples and text, and only some have parts or a truth."""
    sources = ["random-walk", source("gridworld", size=2), log_of(*EPISODES)]
    in_pieces(15)
    result = rlsim.run(sources, ["mc", Fitful], episodes=2, recorders="stream", out="out")
    assert not result.pieces.is_whole
    frames = {"metrics": result.metrics, "values": result.values, **result.tables}
    read = {"parquet": pd.read_parquet, "xlsx": pd.read_excel}.get(format, Path.read_text)
    for path in result.export("pieces", format, tables=list(frames)):
        found, expected = read(path), read(rlsim.write_table(frames[path.stem], path.name))
        assert found == expected if isinstance(found, str) else found.equals(expected)


def test_memory_does_not_follow_the_runs(in_pieces, monkeypatch):
    def peak(runs):
        tracemalloc.start()
        rlsim.run("random-walk", TD, steps=1000, every=1, runs=runs, out=str(runs), workers=1)
        result = rlsim.load(str(runs))
        result.tuned().table(), result.curves(), result.export(f"tables-{runs}", "parquet")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    in_pieces(200_000)
    monkeypatch.setattr("rlsim.workers.pace._MOST_PIECES", 1)  # which else depends on the clock
    peak(2)  # for the imports
    assert peak(240) - peak(40) < 200 * 2000 * 8  # which the scores alone would add


def test_a_frame_that_cannot_fit_is_refused_and_a_selection_of_it_is_not(in_pieces, monkeypatch):
    in_pieces(500_000)
    monkeypatch.setattr(memory, "available", lambda: 15 * 10**6)
    keywords = {"steps": 1000, "every": 1, "runs": 1000}
    with refused("save them with out="):
        rlsim.run("random-walk", TD, **keywords)
    result = rlsim.run("random-walk", TD, **keywords, out="out")
    with refused(r"frame metrics, which has about 2,000,000 rows; select some"):
        result.metrics  # noqa: B018
    assert len(result.select(runs=3).metrics) == 6000
    assert result.summary()["runs"].tolist() == [1000, 1000]
    with refused("rows of metrics.tex"):
        result.export("tables", "tex")
    assert not Path("tables").exists()


def test_a_small_result_outlives_its_folder_and_a_large_one_says_why_not(in_pieces, monkeypatch):
    small = rlsim.run("random-walk", TD, episodes=5, runs=6, out="out")
    in_pieces(10)
    large = rlsim.load("out")
    monkeypatch.chdir("out")
    assert large.summary()["runs"].tolist() == [6, 6]
    (file,) = Path().glob("runs/0000-000000-*/values.parquet")
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"visits", b"visitz"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a failing disk would leave it
    with refused("values.parquet has been moved or changed .*checksum"):
        large.values  # noqa: B018
    shutil.rmtree("runs")
    with refused("has been moved or changed .*rlsim.load"):
        large.curves()
    assert len(small.metrics) == 60


def test_text_counts_toward_a_results_size(in_pieces):
    class Wordy(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_end(self, run):
            return {"notes": {"text": [str(run.index) * 10_000] * 10}}

    in_pieces(100_000)
    for out in (None, "out"):
        result = rlsim.run("random-walk", "td0", episodes=1, runs=30, recorders=Wordy, out=out)
        sizes = [sum(map(len, piece["text"])) for piece in result.pieces.of("notes")]
        assert sum(sizes) == 10**5 * (10 + 2 * 20)
        assert max(sizes) <= 200_000


@pytest.mark.parametrize("size", [20, 10**7])
def test_any_result_can_be_pickled(size, in_pieces):
    in_pieces(size)
    rlsim.run("random-walk", TD, episodes=5, runs=6, out="out")
    for result in (rlsim.load("out"), rlsim.load("out").tuned()):
        identical(pickle.loads(pickle.dumps(result)), result)


def test_writing_to_a_frame_changes_no_statistic():
    result = rlsim.run("random-walk", TD, episodes=5, runs=4)
    expected = result.metrics.groupby("learner")["rmse"].mean()
    result.metrics.loc[:, "rmse"] = 0.0
    result.metrics.iloc[0, -1] = 7.0
    close(result.summary()["rmse"], expected)


def test_best_has_columns_only_for_what_was_searched():
    learners = [learner("n-step", n=[1, 2], alpha=0.3), *TD, "td-lambda", "mc"]
    result = rlsim.run("random-walk", learners, episodes=2, runs=2)
    figures = ["rmse", "rmse_low", "rmse_high", "settings", "at_edge"]
    assert set(result.best()) == {"learner", "algorithm", "group", "alpha", "n", *figures}
    assert "lam" in result.best(by=["group", "lam"])


@pytest.mark.parametrize("column", ["group", "algorithm", "learner"])
def test_a_list_of_labels_follows_names_that_were_selected_by_keyword(column):
    result = rlsim.run("random-walk", ["mc", "td0"], episodes=3).select(**{column: ["td0", "mc"]})
    first = result.plot(labels=["TD", "MC"]).axes[0].lines[0]
    assert first.get_label() == "TD"
    close(first.get_ydata(), result.metrics.query("algorithm == 'td0'")["rmse"])


def test_the_command_writes_long_tables_only_when_asked(cli, monkeypatch):
    monkeypatch.setattr(export, "SHEET_ROWS", 100)
    command = "run", "-s", "random-walk states=3", "-l", "td0", "--episodes", 20, "--out", "out"
    assert "Too long" not in cli(*command, "--runs", 5)
    assert len(pd.read_csv("out/metrics.csv")) == 100
    assert "not written as CSV: metrics." in cli(*command, "--runs", 6)
    assert {path.name for path in Path("out").glob("*.csv")} == {"values.csv", "summary.csv"}
    cli(*command, "--runs", 6, "--long-tables")
    assert len(pd.read_csv("out/metrics.csv")) == 120
    Path("out/metrics.csv").write_text("my notes")
    cli(*command, "--runs", 6, "--overwrite")
    assert Path("out/metrics.csv").read_text() == "my notes"


def test_the_command_says_when_it_prints_only_some_values(cli):
    rows = "".join(f"{number},s{number},1,1\n" for number in range(25))
    Path("log.csv").write_text(f"episode,state,reward,terminated\n{rows}")
    assert "That is 20 of 25 rows" in cli("run", "-s", "log path=log.csv", "-l", "mc")


@pytest.mark.parametrize("runs", [1, 2])
def test_the_command_prints_a_screenful_and_no_bar_where_it_is_redirected(cli, runs):
    alphas = (np.arange(1, 41) / 50).tolist()
    Path("wide.toml").write_text(
        f'episodes = 1\nruns = {runs}\nsource = "random-walk"\nreport = {{by = "alpha"}}\n'
        f'learners = [{{name = "n-step", n = [1, 2], alpha = {alphas}}}]'
    )
    printed = cli("run", "wide.toml", "--out", "out")
    assert len(printed.splitlines()) < 30
    assert "%|" not in printed
    assert ("20 of 80 rows; summary.csv" if runs == 1 else "best.csv has all 40") in printed
    assert runs == 1 or pd.read_csv("out/best.csv")["alpha"].tolist() == alphas
