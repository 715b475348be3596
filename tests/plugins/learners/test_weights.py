"""Off-policy returns whose weights leave the range of floats, or are all 0."""

from fractions import Fraction

import numpy as np
import pytest

import rlsim
from tests.helpers import close, episodes_of, learned, refused, table

both = pytest.mark.parametrize("compiled", [True, False])
WEIGHTED = {"name": "mc", "weighting": "weighted"}


def log_with(*episodes):
    """Each episode is a list of (state, reward, rho), and terminates."""
    rows = [(number, *row) for number, steps in enumerate(episodes) for row in steps]
    names = "episode", "state", "reward", "rho"
    return rlsim.source(
        "log",
        ends="terminated",
        data=dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)),
    )


def on_garnet(chances, **keywords):
    return {"policy": np.tile(chances, (50, 1)), "behaviour": "uniform", "every": 10**6} | keywords


@both
@pytest.mark.parametrize(
    "learner", [WEIGHTED, WEIGHTED | {"decay": 1}, {"name": "n-step", "n": 200}]
)
@pytest.mark.parametrize("rho", [1e-9, 1e9, 10**-3.15])  # the last makes a subnormal product
def test_weights_beyond_floats_still_average(learner, rho, compiled):
    tail = [("B", 0, rho)] * 100
    rare = [("B", 0, 300)]  # without which B's ratios would show an action missing from the log
    log = log_with([("A", 2, 1), *tail], [("A", 10, 3), *tail], [("A", 99, 0), *tail], rare)
    close(learned(log, learner, compiled=compiled)["A"], (2 + 3 * 10) / 4)


@both
def test_the_default_step_gives_the_exact_weighted_average(compiled):
    stay = [[[0.998, 0.002]] * 2, [[0, 1]] * 2]
    source = rlsim.source("model", transitions=stay, rewards=[[1, 0], [0, 0]], terminal=[1])
    keywords = {"policy": np.tile([1 / 64, 63 / 64], (2, 1)), "behaviour": "uniform", "episodes": 4}
    episodes = [
        (int(steps["reward"].sum()), np.prod([Fraction(rho) for rho in steps["rho"]]))
        for steps in episodes_of(source, **keywords)
    ]
    assert min(weight for _, weight in episodes) < Fraction(10) ** -310
    exact = sum(total * weight for total, weight in episodes) / sum(w for _, w in episodes)
    close(table(source, WEIGHTED | {"visit": "first"}, compiled=compiled, **keywords), float(exact))


@pytest.mark.parametrize("predict", ["v", "q"])
def test_weighted_values_on_a_garnet_stay_within_the_returns_range(predict):
    keywords = on_garnet([0.3, 0.7], gamma=0.999, steps=28_000, predict=predict)
    twin, textbook = (table("garnet", WEIGHTED, compiled=c, **keywords) for c in (True, False))
    assert ((twin > 0) & (twin < 1 / (1 - 0.999))).all()
    close(twin, textbook)


@both
@pytest.mark.parametrize("schedule", [{"alpha": 0.1}, {"decay": 0.5}])
def test_no_weight_carries_a_value_past_its_return(schedule, compiled):
    log = log_with([("A", 2, 1e9), *[("B", 0, 1e9)] * 50])
    assert learned(log, WEIGHTED | schedule, compiled=compiled)["A"] == 2


@both
def test_a_ratio_of_zero_cancels_any_product(compiled):
    log = log_with([("A", 5, 0), *[("B", 0, 1e9)] * 50], [("A", 3, 2)])
    close(learned(log, WEIGHTED | {"weighting": "ordinary"}, compiled=compiled)["A"], 3 * 2 / 2)


@both
@pytest.mark.parametrize("predict", ["v", "q"])
@pytest.mark.parametrize(
    ("learner", "chances"),
    [
        (WEIGHTED, [0, 1]),
        (WEIGHTED | {"horizon": 40}, [0, 1]),
        ({"name": "n-step", "n": 40}, [0, 1]),
        (WEIGHTED | {"weighting": "ordinary"}, [0.05, 0.95]),
        (WEIGHTED | {"alpha": 0.1}, [0.05, 0.95]),
    ],
)
def test_a_run_with_no_usable_return_is_refused(learner, chances, predict, compiled):
    with refused("no importance weight .* use td0 or td-lambda"):
        rlsim.run(
            "garnet", learner, compiled=compiled, **on_garnet(chances, steps=1500, predict=predict)
        )


def test_the_learners_that_the_refusal_names_do_learn():
    values = rlsim.run("garnet", ["td0", "td-lambda"], **on_garnet([0, 1], steps=10**5)).values
    close(values["value"], values["true_value"], 0.05)


@both
@pytest.mark.parametrize(
    ("learner", "known"), [(WEIGHTED, "BC"), ({"name": "n-step"}, "BC"), ({"name": "td0"}, "ABC")]
)
def test_with_no_truth_a_state_with_no_usable_return_has_no_value(learner, known, compiled):
    log = log_with([("A", 1, 2), ("B", 1, 0), ("C", 0, 2)], [("B", 1, 2)])
    assert list(learned(log, learner, compiled=compiled)) == list(known)


@both
def test_ratios_that_a_parent_adds_are_heeded(compiled):
    class Weighs(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.child = rlsim.Children(self, WEIGHTED, run)

        @rlsim.hookimpl
        def on_transitions(self, batch):
            self.child.feed(batch.replace(rho=batch.reward))
            self.values = self.child.values[0]

    log = log_with([("A", 1, 1)], [("A", 3, 1)])
    close(table(log, Weighs, compiled=compiled), (1 + 3 * 3) / 4)
