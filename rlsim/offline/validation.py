"""Scores learners on episodes that they did not learn from."""

from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Ints, Mask, sums
from rlsim.core.errors import InputError, checked_count
from rlsim.core.metrics import ERROR
from rlsim.offline.averages import ratio
from rlsim.offline.discounted import DiscountedRecording, Form
from rlsim.offline.equations import Equations
from rlsim.offline.estimators import LearnersOnData
from rlsim.offline.intervals import FEWEST_GROUPS
from rlsim.offline.source import as_recorded, discounted
from rlsim.offline.support import MOST_UNSEEN
from rlsim.results import statistics, typeset
from rlsim.specs import keywords
from rlsim.specs.source_keywords import OfALog


class _Fold(NamedTuple):
    held_out: DiscountedRecording
    tables: Floats
    """Shaped [learner, state], as learned from the other folds."""
    learned: Mask
    """The states that those folds visit, and that every learner has a value for."""

    @property
    def visits(self) -> Ints:
        state = self.held_out.recording.columns["state"]
        return np.bincount(state, minlength=len(self.learned)) * self.learned


@keywords.checked
def cross_validate(
    source: Any,
    learners: Any = None,
    *,
    gamma: float | None = None,
    policy: Any = None,
    behaviour: Any = None,
    folds: int = 5,
    confidence: float = 0.95,
    seed: int = 0,
    **reading: Unpack[OfALog],
) -> pd.DataFrame:
    """Compare learners by their error on episodes that they did not learn from.

    The table has a row for each learner, and these columns:

    - `mse`: the mean squared error of its predictions, with an interval.
    - `difference`: its `mse` less the first learner's, paired by group, with an interval.
    - `against`: `returns`, or `steps` if most returns are unknown and one-step targets were used.
    - `scored` and `unscored`: counts of steps. A state is not scored if the other folds never
      visit it, or if its targets are unknown in over 5% of its steps. If unknown targets would
      leave out most steps, the log is refused.

    Args:
        source: A recorded source, or a DataFrame or path to read as a log.
        learners: As in `rlsim.estimate`.
        gamma: The discount. By default it is the source's, which is 1 for a log.
        policy: The policy to evaluate, in a form that `rlsim.estimate_return` takes.
        behaviour: The policy that took the logged actions.
        folds: How many parts to divide the episodes or groups into. Each is held out once.
        confidence: The level of the intervals, which need five episodes or groups.
        seed: Fixes the folds and the order of the episodes.
        **reading: The remaining keywords, such as `episode` and `state`, say how to read a
            DataFrame or path. `rlsim list log` describes each.
    """
    data = discounted(as_recorded(source, reading), gamma, policy, behaviour)
    counted = data.recording.counted
    estimators = LearnersOnData.of(
        data, "batch-td" if counted and learners is None else learners, seed
    )
    if counted and {"returns", "first returns"}.intersection(estimators.forms):
        raise InputError("under another policy, mc needs the logged actions' probabilities")
    n_groups = data.recording.groups.max() + 1
    if checked_count("folds", folds, 2) > n_groups:
        raise InputError(f"folds must be from 2 to the {n_groups} episodes or groups, not {folds}")
    fold_of = estimators.data.recording.folds(folds, seed)
    parts = [_fold(estimators, fold_of == k) for k in range(folds)]
    form, scorable = _scorable(parts)

    totals, counts = np.zeros((len(estimators.learners), n_groups)), np.zeros(n_groups)
    for part in parts:
        support = part.held_out.support(form)
        t = support.equations.targets
        scored = np.zeros(t.n_nodes, bool)
        scored[: t.n_states] = scorable & part.learned
        scored &= support.holds
        counts += sums(t.group, scored[t.node], n_groups)
        for total, table in zip(totals, part.tables, strict=True):
            total += sums(t.group, _losses(support.equations, table, scored), n_groups)
    if np.count_nonzero(counts) < 2:
        raise InputError("too few held-out episodes are in states that the others visit")

    mse = totals.sum(axis=1, keepdims=True) / counts.sum()
    with np.errstate(invalid="ignore"):
        # Groups differ in size, so each stands for its influence on the overall mean.
        units = np.where(np.isfinite(mse), mse + (totals - mse * counts) / counts.mean(), np.inf)
    by_group = pd.DataFrame(units).rename_axis("learner")
    table = statistics.with_interval(by_group, "mse", ERROR, confidence, False)
    if len(by_group) > 1:
        table = table.join(statistics.paired(by_group, 0, confidence, False))
    if np.count_nonzero(counts) < FEWEST_GROUPS or not totals.any():
        table[table.filter(regex="_low|_high|significant").columns] = np.nan
    scored_steps = int(counts.sum())
    unscored = estimators.data.recording.bounds[-1] - scored_steps
    table = table.assign(scored=scored_steps, unscored=unscored, against=form)
    return typeset.with_directions(estimators.layout.widen(table.reset_index()), {"mse": ERROR})


def _fold(estimators: LearnersOnData, held_out: Mask) -> _Fold:
    training = estimators.on(np.flatnonzero(~held_out))
    tables = training.tables()
    visited = np.isin(np.arange(tables.shape[1]), training.data.recording.columns["state"])
    learned = visited & ~np.isnan(tables).any(axis=0)
    return _Fold(estimators.data.of(np.flatnonzero(held_out)), tables, learned)


def _scorable(parts: list[_Fold]) -> tuple[Form, Mask]:
    """The targets to score against, and the states that have them in nearly every fold.

    To score a state only where its returns happen to be known would favour short episodes.
    """
    visits = np.array([part.visits for part in parts])
    for form in ("returns", "steps"):
        lacking = np.array([~p.held_out.support(form).holds[: visits.shape[1]] for p in parts])
        scorable = (visits * lacking).sum(axis=0) <= MOST_UNSEEN * visits.sum(axis=0)
        if 2 * visits[:, scorable].sum() >= visits.sum():
            return form, scorable
    raise InputError(
        "the held-out episodes do not show what most states are worth, because they are cut "
        "or stray from the policy; use fewer folds, coarser states or a lower gamma"
    )


def _losses(equations: Equations, table: Floats, scored: Mask) -> Floats:
    """Each target's part in the summed squared error, with its effect on the completed returns."""
    t = equations.targets
    predicted = np.append(table, np.zeros(t.n_nodes - t.n_states))
    if not np.abs(predicted[scored]).max(initial=0.0) < 1e100:
        return np.full(len(t.node), np.inf)
    targets = t.under(equations.values)
    errors = np.where(scored[t.node], targets - predicted[t.node], 0.0)
    share = ratio(t.weight, equations.mass[t.node])
    weight = share * np.bincount(t.node, minlength=t.n_nodes)[t.node]
    usual = equations.mean(errors**2)[t.node]
    losses: Floats = usual + weight * (errors**2 - usual)
    # The values that complete cut returns are estimates too, so their noise counts.
    slopes = sums(t.after, 2 * weight * errors * t.discount, t.n_nodes)
    if slopes.any():
        effects = equations.visits(slopes)
        losses += (
            (effects * equations.solved)[t.node] * share * (targets - equations.values[t.node])
        )
    return losses
