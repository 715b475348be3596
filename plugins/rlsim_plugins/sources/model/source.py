import os
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from scipy import sparse

import rlsim
from rlsim_plugins.sheets.formats import open_sheet
from rlsim_plugins.sheets.sheet import plain_name
from rlsim_plugins.sources.model.arrays import from_arrays
from rlsim_plugins.sources.model.table import COLUMNS, from_table

_ARRAYS = ("transitions", "rewards", "terminal", "states", "actions")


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
    """Labels or a mask; with arrays, indices too."""
    states: Sequence[Hashable] | None = None
    actions: Sequence[Hashable] | None = None
    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    path: str | os.PathLike[str] | None = None
    ignore: str | Sequence[str] = ()
    """Columns of the table that mean nothing to the model, though they look as if they might."""
    case: Literal["merge", "keep"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"

    def __attrs_post_init__(self) -> None:
        _ = self.model  # now, so that later edits to the arrays or file cannot slip in

    def build(self) -> rlsim.Model:
        given = {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}
        if self.path is not None and Path(self.path).suffix.lower() == ".npz":
            return from_arrays(**_npz(Path(self.path)) | given)
        if "probability" in map(plain_name, getattr(self.transitions, "columns", ())):
            raise rlsim.InputError("a table of outcomes is given as data, not as transitions")
        if self.data is None and self.path is None:
            return from_arrays(**given)
        for name in set(given) - {"terminal"}:
            raise rlsim.InputError(f"a table of outcomes already says what {name} would")
        sheet = open_sheet(self.data, self.path, COLUMNS, self.encoding)
        sheet.decimal, sheet.case = self.decimal, self.case
        return from_table(sheet, self.terminal, self.ignore)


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
