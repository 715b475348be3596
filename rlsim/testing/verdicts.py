"""What a check raises, and the circumstances that all checks run in."""

import contextlib
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np

from rlsim.core.errors import InputError

_VARIANTS = (
    "for V and Q, on- and off-policy, discounted or not, whole, cut or continuing, "
    "recorded or not, with and without a model"
)

USE_THE_STEPS_DISCOUNT = (
    "use transition.discount in place of self.gamma or run.gamma, both in targets and to fade a "
    "trace. To take only one discount, raise rlsim.InputError in accept if "
    "run.problem.discount_varies"
)


class Fault(AssertionError):
    """A plugin is wrong."""

    def __init__(self, fed: str, expected: str, got: str, cause: str) -> None:
        self.fed, self.expected, self.got = fed, expected, got
        super().__init__(
            f"fed:      {fed}\nexpected: {expected}\ngot:      {got}\ncause:    {cause}"
        )


class Refused(Fault):
    """A plugin refuses every variant of a check's stream, so it goes untested."""

    def __init__(self, refusals: Sequence[str], variants: str = _VARIANTS) -> None:
        self.reason = next(iter(refusals), "")
        super().__init__(
            f"its test stream in each variant: {variants}",
            "it to accept one",
            "; ".join(list(dict.fromkeys(refusals))[:3]),
            "this check cannot run; give parameters with which it accepts one of these streams, "
            'or test it by other means and waive the check, with --waive "CHECK=REASON"',
        )


class NotApplicable(Exception):
    """A check has nothing to say about this plugin."""


@contextlib.contextmanager
def with_no_one_gamma(fed: str) -> Iterator[None]:
    """Where the discount varies, the loop refuses to give `self.gamma`."""
    try:
        yield
    except InputError as error:
        raise Fault(fed, "it to learn", str(error), USE_THE_STEPS_DISCOUNT) from None


def shown(values: Any) -> str:
    return np.array2string(np.asarray(values), precision=4, suppress_small=True, threshold=8)


def contrasted(first: Any, second: Any) -> str:
    """Two outputs that differ. If they print alike, it adds the first entries that do not agree."""
    both = f"{shown(first)} and {shown(second)}"
    if shown(first) == shown(second):
        for a, b in itertools.zip_longest(np.ravel(first).tolist(), np.ravel(second).tolist()):
            if isinstance(a, float) and isinstance(b, float):
                if not same(a, b):
                    return f"{both}, of which one entry is {a:.12g} and then {b:.12g}"
            elif a != b:
                return f"{both}, of which one entry is {a!r} and then {b!r}"
    return both


def same(a: Any, b: Any) -> bool:
    """Equal to 1e-9, as the guarantees promise."""
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-9, atol=1e-9, equal_nan=True)


def expect_same(first: Any, second: Any, fed: str, cause: str) -> None:
    if same(first, second):
        return
    got = "outputs of different sizes"
    if np.shape(first) == np.shape(second):
        differing = ~np.isclose(first, second, rtol=1e-9, atol=1e-9, equal_nan=True)
        got = contrasted(first[differing][:4], second[differing][:4])
    raise Fault(fed, "the same output both times", got, cause)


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
