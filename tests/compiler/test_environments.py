"""A compiled `Environment` gives a compiled controller the steps that its Python gives."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from rlsim.streams.environments import Numbered
from tests.compiler.snippets import defined
from tests.compiler.test_rules import frames
from tests.control.examples import q_of
from tests.helpers import refused

WORLD = """
import typing
CLOSED = []
class Place(typing.NamedTuple):
    x: int
    is_lit: bool
@rlsim.compiled
class World(rlsim.Environment):
    def __init__(self, rng):
        self.rng, self.trail = rng, collections.deque(maxlen=2)
    def reset(self):
        self.x = int(self.rng.integers(3))
        self.trail.clear(); self.board = np.arange(3)
        return self.label()
    def label(self):
        x = self.x
        return {label}
    def step(self, action):
        self.trail.append(action)
        self.x = max(self.x + action - int(self.rng.random() < 0.4), 0)
        reward, ends = self.rng.normal() + sum(self.trail), self.x > 5 or self.rng.random() < 0.05
        return {outcome}
    def actions_available(self):
        return {flags}
    def close(self):
        CLOSED.append(self.x)
"""
USUAL = "self.label(), reward, ends, self.rng.random() < 0.05"


@attrs.define
class Given(rlsim.Source):
    world: type
    states: tuple[object, ...] = ()

    def control_problem(self, gamma):
        return rlsim.Problem(
            environment=self.world,
            gamma=gamma,
            states=self.states,
            actions=range(3),
            irregular_cuts=True,
        )


def world(label="x", outcome=USUAL, flags="None"):
    return defined(WORLD.format(label=label, outcome=outcome, flags=flags))


WORLDS = {
    "numbers": world(),
    "tuples, with some actions": world("(x // 2, (x % 2, 0.5))", flags="[True, self.x > 0, True]"),
    "named tuples": world("Place(x, x > 1)", flags="(self.board == 0) | (self.board <= self.x)"),
    "strings": world("('low', 'middle', 'high')[min(x, 2)]"),
    "None at the end": world(outcome="None if ends else self.label(), 1, ends, False"),
    "ends that are all unlike": world(outcome="(reward if ends else 1.0 * self.x), 0, ends, 0"),
}


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("name", WORLDS)
@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    controller=st.sampled_from(["q-learning", "sarsa"]),
    budget=st.sampled_from([{"episodes": 30}, {"steps": 9000, "every": 2000}]),
)
def test_compiled_is_python(name, seed, controller, budget):
    names, results = WORLDS[name], []
    for compiled in (True, False):
        names["CLOSED"].clear()
        keywords = {"seed": seed, "runs": 2, "compiled": compiled, "workers": 1, **budget}
        result = rlsim.run(Given(names["World"]), controller, recorders="stream", **keywords)
        results.append((frames(result), list(names["CLOSED"])))
    (ours, closed), (pythons, closed_in_python) = results
    assert closed == closed_in_python
    for pair in zip(ours, pythons, strict=True):
        pd.testing.assert_frame_equal(*pair, rtol=1e-9, atol=1e-9)


def test_python_is_asked_about_each_label_once(monkeypatch):
    asked, index = [], Numbered.index
    monkeypatch.setattr(Numbered, "index", lambda *given: asked.append(given[1]) or index(*given))
    rlsim.run(Given(WORLDS["numbers"]["World"], tuple(range(8))), "q-learning", steps=5000)
    assert sorted(asked) == list(range(8))


def test_more_states_than_there_was_room_for():
    @rlsim.compiled
    class Line(rlsim.Environment):
        def __init__(self, rng):
            pass

        def reset(self):
            self.x = 0
            return self.x

        def step(self, action):
            self.x += 1
            return self.x, float(self.x), self.x == 3000, False

    learner = rlsim.learner("q-learning", alpha=1.0)
    q = q_of(rlsim.run(Given(Line), learner, episodes=1))
    assert q.max(axis=1).tolist() == list(np.arange(1.0, 3001.0))


@pytest.mark.parametrize(
    ("changes", "states", "message"),
    [
        ({"label": "np.full(2, x)"}, (), r"<cell -?\d+>, line \d+: .* a state must be a number"),
        ({"label": "str(x)"}, (), r"^[^\n]*line 17: cannot compile `str\(x\)`[^\n]*$"),
        ({"label": "x if x else 'start'"}, (), "a whole number and a string .* one kind of label"),
        ({"outcome": "self.x, reward, ends"}, (), r"line 18: .* must return the next state"),
        ({"outcome": "self.x, 0, reward, ends"}, (), "the last two as flags"),
        ({"flags": "[True, True]"}, (), "must flag each of the 3 actions, not 2"),
        ({"flags": "np.zeros(3, bool)"}, (), "have one at least"),
        ({"flags": "[True, self.rng.random() < 0.5, True]"}, (), "other actions than it had"),
        ({"label": "x * np.nan"}, (), "a state is NaN"),
        ({}, (0, 1, 2), "unknown state 3|unknown state 4"),
    ],
)
def test_its_mistakes_are_refused(changes, states, message):
    with refused(message):
        rlsim.run(Given(world(**changes)["World"], states), "q-learning", steps=500)
