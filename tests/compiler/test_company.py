"""What settings hold, and the Python hooks between their steps, decide which share lanes."""

import numpy as np
import pytest

import rlsim
from rlsim.compiler.running import SideBySide
from tests.compiler.snippets import defined
from tests.control.examples import MyQ
from tests.helpers import close, table

RULE = """
@rlsim.compiled
@attrs.define
class Rule(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_run_start(self):
        {start}

    @rlsim.hookimpl
    def on_transition(self, transition):
        {step}

    @rlsim.hookimpl
    def on_checkpoint(self):
        str(self)  # which keeps it in Python

    def low(self):
        return 1.0

    def high(self):
        return 2.0
"""


def sweep(start, step):
    return rlsim.learner(defined(RULE.format(start=start, step=step))["Rule"], alpha=[0.1, 0.7])


@pytest.mark.parametrize(
    ("start", "step", "expected"),
    [
        (
            "self.least = max(0, self.alpha - 0.2)",
            "z = np.full(2, self.least); z[0] += 0.5; self.values[1] = z[0]",
            [0, 1],
        ),
        (
            "self.f = self.high if self.alpha > 0.2 else self.low",
            "self.values[1] = self.f()",
            [1, 2],
        ),
        (
            "self.up = False",
            "self.values[1] += self.up; self.up = self.values[0] + self.alpha > 0.2",
            [0, 3],
        ),
    ],
)
def test_each_setting_keeps_its_own_kind_of_value(start, step, expected):
    values = table("random-walk", sweep(start, step), steps=4, every=1)
    close(np.reshape(values, (2, -1))[:, 0], expected)


@pytest.mark.parametrize(
    ("other", "step"),
    [
        ("self.rng", "self.values[1] += sum(g.random() for g in (self.g, self.h))"),
        ("self.rng", "self.values[1] += (self.g if transition.state % 2 else self.h).random()"),
        (
            "self.g if self.alpha > 0.4 else rng(0)",
            "self.values[1] += self.g.random() - self.h.random()",
        ),
        (
            "self.g if self.alpha < 0.4 else rng(0)",
            "self.values[1] += self.g.random() - self.h.random()",
        ),
        ("rng(0)", "self.values[1] += self.g.normal(self.alpha) + self.h.random()"),
    ],
)
def test_generators_that_are_seeded_alike_give_each_setting_its_own_numbers(other, step):
    settings = sweep(f"rng = np.random.default_rng; self.g = rng(0); self.h = {other}", step)
    close(*(table("random-walk", settings, steps=9, every=3, compiled=x) for x in (True, False)))


def test_large_arrays_are_not_copied_for_every_hook(monkeypatch):
    sizes, make = [], SideBySide.__init__

    def noted(self, rule, learners):
        sizes.append(len(learners))
        make(self, rule, learners)

    monkeypatch.setattr(SideBySide, "__init__", noted)
    step = "self.big[7] += self.alpha; self.values[1] = self.big[7]"
    values = table("random-walk", sweep("self.big = np.zeros(10**5)", step), steps=3, every=1)
    close(np.reshape(values, (2, -1))[:, 0], [0.3, 2.1])
    assert sizes == [2, 2, 1, 1, 1, 1]  # the first is a try at compiling on_checkpoint


@pytest.mark.parametrize(("steps", "is_said"), [(900, False), (1100, True)])
def test_leaving_compiled_code_at_every_step_is_mentioned(steps, is_said, caplog):
    table("random-walk", sweep("pass", "self.values[1] += 1"), steps=steps, every=1)
    assert ("faster without @rlsim.compiled" in caplog.text) == is_said


@pytest.mark.parametrize("controller", ["q-learning", MyQ])
def test_a_controller_stays_packed_beside_a_recorder_of_each_step(controller, monkeypatch):
    class Idle(rlsim.Recorder):
        @rlsim.hookimpl
        def on_transition(self):
            pass

    packs, make = [], SideBySide.__init__
    monkeypatch.setattr(SideBySide, "__init__", lambda *given: packs.append(make(*given)))
    rlsim.run("cliff", controller, steps=20, recorders=Idle)
    assert len(packs) == 1
