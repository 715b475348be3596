"""A small continuous source, and learners for it."""

import attrs
import numpy as np

import rlsim


class Drift(rlsim.Environment):
    """It moves along a line toward 1, and each step pays the height of the place that it leaves."""

    def __init__(self, rng, noise=0.05):
        self.rng, self.noise, self.x = rng, noise, 0.0

    def reset(self):
        self.x = self.rng.uniform(0.0, 0.2)
        return np.array([self.x])

    def start_at(self, state):
        self.x = float(state[0])

    def step(self, action):
        reward = self.x
        self.x = min(self.x + 0.1 * (action + 1) + self.noise * self.rng.random(), 1.0)
        return np.array([self.x]), reward, self.x == 1.0, False


@rlsim.compiled
class CompiledDrift(Drift):
    pass


@attrs.define(slots=False, kw_only=True)
class Line(rlsim.Source):
    marked: bool = False

    def control_problem(self, gamma):
        return rlsim.Problem(
            environment=CompiledDrift if self.marked else Drift,
            states=rlsim.Box([0], [1], ["x"]),
            actions=["walk", "run"],
            gamma=gamma,
        )


@attrs.define(slots=False, kw_only=True)
class Slope(rlsim.Learner):
    """It fits a straight line by TD, from a random start."""

    @rlsim.hookimpl
    def on_run_start(self):
        self.w = self.rng.random()

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        now, then = self.predict(self.observations[[t.state, t.next_state]])
        self.w += 0.01 * (t.reward + t.discount * then - now)

    def predict(self, observations):
        return self.w * (1 - observations[:, 0])


def line(observation):
    return [1.0, observation[0]]


def linear(name="linear-td", features=line, alpha=0.1):
    return rlsim.learner(name, features=features, alpha=alpha)
