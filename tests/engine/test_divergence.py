import attrs
import numpy as np
import pytest

import rlsim
from tests.helpers import Rebatched, close, log_of


@attrs.define
class Holds(rlsim.Learner):
    first: object = None
    later: object = None

    @rlsim.hookimpl
    def on_run_start(self):
        if self.first is not None:
            self.values[:] = float(self.first)

    @rlsim.hookimpl
    def on_episode_end(self):
        if self.later is not None:
            self.values[:] = float(self.later)


def flags(source, learner, **keywords):
    return rlsim.run(source, learner, **keywords).metrics["diverged"].tolist()


@pytest.mark.parametrize(
    ("reward", "learner", "diverged"),
    [
        (1e-12, Holds(first=1), False),
        (1e-12, Holds(first=1, later=2e6), True),
        (1e-12, Holds(later=1), True),
        (1e200, Holds(later=1e201), False),
        (1e305, Holds(later="inf"), True),
        (0, Holds(later=1e9), False),
        (0, Holds(later="nan"), True),
        (1, Holds(first="inf", later=1e7), True),
        (1, Holds(first="nan", later=1), False),
    ],
)
def test_the_scale_includes_the_table_after_on_run_start(reward, learner, diverged):
    assert flags(log_of(f"A {reward} end"), learner) == [diverged]


def test_a_table_of_ones_has_not_diverged_from_a_tiny_truth():
    tiny = rlsim.source("model", transitions=[[0.5, 0.5], [0, 1]], rewards=[1e-12, 0], terminal=[1])
    assert flags(tiny, Holds(first=1), episodes=2) == [False, False]


def test_a_value_may_far_exceed_the_returns_of_cut_episodes():
    result = rlsim.run(log_of("A 1 A"), "batch-td", gamma=1 - 2**-24)
    close(result.values["value"], 2**24)
    assert not result.metrics["diverged"].any()


def test_no_value_is_needed_where_there_has_been_no_visit():
    class Blank(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            self.values[:] = np.nan

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] = transition.reward

    assert flags(log_of("A 1 end", "B 1 C"), Blank) == [False, False]


def test_a_learner_that_recovers_has_one_final_score_for_any_every():
    learner = rlsim.learner("td-lambda", lam=1, trace="accumulating", decay=0.3)
    often, seldom = (
        rlsim.run("random-walk", learner, episodes=50_000, every=every) for every in (None, 5000)
    )
    assert often.metrics["diverged"].any()
    shared = often.metrics[often.metrics["episode"] % 5000 == 0]
    assert shared["diverged"].tolist() == seldom.metrics["diverged"].tolist()
    scores = [result.summary("final")["rmse"][0] for result in (often, seldom)]
    assert scores[0] < 1
    close(*scores, 1e-6)


def test_the_flags_do_not_depend_on_the_batches():
    walk, learner = rlsim.source("random-walk", states=5), rlsim.learner("td0", alpha=2.5)
    whole, single = (flags(s, learner, steps=300) for s in (walk, Rebatched(inner=walk, size=1)))
    assert whole == single
    assert set(whole) == {False, True}
