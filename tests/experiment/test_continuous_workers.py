"""Continuous sources in threads, processes and a cluster, and what they need of memory."""

import distributed
import numpy as np
import pytest

import rlsim
from rlsim.core import memory
from rlsim.experiment import needs
from rlsim.experiment.definition import Experiment
from rlsim.workers import pools, runner
from tests.experiment.drifting import Line, Slope, linear
from tests.experiment.test_workers import local_cluster
from tests.helpers import identical, refused

MARKED = rlsim.source(Line, marked=True)


@rlsim.compiled
class Scratch(rlsim.Features):
    """It writes every answer into one array."""

    def prepare(self, states):
        self.out = np.ones(16)

    def encode(self, observation):
        for i in range(len(self.out)):
            self.out[i] = observation[0] ** i / 4
        return self.out


def by_label(observation):
    return "run" if observation[0] < 0.5 else "walk"


class Leaning:
    """A policy that writes every answer into one array."""

    def __init__(self):
        self.out = np.zeros(2)

    def act(self, observation):
        self.out[0], self.out[1] = observation[0], 1 - observation[0]
        return self.out


CASES = {
    "compiled": (MARKED, "linear-td", {"policy": lambda observation: int(observation[0] < 0.5)}),
    "controllers": (MARKED, rlsim.learner("linear-q-learning", alpha=[0.01, 0.1]), {}),
    "compiled features": (MARKED, linear(features=Scratch), {}),
    "compiled method": (MARKED, "linear-td", {"policy": Leaning().act}),
    "python environment": (Line, "linear-td", {}),
    "python environment in control": (Line, "linear-q-learning", {}),
    "python policy": (MARKED, "linear-td", {"policy": by_label}),
    "function features": (MARKED, linear(features=lambda observation: [1, observation[0]]), {}),
    "predict": (MARKED, Slope, {}),
}
THREADED = list(CASES)[:3]


def play(case, workers, steps=300):
    source, learners, options = CASES[case]
    options = options | {"runs": 4, "probes": 5, "recorders": ["stream", "episodes"]}
    return rlsim.run(source, learners, steps=steps, workers=workers, **options)


@pytest.fixture
def opened(monkeypatch):
    """The kinds of pool, as they are opened."""
    kinds = []

    def spy(kind, pool):
        monkeypatch.setattr(pools, kind, lambda *given: kinds.append(kind) or pool(*given))

    for kind in ("threads", "processes"):
        spy(kind, getattr(pools, kind))
    return kinds


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_only_compiled_work_shares_threads_and_no_pool_changes_a_bit(
    case, opened, caplog, monkeypatch
):
    steps = 50_000 if case in THREADED else 300
    monkeypatch.setattr(runner, "_LONG_RUN", steps)
    identical(play(case, 2, steps), play(case, 1, steps))
    assert opened == ["threads" if case in THREADED else "processes"]
    assert "playing in this process" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("case", THREADED[:2])
def test_short_compiled_runs_go_to_processes(case, opened, caplog):
    identical(play(case, 2), play(case, 1))
    assert opened == ["processes"]
    assert "playing in this process" not in caplog.text


@pytest.mark.slow
def test_a_cluster_changes_no_bit(tmp_path):
    with (
        local_cluster(tmp_path) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        for case in CASES:
            identical(play(case, client), play(case, 1))


@pytest.fixture
def ten_megabytes(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**7)


def test_too_many_probes_for_memory_are_refused_before_any_is_drawn(ten_megabytes):
    with refused("give fewer probes"):
        rlsim.run(Line, "linear-td", steps=1, probes=10**6, policy=lambda _: 1 / 0)


def bytes_of_a_run(source, learner, **options):
    (plan,) = Experiment.prepare(source, learner, (), steps=1, compiled=False, **options).plans
    return needs.bytes_of_a_run(plan)


@pytest.mark.parametrize("source", ["mountain-car", "cliff"])
def test_a_controllers_weights_count_once_for_each_action(source):
    sizes = [
        bytes_of_a_run(source, linear("linear-sarsa", lambda _, n=n: np.ones(n), 0.01))
        for n in (1, 101)
    ]
    n_actions, bytes_a_row = {"mountain-car": 3, "cliff": 4}[source], 6 * 8
    assert sizes[1] - sizes[0] == 100 * n_actions * bytes_a_row


def test_a_sources_own_features_count_as_if_they_were_given():
    tiles = rlsim.learner("linear-sarsa", features=rlsim.features("tiles", tilings=8, count=8))
    assert bytes_of_a_run("mountain-car", "linear-sarsa") == bytes_of_a_run("mountain-car", tiles)


def test_each_probe_counts_with_its_parts():
    probes = np.zeros((11, 2))
    sizes = [bytes_of_a_run("mountain-car", "linear-sarsa", probes=probes[:n]) for n in (1, 11)]
    assert sizes[1] - sizes[0] == 10 * 3 * (6 + 2) * 8
