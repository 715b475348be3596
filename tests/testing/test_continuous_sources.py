"""The checks of sources whose states are continuous."""

import math
import random

import numpy as np
import pytest

import rlsim
from rlsim.compiler.translation.replacements import REPLACEMENTS
from tests.testing.findings import failures, finding, not_passed

BOX = rlsim.Box([-1, -0.1], [1, 0.1], ["position", "velocity"])


class Puck(rlsim.Environment):
    def __init__(self, rng):
        self.rng, self.x, self.v = rng, 0.0, 0.0

    def reset(self):
        self.x, self.v = self.rng.uniform(-0.5, 0.5), 0.0
        return self.seen()

    def start_at(self, state):
        self.x, self.v = state[0], state[1]

    def seen(self):
        return np.array([self.x, self.v])

    def gust(self):
        return self.rng.normal(0.0, 0.01)

    def step(self, action):
        self.v = min(max(self.v + 0.02 * action - 0.01 + self.gust(), -0.1), 0.1)
        self.x += self.v
        return self.seen(), -1.0, abs(self.x) > 1, False


def source(world=Puck, policies=None, **fields):
    class Rink(rlsim.Source):
        def control_problem(self, gamma):
            given = {"states": BOX, "actions": ["left", "right"]} | fields
            return rlsim.Problem(environment=world, gamma=gamma, **given)

        def named_policies(self):
            return policies or {}

    return Rink


def puck(**members):
    return type("Variant", (Puck,), members)


class OwnGenerator(Puck):
    def __init__(self, rng):
        super().__init__(np.random.default_rng(rng.integers(2**32)))


class NoneAtTheEnd(Puck):
    def step(self, action):
        seen, reward, terminated, _ = super().step(action)
        return None if terminated else seen, reward, terminated, False


class Cutting(Puck):
    def step(self, action):
        return *super().step(action)[:3], self.rng.random() < 0.05


def in_single_precision(self):
    return np.array([self.x, self.v], np.float32)


@pytest.mark.parametrize(
    ("plugin", "skipped"),
    [
        (source(policies={"right": lambda _: "right"}, features=lambda _: "fourier"), []),
        (source(OwnGenerator, time_limit=10), []),
        (source(NoneAtTheEnd), []),
        (source(Cutting, irregular_cuts=True), []),
        (source(puck(seen=in_single_precision, gust=lambda _: 0.0)), []),
        (source(states=rlsim.Box([-0.8, -0.06], [0.8, 0.06])), []),
        (source(states=()), ["box"]),
        (source(puck(seen=lambda self: (self.x, self.v)), states=()), ["box"]),
        (source(puck(start_at=rlsim.Environment.start_at), states=()), ["box", "start-at"]),
    ],
)
def test_sound_sources_pass(plugin, skipped):
    assert not_passed(plugin) == dict.fromkeys(skipped, "skipped")


def test_tuples_are_still_taken_for_labels():
    labelled = puck(seen=lambda self: ("x", round(self.x, 1)), start_at=rlsim.Environment.start_at)
    assert not_passed(source(labelled, states=())) == {"truth": "skipped"}


@pytest.mark.slow
def test_cart_pole_passes():
    pytest.importorskip("gymnasium")
    assert failures(rlsim.source("gym", id="CartPole-v1")) == {}


def only_the_position(self, state):
    self.x = state[0]


def swapped(self, state):
    self.v, self.x = state


def shifted(self, state):
    self.x, self.v = state[0] + 0.05, state[1]


class Scattering(Puck):
    """Its first states are spread as its later ones are, so to ignore `start_at` shifts nothing."""

    def reset(self):
        self.x, self.v = self.rng.uniform(-1, 1), self.rng.uniform(-0.1, 0.1)
        return self.seen()

    def start_at(self, state):
        pass

    def step(self, action):
        self.x = (self.x + self.v + 1) % 2 - 1
        return self.seen(), 0.0, self.rng.random() < 0.3, False


@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        ("randomness", source(puck(gust=lambda _: random.gauss(0.0, 0.01)))),
        ("randomness", source(puck(gust=lambda _: np.random.normal(0.0, 0.01)))),  # noqa: NPY002
        ("start-at", source(puck(start_at=only_the_position))),
        ("start-at", source(puck(start_at=swapped))),
        ("start-at", source(puck(start_at=shifted))),
        ("start-at", source(Scattering)),
        ("box", source(states=rlsim.Box([-0.1, -1], [0.1, 1]))),
        ("stream", source(states=rlsim.Box([-1], [1]))),
        ("stream", source(Cutting)),
        ("stream", source(policies={"up": lambda _: "up"})),
        ("stream", source(features=lambda _: np.eye(3))),
    ],
)
def test_each_fault_fails_its_own_check_and_no_other(check, plugin):
    found = failures(plugin)
    assert set(found) == {check}
    assert "cause:" in found[check]


@rlsim.compiled
class InStep(Puck):
    def gust(self):
        return 0.01 * math.sinh(self.x)


@rlsim.compiled
class InStartAt(Puck):
    def start_at(self, state):
        self.x, self.v = state[0], math.asinh(math.sinh(state[1]))


@pytest.mark.slow
@pytest.mark.parametrize("world", [InStep, InStartAt])
def test_a_compiled_form_that_differs_is_found(world, monkeypatch):
    monkeypatch.setitem(REPLACEMENTS, math.sinh, REPLACEMENTS[np.sin])
    found = finding(source(world), "compiled")
    assert (found.status, "expected: the same" in found.detail) == ("failed", True)


@rlsim.compiled
class Chaotic(Puck):
    def step(self, action):
        self.x = math.sin(5 * np.exp(self.x) ** 1.1 + action)
        return self.seen(), 0.0, False, False


@pytest.mark.slow
def test_rounding_that_chaos_magnifies_is_no_fault():
    assert not_passed(source(Chaotic, continuing=True)) == {}


@rlsim.compiled
class Spelt(Puck):
    def gust(self):
        return 0.0001 * len(str(self.x))


def test_a_refusal_is_quoted():
    assert "cannot compile `str" in finding(source(Spelt), "compiled").detail
