"""Release 0.2.0 saved two runs in each of these folders, and they must never be made again."""

import shutil

import pytest

import rlsim
from tests.helpers import ROOT, close, identical


def grown_and_fresh(fixture, source, learners, **options):
    shutil.copytree(ROOT / "tests/fixtures" / fixture, "out")
    saved = rlsim.load("out").layout.learners
    both = [rlsim.run(source, learners, runs=3, out=out, **options) for out in ("out", None)]
    assert len(rlsim.load("out").layout.learners) == len(saved)
    return both


def test_controllers_grow_though_they_have_gained_parameters():
    learners = [rlsim.learner("q-learning", alpha=0.5, epsilon=0.3), "expected-sarsa"]
    identical(*grown_and_fresh("format-2-exploring", "gridworld", learners, episodes=5))


@pytest.mark.slow
def test_sparse_features_grow_though_their_sums_are_added_in_another_order():
    walk = rlsim.source("random-walk", states=80, jump=20)
    tiles = rlsim.features("tiles", tilings=8, count=10)
    learners = rlsim.learner("linear-td", features=[tiles, None], lam=[0, 0.8], alpha=0.05)
    grown, fresh = grown_and_fresh("format-2-sparse", walk, learners, episodes=20, every=10)
    close(grown.values["value"], fresh.values["value"], 1e-12)
