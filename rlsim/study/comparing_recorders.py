"""Finds the recorders that compare learners, whose lessons cannot be played apart."""

import functools
from collections.abc import Iterable, Sequence
from typing import ClassVar

import attrs

from rlsim.engine.playing import Plan
from rlsim.experiment.definition import Experiment
from rlsim.plugin import Learner
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs
from rlsim.storage import lessons, overlay
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.parts import Part
from rlsim.workers import comparison
from rlsim.workers.comparison import Comparer, Difference
from rlsim.workers.pools import play_runs

_MOST_TOGETHER, _FEW_TOGETHER, _ALONE = 100, 8, 3


@attrs.define(slots=False, kw_only=True)
class _Idle(Learner):
    """Company for a learner that has none."""

    uses_rho: ClassVar[bool] = True


def among(experiment: Experiment) -> set[int]:
    """The places of those that give some learners other numbers alone than in company."""
    own = {
        place
        for place, spec in enumerate(experiment.recorders)
        if not registry.is_built_in(spec.plugin.__module__)
    }
    if not own or experiment.layout.is_control:  # where recorders see one setting at a time
        return set()
    positions = list(range(len(experiment.learners)))
    positions = sorted(
        comparison.spread(
            positions, _FEW_TOGETHER if positions[_MOST_TOGETHER:] else len(positions)
        )
    )
    specs = [experiment.learners[position] for position in positions]
    labels = [experiment.plans[0].labels[position] for position in positions]
    if len(positions) == 1:
        specs, labels = [*specs, *as_specs(_Idle(initial=1.0), Learner)], [*labels, "idle"]
    kinds = {spec.plugin: source for source, spec in reversed(list(enumerate(experiment.sources)))}
    try:
        firsts = (experiment.plans[source].for_questions([0]) for source in kinds.values())
        plans = [plan.for_learners(specs, labels) for plan in firsts]
        return own & {place for plan in plans for place in _compared(plan, specs)}
    except Exception:  # it needs a learner that is not there; any other fault shows in the runs
        return own


def owners(found: Iterable[Difference], parts: Sequence[Part], n_recorders: int) -> set[int]:
    """The places of the recorders that gave these columns."""
    columns = {each[:2] for each in found}
    return {
        place
        for part in parts
        for origin in part.origins
        if origin.kind == "recorder" and any((origin.table, c) in columns for c in origin.names)
        for place in origin.numbers or range(n_recorders)
    }


def _compared(plan: Plan, specs: Sequence[Spec[Learner]]) -> set[int]:
    everyone, recorders = tuple(range(len(specs))), tuple(range(len(plan.recorders)))
    together, comparer = play_runs(plan, [(0, 0)]), Comparer()
    found = {
        Difference(name, "learner", None)
        for name, table in together.tables.items()
        if not overlay.keeps_its_order(table)
    }
    parts = [together]
    for position in comparison.spread(everyone, _ALONE):
        alone = plan.for_learners([specs[position]], [plan.labels[position]])
        selection = Selection((0,), (position,), recorders, 1)
        expected = lessons.narrowed(SavedPart(together, everyone, recorders), selection)
        replay = functools.partial(play_runs, alone, [(0, 0)])
        parts.append(replay())
        found |= comparer.changes(expected, parts[-1], replay, comparison.ROUNDING)
    return owners(found, parts, len(recorders))
