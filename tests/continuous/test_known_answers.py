"""Mountain Car's figures, from programs that share no code with rlsim.

The task is example 10.1 of Sutton and Barto's "Reinforcement Learning: An Introduction".
"""

import collections
import functools
import math

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import learner
from tests.helpers import close

LANDMARKS = [(-0.5, 0.0), (-0.6, 0.0), (-1.2, 0.0), (0.0, -0.03), (0.3, 0.04)]
STARTS = [(-0.6 + 0.2 * (i + 0.5) / 200, 0.0) for i in range(200)]


@rlsim.compiled
class Tiles3(rlsim.Features):
    """Sutton's tiles, with no hashing: 8 tilings of 9 by 9, which are anchored at 0."""

    n_features = 8 * 9 * 9

    def indices(self, observation):
        x = math.floor(8 * (8 * observation[0] / 1.7))
        v = math.floor(8 * (8 * observation[1] / 0.14))
        places = np.empty(8, int)
        for t in range(8):
            # There are 9 cells along each axis, so their remainders tell them apart.
            places[t] = 81 * t + 9 * ((x + t) // 8 % 9) + (v + 3 * t) // 8 % 9
        return places


@rlsim.compiled
@attrs.define
class NStepSarsa(rlsim.LinearController):
    n: int = 4
    alpha: float = 0.05

    @rlsim.hookimpl
    def on_run_start(self):
        self.waiting = collections.deque()

    @rlsim.hookimpl
    def on_transition(self, transition):
        """A pair waits until the action n steps later is known. No episode here is cut."""
        t = transition
        if len(self.waiting) == self.n:
            self.update_oldest(self.weights[t.action] @ self.features[t.state])
        self.waiting.append(t)
        while t.terminated and len(self.waiting):
            self.update_oldest(0.0)

    def update_oldest(self, following):
        for t in reversed(self.waiting):
            following = t.reward + t.discount * following
        oldest = self.waiting.popleft()
        x, w = self.features[oldest.state], self.weights[oldest.action]
        w += self.alpha * (following - w @ x) * x


def pumped_from(x, v):
    states = []
    while x < 0.5:
        states.append((x, v))
        v = min(max(v + 0.001 * (1 if v >= 0 else -1) - 0.0025 * math.cos(3 * x), -0.07), 0.07)
        x = min(max(x + v, -1.2), 0.5)
        v = 0.0 if x == -1.2 else v
    return states


def jumps_between(low, high):
    """The starts at which the length of pumping's episode changes, by bisection."""
    if high - low < 1e-3 and len(pumped_from(low, 0.0)) == len(pumped_from(high, 0.0)):
        return []
    middle = (low + high) / 2
    if high - low < 1e-11:
        return [middle]
    return jumps_between(low, middle) + jumps_between(middle, high)


@functools.cache
def visited():
    """The states that pumping meets from the starts, and how many steps each is from the goal."""
    paths = [pumped_from(*start) for start in STARTS]
    return np.vstack(paths), np.concatenate([np.arange(len(path), 0, -1) for path in paths])


def values_of_visited(gamma):
    steps = visited()[1]
    return -steps if gamma == 1 else -(1 - gamma**steps) / (1 - gamma)


def truth_at(probes, gamma, **keywords):
    keywords = {"steps": 1, "probes": probes, "gamma": gamma, "rollouts": 2} | keywords
    values = rlsim.run("mountain-car", learner("linear-td", alpha=0.0), **keywords).values
    assert not values["true_value_se"].any()
    return values["true_value"]


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("gamma", "at_landmarks", "over_starts"),
    [
        (1.0, [-124, -113, -39, -62, -6], -119.411048),
        (0.99, [-71.241639, -67.879893, -32.427095, -46.373177, -5.851985], -69.863381),
    ],
)
def test_the_values_of_pumping(gamma, at_landmarks, over_starts, compiled):
    found = truth_at(LANDMARKS, gamma, compiled=compiled, rollouts=None if compiled else 2)
    assert found.tolist() == pytest.approx(at_landmarks, abs=5e-7)
    edges = np.array([-0.6, *jumps_between(-0.6, -0.4), -0.4])
    starts = [(x, 0.0) for x in (edges[:-1] + edges[1:]) / 2]
    mean = np.average(truth_at(starts, gamma, compiled=compiled), weights=np.diff(edges))
    assert mean == pytest.approx(over_starts, abs=5e-7)


def test_the_valley_takes_longer_if_the_car_first_goes_left():
    def policy(observation):
        return "right" if observation[1] > 0 else "left"

    assert truth_at(LANDMARKS[:1], 1, policy=policy, compiled=False).item() == -167


class BestFit(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_end(self, run):
        x, truth = np.asarray(run.bases[0].matrix), run.problem.true_values
        errors = x @ np.linalg.lstsq(x.T @ x, x.T @ truth, rcond=1e-11)[0] - truth
        return {"fit": {"error": [np.sqrt(np.mean(errors**2))]}}


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "best"), [(0.99, 0.786430), (1.0, 1.955268)])
def test_the_best_fit_of_suttons_tiles(gamma, best):
    keywords = {"probes": visited()[0], "gamma": gamma, "rollouts": 2, "recorders": BestFit}
    result = rlsim.run("mountain-car", learner("linear-td", features=Tiles3), steps=1, **keywords)
    assert len(result.values) == 23_883
    close(result.values["true_value"], values_of_visited(gamma))
    assert result.tables["fit"]["error"].item() == pytest.approx(best, abs=5e-7)


def assert_agrees(found, known, runs, slack):
    """`known` is a mean and a deviation over so many runs. `slack` is a share of the mean."""
    mean, deviation = known
    error = math.sqrt(deviation**2 / runs + found.var() / len(found))
    assert abs(found.mean() - mean) < 3.5 * error + slack * mean
    assert slack or 0.5 < found.std() / deviation < 2


with_each_tiling = pytest.mark.parametrize(
    ("features", "slack"), [(Tiles3, 0.0), (None, 0.05)], ids=["tiles3", "own"]
)
REPLACING, TRUE_ONLINE = ({"lam": 0.9, "trace": each} for each in ("replacing", "true-online"))


@pytest.mark.slow
@with_each_tiling
@pytest.mark.parametrize(
    ("rule", "given", "step", "early", "late"),
    [
        ("linear-sarsa", {}, 0.1, (567.1, 8.8), (137.0, 4.5)),
        ("linear-sarsa", {}, 0.5, (282.7, 4.7), (118.1, 3.4)),
        (NStepSarsa, {"n": 4}, 0.5, (230.6, 6.3), (111.1, 5.9)),
        (NStepSarsa, {"n": 8}, 0.3, (238.5, 16.7), (111.1, 10.3)),
        ("linear-sarsa", REPLACING, 0.5, (212.1, 8.6), (107.3, 3.2)),
        ("linear-sarsa", REPLACING, 1.0, (187.9, 10.5), (111.1, 4.6)),
        ("linear-sarsa", TRUE_ONLINE, 0.5, (187.5, 12.8), (107.4, 6.2)),
        ("linear-sarsa", TRUE_ONLINE, 1.0, (178.8, 13.3), (109.8, 5.4)),
    ],
)
def test_the_lengths_of_episodes_in_control(rule, given, step, early, late, features, slack):
    spec = learner(rule, features=features, alpha=step / 8, epsilon=0, **given)
    result = rlsim.run("mountain-car", spec, episodes=500, every=50, runs=100, workers=1)
    lengths = result.metrics.pivot(index="run", columns="episode", values="episode_length")
    assert_agrees(lengths[50], early, 200, slack)
    assert_agrees(lengths[[450, 500]].mean(axis=1), late, 200, slack)


@pytest.mark.slow
@with_each_tiling
@pytest.mark.parametrize(
    ("gamma", "one_step", "with_trace"),
    [(0.99, (1.254, 0.052), (1.142, 0.046)), (1.0, (3.159, 0.262), (2.471, 0.093))],
)
def test_the_errors_of_prediction(gamma, one_step, with_trace, features, slack):
    learners = [
        learner("linear-td", features=features, alpha=0.5 / 8),
        learner("linear-td", features=features, alpha=0.1 / 8, lam=0.9),
    ]
    keywords = {"probes": visited()[0], "gamma": gamma, "rollouts": 2, "workers": 1}
    result = rlsim.run("mountain-car", learners, episodes=500, every=500, runs=50, **keywords)
    errors = result.metrics["rmse"].to_numpy().reshape(50, 2)
    assert_agrees(errors[:, 0], one_step, 100, 2 * slack)
    assert_agrees(errors[:, 1], with_trace, 100, slack)
