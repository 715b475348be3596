"""The checks of features that have `encode` or `indices`."""

import math

import numpy as np
import pytest

import rlsim
from rlsim.compiler.translation.replacements import REPLACEMENTS
from tests.testing.findings import failures, finding, not_passed


class Shares(rlsim.Features):
    def prepare(self, states):
        ends = (states.box.low, states.box.high) if states.box else states.vectors
        self.low, self.high = np.min(ends, axis=0), np.max(ends, axis=0)

    def share(self, observation):
        return (observation - self.low) / (self.high - self.low)


class Line(Shares):
    def encode(self, observation):
        return np.append(self.share(observation), 1.0)


class Bins(Shares):
    n_features = 1000

    def indices(self, observation):
        return np.minimum(self.share(observation) * 1000, 999).astype(int)


class ForACartPole(rlsim.Features):
    def encode(self, observation):
        x, v, angle, spin = observation
        return [1.0, x, v, angle * spin]


class NeedsABox(Line):
    def prepare(self, states):
        self.low, self.high = states.box.low, states.box.high


class HasAHelperOfThatName(rlsim.Features):
    def matrix(self, states):
        return [self.encode(label) for label in states]

    def encode(self, label):
        return [label.bit_length()]


class Noisy(Line):
    def encode(self, observation):
        return super().encode(observation) + np.random.default_rng().normal()


class Jittered(Line):
    def prepare(self, states):
        super().prepare(states)
        self.rng = np.random.default_rng(0)

    def encode(self, observation):
        return super().encode(observation) + self.rng.normal()


class NumbersCellsAsTheyCome(Bins):
    def prepare(self, states):
        super().prepare(states)
        self.places = {}

    def indices(self, observation):
        return [self.places.setdefault(super().indices(observation)[0], len(self.places))]


class MissesTheUpperBound(Bins):
    def indices(self, observation):
        return (self.share(observation) * 1000 - 1e-9 * (len(observation) == 1)).astype(int)


class ScaledByTheProbes(Line):
    def prepare(self, states):
        self.low, self.high = states.vectors.min(axis=0), states.vectors.max(axis=0)


class Broken(rlsim.Features):
    def encode(self, observation):
        return observation[100]


@pytest.mark.parametrize(
    ("plugin", "skipped"),
    [
        *((Line, []), (Bins, []), (ForACartPole, ["matrix"]), (NeedsABox, ["matrix"])),
        (HasAHelperOfThatName, ["encode", "probes"]),
    ],
)
def test_sound_features_pass(plugin, skipped):
    assert not_passed(plugin) == dict.fromkeys(skipped, "skipped")


@pytest.mark.parametrize(
    ("plugin", "check"),
    [
        (Noisy, "randomness"),
        (Jittered, "encode"),
        (NumbersCellsAsTheyCome, "encode"),
        (MissesTheUpperBound, "encode"),
        (ScaledByTheProbes, "probes"),
        (Broken, "matrix"),
    ],
)
def test_each_fault_fails_its_own_check_and_no_other(plugin, check):
    assert set(failures(plugin)) == {check}


@rlsim.compiled
class Curved(rlsim.Features):
    def encode(self, observation):
        return np.array([math.sinh(observation[0])])


@rlsim.compiled
class CurvedBins(rlsim.Features):
    n_features = 400

    def indices(self, observation):
        return np.array([int(100 * math.sinh(observation[0])) % 400])


@rlsim.compiled
class Spelt(rlsim.Features):
    def encode(self, observation):
        return np.array([len(str(observation))])


@pytest.mark.slow
@pytest.mark.parametrize("plugin", [Curved, CurvedBins])
def test_a_compiled_form_that_differs_is_found(plugin, monkeypatch):
    monkeypatch.setitem(REPLACEMENTS, math.sinh, REPLACEMENTS[np.sin])
    found = finding(plugin, "compiled")
    assert (found.status, "expected: the same" in found.detail) == ("failed", True)


def test_a_refusal_is_quoted():
    assert "cannot compile `str" in failures(Spelt)["compiled"]
