"""The recorders of one span of runs: what they are told, and what they return."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Array
from rlsim.core.columns import refuse_taken
from rlsim.core.transitions import Transitions
from rlsim.engine.learners import Learners, most_sights
from rlsim.engine.measurements import Measurements
from rlsim.engine.panel import Measured, Panel, Watched
from rlsim.engine.returned import checked_tables
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.tables import EVERY_ROW, Tables
from rlsim.events import Run
from rlsim.plugin import Recorder
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.streams.asking import Posed
from rlsim.streams.blocks import Block, Pauses


def are_sealed(specs: Sequence[Spec[Recorder]]) -> bool:
    """Whether they are known, or declared, to change nothing but themselves."""
    classes = (spec.plugin for spec in specs)
    return all(registry.is_built_in(c.__module__) or vars(c).get("spans_runs") for c in classes)


def span_questions(
    specs: Sequence[Spec[Recorder]], pauses: Pauses, questions: Sequence[Posed]
) -> bool:
    """Whether one instance of each can record all these questions."""
    is_declared = all(vars(spec.plugin).get("spans_questions") for spec in specs)
    are_alike = len({each.problem.true_values is None for each in questions}) == 1
    return len(questions) > 1 and is_declared and are_alike and not pauses.at_run_ends


class Recorders:
    """A panel of them for each question, or one for all.

    `run` is the first run, with the real problem and the learners' labels. `tick` hears how many
    runs are done.
    """

    def __init__(
        self,
        specs: Sequence[Spec[Recorder]],
        pauses: Pauses,
        run: Run,
        questions: Sequence[Posed],
        learners: Learners,
        measurements: Measurements,
        tick: Callable[[float], None],
    ) -> None:
        self._run, self._learners, self._measurements = run, learners, measurements
        self._tick, self.pauses = tick, pauses
        self.are_sealed, self.span_runs = are_sealed(specs), not pauses.at_run_ends
        self._counter, count = StepCounter(run.index), len(run.learners)
        if span_questions(specs, pauses, questions):
            everyone = attrs.evolve(run, learners=run.learners * len(questions))
            watched = [Watched(everyone, {}, measurements.entries.true_values, EVERY_ROW)]
        else:
            watched = [
                Watched(
                    attrs.evolve(run, problem=each.problem),
                    each.changes,
                    each.problem.entries.true_values,
                    slice(number * count, (number + 1) * count) if questions[1:] else EVERY_ROW,
                )
                for number, each in enumerate(questions)
            ]
        self._panels = [Panel(specs, pauses, each, learners, self._counter) for each in watched]

    def start(self) -> None:
        for panel in self._panels:
            panel.start()
        self._measurements.start()
        for panel in self._panels:
            panel.get_ready(self._measurements.scored)
        # They differ only if a hook compiles for some questions, and then the others need more.
        self.pauses = max(panel.pauses for panel in self._panels)

    def expect(self, runs: Sequence[int]) -> None:
        self._counter.runs = runs
        self._measurements.expect(runs, self._run.budget.n_checkpoints)

    @property
    def sights(self) -> int:
        """Where the compiled ones will read the tables, in the next block."""
        return max(panel.sights for panel in self._panels)

    def with_sights(self, blocks: Iterable[Block]) -> Iterator[Block]:
        most = most_sights(self._learners.count, self._run.n_values)
        rest: Block | None
        for rest in blocks:
            while rest:
                block, rest = rest.with_sights(self.sights, most)
                yield block

    def hear(self, steps: Transitions, block: Block, tables: Tables) -> None:
        for panel in self._panels:
            panel.hear(steps, block, tables)
        self._counter.passed += len(steps)

    def checkpoint(self, block: Block, tables: Tables, number: int) -> None:
        if self._learners.in_step:  # a block may then take long
            (episode, step, *_), budget = block.marks.item(number), self._run.budget
            spent = step if budget.unit == "step" else episode
            self._tick(block.run + min(spent / budget.total, 1))
        if tables.report:
            self._measurements.take_report(number, tables.report)
            tables.report = {}
        self._take(number, [panel.checkpoint(block, tables, number) for panel in self._panels])

    def record(self, block: Block, tables: Tables) -> None:
        self._counter.set(block.run, block.step, block.stops, block.marks["restarts"])
        self._measurements.take_report(0, tables.report)
        self._take(0, [panel.play_compiled(block, tables) for panel in self._panels])
        self._counter.passed = len(block.batch)
        values = tables.at_each()
        self._take(0, [panel.record(block, tables, values) for panel in self._panels])
        self._measurements.take_block(block, values)

    def replace(self, block: Block) -> None:
        """With new ones for the next run, now that this block has ended theirs."""
        self.finish()
        self._counter.set(block.run + 1, 0)
        for panel in self._panels:
            panel.build(block.run + 1)
            panel.start()

    def finish(self) -> None:
        for number, panel in enumerate(self._panels):
            for owner, returned in panel.end_run():
                label = panel.label(owner)
                for name, table in checked_tables(returned, label).items():
                    self._measurements.take_table(
                        panel.run.index, number, name, table, owner, label
                    )

    def _take(self, checkpoint: int, by_panel: Sequence[Iterable[Measured]]) -> None:
        measured = by_panel[0] if len(by_panel) == 1 else self._side_by_side(by_panel)
        for owner, name, column in measured:
            label = self._panels[0].label(owner)
            self._measurements.take_column(checkpoint, name, column, owner, label)

    def _side_by_side(self, by_panel: Sequence[Iterable[Measured]]) -> Iterator[Measured]:
        """Each column over all the learners. It is blank for a question that lacks it."""
        given: dict[tuple[int | None, str], dict[int, Array]] = {}
        for number, own in enumerate(by_panel):
            for owner, name, column in own:
                if given.setdefault((owner, name), {}).setdefault(number, column) is not column:
                    refuse_taken(name, [name], f"{self._panels[number].label(owner)} returns")
        count = len(self._run.learners)
        for key, columns in given.items():
            types = {x.dtype if x.dtype.kind in "biuf" else object for x in columns.values()}
            shape = len(next(iter(columns.values()))), len(by_panel), count
            if len(columns) < len(by_panel):
                whole = np.full(shape, np.nan, np.result_type(float, *types))
            else:
                whole = np.empty(shape, np.result_type(*types))
            for number, column in columns.items():
                whole[:, number] = column if column.ndim > 1 else column[:, None]
            yield Measured(*key, whole.reshape(shape[0], len(by_panel) * count))
