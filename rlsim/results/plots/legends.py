"""Legends in as many columns, and in as small a type, as their room needs."""

import contextlib
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, ScaledTranslation

from rlsim.results.plots import style, text

_LONGEST_COLUMN = 16
_USUAL_SHARE, _MOST_SHARE = 0.25, 0.5
"""Of a figure or a panel, for its legend."""
_MOST_BELOW = 0.4
"""Less, since the labels of the x axis need room there too."""
_PADDING = 0.2
"""In inches: about what a layout leaves around a panel and its labels."""
_TIGHT = {"labelspacing": 0.25, "columnspacing": 1.0, "handletextpad": 0.5, "borderaxespad": 0.3}


class Key(NamedTuple):
    handles: Sequence[Any]
    labels: Sequence[str]
    title: str | None = None

    def abridged(self, most: int = style.LONGEST_LEGEND) -> "Key":
        """One that would be too long shows evenly spaced entries, and says so."""
        if (count := len(self.labels)) <= most:
            return self
        kept = np.linspace(0, count - 1, min(most, style.FEW_LINES)).round().astype(int)
        handles, labels = ([each[i] for i in kept] for each in (self.handles, self.labels))
        said = f"{len(kept)} of {count:,}" if most else "no room for a legend"
        return Key(handles, labels, f"{self.title}: {said}" if self.title and most else said)

    def wrapped(self, letters: int) -> "Key":
        """Text with markup stays whole, since a break could fall inside it."""
        title, *labels = (
            each if {"$", "\\"} & set(each) else textwrap.fill(each, letters)
            for each in [self.title or "", *self.labels]
        )
        return Key(self.handles, labels, title or None)


class _Shape(NamedTuple):
    options: dict[str, Any]
    width: float
    height: float
    """In pixels."""


def beside(figure: FigureBase, key: Key) -> Legend:
    key = key.abridged()
    columns = math.ceil(len(key.labels) / _LONGEST_COLUMN)
    longer = {} if style.is_chosen("legend.handlelength") else {"handlelength": 2.8}  # for dashes
    return _add(figure, key, loc="outside right center", ncols=columns, frameon=False, **longer)


def below(figure: Figure | SubFigure, key: Key) -> Legend:
    notes = max(map(text.height_of_note, figure.axes))
    key, shape = _fitted(figure, key, figure.bbox.width, figure.bbox.height - notes)
    return _add(figure, key, loc="outside lower center", frameon=False, **shape.options)


def within(panel: Axes, key: Key) -> bool:
    """Where it hides no line, with a longer y axis if need be. False if there is no such place."""
    with _as_laid_out(panel):
        shapes = list(_shapes(panel, key, panel.bbox.width))
        least = min(shape.width * shape.height for shape in shapes)
        most = max(_USUAL_SHARE * panel.bbox.width * panel.bbox.height, 1.2 * least)
        shapes = [each for each in shapes if each.width < panel.bbox.width]
        for shape in (each for each in shapes if each.width * each.height <= most):
            legend = _add(panel, key, **shape.options)
            box = legend.get_window_extent()
            is_clear = style.is_chosen("legend.loc") or not _hides_a_line(panel, box)
            if is_clear and box.height < panel.bbox.height:
                return True
            legend.remove()
        if not (shapes and panel.get_autoscaley_on()):
            return False
        shape = _flattest(shapes, panel.bbox.height)
        if (share := 1.1 * shape.height / panel.bbox.height) > _MOST_SHARE:
            return False
        _, top = (panel.transAxes - panel.transData).transform((0.5, 1 / (1 - share)))
        panel.set_ylim(top=top, auto=None)
        _add(panel, key, **shape.options)
        return True


@contextlib.contextmanager
def _as_laid_out(panel: Axes) -> Iterator[None]:
    """The panel at the size that it will have once a layout has made room for its labels."""
    panel.get_xlim(), panel.get_ylim()  # which settles limits that are automatic
    before, is_in_layout = panel.get_position(original=True), panel.get_in_layout()
    if place := panel.get_subplotspec():
        rows, columns = place.get_gridspec().get_geometry()
        cell = np.multiply(
            panel.figure.bbox.size, [len(place.colspan) / columns, len(place.rowspan) / rows]
        )
        whole = panel.get_tightbbox(bbox_extra_artists=list(panel.texts)) or panel.bbox
        labels = np.subtract(whole.size, panel.bbox.size) + _PADDING * panel.figure.dpi
        width, height = before.size * np.clip((cell - labels) / panel.bbox.size, 0.1, 1)
        panel.set_position((before.x0, before.y0, width, height))
    try:
        yield
    finally:
        panel.set_position(before)
        panel.set_in_layout(is_in_layout)


def under(panel: Axes, key: Key) -> None:
    figure: Any = panel.get_figure(root=True)
    with _as_laid_out(panel):
        whole = panel.get_tightbbox(bbox_extra_artists=list(panel.texts)) or panel.bbox
        key, shape = _fitted(panel, key, panel.bbox.x1 - whole.x0, panel.bbox.y1 - whole.y0)
        inches = (whole.y0 - panel.bbox.y0) / figure.dpi
        # One that is wider than the panel reaches under the labels at its left.
        x, corner = (0.5, "upper center") if shape.width < panel.bbox.width else (1, "upper right")
    drop = ScaledTranslation(0, inches, figure.dpi_scale_trans)
    place = {"bbox_to_anchor": (x, 0), "bbox_transform": panel.transAxes + drop}
    _add(panel, key, loc=corner, frameon=False, **place, **shape.options)
    text.give_up_room(panel, shape.height)


def _fitted(parent: Any, whole: Key, width: float, height: float) -> tuple[Key, _Shape]:
    """As many entries as leave most of the height to the panels."""
    key, ems = whole.abridged(), 72 * width / parent.figure.dpi / style.SMALLEST_POINTS
    while True:
        shapes = list(_shapes(parent, key, width))
        if shapes[0].width > width:
            key = key.wrapped(max(int(1.5 * ems) - 6, 8))  # about the letters beside a handle
            shapes = list(_shapes(parent, key, width))
        least = min(shape.height for shape in shapes)
        excess = max(least / (_MOST_BELOW * height), shapes[0].width / width)
        if excess <= 1 or not key.labels:
            fitting = [each for each in shapes if each.height <= _MOST_BELOW * height]
            return key, _flattest(fitting or shapes, height)
        key = whole.abridged(int(len(key.labels) / excess))


def _add(parent: Any, key: Key, **options: Any) -> Legend:
    legend: Legend = parent.legend(key.handles, key.labels, title=key.title, **options)
    return legend


def _shapes(parent: Axes | FigureBase, key: Key, width: float) -> Iterator[_Shape]:
    """Those that fit the width, from large type to small and from one column to many."""
    usual = FontProperties(size=mpl.rcParams["legend.fontsize"]).get_size_in_points()
    smaller = range(math.ceil(usual) - 1, style.SMALLEST_POINTS - 1, -1)
    sizes = [usual] if style.is_chosen("legend.fontsize") else [usual, *smaller]
    tight = {name: value for name, value in _TIGHT.items() if not style.is_chosen(f"legend.{name}")}
    count = max(len(key.labels), 1)
    for size in sizes:
        for columns in sorted({math.ceil(count / rows) for rows in range(1, count + 1)}):
            options = tight | {"fontsize": size, "title_fontsize": size, "ncols": columns}
            legend = _add(parent, key, loc="center", **options)
            box = legend.get_window_extent()
            legend.remove()
            is_last_resort = size == sizes[-1] and columns == 1
            if box.width > 0.97 * width and not is_last_resort:
                break
            yield _Shape(options, box.width, box.height)


def _flattest(shapes: Sequence[_Shape], height: float) -> _Shape:
    """In the largest type that takes no more than its share of the height, or else the least."""
    widest = {shape.options["fontsize"]: shape for shape in shapes}.values()
    enough = max(_USUAL_SHARE * height, 1.2 * min(shape.height for shape in widest))
    return next(shape for shape in widest if shape.height <= enough)


def _hides_a_line(panel: Axes, box: Bbox) -> bool:
    paths = (line.get_transform().transform_path(line.get_path()) for line in panel.lines)
    near = box.expanded(1.05, 1.1)
    notes = any(near.overlaps(note.get_window_extent()) for note in panel.texts)
    return notes or any(path.intersects_bbox(near, filled=False) for path in paths)
