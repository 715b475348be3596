"""Turns learner specs into one run's instances, with twins where they may stand in."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints, Mask, Table, aligned_zeros
from rlsim.core.errors import InputError
from rlsim.engine import hooks
from rlsim.engine.audience import Audience
from rlsim.engine.initial import initial_table
from rlsim.engine.returned import checked_tables, joined, tagged
from rlsim.engine.tables import Tables
from rlsim.events import Run
from rlsim.plugin import Learner, Twin
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.streams.view import View

_Start: TypeAlias = float | Floats | None


@attrs.frozen(eq=False)
class Seat:
    """One plugin instance's share of the learners: one of them, or a twin's several."""

    spec: Spec[Learner]
    rows: Ints
    twin: type[Twin] | None
    alphas: Floats


@attrs.frozen(eq=False)
class Lineup:
    """Which instances each run builds. Worked out once for all runs."""

    specs: Sequence[Spec[Learner]]
    seats: Sequence[Seat]
    rows: Ints
    """The learners' numbers, seat by seat."""

    @classmethod
    def of(cls, specs: Sequence[Spec[Learner]], run: Run) -> "Lineup":
        """Seat the learners, after each has accepted the run."""
        if run.problem.seen_as is not None:
            run = attrs.evolve(run, problem=View(run.problem).problem)
        classes = tuple(dict.fromkeys(spec.plugin for spec in specs))
        subscribed = hooks.subscriptions(classes)
        wrapped = any(each.wrapper for hook in hooks.PLAIN_HOOKS for each in subscribed[hook])
        twins = {cls: _twin_for(cls) for cls in classes if run.compiled and not wrapped}
        groups: dict[object, list[int]] = {}
        for row, spec in enumerate(specs):
            _accept(spec, run)
            groups.setdefault(_but_alpha(spec) if twins.get(spec.plugin) else row, []).append(row)
        seats = []
        for rows in groups.values():
            first = specs[rows[0]]
            alphas = [specs[row].parameters.get("alpha") for row in rows]
            twin = twins.get(first.plugin)
            lanes = aligned_zeros((len(rows) if twin else 0,))
            lanes[:] = [1.0 if alpha is None else alpha for alpha in alphas[: len(lanes)]]
            seats.append(Seat(first, np.array(rows), twin, lanes))
        return cls(specs, seats, np.concatenate([seat.rows for seat in seats]))

    def scored(self, run: Run) -> Mask:
        """Shaped [learner, state]: where each learner's error is measured."""
        masks = np.empty((len(self.specs), run.n_states), bool)
        for seat in self.seats:
            masks[seat.rows] = seat.spec.prototype.scored_states(run)
        return masks


class Team:
    """One run's learners.

    All start from `initial` if it is given. Those with none of their own start from `inherited`.
    """

    def __init__(
        self, lineup: Lineup, run: Run, initial: _Start = None, inherited: _Start = None
    ) -> None:
        self.lineup, self.run, self._shape = lineup, run, (len(lineup.specs), run.n_states)
        self._tables = Tables([len(seat.rows) for seat in lineup.seats], run.n_states)
        self._given = [
            block if seat.twin else block[:, 0]
            for seat, block in zip(lineup.seats, self._tables.blocks, strict=True)
        ]
        self.members = [
            _build(seat, run, table, initial, inherited)
            for seat, table in zip(lineup.seats, self._given, strict=True)
        ]
        self.audience = Audience(self.members, [_label(seat) for seat in lineup.seats], run.index)

    def values(self) -> Floats:
        """A read-only copy of every table as it is now, shaped [learner, state]."""
        tables = self._tables.gather(self.lineup.rows)
        for seat, member, given in zip(self.lineup.seats, self.members, self._given, strict=True):
            if (table := member.values) is not given:  # it has put another array in its place
                if np.shape(table) != given.shape:
                    raise InputError(f"{seat.spec.label}: values must keep the shape {given.shape}")
                tables[seat.rows] = np.transpose(table)
        tables.setflags(write=False)
        return tables

    def informed(self) -> Mask:
        """Shaped [learner, state]: where each learner says that the data has told it something."""
        masks = np.empty(self._shape, bool)
        for seat, member in zip(self.lineup.seats, self.members, strict=True):
            masks[seat.rows] = member.informed_states()
        return masks

    def finish(self, run: Run) -> dict[str, Table]:
        """End the run for each learner's children, then for the learners. Return their tables."""
        seats = self.lineup.seats
        returns = [
            (seat, children.finish())
            for seat, member in zip(seats, self.members, strict=True)
            for children in vars(member).get("_rlsim_children", ())
        ]
        for position, returned in self.audience.announce("on_run_end", run):
            if position is None:
                raise InputError(
                    "a learner's wrapper of on_run_end hides whose tables are whose; "
                    "make it a plain hook"
                )
            seat = seats[position]
            lanes = len(seat.rows) if seat.twin else None
            returns.append((seat, checked_tables(returned, seat.spec.label, lanes)))
        owned = [
            (row, name, tagged(table, "learner", row, lane))
            for seat, tables in returns
            for name, table in tables.items()
            for lane, row in enumerate(seat.rows)
        ]
        return joined(each[1:] for each in sorted(owned, key=operator.itemgetter(0)))

    def reports(self) -> dict[tuple[str, bool], Floats]:
        """The learners' own columns, by name and by whether they have a value for each state."""
        columns: dict[tuple[str, bool], Floats] = {}
        for position, report in self.audience.announce("on_checkpoint", None):
            seat = self.lineup.seats[position or 0]
            try:
                for name, reported in report.items():
                    by_state = np.ndim(reported) > (seat.twin is not None)
                    if (name, by_state) not in columns:
                        columns[name, by_state] = np.full(self._shape[: 1 + by_state], np.nan)
                    columns[name, by_state][seat.rows] = np.transpose(reported)
            except (AttributeError, TypeError, ValueError):
                raise InputError(
                    f"{seat.spec.label}: on_checkpoint must return "
                    "{column: a number, or one number for each state}"
                ) from None
        return columns


def _accept(spec: Spec[Learner], run: Run) -> None:
    if run.problem.off_policy and not spec.prototype.uses_rho:
        raise InputError(
            f"{spec.label} would learn the behaviour's values, not the policy's: "
            "off-policy runs need a learner with uses_rho = True"
        )
    table = getattr(spec.plugin, "values", None)
    if isinstance(table, property) and table.fset is None:
        raise InputError(
            f"{spec.label}: its property values needs a @values.setter, to take the initial table"
        )
    try:
        if run.n_states:
            initial_table(spec.prototype.initial, run.states, strict=True)
        spec.prototype.accept(run)
    except InputError as error:
        raise InputError(f"{spec.label}: {error}") from None


def _but_alpha(spec: Spec[Learner]) -> object:
    """Equal for the settings that one twin can take together."""
    others = [
        (name, repr(value) if isinstance(value, str | int | float | None) else _identity(value))
        for name, value in (spec.parameters | spec.attributes).items()
        if name != "alpha"
    ]
    return spec.plugin, spec.parameters.get("alpha") is None, "initial" in spec.given, *others


def _identity(value: object) -> object:
    if isinstance(value, Mapping) and all(isinstance(v, int | float) for v in value.values()):
        return tuple(value.items())
    return id(value)


def _twin_for(learner: type[Learner]) -> type[Twin] | None:
    """The learner's twin, unless that would leave out what the learner reports."""
    twin = registry.twin_for(learner)
    if twin is None:
        return None
    own, twins = hooks.subscriptions([learner]), hooks.subscriptions([twin])
    return twin if all(twins[hook] or not own[hook] for hook in hooks.REPORTING_HOOKS) else None


def _build(seat: Seat, run: Run, values: Floats, initial: _Start, inherited: _Start) -> Any:
    member: Any
    if seat.twin is None:
        member = seat.spec.build()
    else:
        member = seat.twin()
        member.learner, member.alphas = seat.spec.prototype, seat.alphas
    if initial is None and "initial" not in seat.spec.given:
        initial = inherited
    values.T[:] = (
        initial_table(seat.spec.prototype.initial, run.states) if initial is None else initial
    )
    member.gamma, member._rlsim_initial = run.gamma, values
    member.seed_sequence = functools.partial(_seed_sequence, seat.spec, run)
    member.values = values
    return member


def _seed_sequence(spec: Spec[Learner], run: Run) -> np.random.SeedSequence:
    return run.seed_sequence(1, spec.key)


def _label(seat: Seat) -> str:
    if seat.twin is None:
        return seat.spec.label
    return f"{seat.spec.label} (its twin {seat.twin.__name__})"
