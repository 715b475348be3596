"""What the built-in twins share: one kernel that learns, run from one checkpoint to the next."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import rlsim
from rlsim import Array, Floats, Ints, Mask
from rlsim_plugins.learners.twins.backlog import Backlog

_NO_STOPS, _NO_TABLES = np.empty(0, np.int64), np.empty((0, 0, 0))


class KernelTwin(rlsim.Twin):
    """A subclass calls `use` as its run starts."""

    def use(self, kernel: Callable[..., int], *arguments: Any) -> None:
        """Learn with a kernel made by `in_pieces`, which gets these after `values` and `alphas`.

        All that it changes must be in those arrays.
        """
        self.kernel, self.arguments, self.backlog = kernel, arguments, Backlog()

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.learn_block(batch, _NO_STOPS, _NO_TABLES)

    def learn_block(
        self, batch: rlsim.Transitions, stops: Ints, out: Floats, restarts: Mask | None = None
    ) -> None:
        backlog, arguments = self.backlog, (self.values, self.alphas, *self.arguments)
        steps = backlog.followed_by(batch.rows)
        template = None if restarts is None else (restarts, *self.template)
        backlog.keep(steps, self.kernel(steps, backlog.size, stops, out, arguments, template))

    @functools.cached_property
    def template(self) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """The bytes of its arrays, and a copy of them from before the first step."""
        arrays = (each for each in (self.values, *self.arguments) if isinstance(each, np.ndarray))
        live = tuple(each.reshape(-1).view(np.uint8) for each in arrays)
        return live, tuple(each.copy() for each in live)


def in_pieces(learn: Callable[..., int]) -> Callable[..., int]:
    """A kernel for whole blocks, from one for a batch: `learn(steps, begin, values, alphas, ...)`.

    That takes `steps[begin:]`, those before being open, and returns how many it has done with.
    """

    def learn_block(
        steps: Array, waiting: int, stops: Ints, out: Floats, arguments: Any, template: Any
    ) -> int:
        values, done, begin = arguments[0], np.int64(0), waiting
        for k in range(len(stops) + 1):
            end = waiting + stops[k] if k < len(stops) else len(steps)
            done += learn(steps[done:end], begin - done, *arguments)
            begin = end
            if k == len(stops):
                break
            _copy(values, out[k])
            if template is not None and template[0][k]:
                _restore(template[1], template[2])
        return int(done)

    return rlsim.kernel(learn_block)


@rlsim.kernel
def _copy(values: Floats, out: Floats) -> None:
    if values.shape[1] == 1:  # an inner loop of one round would cost more than its number
        for state in range(len(values)):
            out[state, 0] = values[state, 0]
        return
    for state in range(len(values)):
        for j in range(values.shape[1]):
            out[state, j] = values[state, j]


@rlsim.kernel
def _restore(arrays: tuple[Array, ...], copies: tuple[Array, ...]) -> None:
    for number in range(len(arrays)):
        array, copy = arrays[number], copies[number]
        for i in range(len(array)):
            array[i] = copy[i]
