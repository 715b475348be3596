"""The columns that questions name. Each is read as `reward` is, when it is first asked for."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import roles, typed
from rlsim_plugins.sheets.doubts import Doubt, counted, refusal
from rlsim_plugins.sheets.formats import FileOptions
from rlsim_plugins.sheets.originals import Original
from rlsim_plugins.sheets.sheet import Sheet


class Layout(NamedTuple):
    """Where a log's steps stand in its table. Most logs never need that worked out."""

    kept: "pd.Index[int]"
    """The places of the rows that were kept."""
    order: Ints | None
    """What puts those episode by episode, unless they already stand so."""
    payers: Mask | Ints
    """What then picks, for each step, the row that holds its reward."""
    copies: tuple[Ints, Ints] | None
    """The places of the rows that were dropped as copies, and of the rows that they repeat."""
    unpaid: Mask
    """The last rows that only name a state, if rewards on them do not count."""
    last_rows: str | None
    """The option that would declare just those, if there is one."""

    @property
    def rows(self) -> Ints:
        return np.asarray(self.kept if self.order is None else self.kept[self.order])

    @property
    def paying(self) -> Ints:
        return np.arange(len(self.kept))[self.payers]


class _Column(NamedTuple):
    name: str
    """As the table spells it."""
    numbers: Floats
    """For each step. Where it terminates, this is NaN if the cell holds none."""
    n_unpaid: int
    """The rows that have an amount, and are no step."""


@attrs.define(eq=False)
class Extras:
    original: Original
    layout: Layout
    terminated: Mask
    _known: dict[str, _Column] = attrs.field(factory=dict, init=False)
    _row_numbers: Any = attrs.field(default=None, init=False)

    def read(self, names: Sequence[str], options: FileOptions) -> list[str]:
        """Returns the table's own names of the columns."""
        if new := [name for name in names if name not in self._known]:
            with self.original.again(options) as sheet:
                found = self._columns(sheet, new)
            self._known |= found
            self._row_numbers = sheet.row_numbers
        return [self._known[name].name for name in names]

    def mention_unpaid(self, names: Sequence[str], *, is_declared: bool) -> None:
        """Of some rewards. The log's own may have been all that showed its last rows to be bare."""
        for name in (name for name in names if self._known[name].n_unpaid):
            text = (
                f"{self.original.origin}: {name!r} pays on "
                f"{counted(self._known[name].n_unpaid, 'last row')} that only name a state, and "
                "such rows do not count"
            )
            if not is_declared:
                # After a cut, the value of that last state already takes in what it pays.
                same = self.layout.last_rows
                raise rlsim.InputError(
                    f"{text}. Blank those cells. Only where the episode terminates, you may move "
                    "the amount to the row before, where it is discounted one step less"
                    + f". To leave them all out, give last_rows={same!r}"
                    * bool(same)
                )
            logging.getLogger("rlsim").warning("rlsim: %s", text)

    def added_to(self, recording: rlsim.Recording, names: Sequence[str]) -> rlsim.Recording:
        """With some columns that have been read."""
        if not names:
            return recording
        columns = {name: self._known[name].name for name in names}
        rows = self.layout.rows[self.layout.paying]
        return attrs.evolve(
            recording,
            extras={name: self._known[name].numbers for name in names},
            cell=functools.partial(_cell, self.original.origin, columns, self._row_numbers, rows),
        )

    def _columns(self, sheet: Sheet, names: list[str]) -> dict[str, _Column]:
        as_rewards = {name: _as_reward(sheet, name) for name in names}
        positions = [each.used[0] for each in as_rewards.values()]
        if self.layout.copies:
            _refuse_unlike(sheet, positions, *self.layout.copies)
        sheet.load_rows(positions, self.layout.rows)
        try:
            numbers = list(map(self._numbers, as_rewards.values()))
        except Doubt as doubt:
            raise refusal([doubt]) from None
        found = zip(names, positions, numbers, strict=True)
        return {name: _Column(sheet.names[at], *own) for name, at, own in found}

    def _numbers(self, role: roles.Roles) -> tuple[Floats, int]:
        """A step that terminates needs no discount, and only the caller knows if this is one."""
        needed = np.zeros(len(role.sheet), bool)
        needed[self.layout.paying[~self.terminated]] = True
        by_row = role.rewards(needed)
        role.refuse_unpassed(numbers := by_row[self.layout.paying])
        return numbers, int(np.count_nonzero(np.nan_to_num(by_row[self.layout.unpaid])))


def _as_reward(sheet: Sheet, name: str) -> roles.Roles:
    given = {"reward": name}
    *_, plainest = spellings = list(roles.names(given))
    if all(sheet.find(each) is None for each in spellings):
        known = filter(None, sheet.names)
        raise rlsim.unknown("column", plainest, known, where=f"in {sheet.origin}")
    return roles.Roles(sheet, given, required=given)


def _refuse_unlike(sheet: Sheet, positions: list[int], dropped: Ints, kept: Ints) -> None:
    sheet.load_rows(positions, np.append(dropped, kept))
    for position in positions:
        ours, theirs = typed.coded(sheet[position])[0].reshape(2, -1)
        for row in np.flatnonzero(ours != theirs)[:1]:
            problem = (
                f"it differs from row {sheet.row_number(len(dropped) + row)}, though it was "
                "dropped as a copy; give duplicates='first' or duplicates='last'"
            )
            raise sheet.fault(row, position, problem)


def _cell(
    origin: str, columns: dict[str, str], numbers: Any, rows: Ints, name: str, step: int
) -> str:
    return f"{origin}, row {numbers[int(rows[step])]}, column {columns[name]!r}"
