"""Every summary and ranking follows a metric's one description."""

import attrs
import numpy as np
import pytest

import rlsim
from tests.control.examples import Corridor, MyQ, Switches, listed
from tests.helpers import close, dense_values, identical, random_arrays, refused
from tests.results.test_statistics import TICK


@attrs.define
class Reports(rlsim.Learner):
    """Reports `loss` in `runs_ok` runs, and in the others only at its first `lasts` checkpoints."""

    loss: float = 1.0
    lasts: int = 0
    runs_ok: int = 1000
    waits: int = 0

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.index, self.count = run.index, 0

    @rlsim.hookimpl
    def on_checkpoint(self):
        self.count += 1
        is_given = self.count > self.waits and (
            self.index < self.runs_ok or self.count <= self.lasts
        )
        return {"cost": self.loss if is_given else np.nan}


def reports(*settings, runs=4, **keywords):
    learners = [rlsim.learner(Reports, **each) for each in settings]
    return rlsim.run(TICK, learners, episodes=5, runs=runs, **keywords)


@pytest.mark.parametrize("over", ["mean", "final"])
@pytest.mark.parametrize("highest", [False, True])
def test_a_learner_cannot_win_by_turning_blank(over, highest):
    result = reports({"loss": 2 if highest else 0.5, "lasts": 1, "runs_ok": 0}, {})
    assert result.best(metric="cost", over=over, highest=highest)["cost"].tolist() == [1]
    failed, rival = result.table("cost", over, highest=highest).iloc[:, 0]
    assert (failed.mean, failed.mark, rival.mark) == (-np.inf if highest else np.inf, "", "best")


def test_nor_by_being_blank_while_its_rival_is_measured():
    assert reports({"loss": 0.5, "waits": 3}, {}).summary()["cost"].tolist() == [np.inf, 1]
    assert reports({"loss": 0.5, "waits": 3}, {"waits": 3}).summary()["cost"].tolist() == [0.5, 1]


@pytest.mark.parametrize("lasts", [0, 2])
def test_a_metric_that_fails_in_16_runs_has_no_mean_of_the_other_4(lasts):
    assert reports({"runs_ok": 4, "lasts": lasts}, runs=20).summary()["cost"].tolist() == [np.inf]


def recording(value, **described):
    class Measures(rlsim.Recorder):
        def describe_metrics(self, run):
            return {"m": rlsim.Metric(**described)} if described else {}

        @rlsim.hookimpl
        def on_run_start(self, run):
            self.index = run.index

        @rlsim.hookimpl
        def on_checkpoint(self, checkpoint):
            return {"m": value(self.index, checkpoint.episode)}

    return Measures


def summary_of(recorder, over="mean", learners="td0", **keywords):
    keywords = {"episodes": 5, "runs": 4} | keywords
    return rlsim.run(TICK, learners, recorders=recorder, **keywords).summary(over)


def test_a_recorder_may_measure_only_some_checkpoints_but_not_only_some_runs():
    sparse = recording(lambda run, episode: None if episode % 2 else episode)
    assert [summary_of(sparse, over)["m"].item() for over in ("mean", "final")] == [3, 4]
    assert summary_of(recording(lambda run, episode: 1.0 if run else np.nan))["m"].isna().all()


def test_a_blank_may_be_described_as_nothing_to_measure():
    def value(run, episode):
        return [1.0, 3.0 if episode < 3 else np.nan]

    for described, second in ({}, np.inf), ({"blank": "skipped"}, 3):
        means = summary_of(recording(value, **described), learners=["td0", "mc"])["m"]
        assert means.tolist() == [1, second]


def test_a_mean_per_episode_weighs_a_short_last_stretch_less():
    recorder = recording(lambda run, episode: float(episode), per="episode")
    assert summary_of(recorder, every=4)["m"].item() == (4 * 4 + 1 * 5) / 5


def test_a_mean_per_a_count_of_its_own_weighs_each_checkpoint_by_it():
    class Counts(recording(None, per="n")):
        @rlsim.hookimpl
        def on_checkpoint(self, checkpoint):
            return {"m": checkpoint.episode, "n": [5, 1, 0, 3, 1][checkpoint.episode - 1]}

    assert summary_of(Counts)["m"].item() == (5 + 2 + 12 + 5) / 10


def test_a_metric_may_be_its_own_count():
    recorder = recording(lambda run, episode: episode, per="m")
    assert summary_of(recorder)["m"].item() == (1 + 4 + 9 + 16 + 25) / 15


def test_none_among_the_learners_values_is_a_blank():
    recorder = recording(lambda run, episode: [1.0, None if episode > 2 else 0.5])
    assert summary_of(recorder, learners=["td0", "mc"])["m"].tolist() == [1, np.inf]


@pytest.mark.parametrize(("better", "infinity"), [("higher", np.inf), ("lower", -np.inf)])
def test_an_infinity_on_the_good_side_wins(better, infinity):
    recorder = recording(lambda run, episode: [1.0, infinity], better=better)
    learners = rlsim.learner("td0", alpha=[0.1, 0.2])
    result = rlsim.run(TICK, learners, episodes=2, runs=4, recorders=recorder)
    assert result.best(metric="m")["alpha"].tolist() == [0.2]
    assert [cell.mark for cell in result.table("m").iloc[:, 0]] == ["", "best"]


def test_a_range_that_the_runs_break_does_not_cut_an_interval():
    def value(run, episode):
        return [0.5, 1.4, 0.9, 1.3][run]

    wrong, free = (summary_of(recording(value, high=high))["m_high"].item() for high in (1, 100))
    assert wrong == free > 1.4


def test_an_interval_stops_at_the_described_range():
    recorder = recording(lambda run, episode: [2.1, 2.9, 2.5][run], low=2, high=3)
    assert summary_of(recorder, runs=3)[["m_low", "m_high"]].to_numpy().tolist() == [[2, 3]]
    share = rlsim.recorder("action-share", state="A", action="left")
    table = rlsim.run("max-bias", MyQ, episodes=2, runs=5, recorders=share).summary("final")
    assert 0 < table["action_share"].item() < 1
    assert table[["action_share_low", "action_share_high"]].to_numpy().tolist() == [[0, 1]]


def test_descriptions_are_saved_and_each_recorder_keeps_its_own():
    for name, better in ("Gain", "higher"), ("Loss", "lower"):
        recorder = type(name, (recording(lambda *_: [1.0, 2.0], better=better),), {})
        recorder.compares_learners = True
        rlsim.run(TICK, ["td0", "mc"], episodes=1, runs=2, recorders=recorder, out="out")
    tables = map(rlsim.load("out").table, ["m", "m_2"])
    assert [[cell.mark for cell in each.iloc[:, 0]] for each in tables] == [
        ["", "best"],
        ["best", ""],
    ]


@pytest.mark.parametrize(
    ("described", "message"),
    [
        ({"better": "up"}, "'better' must be in"),
        ({"per": "lap"}, "per 'lap', which is no column"),
        ({"per": "run"}, "per 'run', which is no column of counts"),
        ({"low": 1, "high": 0}, "make no range"),
        ({"low": np.nan}, "make no range"),
    ],
)
def test_a_wrong_description_is_refused(described, message):
    with refused(message):
        summary_of(recording(lambda *_: 1.0, **described))


def test_the_signed_td_error_ranks_nothing():
    learners = rlsim.learner("td0", alpha=[1e-6, 0.3])
    result = rlsim.run("gridworld", learners, episodes=50, runs=4, recorders="td-error")
    for rank in result.best, result.tuned:
        with refused("td_error is no score"):
            rank(metric="td_error")
    assert [cell.mark for cell in result.table("td_error").iloc[:, 0]] == ["", ""]
    assert result.best(metric="td_error", highest=True)["alpha"].tolist() == [0.3]


def test_a_learner_that_lacks_a_metric_has_none_even_where_it_diverges():
    result = rlsim.run(TICK, [Reports, rlsim.learner("td0", alpha=1e9)], episodes=5, runs=2)
    np.testing.assert_array_equal(result.summary()["cost"], [1, np.nan])


def test_a_recorder_that_was_not_played_is_no_failure():
    rlsim.run(TICK, ["td0", "mc"], episodes=2, runs=4, out="out")
    rlsim.run(TICK, "mc", episodes=2, runs=2, recorders="weighted-rmse", out="out")
    rlsim.run(TICK, "td0", episodes=2, runs=4, recorders="weighted-rmse", out="out")
    assert rlsim.load("out").summary()["weighted_rmse"].tolist() == [0, 0]
    with refused("run the whole study"):
        rlsim.load("out").table("weighted_rmse")


@pytest.mark.parametrize("every", [None, 7, 50, 101])
@pytest.mark.parametrize("steps", [100, 101, 109])
def test_an_episode_that_the_runs_end_cuts_is_not_counted(steps, every):
    result = rlsim.run("chain", "td0", steps=steps, every=every, recorders=["episodes", "stream"])
    returns = result.tables["stream"]["reward"].to_numpy()[:100].reshape(10, 10).sum(axis=1)
    close(result.summary()[["episode_length", "episode_return"]], [[10, returns.mean()]])
    assert result.summary("final")["episode_length"].item() == 10


@pytest.mark.parametrize("scale", [1e160, 1e-200])
@pytest.mark.parametrize("count", [2, 8])
def test_scores_scale_with_the_rewards(scale, count):
    transitions, rewards = random_arrays(3)
    recorders = ["weighted-rmse", "rmsve", "rmspbe", "td-error", "episodes"]
    learners = [rlsim.learner("td0", alpha=np.linspace(0.01, 0.5, count)), "ensemble"]

    def play(factor, learners):
        arrays = {"transitions": transitions, "rewards": factor * rewards, "terminal": [4]}
        source = rlsim.source("model", axes="state,action,next_state", **arrays)
        return rlsim.run(source, learners, episodes=20, runs=4, recorders=recorders)

    for own in learners:
        plain, scaled = play(1, own), play(scale, own)
        figures = plain.summary().filter(regex="^(.*rms|td_error|episode_return|mean_spread)")
        close(scaled.summary()[list(figures)] / scale, figures)
        assert scaled.best()["learner"].tolist() == plain.best()["learner"].tolist()
    truth = dense_values(transitions, rewards, np.full((5, 2), 0.5), 1)
    close(scaled.values["true_value"][:4] / scale, truth)


def test_controllers_that_are_counted_in_steps_rank_by_what_they_earned():
    learners = [rlsim.learner("sarsa", alpha=0.5), "dyna-q"]
    result = rlsim.run("cliff", learners, steps=20_000, runs=10, recorders="stream")
    assert [cell.mark for cell in result.table().iloc[:, 0]] == ["best", ""]
    steps = result.tables["stream"]
    episodes = steps.groupby(["learner", "run", "episode"]).agg(
        {"reward": "sum", "terminated": "any"}
    )
    earned = episodes[episodes["terminated"]].groupby(["learner", "run"])["reward"].mean()
    close(result.table().astype(float).iloc[:, 0], earned.groupby("learner").mean())
    assert "running_return at the end" in repr(result.table(over="final"))
    assert result.plot().axes[0].get_ylabel() == "return of the latest episode"


@pytest.mark.parametrize(("gamma", "stuck"), [(1.0, -90), (0.5, -2)])
def test_an_episode_that_is_stuck_stands_for_its_share_of_the_steps(gamma, stuck):
    class GivesUp(rlsim.Controller):
        steps = 0

        @rlsim.hookimpl
        def choose_action(self, state):
            self.steps += 1
            return int(self.steps > 10)

    source = listed(("a", "go", "end", 4), ("a", "wait", "a", -1))
    result = rlsim.run(source, GivesUp, steps=100, gamma=gamma)
    close(result.table().astype(float), 0.1 * 4 + 0.9 * stuck)


def test_a_fall_into_a_pit_costs_what_it_did_however_long_the_learner_lies_there():
    rows = [("a", "go", "end", -5), ("a", "jump", "pit", -100), ("pit", "go", "pit", -1)]
    learners = rlsim.learner(Switches, after=[0, 1])
    result = rlsim.run(listed(*rows, start="a"), learners, steps=5000, gamma=0.5)
    for over in ("mean", "final"):
        close(result.table(over=over).astype(float).iloc[:, 0], [-5, -101])


def test_an_end_that_is_never_met_does_not_make_the_first_steps_count_for_all():
    rows = [
        ("a", action, after, reward, chance)
        for action, reward in (("earn", 1), ("idle", 0))
        for after, chance in (("a", 1 - 1e-12), ("end", 1e-12))
    ]
    result = rlsim.run(listed(*rows), Switches(after=100), steps=1000, gamma=0.5)
    close([result.table(over=over).iloc[0, 0].mean for over in ("mean", "final")], [1.8, 2])


def test_an_episode_that_ends_counts_once_however_long_it_took():
    source = listed(("a", "go", "end", 1), ("a", "wait", "a", 0))
    result = rlsim.run(source, rlsim.learner(Switches, after=899), steps=1000, gamma=0.5)
    close(result.table().astype(float), 100 / 101)


@pytest.mark.parametrize("every", [1, 2, 5])
def test_a_controller_that_never_dies_is_stuck_and_wins(monkeypatch, every):
    monkeypatch.setattr("rlsim.streams.tally.LONGEST_EPISODE", 300)
    source = listed(("a", "die", "end", 1), ("a", "live", "a", 1))
    learners = rlsim.learner(Switches, after=[0, 10**9])
    budget = {"episodes": 5, "every": every, "runs": 2}
    result = rlsim.run(source, learners, gamma=0.5, recorders="steps", **budget)
    summary = result.summary()
    close(summary[["stuck", "episode_return", "episode_length"]], [[0, 1, 1], [2, 2, 300]])
    assert [cell.mark for cell in result.table().iloc[:, 0]] == ["", "best"]


def test_a_controller_that_loops_for_ever_is_marked_alone():
    learners = rlsim.learner("sarsa", lam=[0, 1], alpha=0.5)
    result = rlsim.run("cliff", learners, episodes=30, runs=4, out="out")
    summary = result.summary()
    assert summary["stuck"][0] == 0 < summary["stuck"][1]
    assert summary["episode_return"][1] < -1e6 / 30 / 4
    assert f"did not end: {summary['learner'][1]}." in repr(result.table())
    assert result.best()["lam"].tolist() == [0]
    alone = rlsim.run("cliff", learners[0], episodes=30, runs=4)
    close(result.select(lam=0).metrics["episode_return"], alone.metrics["episode_return"])
    identical(rlsim.load("out"), result)


def test_with_no_model_a_task_is_refused_only_if_nobody_finds_an_end(monkeypatch):
    monkeypatch.setattr("rlsim.streams.tally.LONGEST_EPISODE", 300)
    monkeypatch.setattr("rlsim.experiment.control.LONGEST_EPISODE", 300)
    backward = rlsim.learner(MyQ, alpha=0, epsilon=0, initial={("p0", "back"): 1})
    source = Corridor(listed=True)
    assert rlsim.run(source, [backward, MyQ], episodes=3).summary()["stuck"].tolist() == [1, 0]
    with refused("may never end; give steps"):
        rlsim.run(source, backward, episodes=3, runs=100)
