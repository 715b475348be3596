"""How large each question's returns have been, which is one scale by which to judge divergence.

`streams/tally.py` keeps the same for the source's own rewards. Following them costs about as much
as learning, so it is put off for as long as nobody asks. Most runs end before anybody does.
"""

import collections
from collections.abc import Sequence

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints, Mask, aligned_zeros
from rlsim.streams.asking import InLanes, Posed
from rlsim.streams.blocks import Block

MOST_PUT_OFF = 2**22
"""Steps, of nine bytes each."""
_NO_STOPS = np.empty(0, np.int64), np.empty(0, bool)


class ReturnSizes:
    """It must be given every block in order, by one method or the other."""

    def __init__(self, questions: Sequence[Posed]) -> None:
        alike = collections.defaultdict(list)
        for number, question in enumerate(questions):
            change = question.changes.get("reward")
            alike[change and change.lookup].append(number)
        self._count = len(questions)
        self._groups = [(own, _Group([questions[each] for each in own])) for own in alike.values()]

    def put_off(self, block: Block) -> None:
        for _, group in self._groups:
            group.put_off(block)

    def at_checkpoints(self, block: Block) -> Floats:
        """Shaped [checkpoint, question]."""
        sizes = np.empty((len(block.stops), self._count))
        for numbers, group in self._groups:
            sizes[:, numbers] = group.at_checkpoints(block)
        return sizes


class _Group:
    """Questions whose rewards have one lookup, or are all the source's own."""

    def __init__(self, questions: Sequence[Posed]) -> None:
        changes = [each.changes["reward"] for each in questions if "reward" in each.changes]
        self._rewards = InLanes(changes) if changes else None
        self._gammas, self._gains, self._sizes = (aligned_zeros((len(questions),)) for _ in "abc")
        self._gammas[:] = [each.problem.gamma for each in questions]
        self._waiting = 0
        self._table: Floats | None = None
        self._paid = np.empty(MOST_PUT_OFF, np.int64 if changes else float)
        """For each waiting step, its key in the table or, with none, its reward."""
        self._ends = np.empty(MOST_PUT_OFF, bool)

    def put_off(self, block: Block) -> None:
        paid, ends, table = self._steps_of(block)
        if len(restarts := block.stops[block.marks["restarts"]]):
            paid, ends = paid[restarts[-1] :], ends[restarts[-1] :]
            self._waiting, self._gains[:], self._sizes[:] = 0, 0.0, 0.0
        if not len(paid):
            return
        if table is not self._table:
            self._catch_up()
        room = slice(self._waiting, self._waiting + len(paid))
        if room.stop > MOST_PUT_OFF:
            self._catch_up()
            self._take(paid, ends, table, *_NO_STOPS)
        else:
            self._paid[room], self._ends[room] = paid, ends
            self._waiting, self._table = room.stop, table

    def at_checkpoints(self, block: Block) -> Floats:
        self._catch_up()
        return self._take(*self._steps_of(block), block.stops, block.marks["restarts"])

    def _steps_of(self, block: Block) -> tuple[Array, Mask, Floats | None]:
        steps = block.batch
        paid, table = self._rewards.find(steps) if self._rewards else (steps.reward, None)
        return paid, steps.terminated | steps.truncated, table

    def _catch_up(self) -> None:
        if own := self._waiting:
            self._take(self._paid[:own], self._ends[:own], self._table, *_NO_STOPS)
        self._waiting = 0

    def _take(
        self, paid: Array, ends: Mask, table: Floats | None, stops: Ints, restarts: Mask
    ) -> Floats:
        own = self._gammas, self._gains, self._sizes
        return _follow(paid.copy(), ends, table, stops, restarts.copy(), *own)


@kernel
def _follow(
    paid: Array,
    ends: Mask,
    table: Floats | None,
    stops: Ints,
    restarts: Mask,
    gammas: Floats,
    gains: Floats,
    sizes: Floats,
) -> Floats:
    """`gains` has the open episode's fading sums of rewards, and `sizes` the largest so far."""
    at_stops, begin = np.empty((len(stops), len(gammas))), 0
    for k in range(len(stops) + 1):
        end = stops[k] if k < len(stops) else len(paid)
        for i in range(begin, end):
            own, kept = paid[i], 0.0 if ends[i] else 1.0
            for j in range(len(gammas)):
                gain = gammas[j] * gains[j] + (own if table is None else table[own, j])
                gains[j], sizes[j] = kept * gain, abs(gain) if abs(gain) > sizes[j] else sizes[j]
        if k < len(stops):
            at_stops[k], begin = sizes, end
            if restarts[k]:
                sizes[:] = 0.0
    return at_stops
