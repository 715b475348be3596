"""Release 0.2.0 saved two runs in each of these folders, and they must never be made again."""

import shutil

import attrs
import pytest

import rlsim
from rlsim.specs import identity
from tests.helpers import ROOT, close, identical


def grown_and_fresh(fixture, source, learners, **options):
    shutil.copytree(ROOT / "tests/fixtures" / fixture, "out")
    saved = rlsim.load("out").layout.learners
    both = [rlsim.run(source, learners, runs=3, out=out, **options) for out in ("out", None)]
    assert len(rlsim.load("out").layout.learners) == len(saved)
    return both


def test_controllers_draw_as_they_did_before_they_could_explore_in_other_ways():
    learners = [rlsim.learner("q-learning", alpha=0.5, epsilon=0.3), "expected-sarsa"]
    identical(*grown_and_fresh("format-2-exploring", "gridworld", learners, episodes=5))


@pytest.mark.slow
def test_sparse_features_grow_though_their_sums_are_added_in_another_order():
    walk = rlsim.source("random-walk", states=80, jump=20)
    tiles = rlsim.features("tiles", tilings=8, count=10)
    learners = rlsim.learner("linear-td", features=[tiles, None], lam=[0, 0.8], alpha=0.05)
    grown, fresh = grown_and_fresh("format-2-sparse", walk, learners, episodes=20, every=10)
    close(grown.values["value"], fresh.values["value"], 1e-12)


def test_a_temperature_of_a_controllers_own_still_decides_its_seed():
    """Its seed is that of any learner with its name and parameters."""

    def seed(base):
        (spec,) = rlsim.learner(type("Mine", (base,), {}))
        return identity.seed_key(spec)

    @attrs.define(slots=False, kw_only=True)
    class Own(rlsim.Controller):
        temperature: float | None = None

    @attrs.define(slots=False, kw_only=True)
    class Plain(rlsim.Learner):
        epsilon: float = 0.1
        temperature: float | None = None

    assert seed(Own) == seed(Plain) != seed(rlsim.Controller)
