"""The unit in which experience is handed out, and the pauses within it."""

import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from rlsim.core.arrays import Array, Ints
from rlsim.core.transitions import OneStep, Transitions

MARK = np.dtype(
    [
        ("episode", np.int64),
        ("step", np.int64),
        ("scale", np.float64),  # the size of the returns seen so far
        ("restarts", np.bool_),  # its run ends here, and another follows
        ("cuts_short", np.bool_),  # the end of a step budget has cut an episode here
        ("is_stuck", np.bool_),  # a controller gave up in an endless episode before it
    ],
    align=True,
)


class Pauses(NamedTuple):
    """Where some plugin's Python must run before the learners go on."""

    at_steps: bool = False
    at_episode_ends: bool = False
    at_checkpoints: bool = False
    """If not, nobody needs any pause, and a block has no stretches."""
    at_run_ends: bool = False
    """Each run has new recorders, so no block goes on into the next."""
    shows_tables: bool = False
    """A recorder hears steps, and may then look at the tables."""
    checkpoints_to_a_block: int = sys.maxsize


class Block(NamedTuple):
    """Consecutive checked steps. Its arrays have a row for each checkpoint among them."""

    batch: Transitions
    run: int
    """How many runs of the span come before its first step."""
    step: int
    """How many steps of that run do."""
    stops: Ints
    """How many of the steps come before the checkpoint."""
    marks: Array
    visits: Ints
    """Shaped [checkpoint, entry]."""

    @classmethod
    def of(cls, batch: Transitions, run: int, step: int, *arrays: Array) -> Self:
        """Plugins see the arrays, so they are made read-only."""
        for array in arrays:
            array.setflags(write=False)
        return cls(batch, run, step, *arrays)

    @property
    def ends_at_a_checkpoint(self) -> bool:
        return len(self.stops) > 0 and self.stops.item(-1) == len(self.batch)

    @property
    def another_run_follows(self) -> bool:
        return self.ends_at_a_checkpoint and bool(self.marks["restarts"][-1])

    def stretches(self, pauses: Pauses) -> Iterator[tuple[Transitions, int | None]]:
        """The steps from each pause to the next, with the number of any checkpoint there."""
        if not pauses.at_checkpoints:
            return
        batch, numbers = self.batch, {stop: k for k, stop in enumerate(self.stops.tolist())}
        if pauses.at_steps and len(batch):
            rows = batch.rows
            for end, step in enumerate(batch, 1):
                yield OneStep(step, rows[end - 1 : end]), numbers.get(end)
            return
        ends = {*numbers, len(batch), *(batch.ends.tolist() if pauses.at_episode_ends else ())}
        for begin, end in itertools.pairwise([0, *sorted(ends)]):
            yield batch[begin:end], numbers.get(end)
