import enum

import numpy as np
import pytest

import rlsim
from tests.helpers import close, identical, learned, refused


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


def test_aliased_truth_is_weighted_by_visits():
    # From the centre of 5 states the visits are 1, 2, 3, 2, 1, and the values 1/6 … 5/6.
    walk = rlsim.source("random-walk", states=5, left_reward=0)
    result = rlsim.run(
        rlsim.source("aliased", source=walk, alias={1: "x", 4: "x"}), "mc", episodes=20_000
    )
    values = result.values.set_index("state")
    assert values.index.tolist() == ["x", 2, 3, 5]
    close(values["true_value"], [(1 + 2 * 4) / 18, 2 / 6, 3 / 6, 5 / 6])
    close(values["value"], values["true_value"], 0.015)


@pytest.mark.parametrize(("limit", "share"), [(None, 1 / 3), (2, 0.75)])
def test_aliased_truth_on_continuing_and_cut_streams(limit, share):
    two = rlsim.source(
        "model", transitions=[[0.5, 0.5], [0.25, 0.75]], rewards=[1, 0], start=0, time_limit=limit
    )
    values = rlsim.run(rlsim.source("aliased", source=two, width=2), "td0", steps=1, gamma=0).values
    close(values["true_value"], [share], 1e-5)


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
