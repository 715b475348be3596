"""A continuous source whose values are known, and learners whose values are too."""

import attrs
import numpy as np

import rlsim


class Moving(rlsim.Environment):
    """Each step adds a quarter to x, and pays −1 with some noise. The other parts stay."""

    def __init__(self, rng, parts, noise):
        self.rng, self.parts, self.noise = rng, parts, noise

    def reset(self):
        self.place = self.rng.uniform(0, 1, self.parts)
        return self.place.copy()

    def step(self, action):
        self.place[0] = min(self.place[0] + 0.25, 1.0)
        return self.place.copy(), self.rng.normal(-1, self.noise), self.place[0] == 1, False


class Placeable(Moving):
    def start_at(self, state):
        self.place = np.array(state, float)


@attrs.define(slots=False, kw_only=True)
class Belt(rlsim.Source):
    parts: int = 2
    noise: float = 0.0
    anywhere: bool = True

    def control_problem(self, gamma):
        kind, names = Placeable if self.anywhere else Moving, list("xyz")[: self.parts]
        return rlsim.Problem(
            environment=lambda rng: kind(rng, self.parts, self.noise),
            states=rlsim.Box([0] * self.parts, [1] * self.parts, names),
            actions=["stay", "go"],
            gamma=gamma,
            features=lambda rng: rlsim.features("tiles", tilings=1, count=2),
        )


def exact(x):
    return -np.maximum(np.ceil(4 * (1 - np.asarray(x))), 1)


@attrs.define(slots=False, kw_only=True)
class Knowing(rlsim.Learner):
    """Always off by `offset`."""

    offset: float = 0.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        pass

    def predict(self, observations):
        return exact(observations[:, 0]) + self.offset


@attrs.define(slots=False, kw_only=True)
class Leaning(rlsim.Controller):
    """After n episodes, "go" is worth n·slope·(x − 0.5), and "stay" 0. Odd runs swap the two."""

    slope: float = 1.0

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.ended, self.order = 0, -1 if run.index % 2 else 1

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.ended += transition.terminated

    def predict(self, observations):
        go = self.ended * self.slope * (observations[:, 0] - 0.5)
        return np.column_stack([np.zeros(len(go)), go])[:, :: self.order]
