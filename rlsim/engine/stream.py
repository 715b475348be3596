"""The experience of learners that evaluate a fixed policy: each run's stream, in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from rlsim.core.transitions import Transitions
from rlsim.events import Run
from rlsim.streams.blocks import Block, Pauses
from rlsim.streams.checker import StreamChecker
from rlsim.streams.labelled import discover


class Stream:
    """`tick` hears how many runs are done."""

    def __init__(self, run: Run, tick: Callable[[float], None]) -> None:
        self._run, self._tick = run, tick
        self.problem, self._first = run.problem, self._drawn(run.index)
        """With the states of the first run, where a source finds them as it goes."""
        if not run.n_states:
            self.problem, self._first = discover(run.problem, self._first, run.budget)

    def blocks(self, runs: Sequence[int], pauses: Pauses) -> Iterator[Block]:
        checker = StreamChecker(self.problem, self._run.budget, len(runs))
        for index in runs:
            stream = self._first if index == self._run.index else self._drawn(index)
            for block in checker.blocks(stream, pauses.checkpoints_to_a_block):
                yield block
                self._tick(checker.tally.progress)

    def _drawn(self, index: int) -> Iterable[Transitions]:
        seeds = attrs.evolve(self._run, index=index).seed_sequence(0)
        return self._run.problem.stream(np.random.default_rng(seeds))
