"""Linear learners' weights: where they start, and the table of where they end."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlsim.core.alignment import aligned, as_numbers, has_labels
from rlsim.core.arrays import Columns, Floats, stacked
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.engine.bases import Bases
from rlsim.engine.origins import FLOAT, Schema, schema_of
from rlsim.engine.teams import shaped
from rlsim.events import Run
from rlsim.plugin import LinearLearner
from rlsim.specs.copying import set_state
from rlsim.specs.spec import Spec

_TABLE = "weights"


def checked_basis(spec: Spec[Any], run: Run, bases: Bases) -> Basis | None:
    """Check a linear learner's features and weights. None if each run has its own features."""
    features, problem = spec.prototype.features, run.problem
    if spec.prototype.initial_weights is not None and "initial" in spec.given:
        raise InputError("give initial or initial_weights, not both")
    if not run.n_states:
        if features and isinstance(getattr(features.prototype, "data", None), np.ndarray):
            raise InputError(
                "this source finds its states as it goes, so an array's rows mean nothing; "
                "give the features as a function of the label, a DataFrame or a plugin"
            )
        return None
    basis = bases.of(features)
    _first_weights(spec, basis, problem, None)
    if problem.many_dead_ends and not basis.one_hot:
        raise InputError(
            "many episodes stop in a state that the log never shows moving on, and a guess at "
            "what follows would bias every state that shares its features; give next_state, "
            "or make the states coarser"
        )
    return basis if features or problem.features is None else None


class Weights:
    """One run's linear learners. `fixed` has, by position, the features that all runs share."""

    def __init__(self, run: Run, fixed: Mapping[int, Basis]) -> None:
        self.bases = dict(fixed)
        """By position."""
        self._problem, self._of_this_run = run.problem, Bases(run)
        self._learners: dict[int, tuple[Any, Spec[Any]]] = {}

    def equip(
        self, instance: Any, spec: Spec[Any], position: int, table: Floats, first: Any
    ) -> None:
        """Give it features, and weights that fit `table` if anyone chose that."""
        # A number comes from a parent that chose it; a table may be only the parent's default.
        is_chosen = "initial" in spec.given or isinstance(first, int | float)
        is_chosen = is_chosen or bool(np.count_nonzero(table))
        try:
            basis = self.bases.get(position) or self._of_this_run.of(spec.prototype.features)
            weights = _first_weights(spec, basis, self._problem, table if is_chosen else None)
        except InputError as error:
            raise InputError(f"{spec.label}: {error}") from None
        basis.matrix.setflags(write=False)  # which a copy sent to a worker has lost
        self.bases[position], self._learners[position] = basis, (instance, spec)
        set_state(instance, {"features": basis.matrix, "_reachable": self._problem.reachable})
        instance.weights = weights

    def bases_in(self, run: int) -> Mapping[int, Basis]:
        """By position, in this run of the span."""
        return self.bases

    def tables(self) -> list[tuple[str, Columns]]:
        """The final weights, if there are any, laid out together since there may be thousands."""
        if not (positions := sorted(self._learners)):
            return []
        weights = [
            shaped(instance.weights, self.bases[position].matrix.shape[1:], spec, "weights")
            for position, (instance, spec) in zip(
                positions, map(self._learners.__getitem__, positions), strict=True
            )
        ]
        table = {
            "learner": np.repeat(positions, list(map(len, weights))),
            **stacked([self.bases[position].names for position in positions]),
            "weight": np.concatenate(weights, dtype=float),
        }
        return [(_TABLE, table)]

    def schemas(self) -> list[tuple[str, int, Schema]]:
        """The columns that each position has in that table."""
        own = {b: (*schema_of(b.names), ("weight", FLOAT)) for b in set(self.bases.values())}
        return [(_TABLE, position, own[basis]) for position, basis in self.bases.items()]


def _first_weights(
    spec: Spec[LinearLearner], basis: Basis, problem: Problem, table: Floats | None
) -> Floats:
    """`table` holds the values that the learner has been told to start from, if any."""
    given = spec.prototype.initial_weights
    if given is None and table is not None and table.any():
        return basis.fitted(np.where(problem.terminal, 0.0, table))
    if given is None and table is None and spec.prototype.features is None:
        given = problem.initial_weights
    return np.zeros(basis.matrix.shape[1]) if given is None else _as_weights(given, basis)


def _as_weights(given: Any, basis: Basis) -> Floats:
    """Under `predict="q"`, one action's weights may stand for every action's."""
    size, actions = basis.matrix.shape[1], basis.names.get("action")
    block = size if actions is None else int((actions == actions[0]).sum())
    if has_labels(given):
        names = {"feature": States(basis.names["feature"][:block])}
        found = aligned(given, names, "initial_weights")
        given = np.where(np.isnan(found), 0.0, found)
    weights = as_numbers(given, "initial_weights")
    if weights.shape not in ((), (block,), (size,)):
        raise InputError(
            f"initial_weights must be a number, or one for each of the {block} features, "
            f"not shaped {list(weights.shape)}"
        )
    if not np.isfinite(weights).all():
        raise InputError("initial_weights must be finite numbers")
    return np.resize(weights, size)
