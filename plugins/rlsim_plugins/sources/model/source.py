import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim_plugins.sheets import policies, roles
from rlsim_plugins.sheets.containers import refuse_large_archive
from rlsim_plugins.sheets.formats import FileOptions, reading
from rlsim_plugins.sheets.questions import Contradiction, Question, Survey
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.model import grid, nested
from rlsim_plugins.sources.model.arrays import from_arrays
from rlsim_plugins.sources.model.table import ROLES, ByState, from_table

_ARRAYS = ("transitions", "rewards", "terminal", "states", "actions", "axes")


@attrs.define(slots=False, kw_only=True)
class UserModel(rlsim.ModelSource, FileOptions):
    """Your own MDP: arrays, a labelled matrix, a table of outcomes, or Gymnasium's P."""

    example: ClassVar[Mapping[str, Any]] = {
        "transitions": [[0.5, 0.5], [0.0, 1.0]],
        "rewards": [1.0, 0.0],
        "terminal": [1],
    }

    transitions: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    rewards: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    terminal: Sequence[Any] | Any = None
    """Labels or a mask; with arrays, indices too."""
    states: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None
    axes: str | Sequence[str] | None = None
    """The order of the transitions' axes, such as "action,state,next_state"."""
    reward_on: Literal["departure", "arrival"] = "departure"
    """Whether a state's reward is paid for leaving it, or for reaching it."""
    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    path: str | os.PathLike[str] | None = None
    state: str | Sequence[str] = "state"
    """This and the next five name the columns of a table of outcomes."""
    action: roles.ColumnName = None
    next_state: str | Sequence[str] = "next_state"
    probability: str = "probability"
    reward: str | float = "reward"
    terminated: roles.ColumnName = None
    ignore: str | bool | Sequence[str] = ()
    """Columns or rows that mean nothing to the model. True is all a table's unused columns."""
    shortfall: Literal["rounding", "ending"] | None = None
    """What it means where probabilities sum to less than 1."""

    def __attrs_post_init__(self) -> None:
        _ = self.model  # now, so that later edits to the arrays or file cannot slip in

    def build(self) -> rlsim.Model:
        model = Survey(lambda answers: self.answering(answers)._read()).settled()
        if self.reward_on == "arrival" and not np.isscalar(self.rewards):
            _refuse_paid_for_staying(model)
        return model

    def _read(self) -> rlsim.Model:
        given = {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}
        file = Path("" if self.path is None else self.path)
        if file.suffix.lower() == ".npz" and self.data is None:
            self._refuse_column_names("arrays")
            return self._from_arrays(_npz(file.expanduser()) | given)
        tables = [each for each in (self.transitions, self.data, self.path) if each is not None]
        if len(tables) > 1:
            raise rlsim.InputError("give only one of transitions, data and path")
        table = tables[0] if tables else None
        if file.suffix.lower() == ".json":
            table = nested.from_json(file, self.encoding)
        if nested.is_nested(table):
            self._refuse_beside("a mapping of outcomes", given, "transitions", "terminal")
            self._refuse_column_names("a mapping of outcomes")
            return nested.from_nested(table, self.terminal, self.shortfall)  # type: ignore[arg-type]
        if "probability" in map(plain_name, getattr(self.transitions, "columns", ())):
            raise rlsim.InputError("a table of outcomes is given as data, not as transitions")
        if table is self.transitions and _is_numeric(table, self._ignored):
            self._refuse_column_names("arrays")
            return self._from_arrays(given)
        return self._from_sheet(table, given)

    def policy(self, given: Any, gamma: float, role: str = "policy") -> rlsim.Floats:
        model, own = self.model, [*_listed(self.state), self.action or "action", "probability"]
        given = policies.read(given, model.states, model.actions, own, self)
        return super().policy(given, gamma, role)

    def _from_arrays(self, given: Mapping[str, Any]) -> rlsim.Model:
        try:
            return from_arrays(**given, reward_on=self.reward_on, shortfall=self.shortfall)
        except Question:
            raise
        except rlsim.InputError as error:  # so an order of the axes that fails is not offered
            raise Contradiction(str(error)) from None

    @property
    def _ignored(self) -> list[Any]:
        return [] if isinstance(self.ignore, bool) else list(_listed(self.ignore))

    def _from_sheet(self, table: Any, given: dict[str, Any]) -> rlsim.Model:
        columns = {role: getattr(self, role) for role in ROLES}
        data = None if self.path is not None else _with_side(table)
        sheet = self.open(data, self.path, roles.names(columns))
        if all(sheet.find(name) is None for name in (self.probability, self.next_state)):
            matrix = grid.matrix_of(sheet, self._ignored, may_lack_columns=self.axes is not None)
            if matrix is not None or self.transitions is not None:
                return self._from_matrix(sheet.origin, given, matrix)
            raise rlsim.InputError(
                f"{sheet.origin} has no column {self.probability!r} for a table of outcomes, nor "
                "the same labels down the side and across the top, as a matrix has; name its "
                "columns as state, next_state and probability, or label it so. Its columns are "
                + ", ".join(repr(name) for name in sheet.names[:30] if name)
            )
        if self.rewards is not None and not isinstance(self.reward, str):
            raise rlsim.InputError("give reward or rewards, not both")
        paid = None if self.rewards is None else ByState(self.rewards, self.reward_on == "arrival")
        self._refuse_beside("a table of outcomes", given, "terminal", "rewards")
        return from_table(sheet, columns, self.terminal, self.ignore, paid, self.shortfall)

    def _from_matrix(self, origin: str, given: dict[str, Any], matrix: Any) -> rlsim.Model:
        if self.rewards is None:
            raise rlsim.InputError(
                f"{origin} holds a matrix of transitions; give rewards too: one number, or a "
                "mapping from states to numbers"
            )
        given = given if matrix is None else given | {"transitions": matrix}
        try:
            return self._from_arrays(given)
        except rlsim.InputError as error:
            if isinstance(error, Question) or not (
                self._ignored and "probabilities sum to" in str(error)
            ):
                raise
            raise rlsim.InputError(
                f"{error}; to share out an ignored column, rescale the rows, as "
                "frame.div(frame.sum(axis=1), axis=0) does"
            ) from None

    def _refuse_column_names(self, what: str) -> None:
        fields = attrs.fields_dict(type(self))
        for name in (*ROLES, "ignore"):
            if _listed(getattr(self, name)) != _listed(fields[name].default):
                hint = "; did you mean rewards?" * (name == "reward")
                raise rlsim.InputError(f"{name} is for a table's columns, and not for {what}{hint}")

    def _refuse_beside(self, what: str, given: Mapping[str, Any], *allowed: str) -> None:
        unused = [name for name in given if name not in allowed]
        unused += ["reward_on"] * (self.reward_on == "arrival" and self.rewards is None)
        for name in unused:
            raise rlsim.InputError(f"{what} already says what {name} would")


def _listed(given: Any) -> Any:
    return np.ravel(given).tolist()


def _is_numeric(transitions: Any, ignore: Any) -> bool:
    """False for a frame that holds more than numbers, such as its rows' labels, 5% or a total."""
    if not isinstance(transitions, pd.DataFrame):
        return True
    return not ignore and all(kind.kind != "O" for kind in transitions.dtypes)


def _refuse_paid_for_staying(model: rlsim.Model) -> None:
    leaves = np.bincount(model.state, model.next_state != model.state, len(model.states)) > 0
    for state in model.state[~leaves[model.state] & ~model.terminated & (model.reward != 0)][:1]:
        raise rlsim.InputError(
            f"state {model.states[state]!r} only leads to itself, so its reward could be "
            f"paid once or at every step; give terminal={[model.states[state]]!r} for once, or "
            "else rewards shaped like transitions"
        )


def _with_side(data: Any) -> Any:
    """A matrix's row labels as its first column, where they are its index."""
    if not isinstance(data, pd.DataFrame) or data.index.nlevels > 1:
        return data
    down, across = (list(map(str, axis[: data.shape[1] + 1])) for axis in data.axes)
    is_numbered = isinstance(data.index, pd.RangeIndex) and across[:1] != ["0"]
    if is_numbered or 2 * len(set(down) & set(across)) <= len(down):
        return data
    return data.reset_index(names="", allow_duplicates=True)


def _npz(file: Path) -> dict[str, Any]:
    with reading(file, ValueError, TypeError):
        refuse_large_archive(file)
        with np.load(file, allow_pickle=False) as stored:
            if "format" in stored and "shape" in stored:
                return {"transitions": sparse.load_npz(file)}
            arrays = {name: stored[name] for name in stored}
    for name in set(arrays) - {*_ARRAYS, "start"}:
        raise rlsim.unknown("array", name, [*_ARRAYS, "start"], where=f"in {file}")
    return arrays
