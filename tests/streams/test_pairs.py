import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import Rebatched, close, random_mdp, refused, source_of, table


def test_pairs_are_the_same_stream_with_the_next_actions_ratio():
    source = Rebatched(inner=random_mdp(0, time_limit=3), size=2)
    keywords = {"policy": np.tile([0.9, 0.1], (5, 1)), "behaviour": "uniform", "episodes": 300}
    v, q = (
        rlsim.run(source, "td0", recorders="stream", predict=p, **keywords).tables["stream"]
        for p in "vq"
    )
    assert q.drop(columns=["rho", "next_action"]).equals(v.drop(columns="rho"))
    close(q["rho"], np.where(q["terminated"], 1, np.where(q["next_action"] == 0, 1.8, 0.2)))
    assert q.loc[q["truncated"], "next_action"].mean() == pytest.approx(0.5, abs=0.15)


def test_the_action_after_a_cut_is_drawn_from_the_behaviour():
    chances = [0.1, 0.2, 0.3, 0.4]
    grid, policy = rlsim.source("gridworld", start=6, time_limit=1), np.tile(chances, (16, 1))
    policy[6] = 0.25  # so that the next episode's first action would not do
    result = rlsim.run(grid, "td0", episodes=5000, policy=policy, predict="q", recorders="stream")
    drawn = result.tables["stream"].query("truncated")["next_action"].value_counts(normalize=True)
    assert drawn[list(grid.model.actions)].tolist() == pytest.approx(chances, abs=0.025)


def test_only_pairs_that_the_behaviour_reaches_are_scored():
    # Going right from the centre takes two pairs, worth γ and 1; the table stays at 0.
    walk, frozen = rlsim.source("random-walk", states=3), rlsim.learner("td0", alpha=0)
    result = rlsim.run(walk, frozen, episodes=1, predict="q", policy="optimal", gamma=0.5)
    close(result.metrics["rmse"], np.sqrt((0.5**2 + 1) / 2))


def test_an_action_that_a_state_lacks_has_no_row():
    rows = {"state": ["A", "B"], "action": ["on", "go"], "next_state": ["B", "end"]}
    data = pd.DataFrame(rows).assign(probability=1, reward=1, terminated=[False, True])
    values = rlsim.run(rlsim.source("model", data=data), "mc", episodes=9, predict="q").values
    assert values[["state", "action"]].to_numpy().tolist() == [["A", "on"], ["B", "go"]]


def test_with_one_action_q_is_v():
    source = rlsim.source("model", transitions=[[0.5, 0.5], [0, 1]], rewards=[1, 0], terminal=[1])
    close(*(table(source, "td0", episodes=9, predict=predict) for predict in "vq"))


@pytest.mark.parametrize("known", [{}, {"actions": np.array(["go"])}])
def test_a_source_without_a_policy_is_refused(known):
    opaque = rlsim.Problem(stream=lambda _: [], gamma=1.0, states=rlsim.States("a"), **known)
    with refused('predict="q" needs'):
        rlsim.run(source_of(opaque), "td0", steps=1, predict="q")
