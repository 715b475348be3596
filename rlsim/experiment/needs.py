"""What an experiment needs of memory, so that one that cannot fit is refused before it is made."""

import collections
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from rlsim.core import memory
from rlsim.core.transitions import ROW
from rlsim.engine.playing import Plan
from rlsim.experiment.probing import MOST_PROBES
from rlsim.plugin import Learner, Source
from rlsim.specs import identity
from rlsim.specs.spec import Spec
from rlsim.streams.budget import default_every

_TABLE_COPIES = 6
"""A learner's table, its traces, and the copies that a checkpoint makes."""
_PIECE_COPIES = 3
"""A run's tables, as they are laid out, joined and put away."""
_A_SETTING, _A_SOURCE, _A_RUN, _A_LESSON, _AN_OUTCOME = 1500, 14_000, 1000, 100, 100
"""The least bytes that each of these was measured to hold, beside its tables."""
_METRICS = "the metrics; raise every"
_LABELS = 5
"""The columns that say whose a row is, and of when or of which state."""
_SOURCES = "the sources; run fewer at once"
_OF_PROBES = "the values; give fewer probes, or run fewer learners at once"


class _Table(NamedTuple):
    """Of one run."""

    rows: int
    numbers: int
    """Those that differ in each row."""
    parts: int = 0
    """The further columns of a continuous state."""

    def size(self, copies: int = 1) -> int:
        """In bytes. The parts are not copied."""
        return self.rows * (copies * _row(self.numbers) + 8 * self.parts)


def refuse_counts(n_sources: int, n_learners: int, options: Any) -> None:
    """From what is known before any setting has been made."""
    total, runs = options.episodes or options.steps or 1, n_sources * options.runs
    checkpoints = math.ceil(total / (options.every or default_every(total, is_spanning=True)))
    n_probes = int(options.probes) if isinstance(options.probes, numbers.Integral) else 0
    memory.spare(
        {
            "the learners; run fewer at once": _A_SETTING * n_learners,
            _SOURCES: _A_SOURCE * n_sources,
            "the runs' scores; lower runs": (_A_RUN + _A_LESSON * n_learners) * runs,
            _METRICS: _PIECE_COPIES * _row(1) * n_learners * checkpoints,
            # Their rollouts may take long. More than the limit are refused for that.
            _OF_PROBES: _PIECE_COPIES * _row(1) * n_learners * n_probes * (n_probes <= MOST_PROBES),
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


def spare_copies(plans: Sequence[Plan], n_runs: int, saves: bool) -> int:
    """How many runs can be under way at once. An error names the largest need if none can.

    Unless they are saved, their tables stay in memory, folded.
    """
    under_way = max(map(_under_way, plans), key=lambda needs: sum(needs.values()))
    kept: collections.Counter[str] = collections.Counter()
    for plan in () if saves else plans:
        for what, table in _tables(plan).items():
            size = 8 * n_runs * table.rows * table.numbers
            kept[f"{what}, lower runs, or save them with out="] += size
    return 1 + memory.spare(under_way | kept) // max(sum(under_way.values()), 1)


def bytes_of_a_run(plan: Plan) -> int:
    """About the size of its tables."""
    return sum(table.size() for table in _tables(plan).values())


def _tables(plan: Plan) -> dict[str, _Table]:
    run, n_learners = attrs.evolve(plan.run, learners=plan.labels), plan.n_tables
    parts = len(run.states.parts) if run.problem.is_continuous else 0
    values = _OF_PROBES if parts else "the values; run fewer learners at once"
    tables = {
        _METRICS: _Table(n_learners * run.budget.n_checkpoints, len(plan.recorders)),
        values: _Table(n_learners * run.n_values, 1, parts),
        "the table of weights; give fewer features": _Table(_n_weights(plan), 1),
    }
    for spec in plan.recorders:
        rows = spec.prototype.table_rows(run) * max(len(plan.questions), 1)
        tables[f"the table of {spec.name}; record less"] = _Table(rows, _LABELS, parts)
    return tables


def _n_weights(plan: Plan) -> int:
    """Of all the learners. A controller has a row of them for each action."""
    n_features = sum(x.matrix.shape[1] for team in plan.teams for x in team.bases.values())
    return n_features * (plan.run.n_actions if plan.run.is_control else 1)


def _row(n_numbers: int) -> int:
    return 8 * (_LABELS + n_numbers)


def _under_way(plan: Plan) -> dict[str, int]:
    """What one run holds. Controllers take turns, so the largest of them counts."""
    needs = max(map(_of_learners, plan.by_stream), key=lambda needs: sum(needs.values()))
    tables = _tables(plan).items()
    return needs | {what: table.size(_PIECE_COPIES) for what, table in tables}


def _of_learners(plan: Plan) -> dict[str, int]:
    tables = 8 * _TABLE_COPIES * plan.n_tables * plan.run.n_values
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
