"""No recorder, checkpoint, batch or companion changes a bit of what a learner learns."""

import attrs
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import rlsim
from tests.helpers import PACES, Rebatched, close, random_mdp, refused, table

ALPHAS = [0.02, 0.1, 1.0]
ON_POLICY = [
    *rlsim.learner("true-online", lam=0.95, alpha=ALPHAS),
    *rlsim.learner("lambda-return", offline=[False, True]),
    *rlsim.learner("mc", horizon=[None, 5]),
    *("true-online", "waiting-td", "ensemble", "linear-true-online"),
]
ANY_POLICY = [
    *rlsim.learner("td-lambda", lam=1, trace=["replacing", "accumulating"], alpha=ALPHAS),
    *rlsim.learner("n-step", n=[3, 20], alpha=ALPHAS[:2]),
    *rlsim.learner("mc", weighting=["weighted", "ordinary"]),
    *rlsim.learner("linear-td", lam=0.5, alpha=ALPHAS[:2]),
    *("td0", "td-lambda", "n-step", "batch-td", "lstd", "tdc"),
]
QUICK = settings(max_examples=8, phases=[Phase.generate])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("off_policy", [False, True])
@QUICK
@given(
    st.sampled_from([(True, None), (True, 30), (False, None), (False, 400)]),
    st.sampled_from(PACES),
    st.sampled_from([1, 17, 10**6]),
    st.sampled_from([13, 250, 10**6]),
    st.randoms(),
)
def test_predictors(off_policy, ending, recorders, size, every, random):
    source = random_mdp(1, 5, ends=ending[0], time_limit=ending[1])
    keywords = {"steps": 900, "gamma": 0.8}
    learners = ANY_POLICY + ON_POLICY * (not off_policy)
    if off_policy:
        keywords |= {"policy": np.tile([0.6, 0.4], (6, 1)), "behaviour": "uniform"}
    elif ending[1]:
        learners += rlsim.learner("td-lambda", offline=True)
    learners = random.sample(learners, len(learners))
    rebatched = Rebatched(inner=source, size=size)
    crowd = table(rebatched, learners, every=every, recorders=recorders, **keywords)
    alone = [table(source, learner, every=10**6, **keywords) for learner in learners]
    assert_array_equal(crowd, np.concatenate(alone))


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("recorders", PACES[::-1])
def test_controllers(recorders):
    learners = [*rlsim.learner("sarsa", lam=0.9), "dyna-q", "double-q", "mc-control"]
    watched = table("maze", learners, steps=3000, every=7, recorders=recorders)
    assert_array_equal(watched, table("maze", learners, steps=3000, every=3000))


@attrs.define
class Jitters(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.values[transition.state] += self.alpha * self.rng.random()


class JittersTwin(rlsim.Twin):
    twin_of = Jitters

    @rlsim.hookimpl
    def on_transitions(self, batch):
        draws = [self.rng.random() for _ in batch]
        np.add.at(self.values, batch.state, np.outer(draws, self.alphas))


def test_a_twin_draws_its_own_settings_numbers_in_any_sweep():
    def learned(alphas, **keywords):
        return table("gridworld", rlsim.learner(Jitters, alpha=alphas), steps=50, **keywords)

    assert_array_equal(learned([0.1, 0.2])[14:], learned(0.2))
    close(learned([0.1, 0.2]), learned([0.1, 0.2], compiled=False))


def drawn_by(twin):
    return twin.rng.random()


def test_a_twin_that_hides_its_draws_is_refused():
    class Hides(Jitters):
        pass

    class HidesTwin(rlsim.Twin):
        twin_of = Hides

        @rlsim.hookimpl
        def on_transitions(self):
            self.values += drawn_by(self)

    with refused("must read self.rng in a method of its own"):
        table("gridworld", Hides, steps=1)
