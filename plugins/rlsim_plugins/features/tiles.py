"""Features that are 1 for the cell that a state lies in, in each of some grids."""

import itertools
import math
from collections.abc import Iterable

import attrs
import numpy as np
import pandas as pd
from attrs import validators

import rlsim
from rlsim import Floats, Ints
from rlsim_plugins.features.coordinates import Bound, OverCoordinates, as_names, by_part, named

_ROUNDING = 1e-9
_MOST_EDGES = 2**50
"""Along one axis. A float could not tell more of them apart."""


@attrs.define(slots=False, kw_only=True)
class Grids(OverCoordinates):
    def lay_out(self, states: rlsim.States, widths: Floats, n_grids: int) -> None:
        """Axes shift by 1, 3, 5, … times a grid's share, to avoid stripes on a diagonal."""
        if (self.lengths / widths).max() * n_grids > _MOST_EDGES:
            raise rlsim.InputError("the cells are too narrow to tell apart between low and high")
        self.densities, odd = 1 / widths, np.arange(1, 2 * len(widths), 2)
        self.farthest = np.maximum(self.lengths / widths - 2 * _ROUNDING, 2 * _ROUNDING)
        """In cells. The ends of an axis go with what lies inside."""
        nudge = -_ROUNDING if states.box else _ROUNDING  # which gives each edge to one side
        self.shifts = np.outer(odd, np.arange(n_grids)) % n_grids / n_grids + nudge
        """Shaped [axis, grid], in cells."""
        lasts = np.ceil(self.farthest - self.shifts[:, 0]).tolist()
        self.ranges = [range(-1 if n_grids > 1 else 0, int(last)) for last in lasts]
        """Of the cells along each axis. A grid that is shifted has one below the first edge."""
        sizes = [cells.stop - cells.start for cells in self.ranges]
        self.n_features = n_grids * math.prod(sizes)
        if states.box:
            rlsim.Basis.refuse_oversize(1, self.n_features)
        self.strides = np.array([math.prod(sizes[i + 1 :]) for i in range(len(sizes))], float)
        first_edges = np.array([cells.start + 1 for cells in self.ranges])
        self.origins = np.arange(n_grids) * float(math.prod(sizes)) - first_edges @ self.strides

    def edges_above(self, axis: int, observation: Floats) -> Floats:
        """By grid, the number of the cell's upper edge."""
        place = (observation[self.places[axis]] - self.lows[axis]) * self.densities[axis]
        inside = np.minimum(np.maximum(place, 2 * _ROUNDING), self.farthest[axis])
        edges: Floats = np.ceil(inside - self.shifts[axis])
        return edges

    def indices(self, observation: Floats) -> Ints:
        numbers: Floats = self.origins.copy()
        for axis in range(len(self.strides)):
            numbers += self.edges_above(axis, observation) * self.strides[axis]
        return numbers.astype(int)

    def feature_names(self) -> list[object]:
        return self.names_of(itertools.product(range(len(self.origins)), *self.ranges))

    def names_of(self, cells: Iterable[tuple[int, ...]]) -> list[object]:
        return as_names(cells)

    def matrix(self, states: rlsim.States) -> pd.DataFrame:
        """Cells that hold no state are left out."""
        own, everywhere = self.over(states)
        n_states, n_grids = len(states), len(own.origins)
        by_axis = [own.edges_above(i, everywhere) - 1 for i in range(len(own.axes))]
        held = np.stack([np.tile(np.arange(n_grids), (n_states, 1)), *by_axis], axis=-1)
        cells, which = np.unique(
            held.reshape(n_states * n_grids, -1).astype(np.int64), axis=0, return_inverse=True
        )
        rlsim.Basis.refuse_oversize(n_states, len(cells))
        matrix = np.zeros((n_states, len(cells)))
        matrix[np.arange(n_states)[:, None], which.reshape(n_states, -1)] = 1.0
        return named(states, matrix, self.names_of(map(tuple, cells.tolist())))


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Groups(Grids):
    """State aggregation: a feature is 1 for the group that the state is in.

    Among continuous states a group includes its lower edge. Among finite ones it includes its upper
    edge, and one that holds no state gets no feature. Either end of an axis goes with the group
    just inside it. In the table `weights`, each is named by its number from 0, or by a tuple if
    there are several axes.
    """

    count: int = attrs.field(default=10, validator=validators.ge(1))
    """The number of equal stretches into which each axis is cut."""

    def prepare(self, states: rlsim.States) -> None:
        super().prepare(states)
        self.lay_out(states, self.lengths / self.count, 1)

    def names_of(self, cells: Iterable[tuple[int, ...]]) -> list[object]:
        return as_names(cell[1:] for cell in cells)


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Tiles(Grids):
    """Tile coding: a feature is 1 for the state's tile in each of several grids.

    Tiling k is moved k / tilings of a tile along the first axis, and 3, 5, … times that along the
    others. Among continuous states a tile includes its lower edge. Among finite ones it includes
    its upper edge, and one that holds no state gets no feature. Either end of an axis goes with the
    tile just inside it. In the table `weights`, each is named by its tiling and its number along
    each axis.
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

    def prepare(self, states: rlsim.States) -> None:
        super().prepare(states)
        given = by_part(self.width, self.axes, "width")
        widths = [
            length / (self.count or 4) if width is None else width
            for length, width in zip(self.lengths, given, strict=True)
        ]
        if min(widths) <= 0:
            raise rlsim.InputError("width must be above 0")
        rlsim.Basis.refuse_oversize(len(states), self.tilings)
        self.lay_out(states, np.array(widths, float), self.tilings)
