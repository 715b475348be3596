"""Features that are 1 for the cell that a state lies in. Cells that hold no state are left out."""

from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from attrs import validators

import rlsim
from rlsim import Ints
from rlsim_plugins.features.coordinates import Axis, Bound, OverCoordinates, by_part, named

_ROUNDING = 1e-9


@attrs.define(slots=False, kw_only=True)
class Groups(OverCoordinates):
    """State aggregation: a feature is 1 for the group that the state is in.

    A group includes its upper edge, and one that holds no state gets no feature. In the table
    `weights`, each is named by its number from 0, or by a tuple if there are several axes.
    """

    count: int = attrs.field(default=10, validator=validators.ge(1))
    """The number of equal stretches into which each axis is cut."""

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        axes = self.axes(states)
        return _indicators(states, [_cells(axes, [axis.length / self.count for axis in axes], 0.0)])


@attrs.define(slots=False, kw_only=True)
class Tiles(OverCoordinates):
    """Tile coding: a feature is 1 for the state's tile in each of several grids.

    Tiling k is moved k / tilings of a tile along the first axis, and 3, 5, … times that along the
    others. A tile includes its upper edge, and one that holds no state gets no feature. In the
    table `weights`, each is named by its tiling and its number along each axis.
    """

    tilings: int = attrs.field(default=8, validator=validators.ge(1))
    """The number of grids."""
    count: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))
    """How many tiles span an axis. It is 4 unless you give this or `width`."""
    width: Bound = None
    """In place of `count`: a tile's width in the axis's units, or a mapping of widths by part."""

    def __attrs_post_init__(self) -> None:
        if self.count is not None and isinstance(self.width, int | float):
            raise ValueError("give count or width, not both")

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        axes = self.axes(states)
        given = by_part(self.width, [axis.name for axis in axes], "width")
        widths = [
            axis.length / (self.count or 4) if width is None else width
            for axis, width in zip(axes, given, strict=True)
        ]
        if min(widths) <= 0:
            raise rlsim.InputError("width must be above 0")
        rlsim.Basis.refuse_oversize(len(states), self.tilings)
        shifted = (_cells(axes, widths, k / self.tilings) for k in range(self.tilings))
        return _indicators(
            states, [np.insert(cells, 0, k, axis=1) for k, cells in enumerate(shifted)]
        )


def _cells(axes: Sequence[Axis], widths: Sequence[float], shift: float) -> Ints:
    """Each state's cell. Axes shift by 1, 3, 5, … times `shift`, to avoid stripes on a diagonal."""
    places = [  # a cell holds its upper edge, and the low end of the axis goes with what follows it
        np.ceil(
            np.maximum(axis.offsets / width, 2 * _ROUNDING) - (2 * i + 1) * shift % 1 - _ROUNDING
        )
        for i, (axis, width) in enumerate(zip(axes, widths, strict=True))
    ]
    return np.transpose(places).astype(np.int64) - 1


def _indicators(states: rlsim.States, tilings: Sequence[Ints]) -> pd.DataFrame:
    """From each tiling's cells, shaped [state, axis]."""
    cells, which = np.unique(np.vstack(tilings), axis=0, return_inverse=True)
    n_states = len(states)
    rlsim.Basis.refuse_oversize(n_states, len(cells))
    matrix = np.zeros((n_states, len(cells)))
    matrix[np.arange(n_states), which.reshape(-1, n_states)] = 1.0
    return named(states, matrix, map(tuple, cells.tolist()))
