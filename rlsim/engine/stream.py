"""The experience of learners that evaluate a fixed policy: each run's stream, in blocks."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from rlsim.compiler.generators import first_states
from rlsim.core.transitions import Transitions
from rlsim.engine.walk import Walk
from rlsim.events import Run
from rlsim.streams.asking import Lookups, Posed
from rlsim.streams.blocks import Block, Pauses
from rlsim.streams.checker import checked_blocks
from rlsim.streams.following import NEVER
from rlsim.streams.labelled import discover
from rlsim.streams.tally import Tally


class Stream:
    """`tick` hears how many runs are done."""

    def __init__(self, run: Run, questions: Sequence[Posed], tick: Callable[[float], None]) -> None:
        self._run, self._tick, self._walks = run, tick, contextlib.ExitStack()
        self.problem = run.problem
        """With the states of the first run, where a source finds them as it goes."""
        self._stream = () if run.problem.sampler else self._drawn(run.index)
        self.questions = questions
        """With those states too."""
        if not run.n_states:
            self.problem, self._stream = discover(run.problem, self._stream, run.budget)
            found = self.problem.of_states
            self.questions = [attrs.evolve(x, problem=x.problem.over(found)) for x in questions]

    def close(self) -> None:
        self._walks.close()

    def blocks(self, runs: Sequence[int], pauses: Pauses) -> Iterator[Block]:
        tally = Tally(self.problem, self._run.budget, len(runs))
        drawn = self._sampled if self.problem.sampler else self._checked
        self._tick(0.0)
        blocks = drawn(runs, pauses, tally)
        for block in self._asked(blocks, runs) if self.questions else blocks:
            yield block
            self._tick(tally.progress)

    def _asked(self, blocks: Iterable[Block], runs: Sequence[int]) -> Iterator[Block]:
        """A block of a log lies within one run."""
        lookups, log = Lookups(self.questions, self.problem), self.problem.logged
        order = None
        for block in blocks:
            if log and not block.step:
                order = log.order(self._rng(runs[block.run]))
            places = None if order is None else order[block.step : block.step + len(block.batch)]
            yield block._replace(batch=lookups.asked(block.batch, places))

    def _checked(self, runs: Sequence[int], pauses: Pauses, tally: Tally) -> Iterator[Block]:
        for index in runs:
            if index != self._run.index:
                del self._stream  # first, so that it lets go of anything that it holds
                self._stream = self._drawn(index)
            yield from checked_blocks(
                self._stream, self.problem, tally, pauses.checkpoints_to_a_block
            )

    def _sampled(self, runs: Sequence[int], pauses: Pauses, tally: Tally) -> Iterator[Block]:
        """A model's own steps need no check, and a block of them may hold many runs."""
        sampler, run = self.problem.sampler, self._run
        assert sampler is not None
        states = first_states(run.seed_sequence(0), runs)
        for together in states[:, None] if pauses.at_run_ends else [states]:
            for rows in sampler.runs(together, run.budget, run.gamma):
                yield from tally.blocks(rows, pauses.checkpoints_to_a_block)

    def _drawn(self, index: int) -> Iterable[Transitions]:
        run, rng = self._run, self._rng(index)
        if run.history is None:
            return run.problem.stream(rng)
        total = run.budget.total if run.budget.unit == "step" else NEVER
        walk = Walk(run.problem, run.history, rng)
        self._walks.callback(walk.close)
        return walk.batches(total)

    def _rng(self, index: int) -> np.random.Generator:
        return np.random.default_rng(attrs.evolve(self._run, index=index).seed_sequence(0))
