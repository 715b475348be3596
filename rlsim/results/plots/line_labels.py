"""Names many lines where they end, since a legend of like colours is hard to match."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.optimize import isotonic_regression

from rlsim.results.plots import style

_FEWEST, _LONGEST_NAME = 7, 24
_LETTER, _LINE, _LEADER = 0.075, 0.16, 0.16
"""In inches: a letter's width, a label's height, and its distance from the panel."""
_AT_THE_RIGHT = 0.9
"""As a share of the panel's width."""


class _End(NamedTuple):
    name: str
    colour: Any
    x: float
    y: float
    """As shares of the panel. y is 1 where the line leaves by the top."""


def add(panels: Sequence[Axes], names: Mapping[Line2D, str], inches: tuple[float, float]) -> bool:
    """Label every line and return True, or else none. `inches` is about a panel's size."""
    distinct = set(names.values())
    if not _FEWEST <= len(distinct) <= style.FEW_LINES or max(map(len, distinct)) > _LONGEST_NAME:
        return False
    if any(line.is_dashed() for line in names):  # a label shows a colour, but no dashes
        return False
    sides = []
    for panel in panels:
        ends = [_end(panel, line, names[line]) for line in panel.lines]
        top = sorted((end for end in ends if end.y == 1), key=lambda end: end.x)
        right = sorted((e for e in ends if e.y < 1 and e.x > _AT_THE_RIGHT), key=lambda e: e.y)
        widths = [_LETTER * (len(end.name) + 1) / inches[0] for end in top]
        heights = [_LINE / inches[1]] * len(right)
        if len(top) + len(right) < len(ends) or max(sum(widths), sum(heights)) > 1:
            return False
        sides.append((panel, top, widths, right, heights))
    for panel, top, widths, right, heights in sides:
        for end, x in zip(top, _spread([end.x for end in top], widths), strict=True):
            _write(panel, end, (x, 1 + _LEADER / inches[1]), "center", "bottom")
        for end, y in zip(right, _spread([end.y for end in right], heights), strict=True):
            _write(panel, end, (1 + _LEADER / inches[0] / 2, y), "left", "center")
    if any(top for _, top, *_ in sides):
        for panel in panels:
            panel.set_title(panel.get_title(), fontsize="medium", pad=72 * (_LEADER + _LINE) + 4)
    return True


def room(names: Mapping[Line2D, str]) -> float:
    """The inches that labels take at the right of a panel."""
    return _LEADER + _LETTER * max(map(len, names.values()))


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


def _write(panel: Axes, end: _End, place: tuple[float, float], across: str, up: str) -> None:
    start = (0.5, 0) if up == "bottom" else (0, 0.5)
    leader = {"arrowstyle": "-", "color": "0.55", "linewidth": 0.6, "relpos": start}
    panel.annotate(
        end.name,
        # In the data's units, so that it points at its line even if the limits are changed.
        tuple((panel.transAxes - panel.transData).transform((end.x, end.y))),
        place,
        textcoords="axes fraction",
        annotation_clip=False,
        ha=across,
        va=up,
        color=style.blended(end.colour, "black", 0.3),
        arrowprops=leader | {"shrinkA": 0, "shrinkB": 0, "patchA": None},
    )
