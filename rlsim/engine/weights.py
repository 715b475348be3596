"""Hands linear learners their features and weights, and makes the table of the final weights."""

import copy
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np

from rlsim.compiler.marking import is_compiled
from rlsim.compiler.program import Rule
from rlsim.compiler.templates import Template
from rlsim.core.arrays import Columns, Floats, stacked
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.engine.bases import Bases, own_features_vary
from rlsim.engine.first_weights import actions_axis, first_weights, weight_names
from rlsim.engine.origins import FLOAT, Schema, schema_of
from rlsim.engine.teams import shaped
from rlsim.events import Run
from rlsim.specs import registry
from rlsim.specs.copying import own_copy, set_state
from rlsim.specs.features.given import Given, sameness
from rlsim.specs.spec import Spec
from rlsim.streams.encoded import Encoded, fill_in_a_kernel
from rlsim.streams.history import History
from rlsim.streams.rows import Listed, Rows

_TABLE = "weights"
_MOST_HELD = 2**20
"""The numbers in the features of one span's runs."""
_SPARSE_ROWS = weakref.WeakKeyDictionary[Basis, Listed | None]()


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
    is_a_constant = problem.is_continuous and "initial" in spec.given
    table = np.full(run.n_values, spec.prototype.initial, float) if is_a_constant else None
    first_weights(spec, basis, problem, table)
    if problem.many_dead_ends and not basis.one_hot:
        raise InputError(
            "many episodes stop in a state that the log never shows moving on, and a guess at "
            "what follows would bias every state that shares its features; give next_state, "
            "or make the states coarser"
        )
    return basis if features or not own_features_vary(problem) else None


class Weights:
    """The linear learners of one set-up. `fixed` has, by position, the features of every run.

    `by_run` keeps the source's own features of later runs, so that none are asked for twice.
    """

    def __init__(
        self, run: Run, fixed: Mapping[int, Basis], by_run: dict[int, Bases] | None
    ) -> None:
        self._run, self._problem, self._fixed = run, run.problem, fixed
        self._by_run = {} if by_run is None else by_run
        self._of_this_run = self._by_run.get(run.index) or Bases(run)
        self.bases = dict(fixed)
        """By position."""
        self._learners: dict[int, tuple[Any, Spec[Any]]] = {}
        self._start_at_zero = True
        self._later: list[Basis] = []
        """The source's own features in the span's other runs, if they differ from the first's."""
        self._earlier: dict[int, Floats] = {}
        """By position, the final weights of the span's runs but the last."""

    def equip(
        self, instance: Any, spec: Spec[Any], position: int, table: Floats, first: Any
    ) -> None:
        """Give it features, and weights that fit `table` if anyone chose that."""
        # A number comes from a parent that chose it; a table may be only the parent's default.
        is_chosen = "initial" in spec.given or isinstance(first, int | float)
        is_chosen = is_chosen or bool(np.count_nonzero(table))
        try:
            basis = self.bases.get(position) or self._of_this_run.of(spec.prototype.features)
            weights = first_weights(spec, basis, self._problem, table if is_chosen else None)
        except InputError as error:
            raise InputError(f"{spec.label}: {error}") from None
        self.bases[position], self._learners[position] = basis, (instance, spec)
        set_state(instance, self._features_for(spec, basis))
        instance.weights = weights
        self._start_at_zero &= position in self._fixed or not weights.any()

    def _features_for(self, spec: Spec[Any], basis: Basis) -> dict[str, Any]:
        """The attributes that hold them."""
        if (history := self._run.history) is not None:
            if (key := sameness(spec.prototype.features)) not in history.features:
                history.features[key] = _encoded(basis, history)
            is_sparse = basis.encoder.is_sparse
            return {
                "features": history.features[key],
                "has_sparse_features": is_sparse,
                "_reachable": None,
            }
        basis.matrix.setflags(write=False)  # which a copy sent to a worker has lost
        may_vary = spec.prototype.features is None and own_features_vary(self._problem)
        rows = None if may_vary else _sparse_rows(basis)  # a template would replace the matrix
        return {
            "features": basis.matrix,
            "_sparse_rows": rows,
            "has_sparse_features": rows is not None,
            "_reachable": self._problem.reachable,
        }

    @property
    def calls_users_code(self) -> bool:
        """Whether a function of the user's gives some learner its features in each run."""
        module = getattr(self._problem.features, "__module__", None) or ""
        return len(self._learners) > len(self._fixed) and not registry.is_built_in(module)

    def span(self, runs: Sequence[int], may_vary: bool) -> Sequence[int]:
        """The first of the runs, and the next ones whose features a template can supply.

        If those differ from the first's, nothing that the set-up made may rest on them.
        """
        own = [position for position in self._learners if position not in self._fixed]
        if not own:
            return runs
        instances, first = [self._learners[position][0] for position in own], self.bases[own[0]]
        may_vary &= self._start_at_zero and not any(
            np.any(each.weights) or "largest_squares" in vars(each) for each in instances
        )
        later: list[Basis] = []
        for index in runs[1 : 2 + _MOST_HELD // first.matrix.size]:
            bases = self._by_run.setdefault(index, Bases(attrs.evolve(self._run, index=index)))
            try:
                basis = bases.of(None)
            except InputError:  # its own set-up will say whose they are
                break
            if not _is_like(basis, first) or not (may_vary or _is_equal(basis, first)):
                break
            later.append(basis)
        self._later = [] if all(_is_equal(basis, first) for basis in later) else later
        self._matrices = np.array([basis.matrix for basis in self._later])
        return runs[: 1 + len(later)]

    def enter_in(self, template: Template, positions: Sequence[int]) -> None:
        """Have it keep each run's weights, and give the next its features. These share lanes."""
        if positions[0] not in self._learners:
            return
        collected = template.collect("weights", math.prod(self._shape(positions[0])))
        for lane, position in enumerate(positions):
            self._earlier[position] = collected[:, :, lane % collected.shape[2]]
        if self._later and positions[0] not in self._fixed:
            template.vary("features", self._matrices)

    def bases_in(self, run: int) -> Mapping[int, Basis]:
        """By position, in this run of the span."""
        if not (run and self._later):
            return self.bases
        return {p: self._fixed.get(p, self._later[run - 1]) for p in self.bases}

    def tables(self, n_runs: int) -> list[tuple[str, Columns]]:
        """The final weights, if there are any, laid out together since there may be thousands."""
        if not (positions := sorted(self._learners)):
            return []
        last = [
            np.ravel(shaped(instance.weights, self._shape(p), spec, "weights"))
            for p, (instance, spec) in sorted(self._learners.items())
        ]
        weights = np.concatenate(last, dtype=float)
        table = {
            "learner": np.repeat(positions, list(map(len, last))),
            **stacked(
                [weight_names(self.bases[position], self._problem) for position in positions]
            ),
        }
        if n_runs > 1:
            weights = np.append(np.hstack([self._earlier[p] for p in positions]), weights)
            table = {name: np.tile(column, n_runs) for name, column in table.items()}
        return [(_TABLE, table | {"weight": weights})]

    def schemas(self) -> list[tuple[str, int, Schema]]:
        """The columns that each position has in that table."""
        own = {
            basis: (*schema_of(weight_names(basis, self._problem)), ("weight", FLOAT))
            for basis in set(self.bases.values())
        }
        return [(_TABLE, position, own[basis]) for position, basis in self.bases.items()]

    def _shape(self, position: int) -> tuple[int, ...]:
        return (*actions_axis(self._problem), self.bases[position].matrix.shape[1])


def _encoded(basis: Basis, history: History) -> Encoded:
    cls, rule = type(basis.encoder.plugin), None
    if history.compiled and is_compiled(cls):
        rule = Rule(fill_in_a_kernel, cls, registry.is_built_in, fixes="vectors")
    encoder = copy.copy(basis.encoder)
    if not isinstance(encoder.plugin, Given):  # it may keep scratch arrays, and runs share threads
        encoder.plugin = own_copy(encoder.plugin)
    return Encoded(encoder, cast(Rows, basis.matrix), history.observations, rule)


def _sparse_rows(basis: Basis) -> Listed | None:
    if basis not in _SPARSE_ROWS:
        _SPARSE_ROWS[basis] = Listed.of(basis.matrix)
    return _SPARSE_ROWS[basis]


def _is_like(basis: Basis, other: Basis) -> bool:
    names, others = ({k: (v.dtype, v.tolist()) for k, v in b.names.items()} for b in (basis, other))
    return basis.matrix.shape == other.matrix.shape and names == others


def _is_equal(basis: Basis, other: Basis) -> bool:
    return basis.matrix.tobytes() == other.matrix.tobytes()
