"""How large each question's returns have been, which is one scale by which to judge divergence.

`streams/tally.py` keeps the same for the source's own rewards.
"""

import collections
from collections.abc import Sequence

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints, Mask, aligned_zeros
from rlsim.streams.asking import InLanes, Posed
from rlsim.streams.blocks import Block


class ReturnSizes:
    def __init__(self, questions: Sequence[Posed]) -> None:
        alike = collections.defaultdict(list)
        for number, question in enumerate(questions):
            change = question.changes.get("reward")
            alike[change and change.lookup].append(number)
        self._count = len(questions)
        self._groups = [(own, _Group([questions[each] for each in own])) for own in alike.values()]

    def at_checkpoints(self, block: Block) -> Floats:
        """Shaped [checkpoint, question]. It must be given every block, in order."""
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

    def at_checkpoints(self, block: Block) -> Floats:
        keys, table = self._rewards.find(block.batch) if self._rewards else (None, None)
        own, restarts = (self._gammas, self._gains, self._sizes), block.marks["restarts"].copy()
        return _follow(block.batch.rows, keys, table, block.stops, restarts, *own)


@kernel
def _follow(
    rows: Array,
    keys: Ints | None,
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
        end = stops[k] if k < len(stops) else len(rows)
        for i in range(begin, end):
            t = rows[i]
            reward, kept = t.reward, 0.0 if t.terminated | t.truncated else 1.0
            key = 0 if keys is None else keys[i]
            for j in range(len(gammas)):
                gain = gammas[j] * gains[j] + (reward if table is None else table[key, j])
                gains[j], sizes[j] = kept * gain, abs(gain) if abs(gain) > sizes[j] else sizes[j]
        if k < len(stops):
            at_stops[k], begin = sizes, end
            if restarts[k]:
                sizes[:] = 0.0
    return at_stops
