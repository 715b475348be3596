import os
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim import Array, Floats, Ints
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.formats import open_sheet

_ARRAYS = ("transitions", "rewards", "terminal", "states", "actions")
_COLUMNS = ("state", "action", "next_state", "probability", "reward", "terminated")


@attrs.define(slots=False, kw_only=True)
class UserModel(rlsim.ModelSource):
    """Your own MDP: dense or sparse arrays, an .npz of them, or a table of outcomes."""

    example: ClassVar[Mapping[str, Any]] = {
        "transitions": [[0.5, 0.5], [0.0, 1.0]],
        "rewards": [1.0, 0.0],
        "terminal": [1],
    }

    transitions: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    rewards: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    terminal: Sequence[Any] | Any = None
    """Indices with arrays; labels with a table."""
    states: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None
    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    path: str | os.PathLike[str] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"

    def __attrs_post_init__(self) -> None:
        _ = self.model  # now, so that later edits to the arrays or file cannot slip in

    def build(self) -> rlsim.Model:
        given = {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}
        if self.path is not None and Path(self.path).suffix.lower() == ".npz":
            return _from_arrays(**_npz(Path(self.path)) | given)
        if isinstance(self.transitions, pd.DataFrame):
            raise rlsim.InputError("a table of outcomes is given as data, not as transitions")
        if self.data is None and self.path is None:
            return _from_arrays(**given)
        for name in set(given) - {"terminal"}:
            raise rlsim.InputError(f"a table of outcomes already says what {name} would")
        return self.from_table()

    def from_table(self) -> rlsim.Model:
        sheet = open_sheet(self.data, self.path, _COLUMNS, self.encoding)
        sheet.decimal = self.decimal
        required = ("state", "next_state", "probability", "reward")
        now, after, chance, reward = (sheet.require(name, "the outcomes") for name in required)
        acting, ending = sheet.find("action"), sheet.find("terminated")
        for name in ("done", "terminal") if ending is None else ():
            if sheet.find(name) is not None:
                raise rlsim.InputError(f"{sheet.origin}: name the column {name!r} 'terminated'")
        sheet.load([at for at in (now, after, chance, reward, acting, ending) if at is not None])
        no_rows = np.zeros(len(sheet), bool)
        terminated = no_rows if ending is None else cells.flags(sheet, ending)
        states, state, next_state = labels.states(sheet, [now], [after], no_rows)
        cells.refuse_any(sheet, after, (next_state < 0) & ~terminated, "the label is missing")
        action, actions = (0, pd.Index([0])) if acting is None else labels.labels(sheet, acting)
        terminal = np.ones(len(states), bool)  # a state that is only ever entered as the end
        terminal[state] = terminal[next_state[~terminated]] = False
        named = (
            self.terminal
            if isinstance(self.terminal, list | tuple | np.ndarray)
            else [self.terminal]
        )
        terminal[[states.index(label) for label in named if label is not None]] = True
        probability, rewards = cells.numbers(sheet, chance), cells.numbers(sheet, reward)
        try:
            return rlsim.Model.from_outcomes(
                states,
                actions.to_numpy(),
                state=state,
                action=action,
                next_state=np.where(next_state < 0, state, next_state),
                probability=probability,
                reward=rewards,
                terminated=terminated,
                terminal=terminal,
            )
        except rlsim.InputError as error:
            raise rlsim.InputError(f"{sheet.origin}: {error}") from None


def _npz(file: Path) -> dict[str, Any]:
    try:
        with np.load(file.expanduser(), allow_pickle=False) as stored:
            if "format" in stored and "shape" in stored:
                return {"transitions": sparse.load_npz(file.expanduser())}
            arrays = {name: stored[name] for name in stored}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise rlsim.InputError(f"cannot read {file}: {error}") from None
    for name in set(arrays) - {*_ARRAYS, "start"}:
        raise rlsim.unknown("array", name, [*_ARRAYS, "start"], where=f"in {file}")
    return arrays


def _from_arrays(
    transitions: Any = None,
    rewards: Any = None,
    terminal: Any = (),
    states: Any = None,
    actions: Any = None,
    start: Any = None,
) -> rlsim.Model:
    if transitions is None or rewards is None:
        raise rlsim.InputError("give transitions and rewards, or data, or a path")
    matrix = _by_pair(transitions, "transitions").tocoo()
    n_pairs, n_states = matrix.shape
    if not n_states or n_pairs % n_states:
        raise rlsim.InputError(
            f"transitions must be shaped [s, a, s′] or [s·a, s′], not {matrix.shape}"
        )
    n_actions = n_pairs // n_states
    for name, given, size in (("states", states, n_states), ("actions", actions, n_actions)):
        if given is not None and not len(given) == len(set(given)) == size:
            raise rlsim.InputError(f"{name} must be {size} different labels")
    state, action = np.divmod(matrix.row.astype(np.int64), n_actions)
    model = rlsim.Model.from_outcomes(
        range(n_states) if states is None else states,
        range(n_actions) if actions is None else actions,
        state=state,
        action=action,
        next_state=matrix.col,
        probability=matrix.data,
        reward=_rewards(rewards, matrix.row, matrix.col, n_states, n_actions),
        terminal=terminal,
        start=start,
    )
    for s, a in np.argwhere(~model.available & ~model.terminal[:, None])[:1]:
        raise rlsim.InputError(f"{model.name(s, a)}: probabilities sum to 0, not 1")
    return model


def _by_pair(given: Any, name: str) -> Any:
    """A sparse matrix with a row for each state and action, and a column for each next state."""
    if _is_list_of_sparse(given):
        if len({each.shape for each in given}) > 1:
            raise rlsim.InputError(f"the matrices of {name}, one for each action, differ in shape")
        stacked = sparse.vstack(given, format="csr")
        return sparse.csr_array(
            stacked[np.arange(stacked.shape[0]).reshape(len(given), -1).T.ravel()]
        )
    table: Any = given if sparse.issparse(given) else _dense(given, name)
    if table.ndim not in (2, 3) or (table.ndim == 3 and table.shape[0] != table.shape[2]):
        raise rlsim.InputError(f"{name} must be shaped [s, a, s′] or [s·a, s′], not {table.shape}")
    return sparse.csr_array(table.reshape((-1, table.shape[-1])))


def _rewards(given: Any, pair: Ints, next_state: Ints, n_states: int, n_actions: int) -> Floats:
    if hasattr(given, "toarray") and given.shape == (n_states, n_actions):
        given = given.toarray()
    if not (sparse.issparse(given) or _is_list_of_sparse(given)):
        given = _dense(given, "rewards")
        if given.shape in ((), (n_states,), (n_states, n_actions)):
            by_pair = np.broadcast_to(given.T, (n_actions, n_states)).T.ravel()
            chosen: Floats = by_pair[pair]
            return chosen
        if given.ndim < 2:
            given = given[None]
    matrix = _by_pair(given, "rewards")
    if matrix.shape != (n_states * n_actions, n_states):
        raise rlsim.InputError(
            f"rewards must be shaped like transitions, or [s, a] = {[n_states, n_actions]}, or [s]"
        )
    return np.asarray(matrix[pair, next_state], float)


def _is_list_of_sparse(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and all(map(sparse.issparse, given))


def _dense(given: Any, name: str) -> Array:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError):
        raise rlsim.InputError(f"{name} must be a rectangular array of numbers") from None
