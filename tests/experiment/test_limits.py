"""Input past a limit is refused before it is made."""

import operator

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim import learner, run, source
from rlsim.core import memory
from rlsim.specs import sweeps
from tests.helpers import MyTD, refused

LOG = pd.DataFrame({"episode": range(30), "state": "a", "reward": range(30), "terminated": True})
GRID = np.linspace(0, 1, 1000)


@pytest.fixture(autouse=True)
def _three_gigabytes(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 3 * 10**9)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: run(source("random-walk", states=10**7), "td0", steps=1), "20,000,000 outcomes"),
        (lambda: rlsim.solve(source("gridworld", size=3000)), "36,000,000 outcomes"),
        (lambda: run("cliff", learner("mc-control", period=10**10), steps=1), "mc-control"),
        (lambda: source("blackjack", decks=10**10), "fewer decks"),
        (lambda: rlsim.estimate(LOG, resamples=10**10), "resamples"),
        (lambda: rlsim.estimate(LOG, "td0", resamples=10**10), "resamples"),
        (lambda: rlsim.estimate_return(LOG, resamples=10**10), "resamples"),
        (lambda: run(source("generator", function=print), "td0", steps=10**9), "drawn ahead"),
        (lambda: run("cliff", "sarsa", steps=1, runs=10**17), "lower runs"),
        (lambda: run(source("garnet", states=5000, seed=range(2000)), "td0", steps=1), "sources"),
    ],
)
def test_what_cannot_fit_in_memory(call, cause):
    with refused(f"this needs about .* GB and 3.0 GB is free, mostly for .*{cause}"):
        call()


def test_a_learners_own_needs_count_with_its_features(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 4 * 10**7)
    walk = source("random-walk", states=1001)
    assert len(run(walk, "linear-td", steps=1).values) == 1001
    with refused("mostly for lstd"):
        run(walk, "lstd", steps=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: run("chain", learner("td-lambda", alpha=GRID, lam=GRID), steps=1, runs=10**4),
        lambda: run(
            "chain",
            operator.add(learner("td0", alpha=GRID, decay=GRID), [MyTD]),
            steps=1,
            runs=10**4,
        ),
        lambda: run(source("garnet", seed=range(10**6)), "td0", steps=1, runs=1000),
        lambda: run({"name": "garnet", "seed": range(10**6)}, "td0", steps=1, runs=1000),
    ],
)
def test_a_large_sweep_is_refused_before_its_settings_are_made(call, monkeypatch):
    made, make = [], sweeps._spec
    monkeypatch.setattr(sweeps, "_spec", lambda *given: made.append(0) or make(*given))
    with refused("this needs about"):
        call()
    assert len(made) < 5


def test_a_sweep_that_is_made_late_gives_what_a_list_would(monkeypatch):
    def play():
        learners = ["mc"]
        learners += learner("td0", alpha=[0.1, 0.2, 0.3])[1:] + learner("n-step", n=range(1, 4))
        return run(source("garnet", states=3, seed=range(3)), learners, steps=5).values

    listed = play()
    monkeypatch.setattr("rlsim.specs.large_sweeps._MADE_AT_ONCE", 2)
    assert play().equals(listed)


@pytest.mark.parametrize("count", [2**63, 10**30, 1e30])
@pytest.mark.parametrize(
    "call",
    [
        lambda count: run("chain", "td0", steps=count),
        lambda count: run("chain", "td0", steps=1, every=count),
        lambda count: source("chain", time_limit=count),
        lambda count: learner("n-step", n=count),
        lambda count: rlsim.recorder("greedy-return", horizon=count),
    ],
)
def test_a_count_beyond_64_bits(call, count):
    with refused("is too large"):
        call(count)


def test_the_largest_count_and_any_seed_will_do():
    most, garnet = 2**63 - 1, source("garnet", time_limit=2**63 - 1, seed=10**30)
    result = run(garnet, learner("n-step", n=most), steps=3, every=most, seed=10**30)
    assert result.metrics["step"].tolist() == [3]


def test_a_long_range(cli):
    assert "the range 0:10000000000" in cli("run", "-s", "garnet seed=0:10000000000", code=2)
    with refused("the limit is 1,000,000"):
        source("garnet", seed=range(10**30))


def test_a_need_that_nobody_declared_names_its_plugin():
    class Hoards(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            self.hoard = np.zeros(10**17)

    with refused("memory ran out .*in the plugin Hoards"):
        run("chain", Hoards, steps=1)
