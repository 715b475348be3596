"""Compiled recorders, and the `on_checkpoint` of compiled plugins, give what their Python gives."""

import collections

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from rlsim.compiler.running import SideBySide
from tests.compiler.snippets import defined
from tests.compiler.test_rules import frames
from tests.control.examples import MyQ
from tests.helpers import MyTD, log_of, refused, settings_of_runs


@rlsim.compiled
class Earnings(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self):
        self.total, self.count, self.recent = 0.0, 0, collections.deque(maxlen=3)

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.total, self.count = self.total + transition.reward, self.count + 1
        self.recent.append(transition.reward)

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {
            "total": self.total,
            "count": self.count,
            "is_all": self.count == checkpoint.step,
            "most": max(self.recent) if checkpoint.episode > 1 else None,
            "by_visits": (checkpoint.values * checkpoint.scored) @ checkpoint.visits,
        }


@rlsim.compiled
class Movement(rlsim.Recorder):
    """It keeps the tables from before each update."""

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run, self.before, self.moved = run, run.values, np.zeros(len(run.learners))

    @rlsim.hookimpl
    def on_transition(self):
        self.moved += np.abs(self.run.values - self.before).sum(axis=1)
        self.before = self.run.values

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"moved": self.moved}


@rlsim.compiled
class Ends(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run, self.sums = run, []

    @rlsim.hookimpl
    def on_episode_end(self):
        self.sums.append(self.run.values[-1].sum() * self.run.n_states)

    @rlsim.hookimpl
    def on_run_end(self):
        return {"ends": {"sum": self.sums}}


@rlsim.compiled
class Switched(rlsim.Recorder):
    """Its `on_checkpoint` stays Python, and decides whether the next steps read the tables."""

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run, self.reads, self.seen = run, False, 0.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        if self.reads:
            self.seen += self.run.values[0, transition.state]

    @rlsim.hookimpl
    def on_checkpoint(self):
        self.reads = not self.reads
        return {"seen": self.seen, "reads": str(self.reads)}


class Plain(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"plain": checkpoint.values[:, 0]}


@rlsim.compiled
@attrs.define
class Reporting(MyTD):
    @rlsim.hookimpl
    def on_transition(self, transition):
        super().on_transition(transition)
        self.last = transition.state

    @rlsim.hookimpl
    def on_checkpoint(self):
        self.values *= 0.99
        return {"size": np.abs(self.values).max(), "last": self.last, "twice": 2 * self.values}


class ReportingInPython(Reporting):
    pass


LEARNERS = [
    rlsim.learner("td0", alpha=[0.1, 0.3]),
    "n-step",
    rlsim.learner(Reporting, alpha=[0.1, 0.2, 0.3]),
    ReportingInPython,
    "linear-td",
]
RECORDERS = [Earnings, Movement, Ends, Switched, Plain, "episodes"]


def some_of(choices):
    return st.lists(st.sampled_from(range(len(choices))), min_size=1, max_size=3, unique=True).map(
        lambda chosen: [choices[each] for each in chosen]
    )


def assert_as_in_python(*arguments, **keywords):
    ours, pythons = (
        rlsim.run(*arguments, compiled=x, workers=1, **keywords) for x in (True, False)
    )
    for pair in zip(frames(ours), frames(pythons), strict=True):
        pd.testing.assert_frame_equal(*pair, rtol=1e-9, atol=1e-9)
    return ours


@settings(max_examples=40)
@given(
    drawn=settings_of_runs(),
    learners=some_of(LEARNERS),
    recorders=some_of(RECORDERS),
    every=st.sampled_from([1, 7, 1000]),
    most=st.sampled_from([1, 5, 1000]),
)
def test_any_of_them_beside_any_learners(drawn, learners, recorders, every, most):
    source, keywords = drawn
    keywords |= {"every": max(every, keywords["steps"] // 12), "runs": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlsim.engine.recorders.most_sights", lambda *_: most)
        assert_as_in_python(source, learners, recorders=recorders, **keywords)


@rlsim.compiled
class ReportingQ(MyQ):
    @rlsim.hookimpl
    def on_checkpoint(self):
        self.epsilon *= 0.9
        return {"best": self.q.max(axis=1).sum()}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("recorders", [[Earnings, Movement], [Ends], [Switched, Plain], []])
@pytest.mark.parametrize("budget", [{"episodes": 6}, {"steps": 500, "every": 70}])
def test_and_beside_controllers(recorders, budget):
    controllers = [ReportingQ, type("InPython", (ReportingQ,), {})]
    assert_as_in_python("maze", controllers, recorders=recorders, runs=3, **budget)


def test_it_sees_the_real_states_where_learners_see_looks():
    source = rlsim.source(
        "aliased", source="random-walk", alias={3: "low", 4: "low", 11: "high", 12: "high"}
    )
    assert_as_in_python(source, ["mc", "td0"], recorders=[Movement, Earnings], episodes=5)


def test_by_hand():
    # A moves to 2 and B to 4. Then A moves half way to 4 + 4, and B half way to 0.
    log, learner = log_of("A 4 B 8 end", "A 4 B 0 end"), rlsim.learner("td0", alpha=0.5)
    metrics = rlsim.run(log, learner, recorders=[Movement, Earnings]).metrics
    assert metrics[["moved", "total", "count"]].to_numpy().tolist() == [[6, 12, 2], [11, 16, 4]]


def test_no_checkpoint_leaves_the_kernels(monkeypatch):
    calls, play = [], SideBySide.play

    def noted(self, rows, *others):
        calls.extend([type(self.subjects[0])] * bool(len(rows)))
        return play(self, rows, *others)

    monkeypatch.setattr(SideBySide, "play", noted)
    rlsim.run("random-walk", Reporting, steps=300, every=3, recorders=[Earnings, Movement])
    assert calls == [Reporting, Earnings, Movement]


REPORTS = """
LOG = []
@rlsim.compiled
@attrs.define
class Reports(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_run_start(self):
        self.steps, self.log = 0, LOG

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.steps += 1
        self.values[transition.state] += self.alpha

    @rlsim.hookimpl
    def on_checkpoint(self):
        {}
"""


@pytest.mark.parametrize(
    "body",
    [
        "return {'steps': self.steps, 'blank': None, 'flag': self.steps > 9}",
        "return {'late': self.steps} if self.steps > 9 else None",
        "return {'large': 1.0 if self.values.max() > 1 else 0.0}",
        "return {'tail': np.percentile(self.values, 90)}",
        "return {'one': self.values[:1], 'listed': list(self.values)}",
        "self.log.append(self.steps); return {'logged': self.log[-1]}",
        "self.steps = 0",
        "return dict(steps=self.steps)",
    ],
)
def test_a_learners_on_checkpoint_may_still_do_anything(body):
    sweep = rlsim.learner(defined(REPORTS.format(body))["Reports"], alpha=[0.1, 0.9])
    assert_as_in_python("random-walk", sweep, steps=20, every=4, runs=3)


def test_on_checkpoint_turns_no_whole_number_into_a_float_for_pythons_hooks():
    text = REPORTS.format("self.least = min(self.least, self.steps)")
    text = (
        text.replace("self.log = 0, LOG", "self.least = 0, np.inf")
        + """
    @rlsim.hookimpl
    def on_run_end(self):
        return {"own": {"step": range(self.least)}}
    """
    )
    result = rlsim.run("random-walk", defined(text)["Reports"], steps=9, every=3)
    assert result.tables["own"]["step"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("mark", ["", "@rlsim.compiled"])
def test_on_checkpoint_sees_another_learner_as_it_is_at_that_checkpoint(mark):
    names = defined(f"""
        SHOWN = np.zeros(1)
        {mark}
        class Counts(rlsim.Learner):
            @rlsim.hookimpl
            def on_run_start(self):
                self.shown = SHOWN
            @rlsim.hookimpl
            def on_transition(self):
                self.shown[0] += 1
        @rlsim.compiled
        class Watches(rlsim.Learner):
            @rlsim.hookimpl
            def on_transition(self):
                pass
            @rlsim.hookimpl
            def on_checkpoint(self):
                return {{"seen": SHOWN[0]}}
    """)
    result = rlsim.run("random-walk", [names["Watches"], names["Counts"]], steps=9, every=3)
    assert result.metrics["seen"].dropna().tolist() == [3, 6, 9]


def test_a_column_of_another_length_is_refused():
    learner = defined(REPORTS.format("return {'part': self.values[:5]}"))["Reports"]
    with refused(r"on_checkpoint must return \{column: a number, or 21 of them\}, not 5"):
        rlsim.run("random-walk", learner, steps=5)


def recorder_with(body, hook="on_transition(self, transition)"):
    return defined(f"""
        @rlsim.compiled
        class Own(rlsim.Recorder):
            @rlsim.hookimpl
            def on_run_start(self, run):
                self.run = run
            @rlsim.hookimpl
            def {hook}:
                {body}
    """)["Own"]


def test_a_recorders_error_has_pythons_line_and_note():
    recorder, errors = recorder_with("self.x = 1 / (transition.state - 13)"), []
    for compiled in (True, False):
        with pytest.raises(ZeroDivisionError) as caught:
            rlsim.run("random-walk", "td0", steps=999, recorders=recorder, compiled=compiled)
        errors.append((caught.value.__notes__, caught.traceback[-1].lineno))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("recorder", "message"),
    [
        (recorder_with("self.run.values[0, 0] = 1.0"), "line 9: .* these values are read-only"),
        (recorder_with("print(transition)"), "line 9: cannot compile `print"),
        (recorder_with("pass", "on_episode_end(self, episode)"), "no batch and no episode"),
        (recorder_with("pass", "on_transitions(self)"), "no batch and no episode"),
    ],
)
def test_what_a_recorder_cannot_do_is_refused(recorder, message):
    with refused(message):
        rlsim.run("random-walk", "td0", steps=5, recorders=recorder)


def test_beside_a_per_step_recorder_in_python_it_runs_as_python(caplog):
    unmarked = type("Unmarked", (recorder_with("pass"),), {})
    assert_as_in_python("random-walk", "td0", steps=50, recorders=[Movement, unmarked])
    assert "Movement will run as Python, since Unmarked must hear" in caplog.text


@pytest.mark.parametrize(("order", "seen"), [(1, [3, 6, 9]), (-1, [0, 3, 6])])
def test_a_recorders_on_checkpoint_has_its_turn_among_pythons(order, seen):
    names = defined("""
        LATEST = 0.0
        class Sets(rlsim.Recorder):
            @rlsim.hookimpl
            def on_checkpoint(self, checkpoint):
                global LATEST
                LATEST = float(checkpoint.step)
        @rlsim.compiled
        class Reads(rlsim.Recorder):
            @rlsim.hookimpl
            def on_checkpoint(self):
                return {"seen": LATEST}
    """)
    recorders = [names["Sets"], names["Reads"]][::order]
    result = rlsim.run("random-walk", "td0", steps=9, every=3, recorders=recorders)
    assert result.metrics["seen"].tolist() == seen


@pytest.mark.parametrize(("order", "seen"), [(1, [1, 2, 3]), (-1, [0, 1, 2])])
def test_and_so_has_a_learners(order, seen):
    names = defined("""
        PASSED = 0.0
        class Sets(rlsim.Learner):
            @rlsim.hookimpl
            def on_checkpoint(self):
                global PASSED
                PASSED += 1.0
        @rlsim.compiled
        class Reads(rlsim.Learner):
            @rlsim.hookimpl
            def on_transition(self):
                pass
            @rlsim.hookimpl
            def on_checkpoint(self):
                return {"seen": PASSED}
    """)
    result = rlsim.run("random-walk", [names["Sets"], names["Reads"]][::order], steps=9, every=3)
    assert result.metrics["seen"].dropna().tolist() == seen


@pytest.mark.parametrize("is_compiled", [False, True])
def test_python_hooks_go_in_the_listed_order_whichever_settings_share_lanes(is_compiled):
    names = defined("""
        HEARD = []
        @rlsim.compiled
        @attrs.define(slots=False, kw_only=True)
        class Tells(rlsim.Learner):
            x: float = 0.0
            n: int = 0
            @rlsim.hookimpl
            def on_transition(self, transition):
                self.values[0] += self.x * self.n
            @rlsim.hookimpl
            def on_run_start(self):
                HEARD.append(f"start {self.x}")
            @rlsim.hookimpl
            def on_checkpoint(self):
                HEARD.append(f"checkpoint {self.x}")
                return {"heard": len(HEARD)}
            @rlsim.hookimpl
            def on_run_end(self):
                HEARD.append(f"end {self.x}")
    """)
    learners = [names["Tells"](x=x, n=n) for x, n in [(1.0, 1), (2.0, 2), (3.0, 1)]]
    result = rlsim.run("random-walk", learners, steps=1, compiled=is_compiled)
    hooks = ["start", "checkpoint", "end"]
    assert names["HEARD"] == [f"{hook} {x}" for hook in hooks for x in (1.0, 2.0, 3.0)]
    assert result.metrics["heard"].tolist() == [4, 5, 6]
