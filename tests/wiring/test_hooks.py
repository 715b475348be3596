import numpy as np
import pytest

import rlsim
from tests.helpers import MyTD, close, log_of, refused, table


def plugin(base, **methods):
    return type("Mine", (base,), methods)


def yielding(self):
    yield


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
