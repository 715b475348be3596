"""Plays a test stream to a learner, through the loop, and keeps what it learns."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.core import columns
from rlsim.core.arrays import Array, Columns, Floats, Mask
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import playing
from rlsim.engine.selection import form_teams
from rlsim.events import Checkpoint, Checkpoints, Run
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Learner, Recorder
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import recorder
from rlsim.testing.discounts import questions_of
from rlsim.testing.verdicts import ambient_seed

PATIENCE = 10
"""One that does not respond may only be slow, so it gets a stream this many times as long."""


@attrs.frozen
class Lesson:
    """What a learner made of a run."""

    history: Floats
    """Shaped [checkpoint, learner, entry]."""
    scored: Mask
    steps: Transitions
    """The stream, as the learner left it."""
    returned: dict[str, Array]
    """Each column that its hooks returned, under a description."""
    why_python: str
    """Why a parent that was to be compiled ran as Python, if it did."""

    @property
    def final(self) -> Floats:
        table: Floats = self.history[-1, 0]
        return table

    @property
    def settled(self) -> Floats:
        """The mean table over the second half of the run."""
        table: Floats = self.history[len(self.history) // 2 :, 0].mean(axis=0)
        return table


@attrs.define(slots=False, kw_only=True)
class _Relay(Recorder):
    """Hands on what it hears, which a table would lose if the learner refused to end the run."""

    batch: Callable[[Transitions], None]
    checkpoint: Callable[[Checkpoint], None]

    @hookimpl
    def on_transitions(self, batch: Transitions) -> None:
        self.batch(batch)

    @hookimpl
    def on_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.checkpoint(checkpoint)


class _BlockRelay(_Relay):
    @hookimpl
    def on_checkpoints(self, checkpoints: Checkpoints) -> None:
        self.batch(checkpoints.batch)
        for checkpoint in checkpoints:
            self.checkpoint(checkpoint)


def teach(
    specs: Spec[Learner] | Sequence[Spec[Learner]],
    run: Run,
    *,
    initial: Any = None,
    index: int = 0,
    every: int | None = None,
    compiled: bool = False,
    in_blocks: bool = False,
    ambient: int = 0,
    runs: int = 1,
) -> Lesson:
    """Play a run, or its stream several times over.

    `initial` goes straight into the table, so the learner's `rng` is unchanged.
    """
    specs = [specs] if isinstance(specs, Spec) else specs
    problem, draw = run.problem, run.problem.stream
    if not problem.is_continuous:
        problem = attrs.evolve(problem, stream=lambda _: draw(np.random.default_rng(index)))
    run = attrs.evolve(
        run,
        problem=problem,
        budget=attrs.evolve(run.budget, every=every or run.budget.every),
        compiled=compiled,
    )
    batches: list[Transitions] = []
    checkpoints: list[Checkpoint] = []
    kind = _BlockRelay if in_blocks else _Relay
    relay = recorder(kind, batch=batches.append, checkpoint=checkpoints.append)
    labels = tuple(spec.label for spec in specs)
    asked = questions_of(run.problem)
    teams = form_teams(specs, run, questions=asked)
    plan = playing.Plan(run, teams, relay, labels, columns.IN_ANY_FRAME, lambda _: initial, asked)
    with ambient_seed(ambient), np.errstate(all="ignore"):
        try:
            *_, (_, tables, _) = playing.play(plan, range(index, index + runs))
        except InputError:
            if len(checkpoints) < run.budget.n_checkpoints:
                raise
            tables = {}  # so short a stream may have taught it nothing
    history = np.array([checkpoint.values for checkpoint in checkpoints])
    steps, why_python = Transitions.join(batches), teams[0].findings.why_python
    return Lesson(history, checkpoints[0].scored[0], steps, _returned(tables), why_python)


def _returned(tables: dict[str, Columns]) -> dict[str, Array]:
    returned = {}
    tables.pop(columns.TOTALS, None)
    for title, table in tables.items():
        del table["run"]
        for name, cells in table.items():
            if title not in columns.RUN_TABLES:
                returned[f"the column {name!r} of on_run_end's table {title!r}"] = cells
            elif name not in (*columns.NOT_METRICS, *columns.OF_STATE, "_scored", "action"):
                returned[f"on_checkpoint's column {name!r}"] = cells
    return returned
