"""Small sources with their features written out, and a recorder of the steps that they give."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

import rlsim
from tests.helpers import random_mdp

LOW, HIGH = np.array([-1.0, 10.0]), np.array([3.0, 10.5])
PROBES = np.random.default_rng(0).uniform(LOW, HIGH, (20, 2))


@rlsim.compiled
class Drifter(rlsim.Environment):
    """It wanders on a torus, and so never lies on a tile's edge."""

    def __init__(self, rng, ending):
        self.rng, self.ending, self.u, self.v = rng, ending, 0.0, 0.0

    def observation(self):
        return np.array([-1.0 + 4.0 * self.u, 10.0 + 0.5 * self.v])

    def reset(self):
        self.u, self.v = self.rng.random(), self.rng.random()
        return self.observation()

    def step(self, action):
        self.u = (self.u + 0.3 * (action - 0.5) + 0.1 * self.rng.normal()) % 1.0
        self.v = (self.v + 0.2 * self.rng.random()) % 1.0
        reward = self.u - 2.0 * self.v * action + self.rng.normal()
        return self.observation(), reward, self.rng.random() < self.ending, False


@attrs.define
class Drift(rlsim.Source):
    time_limit: int | None = None
    ending: float = 0.1

    def control_problem(self, gamma):
        return rlsim.Problem(
            environment=lambda rng: Drifter(rng, self.ending),
            states=rlsim.Box(LOW, HIGH, ["x", "y"]),
            actions=["back", "on"],
            gamma=gamma,
            time_limit=self.time_limit,
        )


def target(observation):
    """In a quarter of the states it never goes back, so that some ratios are 0."""
    on = min((observation[0] + 2.0) / 4.0, 1.0)
    return np.array([1.0 - on, on])


def behaviour(observation):
    on = observation[1] - 9.7
    return np.array([1.0 - on, on])


TILE_NAMES = list(itertools.product(range(4), range(-1, 3), range(-1, 3)))


def tiles(observation):
    """4 tilings of 3 by 3. Tiling k is moved by k/4 and by 3k/4 of a tile."""
    u = 3 * (observation - LOW) / (HIGH - LOW)
    on = [(k, np.floor(u[0] - k / 4), np.floor(u[1] - 3 * k % 4 / 4)) for k in range(4)]
    return np.array([name in on for name in TILE_NAMES], float)


def fourier(observation):
    u = (observation - LOW) / (HIGH - LOW)
    return np.array([np.cos(np.pi * (i * u[0] + j * u[1])) for i in range(3) for j in range(3)])


class World(NamedTuple):
    source: Callable[..., Any]
    """Takes a `time_limit`."""
    features: Any
    encode: Callable[[Any], np.ndarray]
    """The same features, of what `Steps` records."""
    shown: Any
    """The states that `result.values` has."""
    policies: dict[str, Any]
    is_binary: bool

    @property
    def is_continuous(self):
        return self.source is Drift

    @property
    def matrix(self):
        return np.array([self.encode(each) for each in self.shown])

    def chances(self, role, state):
        policy = self.policies[role]
        return policy(state) if callable(policy) else policy[state]

    def run(self, learners, time_limit=None, **keywords):
        probes = {"probes": PROBES} if self.is_continuous else {}
        keywords = {"gamma": 0.9, "recorders": Steps, **probes, **keywords}
        return rlsim.run(self.source(time_limit=time_limit), learners, **keywords)


def _continuous(features, encode, is_binary):
    policies = {"policy": target, "behaviour": behaviour}
    return World(Drift, features, encode, PROBES, policies, is_binary)


def _finite(is_binary):
    """12 states, each with from 1 to 16 of 64 features."""
    rng, matrix = np.random.default_rng(1), np.zeros((13, 64))
    for state, count in enumerate([1, 16, *rng.integers(2, 9, 10)]):
        numbers = rng.choice([-1, 1], count) * rng.uniform(0.2, 1.3, count)
        matrix[state, rng.choice(64, count, replace=False)] = 1.0 if is_binary else numbers
    ons = {
        "policy": np.minimum(rng.uniform(0.3, 1.2, 13), 1),
        "behaviour": rng.uniform(0.4, 0.7, 13),
    }
    policies = {role: np.column_stack([1 - on, on]) for role, on in ons.items()}

    def source(time_limit):
        return random_mdp(3, 12, time_limit=time_limit)

    return World(source, matrix, matrix.__getitem__, range(12), policies, is_binary)


WORLDS = {
    "tiles": _continuous(rlsim.features("tiles", tilings=4, count=3), tiles, True),
    "fourier": _continuous(rlsim.features("fourier", order=2), fourier, False),
    "finite-binary": _finite(True),
    "finite-sparse": _finite(False),
}


class Steps(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run, self.rows = run, []

    @rlsim.hookimpl
    def on_transitions(self, batch):
        seen = [batch.state, batch.next_state]
        if self.run.problem.is_continuous:
            seen = [self.run.observations[each] for each in seen]
        flags = batch.terminated, batch.truncated
        self.rows.append(np.column_stack([batch.action, batch.reward, *flags, *seen]))

    @rlsim.hookimpl
    def on_run_end(self):
        columns = np.vstack(self.rows).astype(float).T
        return {"steps": {f"c{i}": column for i, column in enumerate(columns)}}


class Step(NamedTuple):
    state: Any
    action: int
    reward: float
    after: Any
    terminated: bool
    cut: bool


def steps_in(table):
    """From the table of `Steps`. A state is a vector, or else an index."""
    steps = []
    for action, reward, terminated, cut, *seen in table.filter(regex=r"^c\d+$").to_numpy():
        state, after = map(int, seen) if len(seen) == 2 else np.reshape(seen, (2, -1))
        steps.append(Step(state, int(action), reward, after, bool(terminated), bool(cut)))
    return steps


def weights_in(result, n_learners=1):
    return result.tables["weights"]["weight"].to_numpy().reshape(n_learners, -1)
