import collections
import json
import shutil
import tempfile
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rlsim
from rlsim.study import resuming, samples
from tests.experiment.test_resuming import assert_refused, write
from tests.helpers import PACES, ROOT, MyTD, identical, log_of

PLAYED = []
WALK = rlsim.source("random-walk", states=3)


class Counts(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self, run):
        PLAYED.extend((label, run.n_states, run.sample, run.index) for label in run.learners)


@attrs.define
class Talks(rlsim.Learner):
    """Reports columns and tables that depend on its setting."""

    kind_of_note: str = "count"

    @rlsim.hookimpl
    def on_checkpoint(self):
        self.values += self.rng.random()
        return {self.kind_of_note: self.values.sum(), f"{self.kind_of_note}s": 2 * self.values}

    @rlsim.hookimpl
    def on_run_end(self):
        notes = {"count": [1, 2], "share": [0.5], "word": ["a", "b", "c"]}[self.kind_of_note]
        return {"notes": {"note": notes, f"is_{self.kind_of_note}": [True] * len(notes)}}


class Signs(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"positive": (checkpoint.values > 0).sum(axis=1)}


class Rank(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        sizes = np.abs(checkpoint.values).sum(axis=1)
        return {"rank": (sizes[:, None] > sizes).sum(axis=1)}


LEARNERS = [
    "mc",
    *rlsim.learner("td0", alpha=[0.1, 0.3]),
    *rlsim.learner("td-lambda", lam=0.5, alpha=[0.1, 0.3]),
    *rlsim.learner(MyTD, alpha=0.2),
    *rlsim.learner(Talks, kind_of_note=["count", "share", "word"]),
    *rlsim.learner("linear-td", alpha=0.1),
    *rlsim.learner("linear-td", alpha=0.1, features=rlsim.features("random", count=2)),
]
SOURCES = [WALK, "gridworld", *rlsim.source("garnet", states=6, seed=[1, 2])]
RECORDERS = ["snapshots", "stream", "coverage", "td-error", Signs]


def some(items, least=1):
    places = st.lists(st.integers(0, len(items) - 1), min_size=least, max_size=4, unique=True)
    return places.map(lambda chosen: [items[place] for place in chosen])


def play(learners, source=WALK, runs=2, **keywords):
    PLAYED.clear()
    keywords = {"steps": 20, "every": 10, "out": "out", "workers": 1} | keywords
    return rlsim.run(source, learners, runs=runs, **keywords)


@pytest.fixture
def unchecked(monkeypatch):
    """So that all that is played is new."""
    monkeypatch.setattr(resuming.Recheck, "changes", lambda _: iter(()))


def labels(result):
    return result.metrics["learner"].unique().tolist()


QUICK = settings(max_examples=10, phases=[Phase.generate])  # shrinking takes minutes
STEP = st.tuples(some(LEARNERS), some(SOURCES), st.integers(1, 3))


@QUICK
@given(st.lists(STEP, min_size=2, max_size=5), some(RECORDERS, 0))
def test_a_study_grown_in_any_steps_plays_each_lesson_once(steps, recorders):
    checks, new, wanted = resuming.Recheck.changes, [], set()

    def aside(replay):
        found = list(checks(replay))
        PLAYED.clear()
        return iter(found)

    out, recorders = tempfile.mkdtemp(dir="."), [Counts, *recorders]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resuming.Recheck, "changes", aside)
        for step in steps:
            grown = play(*step, recorders=recorders, out=out)
            new += PLAYED
            identical(grown, play(*step, recorders=recorders, out=None))
            wanted.update(PLAYED)
    assert sorted(new) == sorted(wanted)
    loaded = rlsim.load(out).metrics
    assert len(loaded) == 2 * len(wanted)


@pytest.mark.slow
@QUICK
@given(st.lists(st.tuples(STEP, some([*RECORDERS, Rank], 0)), min_size=2, max_size=4))
def test_recorders_come_and_go_and_the_whole_loads_as_a_fresh_run(steps):
    out = tempfile.mkdtemp(dir=".")
    for step, recorders in steps:
        fresh = play(*step, recorders=recorders, out=None)
        identical(play(*step, recorders=recorders, out=out), fresh)
    learners, sources, recorders = (
        list({id(item): item for each in lists for item in each}.values())
        for lists in zip(*((*step[:2], recorders) for step, recorders in steps), strict=True)
    )
    whole = play(learners, sources, 3, recorders=recorders, out=out)
    identical(whole, play(learners, sources, 3, recorders=recorders, out=None))
    identical(rlsim.load(out), whole)


LONG = [
    *rlsim.learner("td-lambda", lam=1, trace="accumulating", alpha=[0.05, 0.9]),
    *rlsim.learner("n-step", n=9, alpha=[0.1, 0.3]),
    *("td-lambda", "true-online", "mc", "batch-td", "lstd"),
]


@settings(max_examples=5, phases=[Phase.generate])
@given(
    st.lists(
        st.tuples(some(LONG), st.sampled_from(PACES), st.integers(1, 2)), min_size=3, max_size=4
    )
)
def test_long_streams_grow_to_the_same_bits_under_recorders_of_every_pace(steps):
    out, sources = tempfile.mkdtemp(dir="."), ["random-walk", SOURCES[-1]]
    for learners, pace, runs in steps:
        keywords = {"steps": 5000, "every": 1700}
        grown = play(learners, sources, runs, recorders=pace, out=out, **keywords)
        identical(grown, play(learners, sources, runs, out=None, **keywords))


def test_built_in_plugins_are_replayed_on_one_run_of_each_kind_of_source(monkeypatch):
    replays, replay = [], resuming.play_runs
    monkeypatch.setattr(resuming, "play_runs", lambda *given: replays.append(0) or replay(*given))
    for learners in "td0", ["td0", "mc"]:
        play(learners, SOURCES, runs=20)
    assert len(replays) == 3


def test_a_late_recorder_replays_only_the_cells_that_lack_it(unchecked):
    play(["mc", "td0"], recorders=Counts)
    play("td0", runs=1, recorders=[Counts, "coverage"])
    assert [cell[::3] for cell in PLAYED] == [("td0", 0)]
    play(["mc", "td0"], recorders=[Counts, "coverage"])
    assert [cell[::3] for cell in PLAYED] == [("mc", 0), ("mc", 1), ("td0", 1)]
    play(["mc", "td0"], recorders=Counts)
    assert not PLAYED


def test_seeds_saved_apart_are_one_problem_and_other_sources_are_not():
    sources = [*rlsim.source("garnet", states=6, seed=range(4)), WALK]
    for source in sources[:2], sources[2], sources[3:]:
        play(["mc", "td0"], source)
    fresh = play(["mc", "td0"], sources, out=None)
    identical(rlsim.load("out"), fresh)
    pd.testing.assert_frame_equal(rlsim.load("out").summary(), fresh.summary())


def test_a_folder_with_gaps_says_so_and_pairs_the_runs_that_learners_share(caplog):
    play("mc", [WALK, "gridworld"], 6)
    play("td0", WALK, 4)
    loaded = rlsim.load("out")
    assert "holds 16 of 24 lessons" in caplog.text
    assert loaded.summary()["runs"].tolist() == [6, 4, 6]
    alone = play(["mc", "td0"], WALK, 4, out=None).compare("mc")
    assert loaded.compare("mc")["difference_low"].tolist() == alone["difference_low"].tolist()
    assert loaded.select(runs=4).tuned().table().isna().to_numpy().tolist() == [
        [False, False],
        [False, True],
    ]


def test_settings_saved_one_at_a_time_are_named_by_what_varies():
    for alpha in (0.1, 0.2):
        play(rlsim.learner("td0", alpha=alpha, label="TD"))
    assert labels(rlsim.load("out")) == ["TD(alpha=0.1)", "TD(alpha=0.2)"]


def test_a_group_may_be_renamed_as_it_grows(unchecked):
    play(rlsim.learner("td0", alpha=[0.1, 0.2]), runs=1, recorders=Counts)
    grown = play(rlsim.learner("td0", alpha=[0.3, 0.2, 0.1], label="TD"), runs=1, recorders=Counts)
    assert [cell[0] for cell in PLAYED] == ["TD(alpha=0.3)"]
    identical(rlsim.load("out"), grown)


def test_functions_are_known_by_what_they_hold_wherever_they_stand(unchecked):
    def scaled(factor):
        return lambda state: [factor * state, 1.0]

    def sweep(*factors, **keywords):
        learners = rlsim.learner("linear-td", features=list(map(scaled, factors)))
        return play(learners, runs=1, recorders=Counts, **keywords)

    sweep(1, 2)
    grown = sweep(3, 2, 1)
    assert len(PLAYED) == 1
    identical(grown, sweep(3, 2, 1, out=None))


def test_another_log_is_another_source_and_a_changed_one_is_refused():
    keywords = {"runs": 1, "steps": None, "every": None}
    for name, reward in (("a", 1), ("b", 2)):
        Path(f"{name}.csv").write_text(f"episode,state,reward,terminated\n0,s,{reward},1\n")
        play("mc", rlsim.source("log", path=f"{name}.csv"), **keywords)
    assert rlsim.load("out").values["value"].tolist() == [1, 2]
    Path("a.csv").write_text("episode,state,reward,terminated\n0,s,5,1\n")
    changed = rlsim.source("log", path="a.csv")
    assert_refused("input data changed", "mc", source=changed, episodes=None, **keywords)
    logs = [log_of("s 3 end"), log_of("s 4 end")]
    play("mc", logs[0], **keywords)
    assert play("mc", logs[::-1], **keywords).values["value"].tolist() == [4, 3]


def test_a_class_may_gain_a_parameter(unchecked):
    play(rlsim.learner(MyTD, alpha=[0.1, 0.2]), runs=1, recorders=Counts)
    wider = attrs.make_class("MyTD", {"boost": attrs.field(default=0)}, (MyTD,))
    grown = play(rlsim.learner(wider, alpha=[0.1, 0.2], boost=[1, 0]), runs=1, recorders=Counts)
    assert [cell[0] for cell in PLAYED] == ["MyTD(alpha=0.1, boost=1)", "MyTD(alpha=0.2, boost=1)"]
    identical(rlsim.load("out"), grown)


EDITED = {"steps": None, "every": None, "episodes": 4}


@pytest.mark.parametrize(
    ("learner", "source"),
    [({"initial": 1}, WALK), ({}, "gridworld"), ({"initial": 1}, "gridworld")],
)
def test_an_edit_is_refused_though_none_of_the_saved_lessons_is_asked_for(learner, source):
    write()
    play("mine.py:Mine", **EDITED)
    write("0.1", "0.2")
    added = rlsim.learner("mine.py:Mine", **learner)
    assert_refused("the learner Mine now behaves otherwise", added, 2, source)
    play(rlsim.learner("mine.py:Mine", label="Faster", **learner), source, **EDITED)
    write("t.reward", "1 * t.reward")
    play(rlsim.learner("mine.py:Mine", **learner), source, **EDITED)


def test_an_edited_recorder_is_refused_though_its_learners_are_left_out():
    write()
    play("td0", recorders="mine.py:Mean", **EDITED)
    write("values.mean", "values.max")
    assert_refused("the recorder Mean now behaves", "mc", 2, WALK, recorders="mine.py:Mean")


def test_an_edited_recorder_is_not_blamed_on_unchanged_learners():
    write()
    play("mine.py:Mine", recorders="mine.py:Mean", **EDITED)
    write("values.mean", "values.max")
    message = "experiment: the recorder Mean now behaves .* rename its class"
    assert_refused(message, "mine.py:Mine", 2, WALK, recorders="mine.py:Mean")


def test_an_edit_that_cannot_be_tried_is_refused():
    log = log_of("s 1 end")
    write()
    play("mine.py:Mine", log, 1, **EDITED | {"episodes": 1})
    write("0.1", "0.2")
    assert_refused("Mine may have changed.* source log", "mine.py:Mine", 1, WALK, episodes=1)


BRANCHING = """
import attrs, rlsim

@attrs.define
class Mine(rlsim.Learner):
    alpha: float = 0.1
    #

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        error = t.reward + t.discount * self.values[t.next_state] - self.values[t.state]
        self.values[t.state] += self.alpha * error
"""


def branching(*edits, **given):
    text = BRANCHING
    for edit in edits:
        text = text.replace(*edit)
    Path("mine.py").write_text(text)
    return rlsim.learner("mine.py:Mine", **given)


@pytest.mark.parametrize(
    "edit", [("self.alpha *", "min(self.alpha, 0.5) *"), ("t.discount *", "(t.discount > 0) *")]
)
def test_an_edit_is_tried_on_every_setting_and_source_that_is_left_out(edit):
    garnets = rlsim.source("garnet", states=5, seed=[0, 1], time_limit=9)
    play(branching(alpha=[0.1, 0.9]), [WALK, garnets[0]], **EDITED)
    assert_refused("Mine.* now behaves", branching(edit, alpha=[0.1, 0.8]), 2, WALK)


@pytest.mark.parametrize("count", [2, samples.MANY_SETTINGS])
def test_an_edit_that_no_digest_sees_is_tried_on_each_branch_and_a_label_keeps_both(count):
    config = {"boost": 2}

    @attrs.define
    class Boosted(MyTD):
        boosted: bool = False

        @rlsim.hookimpl
        def on_run_start(self):
            self.values += config["boost"] * self.boosted

    def sweep(alphas, **label):
        return rlsim.learner(Boosted, alpha=alphas, boosted=[False, True], **label)

    alphas = np.arange(count) / 1000
    play(sweep(alphas), runs=1, **EDITED)
    config["boost"] = 3
    assert_refused("Boosted.* now behaves otherwise", sweep([0.5]), 1, WALK)
    again = sweep(alphas, label="Stronger")
    identical(play(again, runs=1, **EDITED), play(again, runs=1, out=None, **EDITED))
    assert len(labels(rlsim.load("out"))) == 4 * count


@pytest.mark.parametrize(
    "make",
    [
        lambda power: np.arange(5.0)[:, None] ** power / 9,
        lambda power: lambda state: [state**power / 9],
    ],
)
def test_one_name_stands_for_one_set_of_features_in_all_learners(make):
    def linear(name, power, label="basis"):
        return rlsim.learner(name, features=rlsim.features(make(power), label=label))

    play(linear("linear-td", 1), **EDITED)
    for name in "linear-td", "tdc":
        assert_refused("linear-td.* now behaves otherwise", linear(name, 2), 2, WALK)
    play(linear("gtd2", 1), **EDITED)
    play(linear("tdc", 2, "squares"), **EDITED)


def test_a_saved_setting_that_now_fails_is_a_refusal():
    play(branching(alpha=[0.1, 0.5]), **EDITED)
    failing = branching(("self.alpha *", "{0.1: 0.1, 0.2: 0.2}[self.alpha] *"), alpha=0.2)
    assert_refused(r"learner Mine.*KeyError\(0.5\).* new label", failing, 2, WALK)


def test_a_counter_is_no_edit():
    counts = ("        t = ", "        global N; N += 1; Mine.n += 1\n        t = "), ("#", "n = 0")
    counts += (("@attrs.define", "N = 0\n@attrs.define(slots=False)"),)
    play(branching(*counts), log_of("s 1 end"), 1, **EDITED | {"episodes": 1})
    play(branching(*counts), WALK, 1, **EDITED | {"episodes": 1})
    assert len(rlsim.load("out").summary()) == 2


def test_settings_left_out_remember_the_default_that_a_new_parameter_had():
    def with_default(default, **given):
        return branching(("#", f"k: float = {default}"), ("* error", "* self.k * error"), **given)

    play(branching(alpha=[0.1, 0.2]))
    play(with_default(1.0, alpha=0.1))
    grown = play(with_default(2.0, alpha=[0.1, 0.2], k=1.0))
    identical(rlsim.load("out"), grown)


def test_a_new_parameter_may_be_tried_at_once_and_an_idle_one_dropped():
    gained = ("#", "k: float = 1.0"), ("* error", "* self.k * error")
    play(branching(alpha=[0.1, 0.2]))
    play(branching(*gained, k=2.0))
    assert len(labels(rlsim.load("out"))) == 3
    play(branching(gained[0], k=[1.0, 2.0]), out="idle")
    play(branching(alpha=0.3), out="idle")


def test_edited_features_are_refused_beside_a_new_step_size():
    def linear(power, alpha, **label):
        return rlsim.learner("linear-td", features=lambda s: [s**power / 9], alpha=alpha, **label)

    play(linear(1, 0.1), **EDITED)
    play(linear(1, 0.2), **EDITED)
    assert_refused("linear-td.* now behaves otherwise", linear(2, 0.3), 2, WALK)
    play(linear(2, 0.3, label="Squared"), **EDITED)


def test_a_changed_stream_is_refused_though_no_saved_learner_can_be_played():
    source = rlsim.source(
        "generator", function=lambda _: [("A", float(Path("paid").read_text()), None, True)]
    )
    Path("paid").write_text("1")
    play(MyTD, source, **EDITED)
    play(Talks, source, **EDITED)
    Path("paid").write_text("2")
    other = type("Other", (MyTD,), {})
    assert_refused("the source generator now behaves otherwise", other, 2, source)


def test_a_format_1_source_is_checked_though_its_learners_are_left_out():
    shutil.copytree(ROOT / "tests/fixtures/format-1", "out")
    source = rlsim.load("out").experiment["sources"][0] | {"states": [("a", 0), "010", "end"]}
    manifest = Path("out/experiment.json")
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text())).replace("[1, 2, 0]", "[5, 2, 0]")
    )
    Path("out/.lock").touch()
    changed = source | {"rewards": [5, 2, 0]}
    assert_refused("the source model now behaves", "n-step", 2, changed, episodes=2)


def test_load_keeps_a_parameter_and_a_metric_of_one_name():
    play(Talks(kind_of_note="count"))
    play(
        rlsim.learner(
            attrs.make_class("Counted", {"count": attrs.field(default=0)}, (MyTD,)), count=7
        )
    )
    metrics = rlsim.load("out").metrics
    assert metrics["count"].notna().tolist() == metrics["count_2"].isna().tolist()
    assert set(metrics["count"].dropna()) == {7}


def test_load_says_that_a_comparing_recorder_lacks_some_learners(caplog):
    for alphas, runs in ([0.1, 0.5], 6), ([0.7, 0.9], 6), ([0.1, 0.5, 0.7], 2):
        play(rlsim.learner("td0", alpha=alphas), runs=runs, recorders=Rank)
    assert rlsim.load("out").metrics.groupby("alpha")["rank"].count().tolist() == [0, 0, 12, 12]
    assert "holds 12 of 24 lessons" in caplog.text


def test_a_learner_that_fails_leaves_no_trace():
    class Fails(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            raise ZeroDivisionError

    saved = play("mc")
    with pytest.raises(ZeroDivisionError):
        play(["mc", Fails])
    identical(rlsim.load("out"), saved)


def test_recorders_that_share_a_name_both_load():
    tables = [
        play("mc", recorders=rlsim.recorder("snapshots", at=step)).tables["snapshots"]
        for step in (10, 20)
    ]
    loaded = rlsim.load("out").tables
    pd.testing.assert_frame_equal(loaded["snapshots"], tables[0])
    pd.testing.assert_frame_equal(loaded["snapshots_2"], tables[1])


class Largest(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"largest": np.abs(checkpoint.values).max()}


class Leaders(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_end(self, run):
        return {"leaders": {"learner": np.argsort(-np.abs(run.values).sum(axis=1))}}


class BehindTheFirst(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"behind": (checkpoint.values - checkpoint.values[self.first]).sum(axis=1)}

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.first = run.learners.index("td0(alpha=0.1)")


class Rarely(rlsim.Recorder):
    compares_learners = True

    @rlsim.hookimpl
    def on_run_end(self, run):
        return {"crowd": {"size": [len(run.learners) * run.index]}}


class Wraps(rlsim.Recorder):
    @rlsim.hookimpl(wrapper=True)
    def on_checkpoint(self, checkpoint):
        return [*(yield), {"first": checkpoint.values[:, 1]}]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("recorder", [Rank, Largest, Leaders, BehindTheFirst, Rarely, Wraps])
def test_a_recorder_that_compares_learners_sees_them_all(recorder):
    for alphas in [0.1, 0.2], [0.1], [0.1, 0.2, 0.9], [0.9, 0.1], [0.1, 0.9, 0.2]:
        learners = rlsim.learner("td0", alpha=alphas)
        fresh = play(learners, recorders=recorder, out=None)
        identical(play(learners, recorders=recorder), fresh)
    identical(rlsim.load("out"), fresh)
    identical(play(learners), play(learners, out=None))


def test_many_settings_take_turns_at_being_replayed_unless_they_were_edited():
    def sweep(cls, count):
        return play(rlsim.learner(cls, alpha=np.arange(count) / 1000), runs=36, recorders=Counts)

    sweep(MyTD, 2 * samples.MANY_SETTINGS)
    sweep(MyTD, 2 * samples.MANY_SETTINGS + 1)
    plays = collections.Counter(cell[0] for cell in PLAYED)
    assert len(plays) > 60
    assert plays.total() < 36 * 200 / 20

    class Edited(MyTD):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.values += self.alpha == 0.123 and run.index == 0

    Edited.__name__ = "MyTD"
    with pytest.raises(rlsim.InputError, match=r"learner MyTD\(alpha=0.123\) now behaves"):
        sweep(Edited, 200)


@pytest.mark.parametrize("file", ["part.json", "metrics.parquet"])
def test_a_damaged_addition_is_played_again_alone(file, unchecked):
    play("mc", runs=1, recorders=Counts)
    whole = play(["mc", "td0"], runs=1, recorders=Counts)
    next(Path("out/runs").glob(f"0000-000000-2-*/{file}")).write_bytes(b"")
    identical(play(["mc", "td0"], runs=1, recorders=Counts), whole)
    assert [cell[0] for cell in PLAYED] == ["td0"]
    identical(rlsim.load("out"), whole)


def test_long_stretches_of_rows_are_joined_as_short_ones_are():
    keywords = {"steps": 600, "every": 1, "recorders": "coverage"}
    play(["mc", "td0"], **keywords | {"recorders": []})
    play("td0", **keywords)
    learners = ["mc", "n-step", "td0"]
    identical(play(learners, runs=3, **keywords), play(learners, runs=3, **keywords, out=None))


@pytest.mark.slow
def test_workers_play_only_the_added_learners():
    learners = ["mc", MyTD, rlsim.learner(MyTD, alpha=0.3)]
    play(learners[1], [WALK, "gridworld"], 4)
    grown = play(learners, ["gridworld", WALK], 6, workers=2)
    identical(grown, play(learners, ["gridworld", WALK], 6, out=None))


@pytest.mark.parametrize("recorders", ["stream", [], ["coverage", "stream"]])
def test_format_1_grows_around_its_own_files(recorders):
    shutil.copytree(ROOT / "tests/fixtures/format-1", "out")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    source = rlsim.load("out").experiment["sources"][0] | {"states": [("a", 0), "010", "end"]}
    keywords = {"source": source, "steps": None, "every": None, "episodes": 2}
    play("mc", recorders="stream", **keywords)
    assert all(path.read_bytes() == data for path, data in before.items())
    learners = [rlsim.learner("td0", alpha=[1, 0.25], label="=TD"), "mc"]
    keywords |= {"runs": 3, "recorders": recorders}
    identical(play(learners, **keywords), play(learners, **keywords, out=None))
    del before[Path("out/experiment.json")]
    assert all(path.read_bytes() == data for path, data in before.items())
    loaded = rlsim.load("out")
    assert labels(loaded) == ["mc", *(f"=TD(alpha={alpha})" for alpha in (0.5, 1, 0.25))]
    assert list(loaded.tables) == ["stream"]
    assert loaded.select(alpha=0.5).values["value"].tolist() == [1.25, 1.5] * 2
