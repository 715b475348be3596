import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlsim
from tests.helpers import ROOT, MyTD, close, identical, refused

PLAYED = []


class Notes(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self, run):
        PLAYED.append(run.index)


def play(out="out", runs=4, source="blackjack", learners=("mc", "td0"), **keywords):
    PLAYED.clear()
    keywords = {"episodes": 5, "recorders": [Notes, "stream"], "workers": 1} | keywords
    return rlsim.run(source, learners, runs=runs, out=out, **keywords)


def contents(folder="out"):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def test_a_saved_result_loads_as_it_was_without_pickles():
    play()
    identical(rlsim.load("out"), play(None))
    assert {path.suffix for path in contents()} == {".json", ".parquet"}
    manifest = json.loads(Path("out/experiment.json").read_text())
    assert (manifest["format"], manifest["versions"]["numpy"]) == (3, np.__version__)
    assert manifest["experiment"]["learners"][0]["visit"] == "every"
    assert rlsim.load("out").experiment["gamma"] == 1


def test_saved_runs_are_replayed_once_and_the_missing_ones_added():
    play(runs=2)
    more = play(runs=5)
    assert PLAYED == [0, 1, 2, 3, 4]
    identical(more, play(None, 5))
    fewer = play(runs=3)
    assert sorted(PLAYED) == [0, 1, 2, 3, 4]
    identical(fewer, play(None, 3))
    identical(rlsim.load("out"), more)


def test_many_sources_resume_in_order():
    keywords = {"source": rlsim.source("random-walk", states=[3, 5])}
    play(runs=2, **keywords)
    identical(play(runs=3, **keywords), play(None, 3, **keywords))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0, now 1"),
        ({"episodes": 6, "learners": "n-step"}, "episodes was 5, now 6"),
        ({"gamma": 0.5}, "gamma was 1.0, now 0.5"),
        ({"every": 5}, "every was 1, now 5"),
        ({"policy": "optimal"}, "policy was None, now 'optimal'"),
    ],
)
def test_another_experiment_is_refused_and_the_folder_stays_whole(change, message):
    play()
    before = contents()
    with refused(message):
        play(runs=9, **change)
    assert contents() == before


def test_a_folder_of_other_files_is_left_alone():
    Path("out").mkdir()
    Path("out/thesis.tex").write_text("mine")
    with refused("holds other files"):
        play()
    assert list(Path("out").iterdir()) == [Path("out/thesis.tex")]


def test_a_folder_is_locked_while_it_is_written():
    class Intrudes(MyTD):
        @rlsim.hookimpl
        def on_run_end(self):
            with refused("another process is writing to out"):
                rlsim.run("gridworld", "mc", episodes=1, out="out")
            PLAYED.append("refused")

    play(runs=1, learners=Intrudes)
    assert "refused" in PLAYED


def test_a_full_disk_loses_nothing_that_was_saved(monkeypatch):
    play(runs=2)

    def fill(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", fill)
        with refused(
            "cannot save in out: No space left on device. The runs that it holds are kept"
        ):
            play()
    assert not list(Path("out").rglob(".partial*"))
    identical(rlsim.load("out"), play(None, 2))
    identical(play(), play(None))


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:60] + bytes(40) + data[100:]]
)
def test_half_written_files_are_redone(damage):
    play(runs=1)
    play(runs=2)
    (file,) = Path("out/runs").glob("0000-000000-1-*/values.parquet")
    file.write_bytes(damage(file.read_bytes()))
    shutil.copytree(file.parent, "out/runs/.partial-0-0000-000007")
    with refused(r"0000-000000-1-\w+ is damaged"):
        rlsim.load("out")
    resumed = play()
    assert PLAYED == [0, 1, 0, 2, 3]  # the replays, and then the runs that it lacks
    identical(resumed, play(None))


def test_a_later_format_is_refused():
    play()
    file = Path("out/experiment.json")
    file.write_text(file.read_text().replace('"format": 3', '"format": 4'))
    with refused("has format 4"):
        rlsim.load("out")


def test_format_1_opens_whole(cli):
    """The fixture must never be made again. Its source pays 1, then 2, and ends."""
    result = rlsim.load(ROOT / "tests/fixtures/format-1")
    learners = ["mc", "=TD(alpha=0.5)", "=TD(alpha=1)"]
    assert result.values["learner"].tolist() == np.tile(np.repeat(learners, 2), 2).tolist()
    assert result.values["state"].tolist() == [("a", 0), "010"] * 6
    close(result.values["value"], [3, 2, 1.25, 1.5, 3, 2] * 2)
    close(result.metrics["rmse"][:6], np.sqrt([0, 0, (2.5**2 + 1) / 2, (1.75**2 + 0.25) / 2, 2, 0]))
    assert result.tables["stream"]["reward"].tolist() == [1, 2] * 4
    assert result.summary()["runs"].tolist() == [2] * 3
    assert result.experiment["episodes"] == 2
    assert "figure.svg" in cli("plot", ROOT / "tests/fixtures/format-1", "-f", "svg", "--out", ".")


def test_format_2_opens_whole():
    """0.2.0 saved it, and it must never be made again. It is format 1's, grown in two steps."""
    result = rlsim.load(ROOT / "tests/fixtures/format-2")
    assert result.values["learner"].tolist()[::2] == ["=TD(alpha=0.5)", "=TD(alpha=1)", "mc"]
    assert result.values["state"].tolist() == [("a", 0), "010"] * 3
    close(result.values["value"], [1.25, 1.5, 3, 2, 3, 2])
    close(result.metrics["rmse"], np.sqrt([(2.5**2 + 1) / 2, (1.75**2 + 0.25) / 2, 2, 0, 0, 0]))
    assert result.tables["stream"]["reward"].tolist() == [1, 2] * 2
    assert [each["name"] for each in result.experiment["recorders"]] == ["rmse", "stream"]


def test_format_1_knows_which_of_its_metrics_are_the_streams_and_are_better_high():
    shutil.copytree(ROOT / "tests/fixtures/format-1", "old")
    file = Path("old/experiment.json")
    file.write_text(file.read_text().replace('"name": "stream"', '"name": "episodes"'))
    layout = rlsim.load("old").layout
    metrics = [layout.metric(name) for name in ("episode_return", "episode_length", "rmse")]
    assert [each.better for each in metrics] == ["higher", "lower", "lower"]
    assert [each.of_the_stream for each in metrics] == [True, True, False]


def test_so_do_its_weights_and_its_controllers():
    """These too were saved by 0.2.0, from that source."""
    linear = rlsim.load(ROOT / "tests/fixtures/format-2-linear")
    close(linear.tables["weights"]["weight"], [1.75])  # halfway to 3, and then halfway to 2
    close(linear.metrics["rmsve"], np.sqrt((1.25**2 + 0.25**2) / 2))
    control = rlsim.load(ROOT / "tests/fixtures/format-2-control")
    close(control.values[["value", "true_value"]], [[1.25, 3], [1.5, 2]])
    assert control.table().astype(float).to_numpy().tolist() == [[3]]
    assert "higher is better" in repr(control.table())
