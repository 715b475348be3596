"""What a check raises, and the circumstances that all checks run in."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np


class Fault(AssertionError):
    """A plugin is wrong."""

    def __init__(self, fed: str, expected: str, got: str, cause: str) -> None:
        super().__init__(
            f"fed:      {fed}\nexpected: {expected}\ngot:      {got}\ncause:    {cause}"
        )


class NotApplicable(Exception):
    """A check has nothing to say about this plugin."""


def shown(values: Any) -> str:
    return np.array2string(np.asarray(values), precision=4, suppress_small=True, threshold=8)


def same(a: Any, b: Any) -> bool:
    """Equal within the tolerance of the invariants."""
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-9, atol=1e-9, equal_nan=True)


@contextlib.contextmanager
def ambient_seed(seed: int) -> Iterator[None]:
    """Fix the randomness that plugins should not use, so that only its own check trips on it."""
    before: Any = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    make = np.random.default_rng

    def seeded(seed: Any = None) -> np.random.Generator:
        return make(random.getrandbits(64) if seed is None else seed)

    try:
        with mock.patch.object(np.random, "default_rng", seeded):
            yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])  # noqa: NPY002
