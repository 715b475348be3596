"""The rig that feeds a test stream to a learner."""

import contextlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.errors import InputError
from rlsim.engine.team import Lineup, Team
from rlsim.events import Run
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.cursor import Cursor
from rlsim.testing.verdicts import ambient_seed

PATIENCE = 10
"""A learner that seems deaf may only be slow, so it gets a stream this many times as long."""


@attrs.frozen
class Lesson:
    """What a learner made of a run."""

    history: Floats
    """Shaped [checkpoint, learner, state]."""
    scored: Mask
    left_events_alone: bool
    returned: dict[str, list[Array]]
    """Each column that its hooks returned, under a description, with an array for each time."""

    @property
    def final(self) -> Floats:
        table: Floats = self.history[-1, 0]
        return table

    @property
    def settled(self) -> Floats:
        """The mean table over the second half of the run."""
        table: Floats = self.history[len(self.history) // 2 :, 0].mean(axis=0)
        return table


def teach(
    specs: Spec[Learner] | Sequence[Spec[Learner]],
    run: Run,
    *,
    initial: Any = None,
    index: int = 0,
    every: int | None = None,
    compiled: bool = False,
    ambient: int = 0,
) -> Lesson:
    """Play one run. `initial` goes straight into the table, so the learner's `rng` is unchanged."""
    budget = attrs.evolve(run.budget, every=every or run.budget.every)
    run = attrs.evolve(run, index=index, compiled=compiled, budget=budget)
    lineup = Lineup.of([specs] if isinstance(specs, Spec) else specs, run)
    history, untouched = [], True
    returned: dict[str, list[Array]] = {}
    stream = run.problem.stream(np.random.default_rng(index))
    with ambient_seed(ambient), np.errstate(all="ignore"):
        team = Team(lineup, run, initial)
        team.audience.announce("on_run_start", run)
        for batch, due in Cursor(run.problem, budget).pieces(stream):
            before = batch.rows.tobytes()
            team.audience.feed(batch)
            untouched &= batch.rows.tobytes() == before
            if due:
                for (name, _), column in team.reports().items():
                    returned.setdefault(f"on_checkpoint's column {name!r}", []).append(column)
                history.append(team.values())
        with contextlib.suppress(InputError):  # so short a stream may have taught it nothing
            for title, table in team.finish(run).items():
                for name, cells in table.items():
                    returned[f"the column {name!r} of on_run_end's table {title!r}"] = [cells]
    return Lesson(np.array(history), lineup.scored(run)[0], untouched, returned)
