"""Turns a linear learner's `features` into a checked matrix over a run's states."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.alignment import as_numbers, places
from rlsim.core.arrays import Array, Floats, Ints, Mask
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States, as_labels
from rlsim.events import Run
from rlsim.plugin import Features
from rlsim.specs.features import sameness
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import one_set_of_features


class Bases:
    """The features of one run's learners, each set worked out once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._by_spec: dict[Spec[Features] | None, Basis] = {}
        self._by_sameness: dict[Hashable, Basis] = {}

    def of(self, features: Spec[Features] | None) -> Basis:
        """None stands for the source's own, or else for one-hot."""
        if features not in self._by_spec:
            if (key := sameness(features)) not in self._by_sameness:
                chosen = features or own_features(self._run.problem, feature_rng(self._run))
                self._by_sameness[key] = basis_for(chosen, self._run.problem)
            self._by_spec[features] = self._by_sameness[key]
        return self._by_spec[features]


def feature_rng(run: Run) -> np.random.Generator:
    return np.random.default_rng(run.seed_sequence(1))


def own_features(problem: Problem, rng: np.random.Generator) -> Spec[Features] | None:
    if problem.features is None:
        return None
    return attrs.evolve(one_set_of_features(problem.features(rng)), label="of the source")


def basis_for(features: Spec[Features] | None, problem: Problem) -> Basis:
    """With None, each state has a feature to itself."""
    plain, model = attrs.evolve(problem.states, actions=None), problem.model
    needed = np.any(~problem.terminal.reshape(len(plain), -1), axis=1)
    if features is None:
        return _one_hot(problem, plain, needed)
    # A plugin gets the same states under any policy, though a policy may make more of them ends.
    offered = needed if model is None else needed | ~model.terminal
    states, plugin = plain.select(offered), features.build()
    try:
        reader = _Reader(problem, plain, offered, needed)
        matrix, names = reader.read(plugin.matrix(states))
        other = plugin.same_span(states)
        same_span = None if other is None else reader.read(other)[0]
    except InputError as error:
        raise InputError(f"the features {features.label}: {error}") from None
    if len(matrix) == len(problem.states) and reader.by_pair:
        return Basis(matrix, {"feature": names})
    return _for_each_action(Basis(matrix, {"feature": names}, same_span), problem)


def _one_hot(problem: Problem, plain: States, needed: Mask) -> Basis:
    (states,) = needed.nonzero()
    try:
        Basis.refuse_oversize(len(problem.states), len(states) * len(problem.states) // len(plain))
    except InputError as error:
        raise InputError(f"without features, each state has its own: {error}") from None
    matrix = np.zeros((len(plain), len(states)))
    matrix[states, np.arange(len(states))] = 1.0
    names = {"feature": plain.labels[states]}
    return _for_each_action(Basis(matrix, names, one_hot=True), problem)


def _for_each_action(basis: Basis, problem: Problem) -> Basis:
    """Under `predict="q"`, an action's block of the features is the state's, and the rest are 0."""
    actions, (n_states, n_features) = problem.states.actions, basis.matrix.shape
    if actions is None:
        return basis
    Basis.refuse_oversize(n_states * len(actions), n_features * len(actions))

    def copied(matrix: Floats) -> Floats:
        blocks = np.einsum("ab,sf->sabf", np.eye(len(actions)), matrix)
        return np.where(problem.terminal[:, None], 0.0, blocks.reshape(len(problem.states), -1))

    return Basis(
        copied(basis.matrix),
        {
            "feature": np.tile(basis.names["feature"], len(actions)),
            "action": actions.repeat(n_features),
        },
        None if basis.same_span is None else copied(basis.same_span),
        basis.one_hot,
    )


@attrs.define
class _Reader:
    """Reads an array by position, and a frame or a function by label."""

    problem: Problem
    plain: States
    offered: Mask
    needed: Mask
    by_pair: bool = False
    """Whether what was read has a row for each (state, action)."""

    def read(self, given: Any) -> tuple[Floats, Array]:
        """The matrix, and the names of its columns."""
        rows: Ints
        if callable(given):
            rows, cells = self.needed.nonzero()[0], self._called(given)
        elif isinstance(given, pd.DataFrame):
            rows, cells = self._by_label(given)
        else:
            rows, cells = self._by_position(as_numbers(given, "it"))
        named = isinstance(cells, pd.DataFrame)
        names = as_labels(cells.columns if named else range(cells.shape[1]))
        states = self.problem.states if self.by_pair else self.plain
        needed = ~self.problem.terminal if self.by_pair else self.needed
        Basis.refuse_oversize(len(states), len(names))
        if not len(names):
            raise InputError("there are none; give each state at least one")
        for state in np.setdiff1d(needed.nonzero()[0], rows)[:1]:
            raise InputError(f"the state {states[state]!r} is missing; give a row for each state")
        matrix = np.zeros((len(states), len(names)))
        matrix[rows] = _numbers(cells) if named else cells
        matrix[~needed] = 0.0
        for state, column in np.argwhere(~np.isfinite(matrix))[:1]:
            raise InputError(
                f"feature {names.item(column)!r} of the state {states[state]!r} is "
                f"{matrix[state, column]}; give a finite number"
            )
        if not matrix.any():
            raise InputError("they are 0 in every state, so nothing could be learned")
        return matrix, names

    def _called(self, function: Callable[[Any], Any]) -> Any:
        labels = list(self.plain.select(self.needed))
        rows = [_row(function, labels[0])]
        Basis.refuse_oversize(len(labels), len(rows[0]))
        rows += (_row(function, label) for label in labels[1:])
        if all(isinstance(row, dict) for row in rows):
            return pd.DataFrame(rows)
        for label, row in zip(labels, rows, strict=True):
            if isinstance(row, dict) or len(row) != len(rows[0]):
                raise InputError(
                    f"the state {labels[0]!r} gets {len(rows[0])} and the state {label!r} gets "
                    f"{len(row)}; return as many for each, in one form"
                )
        return np.array(rows)

    def _by_label(self, frame: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
        """A frame may describe more states than this problem has."""
        for name in frame.columns[frame.columns.duplicated()][:1]:
            raise InputError(f"two columns are named {name!r}; keep one")
        actions = self.problem.states.actions
        if keys := [name for name in ("state", "action") if name in frame]:
            frame = frame.set_index(keys, append="state" not in keys)
        self.by_pair = "action" in frame.index.names and "action" not in self.plain.parts
        if self.by_pair and actions is None:
            raise InputError('they describe actions, which needs predict="q"')
        axes = {"state": self.plain}
        if self.by_pair and actions is not None:
            axes["action"] = States(actions)
        rows = places(frame.index, axes, "them", strict=False)
        return rows[rows >= 0], frame[rows >= 0]

    def _by_position(self, cells: Floats) -> tuple[Ints, Floats]:
        states, counts = self.problem.states, {len(self.plain), int(self.offered.sum())}
        pairs = states.actions is not None
        if cells.ndim == 2 and len(cells) in counts:
            whole = len(cells) == len(self.plain)
            return np.flatnonzero(self.offered | whole), cells
        if pairs and cells.shape[:-1] in (
            (len(states),),
            (len(self.plain), len(states) // len(self.plain)),
        ):
            self.by_pair = True
            return np.arange(len(states)), cells.reshape(len(states), -1)
        rows = f"{len(self.plain)} rows"
        rows += f", or {min(counts)} without the terminal states" * (len(counts) > 1)
        raise InputError(
            f"an array must be shaped [state, feature]{' or [state, action, feature]' * pairs} "
            f"with {rows}, not {list(cells.shape)}"
        )


def _row(function: Callable[[Any], Any], label: Any) -> Any:
    try:
        row = function(label)
    except Exception as error:
        error.add_note(f"in the features of the state {label!r}")
        raise
    if isinstance(row, Mapping | pd.Series):
        return dict(row.items())
    cells = np.array(as_numbers(row, f"what the state {label!r} gets"), ndmin=1)
    if cells.ndim > 1:
        raise InputError(f"the state {label!r} gets the shape {list(cells.shape)}; make it flat")
    return cells


def _numbers(frame: pd.DataFrame) -> Floats:
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        if pd.api.types.infer_dtype(column) in ("string", "categorical", "mixed", "mixed-integer"):
            raise InputError(
                f"the column {name!r} does not hold numbers; make it the index if it names the "
                "states, or else drop it or use pandas.get_dummies"
            )
    return as_numbers(frame, "each")
