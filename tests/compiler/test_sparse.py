"""Rules over sparse features give, compiled, what NumPy gives with whole vectors."""

import textwrap

import numpy as np
import pytest

import rlsim
from rlsim.compiler.translation import sparse
from tests.helpers import close, run_cell

RULE = """
import attrs, numpy as np, rlsim

@rlsim.compiled
@attrs.define
class Rule(rlsim.LinearLearner):
    alpha: float = 0.01

    @rlsim.hookimpl
    def on_run_start(self):
        n = len(self.weights)
        self.z, self.last, self.m, self.kept = np.zeros(n), np.zeros(n), np.ones((2, n)), []

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, w = transition, self.weights
        x, y = self.features[t.state], t.discount * self.features[t.next_state]
        c = self.alpha * (t.reward + w @ y - x @ w)
{}
"""
SPARSE = [
    "w += c * x",
    "w -= -x * c / 2 + 0.1 * c * (y - x)",
    "w += (c + 0.01 * np.dot(w, y - x) + 0.001 * (x @ y) / len(x)) * x",
    "self.m[1] += c * x\nw += 0.1 * c * ((self.m @ x)[1] > (x @ self.m.T)[0]) * x + c * x",
    "for i in np.flatnonzero(x):\n    w[i] += c * x[i]",
    "on = np.flatnonzero(x)\nw[on] += c * x[on] + 0.0 * x[-1]",
    "u = x if t.reward < 0 else self.features[t.next_state]\nw += c * u",
    "self.kept.append(t.state)\nfor s in self.kept[-70:]:\n    c += 1e-5 * (w @ self.features[s])"
    "\nw += c * x",
]
WHOLE = [
    "self.z[:] = 0.5 * self.z + x\nw += c * self.z",
    "w += c * (x + 0.5 * self.last)\nself.last = x",
    "y *= 0.1\nw += c * (x - y)",
    "u = 1.0 * x\nu[0] = 0.5\nw += c * u",
    "u = y - x\nself.last = u\nself.last *= 0.5\nw += c * (x + 0.1 * u)",
    "u = x if t.terminated else self.z + x\nw += c * u",
    "w += c * x / x.sum() + c * x[::-1] * 1e-3 + 0.0 * np.stack((x, y))[1]",
    "w += c * self.features[np.array([t.state, t.next_state])][0] * self.features[t.state, :]",
    "total = 0.0 * x\nfor _ in range(2):\n    total = total + x\nw += c * total",
]
WALK = rlsim.source("random-walk", states=100, jump=20)
SIZES = np.random.default_rng(0).uniform(0.5, 1, (102, 80))
CASES = {
    "finite": (WALK, SIZES * (np.random.default_rng(1).random(SIZES.shape) < 0.06)),
    "tiles": ("mountain-car", rlsim.features("tiles")),
    "dense": ("mountain-car", rlsim.features("fourier", order=1)),
}


def rule(lines):
    return run_cell(RULE.format(textwrap.indent(lines, " " * 8)), {"__name__": __name__})["Rule"]


def weights(lines, case, compiled, alpha=0.01):
    source, features = CASES[case]
    learner = rlsim.learner(rule(lines), features=features, alpha=alpha)
    result = rlsim.run(source, learner, steps=300, compiled=compiled, workers=1)
    return np.append(result.tables["weights"]["weight"], result.values["value"])


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("lines", SPARSE + WHOLE)
@pytest.mark.parametrize("case", CASES)
def test_compiled_code_gives_numpys_weights(lines, case):
    expected = weights(lines, case, compiled=False)
    assert expected.any()
    close(weights(lines, case, compiled=True), expected)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("case", CASES)
def test_a_setting_has_the_same_bits_in_a_sweep(case):
    swept = weights(SPARSE[1], case, True, alpha=[0.01, 0.02, 0.03])
    alone = weights(SPARSE[1], case, True)
    assert set(alone) <= set(swept)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("lines", SPARSE)
@pytest.mark.parametrize("case", ["finite", "tiles"])
def test_products_and_additions_never_write_a_vector_out(lines, case, monkeypatch):
    monkeypatch.setattr(sparse, "_written_out", lambda *_: pytest.fail("a whole vector"))
    assert weights(lines, case, compiled=True).any()


@pytest.mark.parametrize("case", ["finite", "tiles"])
def test_features_cannot_be_changed(case):
    with pytest.raises(rlsim.InputError, match="read-only"):
        weights("x[0] = 2.0", case, compiled=True)


@pytest.mark.parametrize("case", ["finite", "tiles"])
def test_a_vector_of_another_length_is_an_error(case):
    with pytest.raises(ValueError, match="length 3 does not fit"):
        weights("short = np.zeros(3)\nshort += x", case, compiled=True)
    with pytest.raises(IndexError):
        weights("w += c * self.features[500]", case, compiled=True)


def test_a_learner_that_replaces_its_features_gets_its_own():
    text = RULE.format(" " * 8 + "w += c * x").replace(
        "n = len(self.weights)", "n, self.features = len(self.weights), self.features[:, ::-1] / 2"
    )
    cls, given = run_cell(text, {"__name__": __name__})["Rule"], CASES["finite"][1]
    replaced = rlsim.run(WALK, rlsim.learner(cls, features=given), steps=300)
    plain = rlsim.learner(rule("w += c * x"), features=given[:, ::-1] / 2)
    close(replaced.values["value"], rlsim.run(WALK, plain, steps=300).values["value"])
