from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Generator(rlsim.Source):
    """Steps from a Python generator function, with any hashable labels as states.

    For example::

        def toss(rng):
            yield "toss", float(rng.random() < 0.5), None, True

        rlsim.run(rlsim.source("generator", function=toss), "mc", episodes=100)

    The function is called again whenever it returns, and an episode that it left open is cut there.
    Each run is drawn in full before learning starts, to find the states. There are no true values,
    it takes no `policy` or `behaviour`, and by default γ is 1. For continuous states, write an
    `rlsim.Environment`.
    """

    example: ClassVar[Mapping[str, Any]] = {
        "function": lambda rng: [("toss", rng.random(), None, True)]
    }

    function: Callable[[np.random.Generator], Iterable[Any]]
    """Takes a NumPy random generator, and yields `(state, reward, next_state, terminated)`. It may
    yield an `rlsim.Step`, a mapping or a named tuple instead, which is read by its names.
    """
    continuing: bool = False
    """Set this if the episode never ends, so that Monte Carlo does not wait for an end."""
    off_policy: bool = False
    """Set this if the steps carry an importance ratio, `rho`."""

    def __attrs_post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError("function must be the generator function itself, which takes rng")

    def problem(self, task: rlsim.Task) -> rlsim.Problem:
        task.refuse_policies("a generator")
        return rlsim.Problem(
            stream=lambda rng: rlsim.LabelledStream(self.steps(rng)),
            gamma=task.gamma,
            continuing=self.continuing,
            irregular_cuts=not self.continuing,
            off_policy=self.off_policy,
        )

    def steps(self, rng: np.random.Generator) -> Iterator[rlsim.Step]:
        while True:
            held = None  # one step late, since only then is it known to be the last
            for yielded in self.function(rng):
                if held is not None:
                    yield held
                held = self.as_step(yielded)
            if held is None:
                raise rlsim.InputError("the generator returned without yielding a step")
            yield held._replace(truncated=not held.terminated)

    def as_step(self, yielded: Any) -> rlsim.Step:
        try:
            step = _step(yielded)
            float(step.reward)
        except (TypeError, ValueError):
            raise rlsim.InputError(
                "the generator must yield (state, reward, next_state, terminated), "
                f"not {yielded!r:.80}"
            ) from None
        if isinstance(step.state, np.ndarray):
            raise rlsim.InputError(
                "a generator's states must be hashable labels, not arrays; yield tuples if they "
                "are few, or write an rlsim.Environment if they are continuous"
            )
        return step


def _step(yielded: Any) -> rlsim.Step:
    """What has a step's own names, as a mapping or a named tuple may, is read by them."""
    if isinstance(yielded, Mapping):
        return rlsim.Step(**yielded)
    names = getattr(yielded, "_fields", None)
    if names is None or names == rlsim.Step._fields:
        return rlsim.Step(*yielded)
    known = {name: getattr(yielded, name) for name in names if name in rlsim.Step._fields}
    # A field of another name, such as `done`, stands for the one in its place.
    others = {
        own: cell
        for own, name, cell in zip(rlsim.Step._fields, names, yielded, strict=False)
        if name not in known
    }
    return rlsim.Step(**known, **others)
