"""States laid out in two dimensions: as coloured cells, or with arrows for their actions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize, to_rgba
from matplotlib.image import AxesImage
from scipy import ndimage

from rlsim.core.arrays import Floats
from rlsim.core.states import DIRECTIONS
from rlsim.results import captions
from rlsim.results.plots import style, text, ticks

_HEADS = {"up": "^", "down": "v", "left": "<", "right": ">"}
_MOST_ANNOTATED = 36


def _write(
    panel: Axes, x: float, y: float, said: str, room: Any, colour: Any, longest: str = ""
) -> None:
    look = {"ha": "center", "va": "center", "color": colour, "zorder": 4}
    panel.add_artist(text.Fitted(x, y, text.literal(said), room, text.literal(longest), **look))


def draw_map(panel: Axes, table: pd.DataFrame, scale: Normalize, colours: Colormap) -> AxesImage:
    """A grid's row 0 is at the top; any other y rises."""
    grid = table.index.name == "row"
    image = panel.imshow(
        table, colours, scale, origin="upper" if grid else "lower", aspect=1 if grid else "auto"
    )
    for axis, labels in ((panel.xaxis, table.columns), (panel.yaxis, table.index)):
        if grid:
            axis.set_ticks([])
        else:
            ticks.name(axis, list(map(text.literal, labels)))
            axis.set_label_text(text.literal(captions.of_part(str(labels.name))))
    panel.spines[:].set_visible(False)
    panel.grid(False)  # it would run through the middle of each cell
    return image


def write_values(panel: Axes, table: pd.DataFrame, image: AxesImage, among: Floats) -> None:
    """If the map is small. All the values `among` which they stand are in one size of type."""
    if table.size > _MOST_ANNOTATED:
        return
    longest = max(map(_spelt, among), key=len, default="")
    for (row, column), value in np.ndenumerate(table):
        if np.isfinite(value):
            _write(panel, column, row, _spelt(value), (0.8, 0.6), _ink(image, value), longest)


def _spelt(value: float) -> str:
    return f"{value:z.1f}".replace("-", "−")


def mark_actions(
    panel: Axes, table: pd.DataFrame, image: AxesImage, actions: "pd.Series[Any]"
) -> None:
    """On a map, an arrowhead at the edge of a cell for each of its actions that is a direction."""
    size, (height, width) = min(5, 40 / max(table.shape)), table.shape
    borders: dict[str, Any] = {"color": style.ground(), "linewidth": size / 4}
    panel.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, **borders)
    panel.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, **borders)
    for (row, column), value in np.ndenumerate(table):
        names = actions.get((table.index[row], table.columns.tolist()[column]), ())
        for name in filter(DIRECTIONS.__contains__, names if np.isfinite(value) else ()):
            (dy, dx), ink = DIRECTIONS[name], _ink(image, value)
            panel.plot(
                column + 0.41 * dx, row + 0.41 * dy, _HEADS[name], color=ink, markersize=size
            )


def _ink(image: AxesImage, value: float) -> str:
    return "white" if style.is_dark(image.to_rgba(np.array(value))) else "black"


def draw_board(
    panel: Axes, states: pd.DataFrame, landmarks: Sequence[Sequence[Any]], shape: tuple[int, int]
) -> None:
    """A grid on which the `landmarks` are named. Any other cell that is not a state is a wall."""
    is_state = np.zeros(shape, bool)
    is_state[states["row"].astype(int), states["column"].astype(int)] = True
    fills = np.where(is_state[..., None], 0.0, to_rgba(style.ink(0.45)))
    names = np.full(shape, "", object)
    for row, column, name in landmarks:
        names[row, column] = name
    ends = sorted(set(names[~is_state]) - {""})
    for name, colour in zip(ends, style.colours(len(ends) + 1, ordered=False)[1:], strict=True):
        fills[(names == name) & ~is_state] = to_rgba(style.blended(style.ground(), colour, 0.3))
    panel.imshow(fills, origin="upper", aspect="equal", interpolation="nearest")
    for name in dict.fromkeys(name for *_, name in landmarks):
        _name_cells(panel, names == name, name)
    lines: dict[str, Any] = {"color": style.ink(0.3), "linewidth": 0.6, "zorder": 1}
    panel.hlines(np.arange(1, shape[0]) - 0.5, -0.5, shape[1] - 0.5, **lines)
    panel.vlines(np.arange(1, shape[1]) - 0.5, -0.5, shape[0] - 0.5, **lines)
    panel.set(xticks=[], yticks=[])
    panel.spines[:].set_visible(True)


def _name_cells(panel: Axes, are_named: Any, name: str) -> None:
    """Once for those that are side by side. A lone cell has it low, clear of arrows and paths."""
    stretches, _ = ndimage.label(are_named, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    for rows, columns in ndimage.find_objects(stretches):
        count = columns.stop - columns.start
        x, y = columns.start + (count - 1) / 2, rows.start + (0.28 if count == 1 else 0)
        _write(panel, x, y, name, (count - 0.12, 0.42 if count == 1 else 0.8), style.ink())


def draw_arrows(panel: Axes, cells: pd.DataFrame, actions: Iterable[Iterable[str]]) -> None:
    """Each cell's actions, by its `row` and `column`. An action that is no direction is a dot."""
    ink = style.ink(0.85)
    for row, across, names in zip(cells["row"], cells["column"], actions, strict=True):
        for name in names:
            if name in DIRECTIONS:
                dy, dx = DIRECTIONS[name]
                shape: dict[str, Any] = {"width": 0.035, "head_width": 0.17, "head_length": 0.2}
                panel.arrow(across, row, 0.2 * dx, 0.2 * dy, **shape, color=ink, lw=0, zorder=3)
            else:
                panel.plot(across, row, ".", color=ink)
