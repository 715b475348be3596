"""A setting's results depend on nothing but itself, its source and its run."""

import gymnasium
import pandas as pd
import pytest

import rlsim
from tests.control.examples import BUILT_IN, Corridor, MyQ
from tests.helpers import close, identical, random_mdp, refused

RECORDERS = ["greedy-return", "greedy-path", "rmse", "coverage", "stream"]


class PlainQ(MyQ):
    pass


class EachStep(rlsim.Recorder):
    @rlsim.hookimpl
    def on_transition(self):
        pass


class EachEpisode(rlsim.Recorder):
    @rlsim.hookimpl
    def on_episode_end(self):
        pass


def play(learners, source=None, **keywords):
    usual = {"episodes": 40, "runs": 3, "gamma": 0.9, "recorders": RECORDERS}
    return rlsim.run(source or random_mdp(2, time_limit=9), learners, **usual | keywords)


@pytest.mark.slow
def test_company_changes_nothing():
    settings = [MyQ, PlainQ, *BUILT_IN]
    together = play(settings)
    for setting, row in zip(settings, together.layout.learners, strict=True):
        identical(together.select(row["learner"]), play(setting))


def test_like_rules_act_alike():
    metrics = play([MyQ, PlainQ, rlsim.learner("q-learning", alpha=0.5)]).metrics
    assert (metrics.groupby(["run", "episode"])["step"].nunique() == 1).all()
    assert metrics.groupby("run")["step"].max().nunique() == 3


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("learner", [PlainQ, *BUILT_IN])
@pytest.mark.parametrize("budget", [{"episodes": 42}, {"episodes": None, "steps": 210}], ids=str)
def test_checkpoints_and_recorders_change_nothing(learner, budget):
    fine, unit = play(learner, every=1, **budget), "step" if "steps" in budget else "episode"
    for every, more in ((7, []), (21, [EachStep]), (14, [EachEpisode])):
        coarse = play(learner, every=every, recorders=RECORDERS + more, **budget)
        pd.testing.assert_frame_equal(fine.values, coarse.values, check_exact=True)
        pd.testing.assert_frame_equal(fine.tables["stream"], coarse.tables["stream"])
        kept, columns = (
            fine.metrics[fine.metrics[unit] % every == 0],
            ["step", "greedy_return", "rmse"],
        )
        close(coarse.metrics[columns], kept[columns], 0)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [PlainQ, "sarsa"])
def test_workers_change_nothing(learner):
    sources = ["maze", rlsim.source("gym", id="FrozenLake-v1"), Corridor()]
    one, two = (play([learner, "double-q"], sources, recorders="stream", workers=n) for n in (1, 2))
    identical(one, two)


def test_a_study_grows_and_loads_as_a_fresh_run(tmp_path):
    sources = ["maze", "blackjack"]
    play("sarsa", sources[0], runs=2, out=tmp_path / "study")
    grown = play(["sarsa", MyQ], sources, out=tmp_path / "study")
    fresh, loaded = play(["sarsa", MyQ], sources), rlsim.load(tmp_path / "study")
    identical(grown, fresh)
    identical(loaded, fresh)
    assert loaded.criterion.metric == "episode_return"
    pd.testing.assert_frame_equal(*(r.policy("sarsa", "blackjack", run=1) for r in (loaded, fresh)))
    with refused("its learners are controllers"):
        play("td0", sources, recorders=[], out=tmp_path / "study")


def test_an_environment_that_is_given_is_copied_and_left_alone():
    env = gymnasium.make("FrozenLake-v1")
    env.reset(seed=3)
    before = env.unwrapped.np_random.bit_generator.state
    given, named = (
        play(["sarsa", MyQ], rlsim.source("gym", **how))
        for how in ({"env": env}, {"id": "FrozenLake-v1"})
    )
    close(given.values["value"], named.values["value"], 0)
    assert env.unwrapped.np_random.bit_generator.state == before
