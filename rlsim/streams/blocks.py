"""The unit in which experience is handed out, and the pauses within it."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from rlsim.core.arrays import Array, Ints, Mask
from rlsim.core.transitions import Transitions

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

NO_SIGHTS, AT_ENDS, AT_STEPS = range(3)
"""Where a compiled recorder reads the tables, beside at checkpoints."""
_NOWHERE = np.empty(0, np.int64)


class Stops(NamedTuple):
    """The places among some steps at which the tables are written down."""

    steps: Ints
    """How many of the steps come before each."""
    restarts: Mask
    """Whether a run ends there, and another follows."""
    are_checkpoints: Mask

    @classmethod
    def at(cls, steps: Sequence[int] | Ints, are_checkpoints: bool) -> Self:
        count = len(steps)
        return cls(
            np.array(steps, np.int64), np.zeros(count, bool), np.full(count, are_checkpoints)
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
    takes_whole_blocks: bool = False
    """A compiled recorder does, so a block has one stretch at most."""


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
    sights: Ints = _NOWHERE
    """How many of the steps come before each place where a compiled recorder reads the tables."""

    @classmethod
    def of(cls, batch: Transitions, run: int, step: int, *arrays: Array) -> Self:
        """Plugins see the arrays, so they are made read-only."""
        for array in arrays:
            array.setflags(write=False)
        stops, marks, visits = arrays
        return cls(batch, run, step, stops, marks, visits)

    @property
    def ends_at_a_checkpoint(self) -> bool:
        return len(self.stops) > 0 and self.stops.item(-1) == len(self.batch)

    @property
    def another_run_follows(self) -> bool:
        return self.ends_at_a_checkpoint and bool(self.marks["restarts"][-1])

    def all_stops(self) -> Stops:
        """The checkpoints and the sights. At one place, the sight comes first."""
        if not len(self.sights):
            return Stops(self.stops, self.marks["restarts"].copy(), np.ones(len(self.stops), bool))
        places = self.sights.searchsorted(self.stops, "right")
        stops = Stops.at(np.insert(self.sights, places, self.stops), False)
        stops.are_checkpoints[places + np.arange(len(places))] = True
        return stops

    def with_sights(self, where: int, most: int) -> tuple["Block", "Block | None"]:
        """The block as far as its first so many sights, and any rest. It lies within one run."""
        if where == NO_SIGHTS:
            return self, None
        length = len(self.batch)
        sights = self.batch.ends if where == AT_ENDS else np.arange(1, min(length, most + 1) + 1)
        if len(sights) <= most:
            return self._replace(sights=sights), None
        end = sights.item(most - 1)
        k, (batch, run, step, stops, marks, visits, _) = self.stops.searchsorted(end, "right"), self
        first = Block(batch[:end], run, step, stops[:k], marks[:k], visits[:k], sights[:most])
        return first, Block.of(batch[end:], run, step + end, stops[k:] - end, marks[k:], visits[k:])

    def stretches(self, pauses: Pauses) -> Iterator[tuple[Transitions, int | None]]:
        """The steps from each pause to the next, with the number of any checkpoint there."""
        if not pauses.at_checkpoints:
            return
        batch, numbers = self.batch, {stop: k for k, stop in enumerate(self.stops.tolist())}
        if pauses.at_steps and len(batch):
            for end, step in enumerate(batch.one_by_one(), 1):
                yield step, numbers.get(end)
            return
        ends = {*numbers, len(batch), *(batch.ends.tolist() if pauses.at_episode_ends else ())}
        for begin, end in itertools.pairwise([0, *sorted(ends)]):
            yield batch[begin:end], numbers.get(end)
