import threading
from typing import Annotated

import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import MyTD, learned, refused, source_of, table


def test_sweeps_make_a_grid_with_readable_unique_labels():
    learners = [
        rlsim.learner("n-step", n=range(1, 3), alpha=np.array([0.1, 0.1 + 0.2])),
        rlsim.learner("td0", alpha=(0.5, 1), decay=1, label="mine"),
        *("mc", "mc", MyTD(alpha=0.2)),
    ]
    result = rlsim.run("random-walk", learners, episodes=2, runs=3)
    assert result.summary()["learner"].tolist() == [
        *(f"n-step(n={n}, alpha={alpha})" for n in (1, 2) for alpha in (0.1, 0.3)),
        *("mine(alpha=0.5)", "mine(alpha=1)", "mc", "mc #2", "MyTD(alpha=0.2)"),
    ]
    described = [
        "learner",
        "algorithm",
        "initial",
        "alpha",
        "decay",
        "n",
        "visit",
        "horizon",
        "weighting",
        "drop_cut",
        "run",
    ]
    assert list(result.metrics) == [*described, "episode", "step", "diverged", "rmse"]
    assert list(result.values) == [*described, "state", "value", "visits", "true_value"]
    assert (len(result.metrics), len(result.values)) == (9 * 3 * 2, 9 * 3 * 19)
    assert set(result.metrics.query("n == 2")["algorithm"]) == {"n-step"}


def test_twins_keep_their_learners_in_order():
    grid = rlsim.learner("n-step", alpha=[0.1, None, 0.3], n=[1, 5])
    each = [table("random-walk", spec, episodes=3) for spec in grid]
    np.testing.assert_array_equal(table("random-walk", grid, episodes=3), np.concatenate(each))


def test_initial_values_by_label():
    frozen = rlsim.learner("td0", alpha=0, initial={1: 0.25, "3": 2})
    walk = rlsim.source("random-walk", states=3)
    assert learned(walk, frozen, episodes=1) == {1: 0.25, 2: 0, 3: 2}
    assert table(walk, frozen, episodes=1, predict="q").tolist() == [0.25, 0.25, 0, 0, 2, 2]


def test_a_series_is_a_table_and_not_a_sweep():
    frozen = rlsim.learner("td0", alpha=0, initial=rlsim.solve("blackjack"))
    assert rlsim.run("blackjack", frozen, episodes=1).metrics["rmse"].tolist() == [0]


def test_a_source_follows_a_change_of_its_parameters():
    walk = rlsim.source("random-walk")
    assert walk.n_states == 21
    walk.states = 5
    assert walk.n_states == 7


@attrs.define
class Shows(rlsim.Learner):
    percent: float = attrs.field(default=50, converter=lambda percent: percent / 100)
    halved: float = 8.0
    hidden: float = attrs.field(default=0.0, init=False)
    unset: float = attrs.field(init=False)
    seen: list = attrs.field(factory=list, init=False)
    plain = 0.0

    def __attrs_post_init__(self):
        self.halved /= 2

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.seen.append(run.index)
        self.values[:] = self.percent + self.halved + self.hidden + self.plain + len(self.seen)


def test_each_run_gets_a_copy_of_an_instance_as_it_was_given():
    walk, given = rlsim.source("random-walk", states=1), Shows(percent=25, halved=4)
    given.hidden, given.plain = 10, 100
    for learner in (given, rlsim.learner("ensemble", members=[given])):
        assert table(walk, learner, episodes=1, runs=2).tolist() == [0.25 + 2 + 110 + 1] * 2
    assert given.seen == []
    assert table(walk, rlsim.learner(Shows, percent=25, halved=4), episodes=1).tolist() == [3.25]


def test_so_does_a_recorder():
    @attrs.define
    class Level(rlsim.Recorder):
        percent: float = attrs.field(converter=lambda percent: percent / 100)
        plain = 0

        @rlsim.hookimpl
        def on_checkpoint(self):
            self.plain += 1
            return {"level": self.percent + self.plain}

    given = Level(50)
    given.plain = 10
    result = rlsim.run("random-walk", "mc", episodes=1, runs=2, recorders=given)
    assert result.metrics["level"].tolist() == [11.5] * 2


def test_an_instance_that_cannot_be_copied_is_refused():
    given = MyTD()
    for held in (threading.Lock(), lambda: given.alpha):
        given.held = held
        with refused("one cannot be: .* make it in on_run_start"):
            rlsim.run("random-walk", given, episodes=1)


@attrs.define
class Clashes(rlsim.Learner):
    step: int = 1


class OwnInit(rlsim.Learner):
    def __init__(self, alpha=0.1):
        self.alpha = alpha


class Undecorated(rlsim.Learner):
    alpha: float = 0.1


@pytest.mark.parametrize(
    ("learner", "keywords", "message"),
    [
        ("td-lamda", {}, "unknown learner 'td-lamda'; did you mean 'td-lambda'"),
        ("garnet", {}, "garnet is a source, not a learner"),
        (3, {}, "a learner is a name or a subclass"),
        ([], {}, "at least one source and one learner"),
        ({"name": "td0", "alpah": 1}, {}, "parameter 'alpah' of td0; did you mean 'alpha'"),
        ({"name": "td-lambda", "lam": 1.5}, {}, "td-lambda: 'lam' must be <= 1: 1.5"),
        ({"name": "td0", "decay": 1.5}, {}, "'decay' must be <= 1"),
        ({"name": "td-lambda", "lam": -0.1}, {}, "'lam' must be >= 0"),
        ({"name": "td-lambda", "trace": "replace"}, {}, "did you mean 'replacing'"),
        ({"name": "td0", "alpha": [0.1, np.nan]}, {}, "alpha must be a finite number"),
        ({"name": "td0", "alpha": "0.1"}, {}, "alpha must be a number"),
        ({"name": "td0", "alpha": []}, {}, "sweep over alpha is empty"),
        ({"name": "n-step", "n": 2.5}, {}, "n must be a whole number"),
        ({"name": "n-step", "n": True}, {}, "n must be a whole number"),
        ({"name": "n-step", "n": range(1, 10**4), "alpha": range(10**4)}, {}, "the limit is"),
        ({"name": "td0", "initial": {99: 1}}, {}, "unknown state 99"),
        ({"name": "td0", "initial": {1: np.nan}}, {}, "initial value of 1"),
        (MyTD(alpha=np.inf), {}, "finite"),
        (Clashes, {}, "parameter 'step', and that column name is taken"),
        (OwnInit(0.5), {}, "mark the class @attrs.define"),
        ({"name": Undecorated, "alpha": 1}, {}, "must be marked @attrs.define"),
        ("td0", {"gamma": 1.1}, "gamma must be a number from 0 to 1"),
        ("td0", {"gamma": np.nan}, "gamma must be a finite number"),
        ("td0", {"episodes": None}, "give episodes or steps"),
        ("td0", {"steps": 5}, "not both"),
        ("td0", {"runs": 0}, "'runs' must be >= 1"),
        ("td0", {"workers": 0}, "workers must be"),
        ("td0", {"predict": "Q"}, "did you mean 'q'"),
        ("td0", {"policy": "optimel"}, "did you mean 'optimal'"),
        ("td0", {"policy": np.full((21, 2), 0.4)}, "in state 1 the policy sums to 0.8, not 1"),
        ("td0", {"policy": np.full((21, 2), np.nan)}, "negative or NaN"),
        ("td0", {"policy": np.ones((19, 2))}, r"shaped \[n_states, n_actions\] = \[21, 2\]"),
        ("td0", {"runs": 10**10}, r"needs about [\d,.]+ GB .* lower runs"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_work(learner, keywords, message, tmp_path):
    with refused(message) as caught:
        rlsim.run("random-walk", learner, **{"episodes": 1, "out": "out"} | keywords)
    assert "\n" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_a_series_that_repeats_a_label_is_refused():
    with refused("initial repeats a label"):
        rlsim.learner("td0", initial=pd.Series([1.0, 2.0], [3, 3]))


def test_a_source_that_ignores_the_gamma_given_is_refused():
    source = source_of(rlsim.source("random-walk").problem(rlsim.Task(gamma=0.5)))
    assert rlsim.run(source, "td0", episodes=1).experiment["gamma"] == 0.5
    with refused("ignores gamma"):
        rlsim.run(source, "td0", episodes=1, gamma=0.9)


def test_the_levels_of_a_series_are_read_by_their_names():
    index = pd.MultiIndex.from_tuples([(5, False, 13)], names=["dealer", "usable_ace", "player"])
    hand = pd.Series([1.0], index)
    source = rlsim.source("blackjack", start=hand, time_limit=1)
    values = rlsim.run(source, rlsim.learner("td0", alpha=0, initial=hand), episodes=3).values
    assert values.query("visits > 0 or value > 0")["state"].tolist() == [(13, 5, False)]


def test_instances_that_differ_in_an_attribute_do_not_share_a_twin():
    class Constant(rlsim.Learner):
        level = 1.0

    class ConstantTwin(rlsim.Twin):
        twin_of = Constant

        @rlsim.hookimpl
        def on_run_start(self):
            self.values[:] = self.learner.level

    raised = Constant()
    raised.level = 5.0
    walk = rlsim.source("random-walk", states=1)
    assert table(walk, [Constant(), raised], episodes=1).tolist() == [1, 5]


def test_a_parameter_without_a_type_is_told_to_get_one():
    @attrs.define(slots=False)
    class Untyped(rlsim.Learner):
        alpha = 0.1

    with refused("as in alpha: float = 0.1"):
        rlsim.learner(Untyped, alpha=0.2)


def test_a_converter_may_take_another_type():
    @attrs.define
    class Named(rlsim.Learner):
        alpha: float = attrs.field(default=0.1, converter=lambda x: {"slow": 0.01}.get(x, x))

    result = rlsim.run("chain", rlsim.learner(Named, alpha=["slow", 1]), steps=1)
    assert result.metrics["alpha"].tolist() == [0.01, 1]


def test_an_optional_hook_may_be_unknown():
    class Optional(rlsim.Learner):
        @rlsim.hookimpl(optionalhook=True)
        def on_something_else(self, thing):
            self.values += 1

        @rlsim.hookimpl(optionalhook=True)
        def on_run_start(self):
            self.values += 2

    assert set(rlsim.run("chain", Optional, steps=1).values["value"]) == {2}


@pytest.mark.parametrize(
    "annotation",
    [tuple[float, float], tuple[float, ...], tuple, list[float], Annotated[list[float], "a pair"]],
)
def test_a_list_of_tuples_sweeps_a_flat_sequence(annotation):
    @rlsim.compiled
    @attrs.define
    class Adam(rlsim.Learner):
        betas: annotation = (0.9, 0.999)

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] = self.betas[0] + self.betas[1]

    def learned(betas):
        return rlsim.run("chain", rlsim.learner(Adam, betas=betas), steps=1).values["value"][::10]

    assert learned([(1.0, 2.0), (3.0, 4.0)]).tolist() == [3, 7]
    assert learned([1.0, 2.0]).tolist() == [3]


@pytest.mark.parametrize("annotation", [list[tuple[int, int]], tuple, list])
def test_it_is_one_value_of_a_nested_one(annotation):
    @attrs.define
    class Scheduled(rlsim.Learner):
        stages: annotation = ((0, 1),)

    assert len(rlsim.learner(Scheduled, stages=[(0, 1), (5, 2)])) == 1
