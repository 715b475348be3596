"""States laid out in two dimensions: as coloured cells, or with arrows for their actions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize

from rlsim.core.states import DIRECTIONS
from rlsim.results import captions
from rlsim.results.plots import style

_HEADS = {"up": "^", "down": "v", "left": "<", "right": ">"}
_MOST_ANNOTATED, _LETTERS_ACROSS = 36, 36


def draw_map(
    panel: Axes, table: pd.DataFrame, scale: Normalize, categories: Colormap | None = None
) -> Any:
    """A grid's row 0 is at the top; any other y rises. A small map of numbers shows them."""
    grid = table.index.name == "row"
    image = panel.imshow(
        table, categories, scale, origin="upper" if grid else "lower", aspect=1 if grid else "auto"
    )
    for axis, labels in ((panel.xaxis, table.columns), (panel.yaxis, table.index)):
        letters = max(len(str(label)) for label in labels) if axis is panel.xaxis else 0
        stride = -(-len(labels) // max(min(12, _LETTERS_ACROSS // (letters + 1)), 1))
        shown = range(0, len(labels), stride) if not grid else []
        axis.set_ticks(shown, [style.literal(labels[i]) for i in shown], fontsize="small")
        axis.set_label_text("" if grid else style.literal(captions.of_part(str(labels.name))))
    panel.spines[:].set_visible(False)
    is_annotated = table.size <= _MOST_ANNOTATED and categories is None
    for (row, column), value in np.ndenumerate(table if is_annotated else []):
        if np.isfinite(value):
            text = f"{value:z.1f}".replace("-", "−")
            panel.text(column, row, text, ha="center", va="center", color=_ink(scale, value))
    return image


def mark_actions(
    panel: Axes, table: pd.DataFrame, scale: Normalize, actions: "pd.Series[Any]"
) -> None:
    """On a map, an arrowhead at the edge of a cell for each of its actions that is a direction."""
    size, (height, width) = min(5, 40 / max(table.shape)), table.shape
    borders: dict[str, Any] = {"color": "white", "linewidth": size / 4}
    panel.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, **borders)
    panel.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, **borders)
    for (row, column), value in np.ndenumerate(table):
        names = actions.get((table.index[row], table.columns.tolist()[column]), ())
        for name in filter(DIRECTIONS.__contains__, names if np.isfinite(value) else ()):
            (dy, dx), ink = DIRECTIONS[name], _ink(scale, value)
            panel.plot(
                column + 0.41 * dx, row + 0.41 * dy, _HEADS[name], color=ink, markersize=size
            )


def _ink(scale: Normalize, value: float) -> str:
    return "white" if scale(value) < 0.55 else "black"


def draw_arrows(
    panel: Axes, cells: pd.DataFrame, actions: Iterable[Iterable[str]], whole: pd.DataFrame
) -> None:
    """Each cell's actions, on a grid of `row` and `column` that holds all the `whole` cells.

    An action that is no direction is a dot. Cells that are not states, such as walls, are grey.
    """
    height, width = (int(whole[part].max()) + 1 for part in ("row", "column"))
    lacking = np.ones((height, width))
    lacking[cells["row"].astype(int), cells["column"].astype(int)] = np.nan
    panel.imshow(lacking, "Greys", Normalize(0, 3.5), aspect="auto")
    for row, across, names in zip(cells["row"], cells["column"], actions, strict=True):
        for name in names:
            if name in DIRECTIONS:
                dy, dx = DIRECTIONS[name]
                panel.arrow(
                    across, row, 0.2 * dx, 0.2 * dy, head_width=0.13, color="0.15", zorder=3
                )
            else:
                panel.plot(across, row, ".", color="0.15")
    for axis, count in ((panel.xaxis, width), (panel.yaxis, height)):
        axis.set_ticks(np.arange(count + 1) - 0.5, [])
    panel.tick_params(length=0)
    panel.spines[:].set_visible(True)
    panel.grid()
