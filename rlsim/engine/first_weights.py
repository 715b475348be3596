"""The weights from which a linear learner starts."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.alignment import aligned, as_numbers, has_labels
from rlsim.core.arrays import Columns, Floats
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.plugin import LinearLearner
from rlsim.specs.spec import Spec

_TRIED_STATES = 32
_NOT_FINITE = "initial_weights must be finite numbers"


def actions_axis(problem: Problem) -> tuple[int, ...]:
    """A controller has a row of weights for each action."""
    return (problem.entries.width,) if problem.is_control else ()


def weight_names(basis: Basis, problem: Problem) -> Columns:
    """Of each weight."""
    if not problem.is_control or problem.actions is None:
        return basis.names
    features = basis.names["feature"]
    return {
        "feature": np.tile(features, len(problem.actions)),
        "action": problem.actions.repeat(len(features)),
    }


def first_weights(
    spec: Spec[LinearLearner], basis: Basis, problem: Problem, table: Floats | None
) -> Floats:
    """`table` holds the values that the learner has been told to start from, if any."""
    given, shape = spec.prototype.initial_weights, (*actions_axis(problem), basis.matrix.shape[1])
    if given is None and table is not None and table.any():
        if problem.is_continuous:
            return np.resize(_level(basis, problem.states, table), shape)
        if not problem.is_control:
            return basis.fitted(np.where(problem.terminal, 0.0, table))
        by_action = table.reshape(len(problem.states), -1).T * ~problem.terminal
        return np.array([basis.fitted(each) for each in by_action])
    if given is None and table is None and spec.prototype.features is None:
        given = problem.initial_weights
    if given is None:
        return np.zeros(shape)
    if isinstance(given, pd.DataFrame) and "features" in given:
        _refuse_other_features(given["features"], spec.prototype.features)
    return _as_weights(given, weight_names(basis, problem), shape)


def _refuse_other_features(column: "pd.Series[Any]", features: Spec[Any] | None) -> None:
    """Different features share names, so a table's rows would fit and mean something else."""
    default = "the default features"
    own = features.label if features else default
    for cell in column.unique():
        learned = default if pd.isna(cell) else re.sub(r" #\d+$", "", str(cell))
        if learned != own:
            raise InputError(
                f"initial_weights were learned with {learned}, and this learner has {own}; give "
                "the same features, or drop the column features to use the weights anyway"
            )


def _level(basis: Basis, states: States, table: Floats) -> Floats:
    """Weights that give every state one value. A fit to the probes would leave others out."""
    width, elsewhere = basis.matrix.shape[1], basis.encoder.rows_of(_spread_over(states))
    if table.min() == table.max():
        first = np.arange(width) == 0
        for weights in (np.ones(width),) if basis.encoder.is_sparse else (first, np.ones(width)):
            values = np.concatenate([x @ weights.astype(float) for x in (basis.matrix, elsewhere)])
            if values[0] and np.allclose(values, values[0], 1e-9, 0):
                return np.asarray(weights * (table[0] / values[0]))
    raise InputError(
        "initial needs one number, and features whose first is a constant or whose sum is; "
        "give initial_weights"
    )


def _spread_over(states: States) -> Floats:
    """Some states besides the probes, which may be too few to show that a feature varies."""
    assert states.box is not None
    low, high, probes = states.box.low, states.box.high, states.vectors
    low = np.where(np.isfinite(low), low, probes.min(axis=0) - 1)
    high = np.where(np.isfinite(high), high, probes.max(axis=0) + 1)
    return np.random.default_rng(0).uniform(low, high, (_TRIED_STATES, len(low)))


def _as_weights(given: Any, names: Columns, shape: tuple[int, ...]) -> Floats:
    """For action values, one action's weights may stand for every action's."""
    actions = names.get("action")
    block = shape[-1] if actions is None else int((actions == actions[0]).sum())
    if has_labels(given):
        axes = {"feature": States(names["feature"][:block])}
        if actions is not None and "action" in _keys_of(given):
            axes = {"action": States(actions[::block])} | axes
        if isinstance(given, pd.DataFrame):
            given = _from_table(given, list(axes))
        found = aligned(given, axes, "initial_weights").ravel()
        if np.count_nonzero(~np.isnan(found)) < len(given):  # a blank is one that diverged
            raise InputError(_NOT_FINITE)
        given = np.where(np.isnan(found), 0.0, found)
    weights = as_numbers(given, "initial_weights")
    if weights.shape not in ((), (block,), shape, (math.prod(shape),)):
        raise InputError(
            f"initial_weights must be a number, or one for each of the {block} features, "
            f"{f'or an array shaped {list(shape)}, ' if shape[1:] else ''}"
            f"not shaped {list(weights.shape)}"
        )
    if not np.isfinite(weights).all():
        raise InputError(_NOT_FINITE)
    return np.resize(weights, shape)


def _keys_of(given: Any) -> list[Any]:
    """The names of its columns, or of the levels of its index."""
    if isinstance(given, pd.Series):
        return list(given.index.names)
    return list(given) if isinstance(given, pd.DataFrame) else []


def _from_table(table: pd.DataFrame, keys: list[str]) -> "pd.Series[float]":
    if not {"feature", "weight"} <= set(table.columns) or table.empty:
        raise InputError(
            "a DataFrame of initial_weights needs rows with the columns feature and weight, as in "
            'result.tables["weights"]'
        )
    if table.duplicated(keys).any():
        raise InputError(
            f"initial_weights has several rows for one {' and '.join(keys)}; keep those of one "
            "learner in one run"
        )
    return table.set_index(keys)["weight"]
