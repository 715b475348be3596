"""What a controller is handed, what it may choose, and what is measured of it."""

import attrs
import gymnasium
import numpy as np
import pytest

import rlsim
from rlsim.streams import tally
from tests.control.examples import BUILT_IN, Corridor, MyQ, Walk, listed, q_of
from tests.helpers import close, identical, log_of, random_mdp, refused

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
UNEVEN = [("a", "x", "b", -1), ("a", "y", "end", -5), ("b", "z", "end", -2)]


@rlsim.compiled
@attrs.define
class Always(rlsim.Controller):
    choice: object = 0

    @rlsim.hookimpl
    def choose_action(self):
        return self.choice


@BOTH_WAYS
def test_epsilon_greedy_explores_among_the_states_actions_and_shares_ties(compiled):
    first = {
        ("a", "w"): -1.0,
        ("a", "x"): -2.0,
        ("a", "y"): -1.0,
        ("a", "z"): -3.0,
        ("b", "v"): 0.0,
    }
    source = listed(*(("a", name, "end", 1) for name in "wxyz"), ("b", "v", "end", 1), start="a")
    fixed, n = rlsim.learner(MyQ, alpha=0.0, epsilon=0.4, initial=first), 20_000
    values = rlsim.run(source, fixed, episodes=n, compiled=compiled).values.query("state == 'a'")
    assert values["action"].tolist() == list("wxyz")
    chances = np.array([0.4, 0.1, 0.4, 0.1])
    assert (abs(values["visits"] / n - chances) < 4 * np.sqrt(chances * (1 - chances) / n)).all()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("learner", [MyQ, *BUILT_IN])
def test_an_action_that_a_state_lacks_never_wins(learner):
    values = rlsim.run(listed(*UNEVEN, start="a"), learner, episodes=3000).values
    assert list(zip(values["state"], values["action"], strict=True)) == [row[:2] for row in UNEVEN]
    close(values["true_value"], [-3, -5, -2])
    close(values["value"], [-3, -5, -2], 0.01)


@BOTH_WAYS
@pytest.mark.parametrize("choice", [2, 3, -1])
def test_an_illegal_action_is_named(choice, compiled):
    message = rf"Always.*returned {choice} in state 'a'.*: 0 \(x\), 1 \(y\)$"
    with refused(message):
        rlsim.run(listed(*UNEVEN, start="a"), Always(choice=choice), episodes=1, compiled=compiled)


@BOTH_WAYS
@pytest.mark.parametrize("choice", ["x", 1.0, None, True])
def test_an_action_must_be_a_whole_number(choice, compiled):
    with pytest.raises(rlsim.InputError):
        rlsim.run(listed(*UNEVEN, start="a"), Always(choice=choice), episodes=1, compiled=compiled)


@BOTH_WAYS
def test_an_episode_that_never_ends_stops_its_own_run(compiled, monkeypatch):
    monkeypatch.setattr(tally, "LONGEST_EPISODE", 500)
    stuck = rlsim.run("cliff", Always, episodes=3, every=2, compiled=compiled)
    assert stuck.metrics[["episode", "step", "stuck"]].to_numpy().tolist() == [
        [2, 500, True],
        [3, 500, True],
    ]
    assert stuck.values["visits"].sum() == 500
    cut = rlsim.run(rlsim.source("cliff", time_limit=700), Always, episodes=2, compiled=compiled)
    close(cut.metrics[["step", "episode_return"]], [[700, -700], [1400, -700]])


def test_a_task_with_no_end_is_counted_in_steps_and_judged_by_its_rate():
    source = listed(("a", "x", "a", 1), ("a", "y", "a", 3))
    with refused("never ends"):
        rlsim.run(source, MyQ, episodes=5, gamma=0.5)
    result = rlsim.run(source, Always(choice=1), steps=50, gamma=0.5)
    close(result.table().astype(float), 3 / (1 - 0.5))
    close(result.summary("final")[["reward_rate", "running_return"]], [[3, 3 / (1 - 0.5)]])


@BOTH_WAYS
def test_each_setting_has_its_own_steps_and_returns(compiled):
    learners = rlsim.learner(MyQ, epsilon=[0.1, 0.9])
    result = rlsim.run(
        random_mdp(3, time_limit=6),
        learners,
        episodes=30,
        gamma=0.8,
        recorders="stream",
        compiled=compiled,
    )
    stream = result.tables["stream"]
    stream["paid"] = stream["reward"] * 0.8 ** stream.groupby(["learner", "episode"]).cumcount()
    episodes = stream.groupby(["learner", "episode"]).agg(
        {"paid": "sum", "state": "size", "order": "max"}
    )
    close(result.metrics[["episode_return", "episode_length", "step"]], episodes)
    close(result.values["visits"], stream.groupby(["learner", "state", "action"]).size())
    assert result.metrics.groupby("episode")["step"].nunique().max() == 2


def test_the_episode_that_a_budget_cuts_is_not_counted_as_a_return():
    source = listed(("a", "x", "b", -1), ("b", "x", "c", -1), ("c", "x", "end", -1), start="a")
    metrics = rlsim.run(source, MyQ, steps=10, every=5).metrics
    close(metrics[["episode_return", "episode_length", "reward_rate"]], [[-3, 3, -1]] * 2)


@BOTH_WAYS
def test_starts_and_outcomes_follow_the_model(compiled):
    rows = [(s, "x", "end", r, p) for s in "ab" for r, p in ((0, 0.5), (1, 0.2), (2, 0.3))]
    source, n = listed(*rows, start={"a": 0.9, "b": 0.1}), 20_000
    stream = rlsim.run(source, MyQ, episodes=n, recorders="stream", compiled=compiled).tables[
        "stream"
    ]
    wanted = n * np.outer([0.9, 0.1], [0.5, 0.2, 0.3]).ravel()
    assert (abs(stream.groupby(["state", "reward"]).size() - wanted) < 4 * np.sqrt(wanted)).all()


@pytest.mark.slow_after(1)
@BOTH_WAYS
@pytest.mark.parametrize("is_listed", [True, False])
def test_an_environment_of_ones_own(is_listed, compiled):
    learner = rlsim.learner("q-learning", epsilon=0.5)
    result = rlsim.run(Corridor(listed=is_listed), learner, episodes=4000, compiled=compiled)
    close(q_of(result)["on"], -1.25 * np.array([4, 3, 2, 1]), 0.03)
    assert (result.policy()["on"] == 1).all()


@pytest.mark.slow_after(1)
@BOTH_WAYS
def test_finding_more_states_than_there_is_room_for_changes_nothing(compiled):
    found, known = (
        rlsim.run(Corridor(1500, each), [Always(choice=1), "dyna-q"], steps=2500, compiled=compiled)
        for each in (False, True)
    )
    close(found.metrics["episode_return"], known.metrics["episode_return"], 0)
    close(*(each.values.dropna(subset="value")["value"] for each in (found, known)), 0)
    assert found.values["state"].nunique() == 1500


@BOTH_WAYS
def test_an_environments_error_arrives_as_it_is_and_the_environment_is_closed(
    compiled, monkeypatch
):
    closed = []
    monkeypatch.setattr(Walk, "step", lambda self, action: 1 / 0)
    monkeypatch.setattr(Walk, "close", lambda self: closed.append(self))
    with pytest.raises(ZeroDivisionError):
        rlsim.run(Corridor(), MyQ, episodes=1, compiled=compiled, workers=1)
    assert len(closed) == 1


def test_continuous_observations_are_binned_and_the_policy_goes_back():
    def observe(x):
        return int(np.clip(x[2] // 0.07, -2, 1)), int(np.clip(x[3] // 0.5, -2, 1))

    pole = rlsim.source("gym", id="CartPole-v1", observe=observe)
    both = [
        rlsim.run(pole, rlsim.learner("q-learning", alpha=0.1), episodes=150, compiled=c)
        for c in (True, False)
    ]
    identical(*both)
    policy = both[0].policy()
    stream = rlsim.run(pole, "td0", policy=policy, episodes=5, recorders="stream").tables["stream"]
    chances = dict(zip(policy.index, policy.to_numpy(), strict=True))
    assert all(chances[t.state][t.action] for t in stream.itertuples() if t.state in chances)
    assert stream["state"].isin(list(chances)).mean() > 0.9


def test_states_that_look_alike_share_a_row():
    rows = [("a", "x", "b", 0), ("a", "y", "end", 0), ("b", "x", "end", 0), ("b", "y", "end", 1)]
    source = rlsim.source("aliased", source=listed(*rows, start="a"), alias={"b": "a"})
    q = q_of(rlsim.run(source, MyQ, episodes=200))
    close(q.loc["a"], q.loc["b"], 0)
    assert q.to_numpy().min() > 0


def test_a_finite_shoe_of_cards_is_played():
    result = rlsim.run(rlsim.source("blackjack", decks=1), "mc-control", episodes=20_000)
    assert (result.policy().loc[20, "stick"] == 1).mean() > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rlsim.run("cliff", ["sarsa", "td0"], episodes=1), "sarsa chooses.*td0 evaluates"),
        (lambda: rlsim.run("cliff", "sarsa", episodes=1, policy="optimal"), "leave out policy"),
        (lambda: rlsim.run(log_of("A 1 end"), "sarsa"), "cannot act in it"),
        (lambda: rlsim.estimate(log_of("A 1 end", "A 2 end"), "sarsa"), "chooses its own"),
        (lambda: rlsim.policy_iteration("cliff", "sarsa", episodes=5), "chooses its own"),
        (
            lambda: rlsim.run("cliff", rlsim.learner("ensemble", members=["sarsa"]), episodes=1),
            "child",
        ),
        (lambda: rlsim.run("cliff", "sarsa", episodes=1, recorders="rmsve"), "fixed policy"),
        (lambda: rlsim.run(Corridor(), "sarsa", episodes=1, recorders="greedy-return"), "a model"),
        (
            lambda: rlsim.run(
                rlsim.source("gym", id="Pendulum-v1", observe=str), "sarsa", episodes=1
            ),
            "Discrete",
        ),
        (lambda: rlsim.run(Corridor(), "td0", episodes=1), "only controllers"),
        (lambda: rlsim.learner("sarsa", epsilon=1.5), "epsilon"),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with refused(message):
        call()


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (MyQ, {"choose_action": lambda self, state: 0}, "put @rlsim.hookimpl"),
        (MyQ, {"select_action": lambda self, state: 0}, "rename it choose_action"),
        (
            rlsim.Learner,
            {"choose_action": rlsim.hookimpl(lambda self: 0)},
            "only an rlsim.Controller",
        ),
    ],
)
def test_a_choice_that_would_never_be_asked_for_is_refused(base, members, message):
    with refused(message):
        rlsim.run("cliff", type("Mistaken", (base,), members), episodes=1)


def test_a_time_limit_makes_a_task_of_a_loop_that_gains():
    rows = [("a", "stay", "a", 1), ("a", "quit", "end", 0)]
    with refused("no optimal policy"):
        rlsim.run(listed(*rows), MyQ, episodes=1)
    result = rlsim.run(listed(*rows, time_limit=10), MyQ, episodes=20, recorders="greedy-return")
    assert "true_value" not in result.values
    assert result.metrics["greedy_return"].iloc[-1] == 100


@BOTH_WAYS
@pytest.mark.parametrize(
    "outcome", [("p0", True, -1.0, False), ("p0", 0, False, {"x": 1}), ("p0", 0, True, False, {})]
)
def test_an_environments_step_must_have_the_form(outcome, compiled, monkeypatch):
    monkeypatch.setattr(Walk, "step", lambda self, action: outcome)
    with refused("Walk.step must return"):
        rlsim.run(Corridor(), MyQ, steps=5, compiled=compiled, workers=1)


def test_a_controller_reports_by_state_or_by_pair():
    class Reporting(MyQ):
        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"best": self.q.max(axis=1), "twice": 2 * self.q}

    values = rlsim.run(listed(*UNEVEN, start="a"), Reporting, episodes=30).values
    close(values["best"], values.groupby("state")["value"].transform("max"))
    close(values["twice"], 2 * values["value"])


def test_regular_cuts_are_checked_as_a_controller_acts():
    class CutsEarly(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, *_, info = self.env.step(action)
            return observation, reward, False, True, info

    source = rlsim.source("gym", env=CutsEarly(gymnasium.make("Taxi-v4")), regular_cuts=True)
    with refused("truncated an episode at step 1"):
        rlsim.run(source, MyQ, episodes=2, compiled=False)
