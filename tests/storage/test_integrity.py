"""Whatever happens to a folder's files, no number comes back under the wrong name."""

import errno
import fcntl
import json
import os
import random
import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import rlsim
from rlsim.core import signals
from tests.helpers import ROOT, MyTD, close, identical, refused

KEYWORDS = {"episodes": 3, "runs": 2, "recorders": "stream", "workers": 1}


def play(learners, out, **keywords):
    return rlsim.run("gridworld", learners, out=out, **KEYWORDS | keywords)


def sync(source, target):
    shutil.copytree(source, target, dirs_exist_ok=True)


def files_in(folder):
    return sorted(
        path for path in Path(folder).rglob("*") if path.is_file() and path.stat().st_size
    )


def flip(file, bit):
    data = bytearray(file.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [("mc", "n-step"), (rlsim.learner("td0", alpha=0.1), rlsim.learner("td0", alpha=0.5))],
)
def test_copies_that_gained_other_learners_are_refused_and_then_mended(mine, theirs):
    play("td0", "a")
    sync("a", "b")
    play(["td0", mine], "a")
    play(["td0", theirs], "b")
    sync("b", "a")
    with refused("another copy of this study: its learner (mc|td0) .* run the experiment again"):
        rlsim.load("a")
    everyone = ["td0", theirs, mine]
    identical(play(everyone, "a"), play(everyone, None))
    identical(rlsim.load("a"), play(everyone, None))


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"recorders": "coverage"}, {"gamma": 0.5}, {"episodes": 4}]
)
def test_another_study_that_is_copied_over_one_is_never_mixed_with_it(change):
    play("td0", "a", runs=4)
    play("td0", "b", **change)
    sync("b", "a")
    with refused("another copy"):
        rlsim.load("a")
    identical(play("td0", "a", **change | {"runs": 4}), play("td0", None, **change | {"runs": 4}))


def test_copies_that_gained_runs_are_joined():
    play("td0", "a")
    sync("a", "b")
    play("td0", "a", runs=6)
    play("td0", "b", runs=3)
    sync("b", "a")
    identical(rlsim.load("a"), play("td0", None, runs=6))


def test_copies_that_gained_the_same_built_in_learner_are_joined():
    play("td0", "a")
    sync("a", "b")
    play(["td0", "mc"], "a", runs=6)
    play(["td0", "mc"], "b", runs=3)
    sync("b", "a")
    identical(rlsim.load("a"), play(["td0", "mc"], None, runs=6))


def test_two_studies_that_gained_the_same_learner_stay_apart():
    for seed, out in enumerate("ab"):
        play("td0", out, seed=seed)
        play(["td0", "mc"], out, seed=seed)
    (part,) = Path("b/runs").glob("*-2-*")
    sync(part, Path("a/runs", part.name))
    with refused("another copy"):
        rlsim.load("a")


def test_a_damaged_part_names_whom_to_play_again():
    play("td0", "out")
    whole = play(["td0", "mc"], "out")
    flip(*Path("out/runs").glob("*-2-*/values.parquet"), 800)
    play("td0", "out")
    with refused("again, with mc on gridworld"):
        rlsim.load("out")
    play("mc", "out")
    identical(rlsim.load("out"), whole)


def test_a_part_cannot_be_given_to_another_learner():
    play("td0", "out", runs=1)
    whole = play(["td0", "mc"], "out", runs=1)
    (file,) = Path("out/runs").glob("*-1-*/part.json")
    file.write_text(file.read_text().replace('"learners": [0]', '"learners": [1]'))
    with refused("is damaged"):
        rlsim.load("out")
    identical(play(["td0", "mc"], "out", runs=1), whole)


def test_a_column_cannot_lose_its_name():
    whole = play("td0", "out")
    (file,) = Path("out/runs").glob("*/values.parquet")
    file.write_bytes(file.read_bytes().replace(b"visits", b"visitr", 1))
    with refused(r"is damaged \(values.parquet"):
        rlsim.load("out")
    identical(play("td0", "out"), whole)


def test_line_ends_and_spacing_are_no_damage():
    whole = play("td0", "out")
    for file in Path("out").rglob("*.json"):
        file.write_bytes(json.dumps(json.loads(file.read_text()), indent=2).encode() + b"\r\n")
    identical(rlsim.load("out"), whole)


def grown():
    play("td0", "whole")
    return lambda out: play(["td0", "mc"], out)


def grown_from_format_2():
    shutil.copytree(ROOT / "tests/fixtures/format-2", "whole")
    source = rlsim.load("whole").experiment["sources"][0] | {"states": [("a", 0), "010", "end"]}
    learners = [rlsim.learner("td0", alpha=[0.5, 1], label="=TD"), "mc"]
    return lambda out: rlsim.run(source, learners, episodes=2, runs=2, recorders="stream", out=out)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("begin", [grown, grown_from_format_2])
@pytest.mark.parametrize("seed", range(4))
def test_a_flipped_bit_changes_nothing_or_is_mended_or_refused(begin, seed):
    play_in, rng = begin(), random.Random(seed)
    whole, outcomes = play_in("whole"), set()
    for _ in range(40):
        shutil.rmtree("out", ignore_errors=True)
        sync("whole", "out")
        file = rng.choice(files_in("out"))
        flip(file, rng.randrange(8 * file.stat().st_size))
        try:
            loaded = rlsim.load("out")
        except rlsim.InputError:
            outcomes.add("refused")
        else:
            identical(loaded, whole)
            assert (loaded.experiment, loaded.layout.metrics) == (
                whole.experiment,
                whole.layout.metrics,
            )
        if file.name != "experiment.json":
            identical(play_in("out"), whole)
            identical(rlsim.load("out"), whole)
    assert outcomes


@pytest.mark.slow
@pytest.mark.parametrize("name", ["experiment.json", "part.json"])
def test_no_bit_of_a_description_goes_uncovered(name):
    whole = play("td0", "out", runs=1, recorders=())
    (file,) = Path("out").rglob(name)
    for bit in range(0, 8 * file.stat().st_size, 3):
        flip(file, bit)
        try:
            loaded = rlsim.load("out")
        except rlsim.InputError:
            pass
        else:
            identical(loaded, whole)
            assert loaded.experiment == whole.experiment
        flip(file, bit)


def naming(*names):
    class Tables(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_end(self):
            return {name: {"x": [1]} for name in names}

    return Tables


@pytest.mark.parametrize(
    "names", [["Metrics"], ["VALUES"], ["Summary"], ["Stream"], ["loss", "Loss"], ["é", "e\u0301"]]
)
def test_tables_that_one_disk_would_confuse_are_refused(names):
    with refused("cannot name its table|one file on a disk that ignores case"):
        play("td0", None, recorders=["stream", naming(*names)])


def test_such_tables_of_recorders_that_never_met_are_exported_apart():
    for name in "loss", "Loss":
        play("td0", "out", recorders=type(name, (naming(name),), {}))
    loaded = rlsim.load("out")
    assert list(loaded.tables) == ["loss", "Loss"]
    assert [path.stem for path in loaded.export("tables")][-2:] == ["loss", "Loss_2"]


def test_a_disk_with_no_locks_is_named(monkeypatch):
    saved = play("td0", "out")

    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", flock)
        with refused("cannot save in out: No locks available. The runs that it holds are kept"):
            play("td0", "out", runs=3)
    identical(rlsim.load("out"), saved)


@pytest.fixture
def usual_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_deferred_ctrl_c_comes_at_the_end(usual_ctrl_c):
    done = []

    @signals.ctrl_c_deferred()
    def work():
        os.kill(os.getpid(), signal.SIGINT)
        done.extend(range(3))

    with pytest.raises(KeyboardInterrupt):
        work()
    assert done == [0, 1, 2]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_keeps_the_finished_runs_and_leaves_no_thread_or_lock(usual_ctrl_c):
    class Stopped(MyTD):
        @rlsim.hookimpl
        def on_run_start(self, run):
            if run.index == 3 and not Path("go").exists():
                os.kill(os.getpid(), signal.SIGINT)

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        play(Stopped, "out", runs=5)
    assert threading.active_count() <= threads
    assert rlsim.load("out").metrics["run"].unique().tolist() == [0, 1, 2]
    Path("go").touch()
    identical(play(Stopped, "out", runs=5), play(Stopped, None, runs=5))


TWINS = [
    rlsim.learner("td-lambda", lam=1, trace="accumulating", alpha=[0.05, 0.9]),
    *("td-lambda", "true-online", rlsim.learner("n-step", n=7)),
]
OF_TWINS = {"steps": 3001, "every": 500, "runs": 3, "recorders": ["episodes", "steps"]}


def test_format_2_grows_though_the_twins_round_otherwise_and_one_diverges():
    """0.2.0 saved two runs of it, and it must never be made again."""
    shutil.copytree(ROOT / "tests/fixtures/format-2-twins", "out")
    before = {path: path.read_bytes() for path in files_in("out/runs")}
    assert rlsim.load("out").summary()["diverged"].tolist() == [0, 2, 0, 0, 0]
    grown, fresh = (rlsim.run("random-walk", TWINS, out=out, **OF_TWINS) for out in ("out", None))
    sound = ~fresh.metrics["diverged"]
    for result in grown, rlsim.load("out"):
        assert list(result.metrics) == list(fresh.metrics)
        close(result.metrics[sound][fresh.metric_names], fresh.metrics[sound][fresh.metric_names])
    assert all(path.read_bytes() == data for path, data in before.items())


def test_an_outdated_recorder_keeps_its_columns_until_all_its_cells_are_played_anew():
    shutil.copytree(ROOT / "tests/fixtures/format-2-twins", "out")
    old = rlsim.load("out").metrics["episode_length"]
    new = rlsim.run("random-walk", "true-online", out="out", **OF_TWINS | {"runs": 2}).metrics
    metrics = rlsim.load("out").metrics
    np.testing.assert_array_equal(metrics["episode_length_2"], old)
    own = metrics[metrics["learner"] == "true-online"]
    np.testing.assert_array_equal(own["episode_length"], new["episode_length"])
