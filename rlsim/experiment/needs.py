"""What an experiment needs of memory, so that one that cannot fit is refused before it is made."""

import collections
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from rlsim.core import memory
from rlsim.core.transitions import ROW
from rlsim.engine.playing import Plan
from rlsim.plugin import Learner, Recorder, Source
from rlsim.specs import identity
from rlsim.specs.spec import Spec
from rlsim.streams.budget import default_every

_TABLE_COPIES = 6
"""A learner's table, its traces, and the copies that a checkpoint makes."""
_FRAME_COPIES = 3
"""The runs' own tables, their join, and the frames."""
_A_SETTING, _A_SOURCE, _A_RUN, _AN_OUTCOME = 1500, 14_000, 1000, 100
"""The least bytes that each of these was measured to hold, beside its tables."""
_METRICS = "the metrics frame; raise every, or lower runs"
_SOURCES = "the sources; run fewer at once"


def refuse_counts(n_sources: int, n_learners: int, options: Any) -> None:
    """From what is known before any setting has been made."""
    total, runs = options.episodes or options.steps or 1, n_sources * options.runs
    checkpoints = math.ceil(total / (options.every or default_every(total, is_spanning=True)))
    memory.spare(
        {
            "the learners; run fewer at once": _A_SETTING * n_learners,
            _SOURCES: _A_SOURCE * n_sources,
            "the runs; lower runs": _A_RUN * runs,
            _METRICS: _row(1, 0) * runs * n_learners * checkpoints,
        }
    )


def in_proportion(sources: Sequence[Spec[Source]], plans: Iterable[Plan]) -> Iterator[Plan]:
    """The plans as they are made. The first of many seeds stands for the others' models."""
    kinds = [identity.apart_from(spec, ["seed"]) for spec in sources]
    unseen = collections.Counter(kinds)
    for kind, plan in zip(kinds, plans, strict=True):
        if (count := unseen.pop(kind, 0)) and (model := plan.run.problem.model):
            each = _A_SOURCE + _AN_OUTCOME * len(model.state)
            memory.refuse_oversize((count - 1) * each, _SOURCES)
        yield plan


def spare_copies(
    plans: Sequence[Plan],
    learners: Sequence[Spec[Learner]],
    recorders: Sequence[Spec[Recorder]],
    n_runs: int,
) -> int:
    """How many runs can be under way at once. An error names the largest need if none can."""
    row = _row(len(recorders), 3 + len({name for spec in learners for name in spec.parameters}))
    runs = [attrs.evolve(plan.run, learners=plan.labels) for plan in plans]
    under_way = max(map(_under_way, plans), key=lambda needs: sum(needs.values()))
    bases = [b for plan in plans for team in plan.teams for b in team.bases.values()]
    rows = {
        _METRICS: len(learners) * sum(run.budget.n_checkpoints for run in runs),
        "the values frame; lower runs, or run fewer learners at once": len(learners)
        * sum(run.n_values for run in runs),
        "the table of weights; lower runs, or give fewer features": sum(
            basis.matrix.shape[1] for basis in bases
        ),
    }
    for spec in recorders:
        count = sum(map(spec.prototype.table_rows, runs))
        rows[f"the table of {spec.name}; record less, or lower runs"] = count
    spare = memory.spare(under_way | {what: row * n_runs * count for what, count in rows.items()})
    return 1 + spare // max(sum(under_way.values()), 1)


def _row(n_recorders: int, n_labels: int) -> int:
    return 8 * (_FRAME_COPIES * (5 + n_recorders) + n_labels)


def _under_way(plan: Plan) -> dict[str, int]:
    """What the learners of one stream hold. Controllers take turns, so the largest counts."""
    return max(map(_of_learners, plan.by_stream), key=lambda needs: sum(needs.values()))


def _of_learners(plan: Plan) -> dict[str, int]:
    tables = 8 * _TABLE_COPIES * len(plan.labels) * plan.run.n_values
    needs = collections.Counter({"the learners' tables; run fewer learners at once": tables})
    for team in plan.teams:
        if type(team.specs[0].prototype).bytes_needed is not Learner.bytes_needed:
            for spec, position in zip(team.specs, team.positions, strict=True):
                what = f"{spec.name}; give it smaller parameters, or fewer states or features"
                needs[what] += spec.prototype.bytes_needed(plan.run, team.bases.get(position))
    if not plan.run.n_states and plan.run.budget.unit == "step" and not plan.run.is_control:
        what = "the steps, which are drawn ahead to find the states; lower steps"
        needs[what] = ROW.itemsize * plan.run.budget.total
    return dict(needs)
