import numpy as np
import pytest

import rlsim
from tests.helpers import close, log_of, refused
from tests.offline import simulated
from tests.offline.simulated import games


def constants(*values):
    return rlsim.learner("td0", alpha=0, initial=values)


def test_leaving_one_out_by_hand():
    log = log_of("A 0 end", "A 3 end", "A 9 end", "B 1 end")
    table = rlsim.cross_validate(log, ["mc", constants(0)], folds=4)
    close(table["mse"], [(6**2 + 1.5**2 + 7.5**2) / 3, (0 + 9 + 81) / 3])
    close(table["difference"], [np.nan, 30 - 31.5])
    assert table[["scored", "unscored"]].iloc[0].tolist() == [3, 1]
    assert table[["mse_low", "difference_high", "significant"]].isna().all(axis=None)


@pytest.mark.parametrize("next_state", [True, False])
def test_under_censoring_the_true_value_wins(next_state):
    log, _, _ = simulated.panel(np.random.default_rng(0), 2000, next_state=next_state)
    row = rlsim.cross_validate(log, constants(0, 200)).iloc[1]
    assert row["difference_low"] < -(200**2) < row["difference_high"] < 0
    assert row["unscored"] == 0


def test_a_difference_allows_for_the_noise_in_completed_returns():
    rows = [
        rlsim.cross_validate(
            simulated.panel(np.random.default_rng(seed), 600, churn=0.2, months=2)[0],
            constants(50, 45),
            folds=2,
        ).iloc[1]
        for seed in range(30)
    ]
    assert sum(row["difference_low"] < 5**2 < row["difference_high"] for row in rows) >= 27


def test_folds_that_cannot_complete_their_returns_are_refused():
    log = log_of(*["A 1 end", *["A 1 A"] * 3] * 10)
    with refused("use fewer folds"):
        rlsim.cross_validate(log, folds=40)
    assert rlsim.cross_validate(log, folds=2)["scored"][0] == 40


@pytest.mark.parametrize(("target", "against"), [(0.55, "returns"), (0.9, "steps")])
def test_off_policy_the_true_value_wins(target, against):
    log, keywords, truth = simulated.off_policy(np.random.default_rng(0), 2000, target=target)
    row = rlsim.cross_validate(log, constants(truth["s"] / 2, truth["s"]), **keywords).iloc[1]
    assert row["difference_low"] < -((truth["s"] / 2) ** 2) < row["difference_high"] < 0
    assert row["against"] == against


def test_a_learner_that_diverged_scores_infinity():
    log = log_of(*["A 1 end", "A 2 end"] * 1000)
    table = rlsim.cross_validate(log, ["mc", rlsim.learner("td0", alpha=5)])
    close(table["mse"], [0.25, np.inf], 0.01)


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
    assert table["mse"][2] - table["mse_low"][2] == pytest.approx(2.001 * sem, rel=1e-3)


def test_rounding_is_not_a_significant_difference():
    for seed in range(5):
        log, _, _ = simulated.funnel(np.random.default_rng(seed), chance=0.3)
        row = rlsim.cross_validate(log).iloc[1]
        assert (row["difference"], row["significant"]) == (0, False)


def test_a_log_in_which_nothing_happened_has_no_intervals():
    assert rlsim.cross_validate(log_of(*["A 0 end"] * 20))["mse_high"].isna().all()
