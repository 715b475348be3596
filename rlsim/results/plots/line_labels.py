"""Names many lines where they end, since a legend of like colours is hard to match."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from scipy.optimize import isotonic_regression

from rlsim.results.plots import style, text

_FEWEST, _LONGEST_NAME = 7, 24
_LETTER, _LINE, _LEADER = 0.54, 1.15, 1.15
"""In ems: a letter's width, a label's height, and its distance from the panel."""
_MARGIN = 0.4
"""About how many inches of a panel's size its ticks and titles take."""
_AT_THE_RIGHT = 0.9
"""As a share of the panel's width."""


class _End(NamedTuple):
    name: str
    colour: Any
    x: float
    y: float
    """As shares of the panel. y is 1 where the line leaves by the top."""


class Labels(NamedTuple):
    panels: Sequence[Axes]
    annotations: Sequence[Annotation]

    def remove(self) -> None:
        for annotation in self.annotations:
            if annotation.axes:  # or else the user has removed it
                annotation.remove()
        _lift_titles(self.panels, 0)


def add(
    panels: Sequence[Axes], names: Mapping[Line2D, str], inches: tuple[float, float]
) -> Labels | None:
    """Label every line, or else none. `inches` is about a panel's size."""
    distinct = set(names.values())
    if not _FEWEST <= len(distinct) <= style.FEW_LINES:
        return None
    if max(map(text.length, distinct)) > _LONGEST_NAME or room(names) > inches[0]:
        return None
    if any(line.is_dashed() for line in names):  # a label shows a colour, but no dashes
        return None
    width, height = (max(each - _MARGIN, _MARGIN) / _em() for each in inches)
    sides = []
    for panel in panels:
        ends = [_end(panel, line, names[line]) for line in panel.lines if line in names]
        top = sorted((end for end in ends if end.y == 1), key=lambda end: end.x)
        right = sorted((e for e in ends if e.y < 1 and e.x > _AT_THE_RIGHT), key=lambda e: e.y)
        widths = [_LETTER * (text.length(end.name) + 1) / width for end in top]
        heights = [_LINE / height] * len(right)
        if len(top) + len(right) < len(ends) or max(sum(widths), sum(heights)) > 1:
            return None
        sides.append((panel, top, widths, right, heights))
    written = []
    for panel, top, widths, right, heights in sides:
        for end, x in zip(top, _spread([end.x for end in top], widths), strict=True):
            written.append(_write(panel, end, (x, 1 + _LEADER / height), "center", "bottom"))
        for end, y in zip(right, _spread([end.y for end in right], heights), strict=True):
            written.append(_write(panel, end, (1 + _LEADER / width / 2, y), "left", "center"))
    if any(top for _, top, *_ in sides):
        _lift_titles(panels, 72 * _em() * (_LEADER + _LINE))
    return Labels(panels, written)


def room(names: Mapping[Line2D, str]) -> float:
    """The inches that labels take at the right of a panel."""
    return _em() * (_LEADER + _LETTER * max(map(text.length, names.values()), default=0))


def _em() -> float:
    """In inches."""
    return float(mpl.rcParams["font.size"] / 72)


def _lift_titles(panels: Sequence[Axes], points: float) -> None:
    pad, side = mpl.rcParams["axes.titlepad"] + points, mpl.rcParams["axes.titlelocation"]
    for panel in panels:
        if title := panel.get_title(side):
            panel.set_title(title, fontsize=style.title_size(), pad=pad)


def _end(panel: Axes, line: Line2D, name: str) -> _End:
    """Where it is last in sight. That is NaN if it never is."""
    panel.get_xlim(), panel.get_ylim()  # which settles limits that are automatic
    points = (line.get_transform() - panel.transAxes).transform(line.get_xydata())
    points = points[np.isfinite(points).all(axis=1)]
    seen = np.flatnonzero((points[:, 1] >= 0) & (points[:, 1] <= 1))
    x, y = points[seen[-1]] if len(seen) else (np.nan, np.nan)
    if len(seen) and seen[-1] + 1 < len(points) and points[seen[-1] + 1, 1] > 1:
        next_x, next_y = points[seen[-1] + 1]
        x, y = x + (next_x - x) * (1 - y) / (next_y - y), 1.0
    return _End(name, line.get_color(), x, y)


def _spread(wanted: Sequence[float], sizes: Sequence[float]) -> Any:
    """The nearest places from 0 to 1, in the same order, at which things do not overlap."""
    packed = np.cumsum(sizes) - np.divide(sizes, 2)
    slack = isotonic_regression(wanted - packed).x if len(wanted) else packed
    return packed + np.clip(slack, 0, 1 - sum(sizes))


def _write(panel: Axes, end: _End, place: tuple[float, float], across: str, up: str) -> Annotation:
    start = (0.5, 0) if up == "bottom" else (0, 0.5)
    leader = {"arrowstyle": "-", "color": style.ink(0.45), "linewidth": 0.6, "relpos": start}
    return panel.annotate(
        end.name,
        # In the data's units, so that it points at its line even if the limits are changed.
        tuple((panel.transAxes - panel.transData).transform((end.x, end.y))),
        place,
        textcoords="axes fraction",
        annotation_clip=False,
        ha=across,
        va=up,
        color=style.blended(end.colour, style.ink(), 0.3),
        arrowprops=leader | {"shrinkA": 0, "shrinkB": 0, "patchA": None},
    )
