"""Gives each lane of a kernel the steps of its own question."""

from collections.abc import Sequence

from rlsim.compiler.translation.lanes import width_for
from rlsim.core.arrays import Array
from rlsim.core.transitions import Transitions
from rlsim.streams.asking import Changes, InLanes, rewritten


class QuestionsInLanes:
    """`by_lane` has each setting's changes. They are of the same fields, by the same lookups."""

    def __init__(self, by_lane: Sequence[Changes]) -> None:
        first, spare = by_lane[0], width_for(len(by_lane)) - len(by_lane)
        self.fields = tuple(f for f in first if any(each[f] is not first[f] for each in by_lane))
        """Those that differ between the lanes. The others are written into the steps."""
        self._shared = {field: first[field] for field in first if field not in self.fields}
        padded = [*by_lane, *[by_lane[-1]] * spare]
        self._lanes = [InLanes(each[field] for each in padded) for field in self.fields]

    def rows(self, steps: Transitions) -> Array:
        return rewritten(steps, self._shared).rows

    def tables(self, steps: Transitions) -> list[Array]:
        """For each of `fields`, its keys and then its table."""
        return [array for lanes in self._lanes for array in lanes.find(steps)]
