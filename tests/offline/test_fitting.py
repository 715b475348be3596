import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim_plugins.sources.log import Log
from tests.helpers import close, refused
from tests.offline import decisions, simulated
from tests.offline.test_returns import THREE


def random_log(seed, episodes=200, limit=3):
    moves, pay = decisions.random_model(4, 2, 5)
    rng, noise = np.random.default_rng(seed), decisions.NOISES["normal"]
    return decisions.played(rng, moves, pay, noise, np.full((4, 2), 0.5), episodes, limit)


def test_the_counted_model_by_hand():
    model = rlsim.fit_model(THREE)
    close(rlsim.solve(model, predict="q"), [2 + 3 / 2, 3, 2, 4])
    close(rlsim.expected_return(model), 10 / 3)  # the logged policy's mean return
    close(rlsim.solve(model, policy="optimal"), [4, 4])
    assert ["a", "x", "b", 0.5, 1, False, 2] in model.outcomes.to_numpy().tolist()


def test_its_table_is_a_model_source():
    fitted = rlsim.fit_model(random_log(0))
    rlsim.write_table(fitted.outcomes, "model.csv")
    read = rlsim.source("model", path="model.csv")
    close(rlsim.solve(read, policy="optimal"), rlsim.solve(fitted, policy="optimal"))


@pytest.mark.parametrize("dropped", [[], ["next_state"]])
@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_model_of_the_estimates(seed, dropped):
    log = rlsim.source("log", data=random_log(seed).drop(columns=dropped))
    model = rlsim.fit_model(log)
    for policy in (None, rlsim.greedy(model, rlsim.solve(model, gamma=0.9), gamma=0.9)):
        found = rlsim.estimate_return(log, policy=policy, gamma=0.9, resamples=0)
        close(rlsim.expected_return(model, policy=policy, gamma=0.9), found["value"][0])
    values = rlsim.estimate(log, "batch-td", gamma=0.9, resamples=0)
    close(rlsim.solve(model, gamma=0.9), values["value"])


def test_a_panel_of_one_state_needs_no_next_state():
    data = simulated.panel_frame(np.random.default_rng(0)).drop(columns="next_state")
    close(rlsim.solve(rlsim.fit_model(data)), [data["reward"].sum() / data["terminated"].sum()])


def test_draws_keep_the_rewards_and_the_weights():
    data = pd.DataFrame({"episode": [1, 2], "state": "ad", "reward": [10, 0], "n": [1, 9]})
    model = rlsim.fit_model(data, weight="n")
    steps = rlsim.run(model, "mc", episodes=4000, recorders="stream").tables["stream"]
    assert set(steps["reward"]) == {0, 10}
    close(steps["reward"].mean(), 1, 0.08)


def test_a_study_of_a_fitted_model_resumes():
    first = rlsim.run(rlsim.fit_model(THREE), "td0", episodes=20, runs=2, out="study")
    more = rlsim.run(rlsim.fit_model(THREE), "td0", episodes=20, runs=3, out="study")
    pd.testing.assert_frame_equal(first.values, more.values[more.values["run"] < 2])


def test_an_action_that_was_never_logged():
    model = rlsim.fit_model(THREE.iloc[[0, 1, 4]].assign(action=["x", "y", "x"]))
    assert rlsim.solve(model, predict="q").index.tolist() == [("a", "x"), ("b", "y")]
    with refused("in state 'a' the policy takes action 'y', which was never logged there"):
        rlsim.solve(model, policy={"a": "y", "b": "y"})


def test_a_state_that_is_never_left_is_not_worth_zero():
    def log(strays):
        rows = [(i, "a", 1, "a", i < 100) for i in range(200)]
        rows += [(200 + i, "a", 1, "far", False) for i in range(strays)]
        return pd.DataFrame(
            rows, columns=["episode", "state", "reward", "next_state", "terminated"]
        )

    close(rlsim.solve(rlsim.fit_model(log(2))), [202 / 100])
    with refused("20 of its episodes are cut in a state that .* being left, such as 'far'"):
        rlsim.fit_model(log(20))


def test_the_model_keeps_its_sources_discount():
    class Impatient(Log):
        default_gamma = 0.5

    data = {"episode": 1, "state": ["a", "b"], "reward": [1, 4]}
    assert rlsim.solve(rlsim.fit_model(Impatient(data=data))).to_dict() == {"a": 3, "b": 4}


def test_an_unknown_future_is_refused_if_only_censoring_makes_it_rare():
    rng, rows = np.random.default_rng(0), []
    for customer in range(3000):
        watched = 6 if customer < 30 else rng.integers(1, 6)
        life = rng.geometric(0.2)
        rows += [(customer, age, age == life) for age in range(1, min(life, watched) + 1)]
    panel = pd.DataFrame(rows, columns=["episode", "state", "terminated"]).assign(reward=1)
    # 0.8⁶ of customers outlive the last state, but the log has few of them.
    assert (~panel["terminated"][panel["state"] == 6]).sum() < 0.05 * panel["terminated"].sum()
    with refused("this log has no model.*from 6"):
        rlsim.fit_model(panel)
    capped = rlsim.fit_model(panel.assign(state=panel["state"].clip(upper=3)))
    close(rlsim.solve(capped, horizon=24)[1] / ((1 - 0.8**24) / 0.2), 1, 0.05)
