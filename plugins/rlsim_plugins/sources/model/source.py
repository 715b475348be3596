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
from rlsim_plugins.sheets.doubts import Contradiction, Doubt, Survey
from rlsim_plugins.sheets.formats import FileOptions, reading
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.model import grid, nested
from rlsim_plugins.sources.model.arrays import from_arrays
from rlsim_plugins.sources.model.table import ROLES, ByState, from_table

_ARRAYS = ("transitions", "rewards", "terminal", "states", "actions", "axes")


@attrs.define(slots=False, kw_only=True)
class UserModel(rlsim.ModelSource, FileOptions):
    """Your own MDP: arrays, a labelled matrix, a table of outcomes, or Gymnasium's P.

    You can solve it with `rlsim.solve`, or run learners on it. It may have up to 10⁸ outcomes. By
    default γ is 1, the policy is uniform, and episodes start in any state that is neither terminal
    nor absorbing. `source.model.states` and `source.model.actions` give the order of a policy
    array.

    Files are read as `rlsim list log` describes. Input that could be read in two ways is refused,
    and the error says how to ask for each. Below, s is a state, a an action and s′ the next state.

    A table of outcomes:
        Give `data` or `path`, with a row for each thing that can happen::

            state,action,next_state,probability,reward,terminated
            working,run,working,0.8,1,no
            working,run,broken,0.2,0,no
            broken,scrap,,1,0,yes

        A state has only the actions listed for it. A state with no rows must be named in
        `terminal`, unless every outcome that enters it terminates. States and actions are sorted by
        label. For a discount that varies, split each outcome into one that goes on and one that
        terminates.

    A labelled matrix:
        Give `data` or `path`, with states down the side and next states across the top, and give
        `rewards`. Titles and notes around the matrix are skipped, and a blank or a dash is 0. With
        no labels down the side, the states are the header's, or else 0, 1, … A state with no row
        must be `terminal`. To share out a column among the others, drop it and use
        `frame.div(frame.sum(axis=1), axis=0)`.

    Series and DataFrames:
        These are read by their labels, in any order, as are policies. You may leave out terminal
        states and probabilities of 0, but not a reward that can be paid. Unknown or repeated labels
        are refused. Respelt labels still match: 3 and "3.0", True and "TRUE", a day and its
        midnight, or texts that differ only in spaces. pandas' default index 0, 1, … means positions
        if none of those numbers is a label.

        An axis named `state`, `action` or `next_state` is read as that, wherever it stands. A tuple
        state may fill several levels of a MultiIndex.

    Percent and rounding:
        The probabilities of each state and action form a row, which must sum to 1. Every row may
        sum to 100 instead. A row is rescaled if rounding explains its error, up to 3%. Any other
        error above 10⁻⁶ is refused.

        - With up to 3 decimal places, each probability may be off by under half a unit in the last
          place, counting at least 2 places. So three of 0.33 pass, but 0.5 with 0.49 does not.
        - With 4 to 6 places, each may be off by one unit, and any row by two. So 0.9998 passes.

        A probability between −10⁻¹² and 0 counts as 0, in policies and starts too. Masked entries,
        times and complex numbers are refused.
    """

    example: ClassVar[Mapping[str, Any]] = {
        "transitions": [[0.5, 0.5], [0.0, 1.0]],
        "rewards": [1.0, 0.0],
        "terminal": [1],
    }

    transitions: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    """The probabilities of the next states, in one of these forms:

    - A dense or sparse array, or nested lists, shaped [s, a, s′]. With one action, [s, s′] will do.
    - A matrix shaped [s·a, s′], with each state's actions in adjacent rows.
    - A DataFrame whose columns are next states.
    - A list with an [s, s′] matrix for each action. NumPy arrays or DataFrames may instead be one
      [a, s′] for each state, whichever fits.
    - Gymnasium's `P`: `{state: {action: [(probability, next_state, reward, terminated), ...]}}`.
      States and actions are sorted if they are whole numbers, and otherwise stand as they first
      appear. A state that only leads to itself, unpaid, is absorbing.

    Repeated entries of a COO matrix add up. If `rewards` has the same entries in the same order,
    each is an outcome with its own reward.
    """
    rewards: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    """The rewards, unless a table or `P` holds them, in one of these forms:

    - One number for every step.
    - An array shaped [s], [s, a] or like `transitions`. A square dense array is [s, a]. In a dense
      array, −inf marks an action that the state lacks.
    - A dict by state. States that are left out pay 0.
    - A Series by state, by (state, action) or by (state, action, next state).
    - A DataFrame whose columns are actions or else next states, or a list like `transitions`.

    Beside a table of outcomes, give one number, or a dict or Series by state.
    """
    terminal: Sequence[Any] | Any = None
    """The states that end an episode, as labels or a Series of True and False by state. With
    arrays, indices or a list of True and False work too. Give labels as text if they could be taken
    for indices. On the command line, labels stay as typed, so `1.10` is not `1.1`.
    """
    states: Sequence[Hashable] | None = None
    """The states' labels, in the order of the arrays. Without it, they are a DataFrame's labels, or
    0, 1, … A MultiIndex with names is matched by name, and each level gets a column in results.
    """
    actions: Sequence[Hashable] | None = None
    """The actions' labels, in the order of the arrays. Without it, they are 0, 1, …"""
    axes: str | Sequence[str] | None = None
    """Another order for the axes of `transitions`, and of `rewards` of the same shape.
    pymdptoolbox's is "action,state,next_state", and a matrix whose columns sum to 1 is
    "next_state,state". An array with as many actions as states may need it, but nested lists do
    not.
    """
    reward_on: Literal["departure", "arrival"] = "departure"
    """When a state's reward is paid. With "departure", it is paid for leaving the state, so a
    terminal state with a reward of its own is refused. With "arrival", it is paid on every step
    into the state, even from itself. A paying state that is never left must then be `terminal`, and
    pays once.
    """
    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    """A table of outcomes or a labelled matrix, as a DataFrame."""
    path: str | os.PathLike[str] | None = None
    """A file with a table of outcomes or a labelled matrix, or a .json file of Gymnasium's `P`. An
    .npz file may come from `scipy.sparse.save_npz`, or hold arrays named `transitions`, `rewards`,
    `terminal`, `states`, `actions`, `axes` and `start`.
    """
    state: str | Sequence[str] = "state"
    """The table's column(s) for the state. Two, such as `["row", "column"]`, are drawn as
    a grid.
    """
    action: roles.ColumnName = None
    """The table's column for the action, if any. It defaults to a column named `action`."""
    next_state: str | Sequence[str] = "next_state"
    """The table's column(s) for the next state, as many as for `state`."""
    probability: str = "probability"
    """The table's column for the outcome's probability."""
    reward: str | float = "reward"
    """The table's column for the reward, one number, or a test such as `"next_state=D"`."""
    terminated: roles.ColumnName = None
    """The table's column of flags for outcomes that end the episode, or a test such as
    `"status=over"`. It defaults to a column named `terminated`.
    """
    ignore: str | bool | Sequence[str] = ()
    """Columns, or a matrix's rows, to leave out, such as a total. `True` means all of a table's
    unused columns. rlsim asks about any other unused column that could hold discounts (numbers from
    0 to 1) or endings (flags, or up to four words).
    """
    shortfall: Literal["rounding", "ending"] | None = None
    """What it means when a row of probabilities sums to less than 1.

    - "rounding": the row is rescaled, if rounding can explain it.
    - "ending": the missing probability, however large, ends the episode. That step pays 0, unless
      the row's other outcomes all pay one reward on departure, which it then pays too.

    rlsim asks when the choice could change over 2.5% of the episodes under some policy. A model
    with no ends is judged over 100 steps. Rounding is assumed for a row that is split evenly, and
    wherever at least half as many rows exceed 1 as fall short.
    """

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
        except Doubt:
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
            if isinstance(error, Doubt) or not (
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
