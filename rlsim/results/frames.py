"""A result's tables as pandas frames: whole, where they fit in memory, or piece by piece."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from rlsim.core import memory
from rlsim.core.arrays import Columns, Ints, n_rows
from rlsim.core.columns import RUN_TABLES, STUCK, TOTALS
from rlsim.core.errors import unknown
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces

_A_CATEGORY = 2
"""In bytes."""


class Frames:
    def __init__(self, pieces: Pieces, layout: Layout) -> None:
        self._pieces, self._layout = pieces, layout
        self._built: dict[str, tuple[pd.DataFrame, pd.DataFrame]] = {}

    @property
    def names(self) -> list[str]:
        return [name for name in self._pieces.names if name != TOTALS]

    def checked(self, name: str) -> str:
        if name not in self.names:
            raise unknown("table", name, self.names)
        return name

    @memory.shortage_explained()
    def whole(self, name: str) -> pd.DataFrame:
        """As users see it. It is built once."""
        if name not in self._built:
            self._refuse_oversize(name)
            numbered = self.numbered(name)
            # While both are kept, pandas copies a column before anyone can write to the result's.
            self._built[name] = numbered, self._layout.widen(numbered)
        return self._built[name][1]

    def numbered(self, name: str, places: Ints | None = None) -> pd.DataFrame:
        """With learners and sources as rows of the layout: of all jobs, or those in `places`."""
        return numbered(self._pieces.whole(self.checked(name), places))

    def in_pieces(self, name: str) -> "InPieces":
        return InPieces(self._pieces, self._layout, self.checked(name))

    def _refuse_oversize(self, name: str) -> None:
        outline = self._pieces.outline.tables[name]
        labels = self._layout.widen(numbered(outline).filter(["source", "learner"]))
        row = sum(getattr(dtype, "itemsize", _A_CATEGORY) for dtype in labels.dtypes)
        row += self._pieces.text_bytes(name)  # which pandas copies
        if not self._pieces.is_whole:  # joining the pieces takes room for one more column
            row += self._pieces.row_bytes(name) + 8
        rows = self._pieces.n_rows(name)
        memory.refuse_oversize(
            round(rows * row),
            f"the frame {name}, which has about {rows:,} rows; select some learners, sources or "
            "runs first, as in result.select(runs=10). Summaries, curves, plots and exports do "
            "not need it",
        )


class InPieces:
    """A frame as users see it, in pieces that all have the whole frame's columns and types."""

    def __init__(self, pieces: Pieces, layout: Layout, name: str) -> None:
        self._pieces, self._layout, self._name = pieces, layout, name
        self._sample, count = pieces.sample(name)
        self.sample = layout.widen(numbered(self._sample))
        """A few rows that have each kind of cell."""
        self.shape = count, self.sample.shape[1]

    def __iter__(self) -> Iterator[pd.DataFrame]:
        if not self.shape[0]:
            yield self.sample
        for table in filter(n_rows, self._pieces.of(self._name)):
            blank = np.full(n_rows(table), np.nan)
            alike = {
                name: table.get(name, blank).astype(cells.dtype, copy=False)
                for name, cells in self._sample.items()
            }
            yield self._layout.widen(numbered(alike)).astype(self.sample.dtypes)


class Tables(Mapping[str, pd.DataFrame]):
    """The recorders' own tables, by name. Each is built when it is first read."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self._names = [name for name in frames.names if name not in RUN_TABLES]

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise KeyError(name)
        return self._frames.whole(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<tables: {', '.join(self._names) or 'none'}>"


def numbered(table: Columns) -> pd.DataFrame:
    frame = pd.DataFrame(table, copy=False)
    if STUCK in frame:  # it is blank in the runs that were not stuck
        flags = frame.pop(STUCK) == 1
        frame.insert(list(frame).index("diverged") + 1, STUCK, flags)
    return frame
