"""Lanes may disagree on a branch whose arms only choose numbers. On any other, they part."""

import numpy as np
import pytest

from rlsim.compiler.translation.code import NotInLanes
from tests.compiler.snippets import agree, compiled, in_python

SETTINGS = [{"c": c, "x": np.ones(3), "calls": 0} for c in (-1.5, 0.0, -0.0, 2.0, np.nan)]


@pytest.mark.parametrize(
    "body",
    [
        "self.out = self.c * 2 if self.c > 0 else -abs(self.c)",
        "self.out = self.c or 3.0, self.c and t.reward, 0 < self.c < 5",
        "self.out = 1 if self.c else t.state",
        "self.out = (t.reward if t.terminated else 7.0) if self.c >= 0 else self.c",
        "a, b = 1.0, 2.0\nif self.c > 0:\n    a = self.c\nelif self.c < 0:\n    a, b = b, a\n"
        "self.out = a, b",
    ],
)
def test_each_lane_gets_what_python_gives(body):
    assert agree(compiled(body, *SETTINGS), in_python(body, *SETTINGS))


@pytest.mark.parametrize(
    "body",
    [
        "self.out = 1 / self.c if self.c else 0.0",
        "self.out = self.x[5] if self.c > 9 else 0.0",
        "self.out = self.rng.random() if self.c else 0.0",
        "self.out = None if self.c else 1.0",
        "self.out = 0.0\nif self.c > 0:\n    self.out = 1.0",
        "self.out = 0.0\nif self.c > 0:\n    self.x[:] = 0.0",
        "self.out = 0.0\nif self.c > 0:\n    return\nself.out = 1.0",
        "self.out = 0.0\nif self.c > 0:\n    if t.reward:\n        return\nself.out = 1.0",
        "a = 0.0\nfor _ in range(3):\n    if self.c > 0:\n        break\n    a += 1\nself.out = a",
        "a = self.c\nwhile a > 1:\n    a = a - 1\nself.out = a",
    ],
)
def test_an_arm_that_could_fail_jump_or_change_something_parts_the_lanes(body):
    with pytest.raises(NotInLanes):
        compiled(body, *SETTINGS)
