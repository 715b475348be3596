"""Which sources of a result have continuous states, and what is known at their probes."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlsim.core.arrays import Columns, first_rows, n_rows, taken
from rlsim.core.columns import OF_LESSON, OF_PROBE, OF_STATE
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces

OF_RETURNS = "return_rmse"
"""The metric that stands in for `rmse` where probes have no true values."""
NO_ERROR = (
    "there is no error to measure, because the probes have neither true values, which need an "
    "environment with start_at, nor returns, which only drawn probes have; both need episodes "
    "that are not cut short"
)


class Probes(NamedTuple):
    """Those of one source."""

    parts: list[str]
    noise: float
    """The root mean square of the true values' standard errors, or else 0."""
    has_returns: bool
    has_truth: bool


def by_source(pieces: Pieces) -> dict[int, Probes]:
    """Only the continuous sources. They are known by their values, which count no visits."""
    found = {}
    for values in pieces.of("values", first_rows(pieces.jobs[:, 0])):
        if "visits" in values and not pd.isna(values["visits"]).any():
            continue
        for first, end in itertools.pairwise([*first_rows(values["source"]), n_rows(values)]):
            own = _given(taken(values, slice(first, end)))
            if "visits" not in own:
                parts = [name for name in parts_in(own, pieces) if name not in OF_PROBE]
                noise = float(np.sqrt(np.mean(np.square(own.get("true_value_se", 0.0)))))
                found[int(own["source"][0])] = Probes(
                    parts, noise, "return" in own, "true_value" in own
                )
    return found


def parts_in(values: Columns | pd.DataFrame, pieces: Pieces) -> list[str]:
    """The columns of one source's numbered values that describe its states.

    Their place says nothing, since each source adds its new columns after those of the others.
    """
    others = {*OF_LESSON, *OF_STATE, "action", "_scored", *_reported(pieces)}
    return [name for name in _given(values) if name not in others]


def caveat(metric: str, layout: Layout, noises: Mapping[int, float]) -> str:
    """What a reader must know of a metric that is measured against something noisy."""
    if metric == OF_RETURNS:
        return f"{metric} includes the returns' own spread, so it does not fall to 0."
    if metric != "rmse" or not noises:
        return ""
    floors = [
        f"{noise:.2g}" + f" on {layout.problem_names[problem]}" * layout.has_several_problems
        for problem, noise in noise_by_problem(layout, noises).items()
    ]
    return (
        f"The truth is a mean of rollouts, so exact values would score about {', '.join(floors)}."
    )


def noise_by_problem(layout: Layout, noises: Mapping[int, float]) -> dict[int, float]:
    """From that of some sources. A problem's is the mean of its sources', as its scores are."""
    sums = np.bincount(
        layout.problem_numbers, [noises.get(row, 0.0) for row in range(len(layout.sources))]
    )
    means = sums / np.bincount(layout.problem_numbers)
    return {problem: mean for problem, mean in enumerate(means.tolist()) if mean}


def _given(table: Any) -> Columns:
    return {name: cells for name, cells in table.items() if not pd.isna(cells).all()}


def _reported(pieces: Pieces) -> set[str]:
    """The learners' own columns."""
    own = (each for each in pieces.outline.origins if each.table == "values")
    return {name for each in own for name in each.names}
