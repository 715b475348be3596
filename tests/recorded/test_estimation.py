import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, log_of, random_mdp, refused


def games(seed, n_games=60, per_game=10):
    """One-step episodes whose rewards are alike within a game."""
    rng = np.random.default_rng(seed)
    game = np.arange(n_games).repeat(per_game)
    reward = rng.normal(size=n_games)[game] + 0.1 * rng.normal(size=len(game))
    return pd.DataFrame({"episode": range(len(game)), "game": game, "state": "A", "reward": reward})


@pytest.mark.parametrize(("group", "unit"), [(None, "episode"), ("game", "game")])
def test_intervals_are_as_wide_as_the_resampled_units_imply(group, unit):
    data = games(0)
    row = rlsim.estimate(rlsim.source("log", data=data, group=group), "mc").iloc[0]
    close(row["value"], data["reward"].mean())
    expected = 2 * 1.96 * data.groupby(unit)["reward"].mean().sem()
    assert row["value_high"] - row["value_low"] == pytest.approx(expected, rel=0.15)


def test_a_summary_of_resampled_runs_does_not_shrink_with_their_number():
    data = games(1)
    log = rlsim.source("log", data=data, resample=True)
    row = rlsim.run(log, "mc", runs=300, every=600, recorders="episodes").summary("final").iloc[0]
    width = row["episode_return_high"] - row["episode_return_low"]
    assert width == pytest.approx(2 * 1.96 * data["reward"].sem(), rel=0.2)


def test_rare_and_unvisited_states():
    table = rlsim.estimate(log_of("A 1 end", "A 3 end", "B 5 B 5 C"), resamples=50).query(
        "learner == 'mc'"
    )
    assert table["visits"].tolist() == [2, 2, 0]
    close(table.iloc[[0, 2], -3:], [[2, 1, 3], [np.nan] * 3])
    assert table.iloc[1, -2:].isna().all()


def test_estimates_do_not_depend_on_the_order_of_the_rows():
    steps = rlsim.run(random_mdp(0, time_limit=3), "mc", episodes=80, recorders="stream").tables[
        "stream"
    ]
    tables = [
        rlsim.estimate(rlsim.source("log", data=data), resamples=20)
        for data in (steps, steps.sample(frac=1, random_state=0))
    ]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_leaving_one_out_by_hand():
    log = log_of("A 0 end", "A 3 end", "A 9 end", "A 1 A", "B 1 end")
    table = rlsim.cross_validate(
        log, [rlsim.learner("mc", drop_cut=True), rlsim.learner("td0", alpha=0)], folds=5
    )
    close(table["mse"], [(6**2 + 1.5**2 + 7.5**2) / 3, (0 + 9 + 81) / 3])
    close(table["difference"], [np.nan, 30 - 31.5])
    assert table[["scored", "unscored"]].iloc[0].tolist() == [3, 2]


def test_groups_are_held_out_whole():
    data = games(2).assign(state=lambda frame: frame["game"])
    assert rlsim.cross_validate(rlsim.source("log", data=data))["mse"][0] < 0.02
    with refused("too few held-out episodes"):
        rlsim.cross_validate(rlsim.source("log", data=data, group="game"))


def test_held_out_scores_tell_a_poor_learner_but_not_an_equal_one():
    learners = ["mc", "batch-td", rlsim.learner("mc", alpha=0, initial=2)]
    table = rlsim.cross_validate(rlsim.source("log", data=games(3), group="game"), learners)
    close(table["difference"][1], 0)
    assert table["significant"].tolist()[1:] == [False, True]
    sem = (games(3)["reward"] - 2).pow(2).groupby(games(3)["game"]).mean().sem()
    assert table["mse_high"][2] - table["mse"][2] == pytest.approx(2.001 * sem, rel=1e-3)


def test_simulated_sources_are_refused():
    with refused("for recorded data"):
        rlsim.estimate("gridworld")
