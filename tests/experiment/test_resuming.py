import argparse
import contextvars
import functools
import importlib
import json
import shutil
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest
from scipy import sparse

import rlsim
from rlsim.study import resuming
from tests.helpers import ROOT, identical, log_of, refused

WALK = rlsim.source("random-walk", states=1)
PLUGINS = """
import os, time
import numpy as np, rlsim

RATE = 0.1
SEEN = []

def error(self, t):
    return t.reward - self.values[t.state]

class Mine(rlsim.Learner):
    @rlsim.hookimpl
    def on_transition(self, transition):  # a comment
        self.values[transition.state] += RATE * error(self, transition)

class Restless(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.values += 10 * np.random.random()

class Dice(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.values += self.rng.random()

class Clock(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self):
        SEEN.append(0)
        return {"seconds": 1 * time.perf_counter()}

class Mean(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"level": checkpoint.values.mean(axis=1)}
"""


def play(learners, runs=2, source=WALK, **keywords):
    keywords = {"episodes": 4, "out": "out", "workers": 1} | keywords
    return rlsim.run(source, learners, runs=runs, **keywords)


def write(*edit):
    Path("mine.py").write_text(PLUGINS.replace(*edit) if edit else PLUGINS)


def assert_refused(message, *arguments, **keywords):
    def contents():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    before = contents()
    with refused(message):
        play(*arguments, **keywords)
    assert contents() == before


def reading(read):
    """A learner whose table is `read(self, run)`."""

    @attrs.define
    class Reads(rlsim.Learner):
        held: object = None

        @rlsim.hookimpl
        def on_run_start(self, run):
            self.values[:] = read(self, run)

    return Reads


def in_a_file(number):
    Path("setting").write_text(str(number))
    return Path("setting")


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda n: argparse.Namespace(n=n), lambda held: held.n),
        (lambda n: sparse.csr_array([[n]]), lambda held: held[0, 0]),
        (in_a_file, lambda held: float(held.read_text())),
        (lambda n: lambda: n, lambda held: held()),
    ],
)
def test_a_setting_held_in_a_parameter(hold, read):
    learner = reading(lambda self, _: read(self.held))
    play(learner(held=hold(1)))
    assert_refused("the learner Reads", learner(held=hold(2)), 4)
    assert play(learner(held=hold(1)), 4).values["value"].tolist() == [1] * 4
    assert play(learner(held=hold(2)), 4, out="new").values["value"].tolist() == [2] * 4


def test_a_dict_changed_in_place_counts_only_where_it_is_read():
    settings = {"paid": 1, "runs": 2}
    learner = reading(lambda *_: settings["paid"])
    play(["mc", learner])
    settings["runs"] = 3
    play(["mc", learner], 3)
    settings["paid"] = 2
    assert_refused("experiment: the learner Reads now behaves otherwise", ["mc", learner], 4)


def test_a_setting_that_matters_in_one_run_is_caught_wherever_it_is_kept():
    variable, dispatched = contextvars.ContextVar("paid"), functools.singledispatch(lambda _: 0)

    def function():
        return function.paid

    for keep, read in (
        (variable.set, variable.get),
        (lambda n: setattr(function, "paid", n), function),
        (lambda n: dispatched.register(int, lambda _: n), lambda: dispatched(0)),
        (in_a_file, lambda: float(Path("".join(["set", "ting"])).read_text())),
    ):
        learner = reading(lambda _, run, read=read: read() * (run.index == 7))
        keep(1)
        play(learner, 12)
        keep(2)
        assert_refused("the learner Reads now behaves otherwise .* run 7", learner, 13)
        shutil.rmtree("out")


def test_a_helper_imported_inside_a_function(monkeypatch, tmp_path):
    def read(_, run):
        import lazy_helper

        del sys.modules["lazy_helper"]
        return lazy_helper.PAID * (run.index == 3)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("lazy_helper.py").write_text("PAID = 1")
    importlib.invalidate_caches()
    play(reading(read), 9)
    Path("lazy_helper.py").write_text("PAID = 2")
    assert_refused("the learner Reads now behaves otherwise .* run 3", reading(read), 10)


def test_a_child_named_by_its_file():
    parent = rlsim.learner("ensemble", members=["mine.py:Mine"])
    write()
    play(parent)
    write("0.1", "0.2")
    assert_refused(r"the learner ensemble\(.*\) now behaves otherwise", parent, 4)


def test_a_child_edited_while_the_runs_are_played_stays_as_it_was():
    class Edits(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_end(self):
            write("0.1", "0.2")

    write()
    learners = ["mine.py:Mine", rlsim.learner("ensemble", members=["mine.py:Mine"])]
    values = play(learners, 3, recorders=Edits, out=None, episodes=1).values["value"]
    assert values.abs().tolist() == [0.1] * 6


def test_a_gymnasium_environment():
    gymnasium = pytest.importorskip("gymnasium")

    def paying(reward):
        env = gymnasium.wrappers.TransformReward(gymnasium.make("Blackjack-v1"), lambda _: reward)
        return rlsim.source("gym", env=env)

    play("mc", 2, paying(1))
    play("mc", 3, paying(1))
    assert_refused("the source gym", "mc", 4, paying(2))


@pytest.mark.parametrize(
    ("edit", "culprit"),
    [
        (("+= RATE", "-= RATE"), "learner Mine"),
        (("0.1", "0.1000001"), "learner Mine"),
        (("t.reward", "2 * t.reward"), "learner Mine"),
        (("values.mean", "values.max"), "recorder Mean"),
        (("RATE * error", "np.random.random() * error"), "learner Mine never repeats"),
    ],
)
def test_an_edit_that_changes_results_is_refused_by_name(edit, culprit):
    experiment = {"learners": ["td0", "mine.py:Mine"], "recorders": "mine.py:Mean"}
    write()
    play(**experiment)
    write(*edit)
    assert_refused(f"(experiment:|as) the {culprit}", **experiment)


@pytest.mark.parametrize(
    "edit",
    [
        ("a comment", "another"),
        ("error", "surprise"),
        ("RATE * error(self, transition)", "error(self, transition) / 10"),
    ],
)
def test_a_harmless_edit_resumes(edit):
    write()
    play("mine.py:Mine", episodes=30)
    write(*edit)
    resumed = play("mine.py:Mine", 3, episodes=30)
    assert resumed.values["learner"].tolist() == ["Mine"] * 3
    identical(rlsim.load("out"), resumed)


def test_a_change_in_one_run_of_one_source_at_its_last_step():
    paid = {"last": 1}

    class Late(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.steps = 0 if (run.index, run.n_states) == (7, 5) else 100

        @rlsim.hookimpl
        def on_transition(self):
            self.steps += 1
            self.values += paid["last"] * (self.steps == 30)

    keywords = {"source": rlsim.source("random-walk", states=[1, 3, 5]), "steps": 30}
    play(Late, 10, episodes=None, **keywords)
    paid["last"] = 2
    assert_refused("Late now behaves otherwise .* run 7", Late, 11, episodes=None, **keywords)


@pytest.mark.parametrize(("seconds_a_run", "replayed"), [(0.005, 100), (60, 10)])
def test_a_short_study_is_replayed_whole_and_a_long_one_in_part(
    monkeypatch, seconds_a_run, replayed
):
    played = []
    learner = reading(lambda _, run: played.append(run.index) or 0)
    play(learner, 100)
    played.clear()
    monkeypatch.setattr(resuming, "working_clock", lambda: seconds_a_run * len(played))
    play(learner, 100)
    assert len(played) == len(set(played)) == replayed
    assert (min(played), max(played)) == (0, 99)
    assert np.diff(sorted(played)).max() <= 13


def test_changed_data_and_large_arrays_are_refused_though_no_run_shows_it():
    walk = {"source": rlsim.source("random-walk", states=999), "episodes": None, "steps": 5}
    even, idle = np.full((1001, 2), 0.5), reading(lambda *_: 0)
    uneven = np.vstack([even[:1], [0.4, 0.6], even[2:]])
    for first, second, message in (
        (
            {"source": log_of("A 1 end", "A 1 end"), "episodes": 1},
            {"source": log_of("A 1 end", "A 2 end")},
            "the input data changed for the source log",
        ),
        (walk | {"policy": even}, {"policy": uneven}, "the policies changed"),
        ({"learners": idle(held={"a": even})}, {"learners": idle(held={"a": uneven})}, "Reads"),
    ):
        keywords = {"learners": "mc", "runs": 1} | first
        play(**keywords)
        play(**keywords)
        assert_refused(message, **keywords | second)
        shutil.rmtree("out")


def test_a_generator_is_named_when_only_its_rewards_change():
    def paying(reward):
        return rlsim.source("generator", function=lambda rng: [("A", reward, None, True)])

    play("mc", 2, paying(1))
    assert_refused("experiment: the source generator now behaves otherwise", "mc", 3, paying(2))


def test_labels_that_are_saved_as_text_resume():
    def episode(rng):
        yield (Path("a"), 1), 1, 2.5, False
        yield 2.5, 1, frozenset({rng.integers(3)}), rng.random() < 0.5

    source = rlsim.source("generator", function=episode)
    play("mc", 5, source, recorders="stream")
    assert play("mc", 6, source, recorders="stream").metrics["run"].nunique() == 6


def test_files_may_be_named_otherwise_or_moved(cli, monkeypatch):
    Path("study").mkdir()
    monkeypatch.chdir("study")
    write()
    Path("log.csv").write_text("episode,state,reward,terminated\n0,a,1,1\n1,a,3,1\n2,a,8,1\n")
    text = """out = "out"
    source = {name = "log", path = "log.csv", resample = true}
    learners = ["mc", {name = "ensemble", members = ["mine.py:Dice"]}]"""
    Path("study.toml").write_text(text)
    cli("run", "study.toml", "--runs", 2)
    monkeypatch.chdir("..")
    cli("run", "study/study.toml", "--runs", 3)
    Path("study/log.csv").rename("study/moved.csv")
    Path("study/study.toml").write_text(text.replace("log.csv", "./moved.csv"))
    cli("run", "study/study.toml", "--runs", 4)
    cli("run", "study/study.toml", "--runs", 4, "--out", "fresh")
    identical(rlsim.load("study/out"), rlsim.load("fresh"))


def test_a_clock_is_left_out_of_the_comparison():
    write()
    for runs in (2, 3):
        assert (
            play("mine.py:Mine", runs, recorders="mine.py:Clock").metrics["run"].nunique() == runs
        )
    write("0.1", "0.2")
    assert_refused("Mine now behaves otherwise", "mine.py:Mine", 4, recorders="mine.py:Clock")


def test_a_learner_that_never_repeats_resumes_once_it_draws_from_its_own_rng():
    learners = ["mine.py:Mine", "mine.py:Restless"]
    write()
    saved = play(learners)
    assert_refused(r"as the learner Restless never repeats a run .* self\.rng", learners, 3)
    identical(rlsim.load("out"), saved)
    write("np.random.random", "self.rng.random")
    play(learners, out="new")
    identical(play(learners, 3, out="new"), play(learners, 3, out=None))


def test_a_source_that_never_repeats_is_refused():
    unseeded = np.random.default_rng(0)
    source = rlsim.source("generator", function=lambda _: [("A", unseeded.random(), None, True)])
    play("mc", 2, source)
    assert_refused("as the source generator never repeats a run .* stream's rng", "mc", 3, source)


def test_a_folder_of_the_first_release_is_judged_by_its_runs():
    shutil.copytree(ROOT / "tests/fixtures/format-1", "out")
    saved = json.loads(Path("out/experiment.json").read_text())["experiment"]["sources"][0]
    source = saved | {"states": [("a", 0), "010", "end"]}
    learners = ["mc", rlsim.learner("td0", alpha=[0.5, 1], label="=TD")]
    resumed = play(learners, 3, source, episodes=2, recorders="stream")
    assert resumed.values["value"].tolist() == [3, 2, 1.25, 1.5, 3, 2] * 3
