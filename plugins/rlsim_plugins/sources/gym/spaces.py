"""Gymnasium's spaces and observations, as states and labels."""

import itertools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

import rlsim

MOST_LISTED = 1_000_000
"""A space with more states than this has them discovered as they appear."""


def ranges(space: Any) -> list[range] | None:
    """The values of each part of an observation, or None if some part is continuous."""
    spaces = rlsim.require("gymnasium", extra="gym").spaces
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        bounds = zip(np.ravel(space.start).tolist(), np.ravel(sizes).tolist(), strict=True)
        return [range(first, first + size) for first, size in bounds]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.Tuple):
        parts = [ranges(part) for part in space.spaces]
        return None if None in parts else [each for part in parts for each in part or ()]
    return None


def states_of(space: Any) -> rlsim.States | None:
    parts = ranges(space)
    if parts is None or math.prod(map(len, parts)) > MOST_LISTED:
        return None
    if space.shape == ():
        return rlsim.States(parts[0])
    return rlsim.States.from_parts(
        [f"obs_{i}" for i in range(len(parts))], itertools.product(*parts)
    )


def label_of(observation: Any) -> Hashable:
    """A whole number, or a flat tuple of them."""
    if isinstance(observation, tuple):
        parts = map(label_of, observation)
        return tuple(n for part in parts for n in (part if isinstance(part, tuple) else (part,)))
    if isinstance(observation, np.ndarray | list) and np.ndim(observation):
        return tuple(np.ravel(observation).tolist())
    whole = int(observation)
    if whole != observation:
        raise rlsim.InputError(
            f"the observation {observation!r} is no whole number, though its space is discrete; "
            "correct it, or give observe"
        )
    return whole


def reward_of(given: Any) -> float:
    try:
        return float(given.item() if isinstance(given, np.ndarray) else given)
    except (TypeError, ValueError):
        raise rlsim.InputError(f"a reward must be one number, not {given!r:.40}") from None
