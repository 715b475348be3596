import functools

import attrs
import numpy as np
import pytest

import rlsim
from tests.helpers import MyTD, close, log_of, refused, table


def plugin(base, **methods):
    return type("Mine", (base,), methods)


def yielding(self):
    yield


async def awaited(self):
    pass


def passing_on(function):
    return functools.wraps(function)(lambda *given: function(*given))


def assigning(self):
    self.on_episode_end = lambda: None


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {"on_transition": lambda self: None},
            "Mine.on_transition is never called: put @rlsim.hookimpl",
        ),
        (
            {"on_episode_ends": lambda self: None},
            "rename it on_episode_end and put @rlsim.hookimpl",
        ),
        ({"on_episod_end": rlsim.hookimpl(lambda self: None)}, "did you mean 'on_episode_end'"),
        (
            {"on_transition": rlsim.hookimpl(lambda self, t: None)},
            r"write def on_transition\(self, transition\)",
        ),
        (
            {"on_run_end": rlsim.hookimpl(lambda self, run=None: None)},
            r"write def on_run_end\(self, run\)",
        ),
        (
            {"on_checkpoint": rlsim.hookimpl(lambda self, checkpoint: None)},
            r"write def on_checkpoint\(self\)",
        ),
        ({"on_transitions": rlsim.hookimpl(lambda self: None)}, "each step twice"),
        ({"on_run_end": rlsim.hookimpl(yielding)}, "wrapper=True"),
        ({"on_run_start": rlsim.hookimpl(awaited)}, "never awaited"),
        ({"on_transition": rlsim.hookimpl(passing_on(yielding))}, "never runs"),
        ({"on_run_end": staticmethod(lambda: None)}, "put @rlsim.hookimpl"),
        ({"on_run_ends": classmethod(lambda cls: None)}, "rename it on_run_end"),
        ({"on_run_end": rlsim.hookimpl(staticmethod(lambda self: None))}, r"def on_run_end\(run\)"),
        ({"on_run_end": rlsim.hookimpl(lambda self, *, run: None)}, "cannot take the argument"),
        ({"on_run_end": functools.partialmethod(lambda self, x: None, 1)}, "not a method"),
        ({"on_run_end": rlsim.hookimpl(functools.partial(print))}, "not a method"),
        ({"on_run_end": functools.cache(rlsim.hookimpl(lambda self: None))}, "not a method"),
        ({"x": property(rlsim.hookimpl(specname="on_run_end")(lambda self: 0))}, "not a method"),
        ({"on_run_start": rlsim.hookimpl(assigning)}, "assigns self.on_episode_end"),
        ({"values": property(lambda self: 0)}, "needs a @values.setter"),
        (
            {"on_checkpoint": rlsim.hookimpl(lambda self: {"x": [1, 2]})},
            "one number for each state",
        ),
        (
            {"on_episode_end": rlsim.hookimpl(lambda self: setattr(self, "values", np.zeros(3)))},
            "keep the shape",
        ),
    ],
)
def test_slips_in_a_learner_say_how_to_fix_them(methods, message):
    with refused(message):
        rlsim.run("random-walk", plugin(MyTD, **methods), episodes=1)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"alpha": 1}, "name is taken"),
        ({"rmse": 1}, "name is taken"),
        ({"x": [1, 2]}, "each of the 1 learners"),
        (3, "must return"),
    ],
)
def test_slips_in_a_recorder(returned, message):
    recorder = plugin(rlsim.Recorder, on_checkpoint=rlsim.hookimpl(lambda self: returned))
    with refused(message):
        rlsim.run("random-walk", "td0", recorders=recorder, episodes=1)


def test_equal_plugins_both_run():
    first, second = table("gridworld", [MyTD(), MyTD()], episodes=3).reshape(2, -1)
    assert first.any()
    close(first, second)


def test_pluggys_ordering_options_hold():
    order = []
    late = plugin(
        rlsim.Learner, on_run_end=rlsim.hookimpl(trylast=True)(lambda self: order.append("late"))
    )
    usual = plugin(rlsim.Learner, on_run_end=rlsim.hookimpl(lambda self: order.append("usual")))
    named = plugin(
        rlsim.Learner,
        other=rlsim.hookimpl(specname="on_run_end")(lambda self: order.append("named")),
    )
    rlsim.run("gridworld", [late, usual, named], episodes=1)
    assert order == ["usual", "named", "late"]


def test_a_learner_reports_its_own_numbers():
    report = rlsim.hookimpl(lambda self: {"top": self.values.max(), "double": 2 * self.values})
    result = rlsim.run(log_of("A 10 end", "B 30 end"), ["mc", plugin(MyTD, on_checkpoint=report)])
    close(result.metrics["top"], [np.nan, np.nan, 1, 3])
    close(result.values["double"], [np.nan, np.nan, 2, 6])


def test_events_are_read_only():
    def meddle(self, checkpoint):
        checkpoint.values[0, 0] = 1

    with pytest.raises(ValueError, match="read-only"):
        rlsim.run(
            "gridworld",
            "mc",
            recorders=plugin(rlsim.Recorder, on_checkpoint=rlsim.hookimpl(meddle)),
            episodes=1,
        )


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("mark_above", [False, True])
def test_static_class_and_decorated_methods_are_hooks(mark_above, wrapped):
    def marked(kind, function):
        return rlsim.hookimpl(kind(function)) if mark_above else kind(rlsim.hookimpl(function))

    heard = []
    mine = plugin(
        rlsim.Learner,
        on_run_start=marked(passing_on, lambda self, run: heard.append(run.gamma)),
        on_transition=marked(staticmethod, lambda transition: heard.append(transition.reward)),
        on_episode_end=marked(classmethod, lambda cls, episode: heard.append(cls.__name__)),
    )
    wrapper = rlsim.hookimpl(wrapper=True)(lambda self: (yield))
    other = plugin(rlsim.Learner, on_transition=wrapper, on_episode_end=wrapper)
    rlsim.run(log_of("A 7 end"), [mine, *[other] * wrapped])
    assert heard == [1, 7, "Mine"]


def test_an_override_needs_the_mark_whatever_its_name():
    base = plugin(MyTD, other=rlsim.hookimpl(specname="on_run_end")(lambda self: None))
    with refused("Mine.other is never called"):
        rlsim.run(log_of("A 1 end"), plugin(base, other=lambda self: None))


class Mean(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.sums, self.count = self.prior.copy(), 1
        self.child = rlsim.Child(self, "td0", run)

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.sums[transition.state] += transition.reward
        self.count += 1

    @property
    def values(self):
        return self.sums / self.count

    @values.setter
    def values(self, initial):
        self.prior = initial.copy()


@pytest.mark.parametrize(
    "learner", [Mean(initial=3), rlsim.learner("ensemble", members=[Mean], initial=3)]
)
def test_a_values_property_is_not_read_before_on_run_start(learner):
    close(table(log_of("A 7 end"), learner), (3 + 7) / 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0, 1, 2, 3]), ({"tryfirst": True}, [1, 2, 0, 3]), ({"trylast": True}, [0, 3, 2, 1])],
)
def test_a_sweeps_settings_are_called_in_pluggys_order(options, expected):
    heard = []

    @attrs.define
    class Plain(rlsim.Learner):
        number: int = 0

        @rlsim.hookimpl
        def on_run_start(self):
            heard.append(self.number)

    class Marked(Plain):
        @rlsim.hookimpl(**options)
        def on_run_start(self):
            heard.append(self.number)

    learners = [Plain(0), rlsim.learner(Marked, number=[1, 2]), Plain(3)]
    rlsim.run("random-walk", learners, steps=1)
    assert heard == expected
