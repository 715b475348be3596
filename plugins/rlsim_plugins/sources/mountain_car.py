import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import rlsim

LEFT, COAST, RIGHT = range(3)


@rlsim.compiled
class Car(rlsim.Environment):
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.position, self.velocity = rng, 0.0, 0.0

    def reset(self) -> rlsim.Floats:
        self.position, self.velocity = self.rng.uniform(-0.6, -0.4), 0.0
        return np.array([self.position, self.velocity])

    def start_at(self, state: rlsim.Floats) -> None:
        self.position, self.velocity = float(state[0]), float(state[1])

    def step(self, action: int) -> tuple[rlsim.Floats, float, bool, bool]:
        push = 0.001 * (action - 1) - 0.0025 * math.cos(3 * self.position)
        self.velocity = min(max(self.velocity + push, -0.07), 0.07)
        self.position = min(max(self.position + self.velocity, -1.2), 0.5)
        if self.position == -1.2:
            self.velocity = max(self.velocity, 0.0)
        return np.array([self.position, self.velocity]), -1.0, self.position == 0.5, False


def pumping(observation: rlsim.Floats) -> int:
    return RIGHT if observation[1] >= 0 else LEFT


@attrs.define(slots=False, kw_only=True)
class MountainCar(rlsim.Source):
    """A weak car that must rock to and fro to climb out of a valley. Its states are continuous.

    The parts are `position` x and `velocity` v, and the actions "left", "coast" and "right" push
    with a = −1, 0 and 1. A step does::

        v = clip(v + 0.001a − 0.0025 cos 3x, −0.07, 0.07)
        x = clip(x + v, −1.2, 0.5)

    The left wall stops the car, and x = 0.5 ends the episode. Every step pays −1, and γ is 1. It
    starts at rest, with x uniform from −0.6 to −0.4. This is example 10.1 of Sutton and Barto's
    "Reinforcement Learning: An Introduction". Gymnasium's `MountainCar-v0` moves alike, but cuts
    episodes at 200 steps.

    The policy "pumping" is the default. It pushes right if v ≥ 0, and otherwise left. The features
    are 8 tilings of 8 by 8 tiles, unless a learner has its own.
    """

    default_policy = "pumping"

    time_limit: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(1))
    )
    """Cut each episode after this many steps."""

    def control_problem(self, gamma: float) -> rlsim.Problem:
        return rlsim.Problem(
            environment=Car,
            states=rlsim.Box([-1.2, -0.07], [0.5, 0.07], ["position", "velocity"]),
            actions=["left", "coast", "right"],
            gamma=gamma,
            time_limit=self.time_limit,
            features=_tiles,
        )

    def named_policies(self) -> Mapping[str, Any]:
        return {"pumping": pumping}


def _tiles(rng: np.random.Generator) -> Any:
    return rlsim.features("tiles", tilings=8, count=8)
