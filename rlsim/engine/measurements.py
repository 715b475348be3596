"""Collects the columns and tables of a span of runs."""

import functools
import numbers
from collections.abc import Collection, Sequence

import numpy as np

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, n_rows, read_only, stacked, taken
from rlsim.core.columns import (
    OF_CHECKPOINT,
    OF_RUN,
    QUESTION,
    STUCK,
    TOTALS,
    refuse_alike_as_files,
    refuse_taken,
)
from rlsim.core.entries import Entries
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.engine import frames, origins, unmet_states
from rlsim.engine.divergence import Divergence
from rlsim.engine.learners import Learners
from rlsim.engine.metric_column import MetricColumn
from rlsim.engine.origins import Origin
from rlsim.engine.return_sizes import ReturnSizes
from rlsim.engine.returned import tagged
from rlsim.engine.tables import OwnColumns
from rlsim.engine.totals import Totals
from rlsim.streams.asking import Posed, rewritten
from rlsim.streams.blocks import Block


class Measurements:
    """`problem` is the real one, and `taken` has the names that no plugin's column may take."""

    def __init__(
        self,
        problem: Problem,
        questions: Sequence[Posed],
        learners: Learners,
        taken: Collection[str],
    ) -> None:
        self._questions, self._learners, self._taken = questions, learners, taken
        self._n_learners = learners.count // len(questions)
        self.entries = Entries.by_learner([x.problem.entries for x in questions], self._n_learners)
        is_asked = bool(questions[0].problem.question)
        self._sizes = ReturnSizes(questions) if is_asked else None
        self._count = 0
        """The checkpoints of earlier blocks."""
        self._owners: dict[str, int | None] = {}
        """For each of the recorders' metrics, the position of the recorder."""
        self._by_entry: Columns = {}
        self._tables: dict[str, dict[int, dict[int, Columns]]] = {}
        """The recorders', by name, by run and by question."""
        self._origins: dict[Origin, str] = {}
        """Of those tables, each with its recorder's label."""
        needs_totals = learners.shares_stream and not problem.data
        self._totals = Totals(is_asked, problem.is_continuous) if needs_totals else None
        self._weighted = {
            each.changes.get("rho"): np.zeros(len(problem.states), bool)
            for each in questions
            if each.problem.off_policy and each.problem.true_values is None
            if not problem.is_continuous
        }
        """Off-policy with no truth: the states that have been left with a rho above 0."""

    def start(self) -> None:
        """Call it just after `on_run_start`."""
        self.scored = read_only(self._learners.scored())

    def expect(self, runs: Sequence[int], n_checkpoints: int) -> None:
        self.runs, scored = runs, self.scored
        self._expected = len(runs) * n_checkpoints
        self._metrics = {name: MetricColumn(self._expected) for name in OF_CHECKPOINT}
        self._final_values = np.empty((len(runs), *scored.shape))
        n_counted = 0 if self.entries.states.box else scored.shape[1]
        self._final_visits = np.empty((len(runs), n_counted), np.int64)
        gammas = self._by_learner(np.array([each.problem.gamma for each in self._questions]))
        self._divergence = Divergence(self.entries, gammas, self._learners.values())

    def take_report(self, checkpoint: int, report: OwnColumns) -> None:
        """The learners' own columns, from this checkpoint of the block on."""
        for (name, by_entry), column in report.items():
            if by_entry:
                refuse_taken(name, self._taken, "a learner returns")
                self._by_entry[name] = self.entries.read(column)
            else:
                self._enter(checkpoint, name, column, "a learner")

    def take_column(
        self, checkpoint: int, name: str, column: Array, owner: int | None, label: str
    ) -> None:
        """A recorder's metric, from this checkpoint of the block on."""
        if len(column):
            self._enter(checkpoint, name, column, label)
            self._owners[name] = owner

    def take_block(self, block: Block, values: Floats) -> None:
        """After all its columns. `values` is shaped [checkpoint, learner, entry]."""
        if self._totals:
            self._totals.add(block)
        for change, weighted in self._weighted.items():
            steps = rewritten(block.batch, {"rho": change} if change else {})
            weighted[steps.state[steps.rho > 0]] = True
        diverged = self._diverged(block, values)
        if not len(values):
            return
        marks, metrics, first = block.marks, self._metrics, self._count
        metrics["episode"].put(first, marks["episode"])
        metrics["step"].put(first, marks["step"])
        metrics["diverged"].put(first, diverged)
        if marks["is_stuck"][-1]:
            metrics.setdefault(STUCK, MetricColumn(self._expected)).put(first, np.ones(1))
        self._count += len(values)
        self._latest = values[-1], block.visits[-1]
        if len(self.runs) > 1 and len(ends := marks["restarts"].nonzero()[0]):
            ended = slice(block.run, block.run + len(ends))
            self._final_values[ended], self._final_visits[ended] = values[ends], block.visits[ends]

    def take_table(
        self, run: int, question: int, name: str, table: Columns, owner: int | None, label: str
    ) -> None:
        """A recorder's, from the end of a run."""
        if not (self._learners.shares_stream or "learner" in table):
            table = tagged(table, "learner", 0)
        by_question = self._tables.setdefault(name, {}).setdefault(run, {})
        if by_question.setdefault(question, table) is not table:
            raise _named_twice(label, name)
        self._origins[origins.of_recorder(name, owner, origins.schema_of(table))] = label

    def laid_out(self, some: slice) -> tuple[dict[str, Columns], list[Origin]]:
        """Some runs' tables, each with a first column `run`, and which plugins gave the columns."""
        runs = np.array(self.runs[some])
        columns = {name: kept.up_to(self._count) for name, kept in self._metrics.items()}
        metrics = frames.metrics_table(runs, self._learners.count, self._share(columns, some))
        self._final_values[-1], self._final_visits[-1] = self._latest
        if not runs[0]:
            unmet_states.mention(self._questions, self._final_visits[0])
        values = frames.values_table(
            runs,
            self.entries,
            self._final_values[some],
            self._final_visits[some],
            self.scored,
            self._informed,
            self._by_entry,
        )
        tables = {"metrics": metrics, "values": values}
        if self._totals:
            tables[TOTALS] = frames.of_runs(runs, self._share(self._totals.table(), some))
        of_metrics = [
            origins.of_recorder("metrics", owner, ((name, metrics[name].dtype.str),))
            for name, owner in self._owners.items()
        ]
        given = [*self._learners_origins, *self._origins, *of_metrics]
        return tables | self._plugins_tables(runs, some), given

    @functools.cached_property
    def _learners_origins(self) -> list[Origin]:
        return self._learners.origins()

    def _informed(self) -> Mask:
        """Where the data has told each learner something, if it was ever there."""
        informed = self._learners.informed() if self._weighted else np.ones_like(self.scored)
        by_question = informed.reshape(len(self._questions), self._n_learners, -1).copy()
        for own, each in zip(by_question, self._questions, strict=True):
            is_judged = each.problem.off_policy and each.problem.true_values is None
            own[:] = own & self._weighted[each.changes.get("rho")] if is_judged else True
        return by_question.reshape(informed.shape)

    def _diverged(self, block: Block, values: Floats) -> Mask:
        if self._sizes and self._divergence.is_calm(values):
            self._sizes.put_off(block)
        elif len(values):
            sizes = (
                self._sizes.at_checkpoints(block) if self._sizes else block.marks["scale"][:, None]
            )
            counts = block.marks["step"], self._by_learner(sizes), block.visits
            return self._divergence.judge(values, *counts)
        return np.zeros(values.shape[:2], bool)

    def _by_learner(self, by_question: Floats) -> Floats:
        """Along the last axis. With one question that keeps the length 1, to be broadcast."""
        return by_question.repeat(self._n_learners, -1) if self._questions[1:] else by_question

    def _share(self, table: Columns, some: slice) -> Columns:
        """Some runs' rows, of a table in which each run has as many."""
        first, end, _ = some.indices(len(self.runs))
        each = n_rows(table) // len(self.runs)
        return taken(table, slice(first * each, end * each))

    def _plugins_tables(self, runs: Ints, some: slice) -> dict[str, Columns]:
        own = self._learners.tables
        for origin, label in self._origins.items():
            if origin.table in own:
                raise _named_twice(label, origin.table)
        refuse_alike_as_files([*own, *self._tables])
        schemas = [*own.items(), *((origin.table, origin.names) for origin in self._origins)]
        for name, columns in schemas:
            reserved = self._taken if "learner" in columns else OF_RUN
            for column in columns:
                if column != "learner":
                    refuse_taken(column, reserved, f"the table {name!r} has")
        tables = {
            name: frames.of_runs(runs, self._share(table, some)) for name, table in own.items()
        }
        for name, by_run in self._tables.items():
            given = [
                frames.of_runs(np.array([run]), self._with_question(table, question))
                for run in self.runs[some]
                for question, table in by_run.get(run, {}).items()
            ]
            if given:
                tables[name] = stacked(given)
        return tables

    def _with_question(self, table: Columns, number: int) -> Columns:
        return table | {QUESTION: np.full(n_rows(table), number)} if self._questions[1:] else table

    def _enter(self, checkpoint: int, name: str, column: Array, label: str) -> None:
        first, kept = self._count + checkpoint, self._metrics.get(name)
        if kept is None or name in OF_CHECKPOINT:
            refuse_taken(name, {*self._taken, *OF_CHECKPOINT}, f"{label} returns")
            kept = self._metrics[name] = MetricColumn(self._expected)
        elif name == STUCK or first < kept.end:
            refuse_taken(name, [name], f"{label} returns")
        kept.put(first, column if column.dtype.kind in "biuf" else _numbers_or_objects(column))


def _named_twice(label: str, table: str) -> InputError:
    return InputError(f"{label} cannot name its table {table!r}: another plugin does")


def _numbers_or_objects(column: Array) -> Array:
    """Among numbers, None is a blank."""
    are_numbers = all(each is None or isinstance(each, numbers.Real) for each in column.flat)
    return column.astype(float if are_numbers else object)
