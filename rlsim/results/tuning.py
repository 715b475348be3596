"""Picks each method's best setting on some runs, so that it can be scored on the others."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Mask
from rlsim.core.columns import OF_LEARNER
from rlsim.core.errors import InputError
from rlsim.results.fairness import Unrankable
from rlsim.specs.identity import label_for, short_text, unique_labels
from rlsim.storage.layout import Layout


class Choice(NamedTuple):
    """On one problem."""

    held_out: pd.DataFrame
    """The winners' scores on the units that had no part in the choice, shaped [learner, unit]."""
    rivals: dict[int, list[int]]
    """For each winner, the settings that it was picked from."""
    unscored: list[int]
    """The winners that had no score to win by, or have no run to be shown on."""


def methods(layout: Layout, by: str | Sequence[str] | None) -> dict[str, list[int]]:
    """A name for each value of the learners' columns `by`, and the rows of its settings."""
    keys, of_sources = layout.split(by)
    if of_sources:
        raise InputError(f"by groups learners, and {of_sources[0]} describes sources")
    if layout.tuned:
        raise InputError("this result is tuned already; its summary() lists the winners")
    if layout.resampled:
        raise InputError("resampled runs share their data; choose with rlsim.cross_validate")
    groups = alike(layout, keys)
    names = unique_labels(_name([layout.learners[row] for row in rows], keys) for rows in groups)
    return dict(zip(names, groups, strict=True))


def alike(layout: Layout, keys: Sequence[str]) -> list[list[int]]:
    """The rows of the learners that agree in these columns."""
    groups: dict[Any, list[int]] = {}
    for row, learner in enumerate(layout.learners):
        groups.setdefault(tuple(learner.get(key) for key in keys), []).append(row)
    return list(groups.values())


def choose(
    units: pd.DataFrame, diverged: Mask, groups: Sequence[Sequence[int]], highest: bool
) -> Choice:
    """Pick on the even units, and hold out the odd ones. Both tables are [learner, unit]."""
    if units.shape[1] < 2:
        raise Unrankable(
            "tuning picks on some runs and reports on others, so it needs runs=2 or more"
        )
    scores = units.to_numpy(float)
    losses = scores[:, ::2] * (-1 if highest else 1)
    failed = (losses == np.inf) | diverged[:, ::2]  # a score for the steps stays finite
    places = {row: place for place, row in enumerate(units.index)}
    rivals, unscored = {}, []
    for group in groups:
        if rows := [row for row in group if row in places]:
            at = [places[row] for row in rows]
            own = losses[at]
            winner = rows[_lowest(own, failed[at])]
            rivals[winner] = rows
            is_blind = len(rows) > 1 and bool(np.isnan(own).all())
            is_unseen = not np.isnan(own).all() and bool(
                np.isnan(scores[places[winner], 1::2]).all()
            )
            unscored += [winner] * (is_blind or is_unseen)
    return Choice(units.take([places[row] for row in rivals]).iloc[:, 1::2], rivals, unscored)


def searches(choices: Iterable[Choice], layout: Layout) -> dict[str, list[Any]]:
    """For each winner: how many `settings` were tried, and the parameters that are `at_edge`."""
    numbers = layout.learner_frame[layout.parameters].select_dtypes("number").astype(float)
    won = [(row, tuple(rows)) for choice in choices for row, rows in choice.rivals.items()]
    edges = {(row, rows): _edges(numbers.loc[list(rows)], row) for row, rows in set(won)}
    return {"settings": [len(rows) for _, rows in won], "at_edge": [edges[each] for each in won]}


def held_out(layout: Layout, jobs: pd.DataFrame, choices: Mapping[int, Choice]) -> Mask:
    """The winners' lessons on the held-out runs, shaped [job, learner].

    `jobs` gives each one's problem and unit.
    """
    lessons = np.zeros((len(jobs), len(layout.learners)), bool)
    places, units = jobs.groupby("_problem").indices, jobs["_unit"].to_numpy()
    for problem, choice in choices.items():
        own = np.asarray(places[problem])
        own = own[np.isin(units[own], choice.held_out.columns)]
        lessons[own[:, None], list(choice.rivals)] = True
    return lessons


def searched(layout: Layout, methods: Iterable[Sequence[int]]) -> list[str]:
    """The parameters in which the settings of some method differ."""
    settings = [[layout.learners[row] for row in rows] for rows in methods]
    return [
        name
        for name in layout.parameters
        if any(len({each[name] for each in own if name in each}) > 1 for own in settings)
    ]


def _lowest(losses: Floats, failed: Mask) -> int:
    """The row with the lowest mean or, if all have diverged, the one that did so least often."""
    sound, scored = losses < np.inf, ~np.isnan(losses)
    with np.errstate(all="ignore"):
        failures = (failed & scored).sum(axis=1) / scored.sum(axis=1)
        means = np.where(sound, losses, 0.0).sum(axis=1) / sound.sum(axis=1)
    return int(np.lexsort((means, failures))[0])  # NaN sorts last


def _edges(parameters: pd.DataFrame, winner: int) -> str:
    """Of two values, the winner is always the least or the greatest."""
    return ", ".join(
        str(name)
        for name, column in parameters.items()
        if column.nunique() > 2 and column[winner] in (column.min(), column.max())
    )


def _name(learners: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> str:
    first, groups = learners[0], {learner["group"] for learner in learners}
    head = ", ".join(dict.fromkeys(first[key] for key in keys if key in OF_LEARNER))
    given = {
        key: first[key] for key in keys if key not in OF_LEARNER and first.get(key) is not None
    }
    if head or (len(groups) == 1 and not given):
        return label_for(head or first["group"], given)
    said = (f"{key}={short_text(given[key])}" if key in given else f"no {key}" for key in keys)
    return ", ".join(said) or "best"
