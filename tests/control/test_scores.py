"""Summaries of control, against a recount from the steps."""

import attrs
import numpy as np
import pytest
from matplotlib import pyplot as plt

import rlsim
from tests.control.examples import MyQ, listed, steps_of
from tests.helpers import close, random_mdp, refused


@attrs.define
class Doubling(rlsim.Controller):
    """The second action's value blows up, with the sign of `alpha`."""

    alpha: float = 1.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.q[transition.state, 1] += self.alpha * (1 + abs(self.q[transition.state, 1]))


def recounted(steps, gamma):
    """Each whole episode's return, and each step's running return."""
    episodes, running, rewards, states = [], [], [], []
    for t in steps:
        rewards.append(t.reward)
        states.append(t.state)
        if t.terminated or len(rewards) == 9:
            episodes.append(rewards)
            rewards, states = [], []
        is_stuck = len(rewards) > 2 * max(map(len, episodes), default=0)
        if is_stuck and states[0] in states[1:]:
            running.append(np.polyval(rewards, gamma))
        else:
            running.append(np.polyval((rewards if is_stuck else episodes[-1])[::-1], gamma))
    return [np.polyval(each[::-1], gamma) for each in episodes], running


@pytest.mark.parametrize("steps", range(100, 104))
@pytest.mark.parametrize("discounted", [True, False])
def test_a_runs_means_are_over_its_episodes_and_steps(steps, discounted):
    recorders = [
        "stream",
        *(rlsim.recorder(n, discounted=discounted) for n in ("episodes", "steps")),
    ]
    for every, compiled in ((1, True), (7, False), (60, True), (steps, True)):
        budget = {"steps": steps, "every": every, "compiled": compiled}
        result = rlsim.run(
            random_mdp(1, time_limit=9), MyQ, gamma=0.8, recorders=recorders, **budget
        )
        returns, running = recounted(steps_of(result), 0.8 if discounted else 1.0)
        rate = result.tables["stream"]["reward"].mean()
        means = result.summary()[["episode_return", "running_return", "reward_rate"]]
        close(means, [[np.mean(returns), np.mean(running), rate]])
        assert result.metrics["episode"].iloc[-1] == len(returns)
        if every == 1:
            close(result.summary("final")["episode_return"], returns[-1])


def test_a_setting_that_diverged_is_not_the_best_whatever_it_earned():
    source = listed(("a", "idle", "end", 0), ("a", "work", "end", 1), start="a")

    def tuned(*alphas):
        learners = [rlsim.learner(Doubling, alpha=list(alphas), epsilon=0)]
        result = rlsim.run(source, learners, episodes=200, runs=4)
        return result.summary(), result.best()

    summary, best = tuned(0.0, 1.0)
    assert summary["diverged"].tolist() == [0, 4]
    assert summary["episode_return"].is_monotonic_increasing
    assert best["alpha"].tolist() == [0.0]
    assert "diverged" not in best
    summary, best = tuned(-3.0, 1.0)
    assert summary["diverged"].tolist() == [4, 4]
    assert best[["alpha", "diverged"]].to_numpy().tolist() == [[1.0, 4]]


def test_a_learner_that_is_stuck_does_not_win_by_the_episodes_that_it_ended():
    rows = [("a", "safe", "end", 1), ("a", "risk", "end", 5, 0.9), ("a", "risk", "pit", 0, 0.1)]
    source = listed(*rows, ("pit", "stay", "pit", -1), start="a")
    first = {("a", "safe"): 1.0}
    learners = [
        rlsim.learner(MyQ, epsilon=e, initial=first, label=n)
        for e, n in ((0.0, "safe"), (1.0, "rash"))
    ]
    result = rlsim.run(source, learners, steps=1000, runs=8, gamma=0.99)
    assert [cell.mark for cell in result.table().iloc[:, 0]] == ["best", ""]
    safe, rash = result.summary()["running_return"]
    assert safe == 1
    assert rash < -50


def test_runs_that_ended_no_episode_blank_the_mean_of_those_that_did():
    result = rlsim.run("maze", MyQ, steps=400, runs=12)
    assert 0 < (result.metrics.groupby("run")["episode"].max() > 0).sum() < 12
    for over in ("mean", "final"):
        assert result.summary(over)["episode_return"].isna().all()


def test_a_source_with_no_end_keeps_its_place_in_the_table():
    result = rlsim.run(["cliff", "garnet"], MyQ, steps=2000, runs=2)
    assert list(result.table().columns) == ["cliff", "garnet"]
    with refused("select one source"):
        result.plot_policy()


def test_a_greedy_policy_that_loops_is_charged_for_100_steps_and_then_the_best_way_out():
    rows = [("a", "wait", "a", -0.001), ("a", "pay", "end", -50)]
    learners = [rlsim.learner(MyQ, alpha=0, initial={("a", a): 1}) for a in ("wait", "pay")]
    result = rlsim.run(listed(*rows), learners, episodes=2, recorders="greedy-return")
    close(result.summary()["greedy_return"], [-50.1, -50])


def test_the_greedy_return_on_the_cliff_can_be_compared():
    learners = ["sarsa", "q-learning"]
    result = rlsim.run("cliff", learners, episodes=500, runs=5, recorders="greedy-return")
    sarsa, q_learning = result.summary()["greedy_return"]
    assert -113 < sarsa < q_learning < -13


def test_a_tuned_result_has_a_policy():
    tuned = rlsim.run("cliff", rlsim.learner(MyQ, alpha=[0.01, 1.0]), episodes=300, runs=4).tuned()
    close(rlsim.expected_return("cliff", policy=tuned.policy()), -13)


def test_tuples_can_label_states_and_actions():
    moves = {(0, "a"): {(0, 1): [(1, None, 1, True)], (1, 0): [(1, None, 0, True)]}}
    source, share = (
        rlsim.source("model", transitions=moves),
        rlsim.recorder("action-share", state=(0, "a"), action=(1, 0)),
    )
    result = rlsim.run(source, MyQ, episodes=200, every=200, recorders=[share, "greedy-path"])
    close(result.metrics["action_share"], result.values["visits"][1] / 200)
    close(rlsim.expected_return(source, policy=result.policy()), 1)
    assert result.tables["greedy_path"]["state"].tolist() == [(0, "a")]
    with refused("'B' has no action 'left'"):
        rlsim.run("max-bias", MyQ, episodes=1, recorders=rlsim.recorder("action-share", state="B"))


def test_a_path_passes_over_slips_and_starts_that_are_ends():
    rows = [
        ("a", "go", "a", 0, 0.8),
        ("a", "go", "b", 0, 0.2),
        ("b", "go", "end", 1),
        ("z", "go", "z", 0),
    ]
    result = rlsim.run(
        listed(*rows, start={"a": 0.3, "z": 0.7}), MyQ, episodes=1, recorders="greedy-path"
    )
    assert result.tables["greedy_path"]["state"].tolist() == ["a", "b", "end"]


def test_each_action_has_its_own_line_of_true_values():
    rows = [("a", "x", "end", 10), ("a", "y", "end", 0), ("b", "x", "end", 4), ("b", "y", "end", 2)]
    lines = rlsim.run(listed(*rows), MyQ, episodes=5).plot_values().axes[0].lines
    close([line.get_ydata() for line in lines if line.get_color() == "#595959"], [[10, 4], [0, 2]])
    plt.close("all")


def test_the_running_return_of_a_fixed_policy_is_its_mean_return_whatever_the_lengths():
    rows = [
        ("s", "x", "end", 1, 0.5),
        ("s", "x", "w", 0, 0.5),
        ("w", "x", "w", 0, 0.9),
        ("w", "x", "end", 3, 0.1),
    ]
    scores = rlsim.run(listed(*rows, start="s"), MyQ, steps=50_000, runs=10).metrics
    by_run = scores.groupby("run")["running_return"].mean()
    assert abs(by_run.mean() - 2) < 4 * by_run.sem() < 0.05


def test_a_metric_that_a_grown_study_renames_is_scored_as_before(tmp_path):
    for recorders in ([], rlsim.recorder("episodes", discounted=False)):
        rlsim.run(
            "cliff",
            rlsim.learner(MyQ, alpha=[0.1, 0.9]),
            steps=3000,
            runs=4,
            recorders=recorders,
            out=tmp_path / "study",
        )
    first, second = map(
        rlsim.load(tmp_path / "study").table, ("episode_return", "episode_return_2")
    )
    assert first.equals(second)


def test_an_episode_that_reaches_its_time_limit_on_the_last_step_is_whole():
    rows = [("a", "x", "a", 1), ("b", "x", "b", 5)]
    result = rlsim.run(listed(*rows, start="each", time_limit=3), MyQ, steps=6, every=1, gamma=0.5)
    last = result.metrics[["episode", "episode_return", "running_return"]].iloc[-1]
    close(last, [2, 5 * 1.75, 5 * 1.75])


def test_checkpoints_may_be_further_apart_than_the_run_is_long():
    result = rlsim.run(listed(("a", "go", "end", 3)), MyQ, episodes=10, every=2**63 - 1)
    close(result.metrics[["episode", "episode_return"]], [[10, 3]])
