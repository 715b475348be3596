"""Controllers and environments that several files share."""

import attrs
import numpy as np
import pandas as pd

import rlsim

BUILT_IN = ["sarsa", "expected-sarsa", "q-learning", "double-q", "mc-control", "dyna-q"]


@rlsim.compiled
@attrs.define
class MyQ(rlsim.Controller):
    alpha: float = 0.5

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, q = transition, self.q
        target = t.reward + t.discount * q[t.next_state].max()
        q[t.state, t.action] += self.alpha * (target - q[t.state, t.action])


class Walk(rlsim.Environment):
    """A step costs 1, and fails one time in five."""

    def __init__(self, length, rng):
        self.length, self.rng = length, rng

    def reset(self):
        self.place = 0
        return "p0"

    def step(self, action):
        self.place = max(self.place + (2 * action - 1) * (self.rng.random() < 0.8), 0)
        return f"p{self.place}", -1.0, self.place == self.length, False


@attrs.define
class Corridor(rlsim.Source):
    length: int = 4
    listed: bool = False

    def control_problem(self, gamma):
        states = [f"p{i}" for i in range(self.length)] * self.listed
        return rlsim.Problem(
            environment=lambda rng: Walk(self.length, rng),
            gamma=gamma,
            states=states,
            actions=np.array(["back", "on"]),
        )


def listed(*rows, **more):
    """A model from rows of state, action, next state, reward and, if it is not 1, probability."""
    columns = ["state", "action", "next_state", "reward", "probability"]
    table = pd.DataFrame([(*row, 1.0)[:5] for row in rows], columns=columns)
    ends = ["end"] * ("end" in set(table["next_state"]))
    return rlsim.source("model", data=table, **({"terminal": ends} if ends else {}), **more)


def q_of(result, run=0):
    values = result.values[result.values["run"] == run]
    return values.pivot(index="state", columns="action", values="value")


def steps_of(result):
    return list(result.tables["stream"].itertuples())


@attrs.define
class Switches(rlsim.Controller):
    """Takes its second action for some steps, and then its first."""

    after: int = 0

    @rlsim.hookimpl
    def on_run_start(self):
        self.steps = 0

    @rlsim.hookimpl
    def choose_action(self, state):
        self.steps += 1
        return int(self.steps <= self.after and self.available[state, 1])
