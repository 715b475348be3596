import collections
import enum

import numpy as np
import pytest

import rlsim
from tests.helpers import MyTD, close, identical, learned, refused


def test_garnet_has_the_shape_asked_for():
    model = rlsim.source("garnet", states=6, actions=3, branching=5, seed=4).model
    assert len(set(zip(model.pair, model.next_state, strict=True))) == 6 * 3 * 5
    assert ((model.reward >= 0) & (model.reward < 1)).all()
    assert not model.terminated.any()


def test_one_stream_sees_every_state_of_a_garnet():
    sparse = rlsim.source("garnet", states=200, actions=1, branching=1)
    assert rlsim.run(sparse, "td0", steps=200).values["visits"].tolist() == [1] * 200


@pytest.mark.parametrize("dt", [1, 0.25, 0.01])
def test_the_chains_return_does_not_depend_on_its_step(dt):
    close(rlsim.target_moments(rlsim.source("chain", dt=dt, noise=0.3), 0.0, 100).loc[0], [1, 0.09])


def test_blackjack_deals_as_its_model_says():
    values = rlsim.run(rlsim.source("blackjack", decks=8), "mc", episodes=25_000).values
    exact = rlsim.solve("blackjack").to_numpy()
    assert "true_value" not in values
    assert np.sum(values["visits"] * (values["value"].fillna(0) - exact) ** 2) < 200
    start = rlsim.source("blackjack").model.start
    close(start[values["dealer"] == 10].sum(), 4 / 13)


def test_finite_decks_are_dealt_without_replacement():
    # An ace is showing in each of these states, so one deck has only three left to make 21 with.
    stream = rlsim.run(
        rlsim.source("blackjack", decks=1), "mc", episodes=40_000, recorders="stream"
    ).tables["stream"]
    first = stream.groupby("episode")["state"].first()
    showing_ace = first[first.str[1] == 1]
    soft = showing_ace.str[2].mean()
    infinite = rlsim.source("blackjack").model
    chances = infinite.start * (infinite.states.parts["dealer"] == 1)
    assert soft / (
        chances[infinite.states.parts["usable_ace"]].sum() / chances.sum()
    ) == pytest.approx(0.78, abs=0.08)
    with refused("no model"):
        rlsim.solve(rlsim.source("blackjack", decks=1))


def test_one_value_for_the_whole_walk_is_scored_on_every_state():
    class Worst(rlsim.Recorder):
        @rlsim.hookimpl
        def on_checkpoint(self, checkpoint):
            errors = np.abs(checkpoint.values - checkpoint.true_values) * checkpoint.scored
            return {"worst": errors.max(axis=1)}

    one = rlsim.source("aliased", source="random-walk", width=19)
    frozen = rlsim.learner("td0", alpha=0)
    result = rlsim.run(one, frozen, episodes=500, runs=2, recorders=["weighted-rmse", Worst])
    final, truth = result.metrics.iloc[-1], np.arange(-9, 10) / 10
    close(final[["rmse", "worst"]].tolist(), [0.3**0.5, 0.9])  # 0.548
    close(result.bias_variance()["mse"], 0.3)
    visits = 1 - np.abs(truth)  # from the centre, they fall off in a straight line
    close(final["weighted_rmse"], np.average(truth**2, weights=visits) ** 0.5, 0.02)


def test_a_look_has_one_value_which_monte_carlo_weights_by_visits():
    # From the centre of 5 states the visits are 1, 2, 3, 2, 1, and the values 1/6 … 5/6.
    walk = rlsim.source("random-walk", states=5, left_reward=0)
    source = rlsim.source("aliased", source=walk, alias={1: "x", "4": "x"})
    result = rlsim.run(source, "mc", episodes=20_000, recorders="stream")
    assert result.values["seen_as"].tolist() == ["x", 2, 3, "x", 5]
    close(result.values["true_value"], np.arange(1, 6) / 6)
    close(result.values["value"], [0.5, 2 / 6, 3 / 6, 0.5, 5 / 6], 0.015)
    assert set(result.tables["stream"]["state"]) == {"x", 2, 3, 5}


@pytest.mark.parametrize("hook", ["on_transition", "on_episode_end", "on_transitions"])
@pytest.mark.parametrize("predict", ["v", "q"])
def test_learners_see_looks_alone_however_the_run_is_watched(hook, predict):
    class Counts(MyTD):
        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"size": len(self.values), "own": self.values}

    watcher = type("Watcher", (rlsim.Recorder,), {hook: rlsim.hookimpl(lambda self: None)})
    pairs = rlsim.source("aliased", source=rlsim.source("random-walk", states=4), width=2)
    one, width = rlsim.source("aliased", source=pairs, width=2), 1 + (predict == "q")
    result = rlsim.run(one, Counts(initial={1: 5}), episodes=3, recorders=watcher, predict=predict)
    assert set(result.metrics["size"]) == {3 * width}  # with the two ends
    assert result.values["value"].nunique() == width
    assert result.values["value"].between(2, 5, inclusive="neither").all()
    close(result.values["own"], result.values["value"])


class Place(enum.Enum):
    HOME = 1


def errands(rng):
    shop = ("shop", int(rng.integers(50)))
    yield Place.HOME, 1, shop, False
    yield shop, shop[1], frozenset("ab"), False
    yield frozenset("ab"), 0.5, None, True


def test_a_generators_runs_are_joined_by_label():
    source = rlsim.source("generator", function=errands)
    result = rlsim.run(source, rlsim.learner("mc", initial={"elsewhere": 1}), episodes=4, runs=3)
    assert result.values.groupby("run")["state"].agg(frozenset).nunique() == 3
    shops = [row for row in result.values.itertuples() if isinstance(row.state, tuple)]
    assert all(row.value == row.state[1] + 0.5 for row in shops)
    assert sum(row.visits for row in shops) == 12
    assert (result.values["state"] == Place.HOME).sum() == 3


def test_a_generators_labels_survive_saving_and_resuming():
    source = rlsim.source("generator", function=errands)
    rlsim.run(source, "mc", episodes=4, runs=1, out="resumed")
    identical(
        *(rlsim.run(source, "mc", episodes=4, runs=3, out=out) for out in ("resumed", "whole"))
    )
    assert {"Place.HOME", frozenset("ab")} < set(rlsim.load("resumed").values["state"])


def test_a_generator_that_just_stops_is_cut():
    source = rlsim.source("generator", function=lambda rng: [("A", 1, "B")])
    assert learned(source, rlsim.learner("td0", alpha=1, initial=5), episodes=2) == {"A": 6}


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "without yielding"),
        ([("A", "B", 1, True)], "must yield"),
        ([([1], 0, [2], True)], "must be hashable"),
        ([(np.nan, 0, 1, True)], "NaN"),
        ([("A", 0, "B"), ("C", 0, "D")], "not the next_state"),
        ([rlsim.Step("A", 0, "B", rho=2)], "off_policy=True"),
        ([rlsim.Step("A", 0, "B", action=0.5)], "action must be a whole number"),
        ([("A", 0, "B", "no")], "terminated must be True or False"),
    ],
)
def test_faulty_generators(steps, message):
    with refused(message):
        rlsim.run(rlsim.source("generator", function=lambda rng: steps), "mc", episodes=1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"name": "garnet", "states": 2}, "branching=3 is more than"),
        ({"name": "garnet", "states": 10**9}, "the limit is"),
        ({"name": "chain", "dt": 0.3}, "1 over a whole number"),
        ({"name": "blackjack", "decks": 1, "time_limit": 1}, "take no start"),
        ({"name": "aliased", "source": "gridworld"}, "either alias or width"),
        ({"name": "aliased"}, "needs the parameter source"),
    ],
)
def test_bad_parameters(source, message):
    with refused(message):
        rlsim.run(source, "td0", steps=1)


@pytest.mark.parametrize(
    "step",
    [
        collections.namedtuple("Step", "state next_state reward terminated")(0, 1, 5, True),
        collections.namedtuple("Step", "s r s2 done")(0, 5, 1, True),
        {"reward": 5, "state": 0, "next_state": 1, "terminated": True},
    ],
)
def test_a_generators_named_fields_are_read_by_name(step):
    source = rlsim.source("generator", function=lambda rng: [step])
    assert rlsim.run(source, "mc", episodes=2).values["value"].tolist() == [5]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (collections.namedtuple("Step", "state action reward s2")(0, 1, 5, 1), "must yield"),
        ((np.zeros(2), 1, np.ones(2), True), "must be hashable"),
    ],
)
def test_a_generators_step_that_cannot_be_read_is_refused(step, message):
    with refused(message):
        rlsim.run(rlsim.source("generator", function=lambda rng: [step]), "mc", episodes=2)
