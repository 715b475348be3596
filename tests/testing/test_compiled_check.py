"""The check `compiled`."""

import math
import operator
import re

import numba
import numpy as np
import pytest

import rlsim
from rlsim import testing
from rlsim.compiler import program
from rlsim.compiler.translation.replacements import REPLACEMENTS, Primitive
from tests.compiler.snippets import learner_with
from tests.compiler.test_environments import WORLDS, Given
from tests.compiler.test_parents import Centred
from tests.compiler.test_reporting import Earnings

UPDATE = "self.values[t.state] += self.alpha * {} * (t.reward - self.values[t.state])"


def finding(plugin):
    return next(case for case in testing.cases(plugin) if str(case).endswith("compiled")).finding


def test_it_passes_a_marked_class_and_skips_others():
    marked = learner_with(UPDATE.format("math.tanh(t.rho)"))
    assert finding(marked).status == "passed"
    assert finding(type("Unmarked", (marked,), {})).status == "skipped"


def test_it_quotes_a_refusal():
    findings = {f.check: f for f in testing.check(learner_with(UPDATE.format("len(str(t.state))")))}
    assert (findings["compiled"].status, findings["blocks"].status) == ("failed", "skipped")
    assert re.search(r"<cell -?\d+>, line 10: cannot compile `str", findings["compiled"].detail)


@pytest.mark.parametrize(("argument", "off_policy"), [("t.rho", False), ("t.rho - 1", True)])
def test_it_finds_a_fault_in_the_compiler(argument, off_policy, monkeypatch):
    monkeypatch.setitem(REPLACEMENTS, math.sinh, REPLACEMENTS[np.sin])
    found = finding(learner_with(UPDATE.format(f"(1 + math.sinh({argument}) / 9)")))
    assert found.status == "failed"
    assert ("off-policy" in found.detail) == off_policy


@pytest.mark.parametrize("name", ["td0", "q-learning"])
def test_it_is_skipped_where_nothing_is_compiled(name, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    (case,) = (case for case in rlsim.testing.cases(name) if str(case).endswith("compiled"))
    assert case.finding.status == "skipped"


@pytest.mark.parametrize(
    "plugin",
    [Centred, "n-step", Earnings, Given(WORLDS["tuples, with some actions"]["World"])],
    ids=["a parent", "a class that has a twin", "a recorder", "an environment"],
)
def test_it_covers_each_form(plugin, monkeypatch):
    assert finding(plugin).status == "passed"
    program._programs.cache_clear()
    add = REPLACEMENTS[operator.add].emit

    def add_floats_twice(code, x, y):  # whole numbers drive rlsim's own loops, and must stay right
        total = add(code, x, y)
        return add(code, total, y) if total.dtype is float else total

    monkeypatch.setitem(REPLACEMENTS, operator.add, Primitive(add_floats_twice))
    try:
        found = finding(plugin)
        assert found.status == "failed"
        assert "expected: the same" in found.detail
    finally:
        program._programs.cache_clear()


def test_it_says_why_a_parent_stays_python():
    found = finding(Centred(inner="batch-td"))
    assert (found.status, "batch-td is not marked" in found.detail) == ("skipped", True)
