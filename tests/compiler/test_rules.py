"""A compiled class learns what its Python learns, alone and in lanes."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from rlsim.compiler.running import SideBySide
from rlsim.compiler.translation.lanes import MOST_LANES
from tests.compiler import rules
from tests.helpers import settings_of_runs

OFF_POLICY = {"policy": [0.8, 0.2], "behaviour": [0.4, 0.6]}
every_rule = pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.__name__)


def frames(result):
    return [result.metrics, result.values, *result.tables.values()]


def of_learner(frame, label):
    rows = frame[frame["learner"] == label].reset_index(drop=True)
    return rows.drop(columns=["learner", "algorithm"])


@pytest.mark.slow_after(4)
@every_rule
@settings(max_examples=8)
@given(
    drawn=settings_of_runs(),
    off_policy=st.booleans(),
    alphas=st.lists(st.floats(0.01, 0.4), min_size=3, max_size=3, unique_by=lambda x: round(x, 3)),
    every=st.sampled_from([1, 7, 1000]),
)
def test_compiled_is_python_and_company_changes_no_bit(rule, drawn, off_policy, alphas, every):
    source, keywords = drawn
    shape = len(source.model.states), 1
    policies = {name: [row] * shape[0] for name, row in OFF_POLICY.items()} if off_policy else {}
    keywords |= policies | {"every": max(every, keywords["steps"] // 12), "workers": 1}
    sweep = rlsim.learner(rule, alpha=alphas, beta=[0.3, 0.9])
    together = rlsim.run(source, sweep, **keywords)
    pythons = rlsim.run(source, sweep, compiled=False, **keywords)
    for ours, theirs in zip(frames(together), frames(pythons), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-9)
    alone = rlsim.run(source, sweep[3], **keywords)
    for ours, theirs in zip(frames(together), frames(alone), strict=True):
        pair = (of_learner(each, sweep[3].label) for each in (ours, theirs))
        pd.testing.assert_frame_equal(*pair, check_exact=True)


@pytest.fixture
def sets_of_lanes(monkeypatch):
    """Gives the sizes of the sets in which a sweep takes its steps."""
    sizes, learn = {}, SideBySide.play

    def noted(self, rows, *others):
        if len(rows):
            sizes[id(self.subjects[0])] = len(self.subjects)
        return learn(self, rows, *others)

    monkeypatch.setattr(SideBySide, "play", noted)

    def play(sweep):
        sizes.clear()
        rlsim.run(rlsim.source("random-walk", states=5), sweep, steps=9, every=9)
        return sorted(sizes.values())

    return play


@every_rule
def test_settings_share_lanes_unless_the_rule_branches_on_them(rule, sets_of_lanes):
    sweep = rlsim.learner(rule, alpha=[0.1, 0.2, 0.3], beta=[0.3, 0.9])
    assert sets_of_lanes(sweep) == ([1] * 6 if rule in rules.BRANCHING else [6])


def test_settings_part_only_by_what_they_must(sets_of_lanes):
    alphas = [0.1, 0.2, 0.3]
    assert sets_of_lanes(rlsim.learner("td0", alpha=alphas, decay=[0.5, 0.6, 0.7, 1])) == [12]
    assert sets_of_lanes(rlsim.learner(rules.Window, alpha=alphas, n=[2, 3])) == [3, 3]
    assert sets_of_lanes(rlsim.learner("td0", alpha=alphas, initial=[0.0, 1.0])) == [6]
    many = [i / 999 for i in range(2 * MOST_LANES + 1)]
    sizes = sets_of_lanes(rlsim.learner("td0", alpha=many))
    assert (len(sizes), sum(sizes), max(sizes) - min(sizes) <= 1) == (3, len(many), True)
