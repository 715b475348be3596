"""The panels that a plot draws into: the user's axes, or those of a new figure."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from rlsim.core.errors import InputError
from rlsim.results.plots import legends, line_labels, naming, style, text

_MARGIN = 0.6
"""In inches, for a figure's title and the labels of its axes."""
_NARROWEST = 3.4
"""In inches: a legend goes below panels that it would leave narrower than this."""
_MOST_MAPS_ACROSS = 4
_OF_LEGENDS = ("font.", "text.", "mathtext.", "legend.", "lines.", "axes.")


class _Figure(Figure):
    on_resize: Callable[[], None] | None = None

    def set_size_inches(self, *size: Any, **options: Any) -> None:
        before = self.get_size_inches()
        super().set_size_inches(*size, **options)
        if self.on_resize and not np.allclose(before, self.get_size_inches(), atol=0.02):
            self.on_resize()

    def _repr_html_(self) -> Any:
        """A notebook shows a cell's value and then every open figure, which would make two."""
        if "inline" in mpl.get_backend():
            plt.close(self)
        return super()._repr_html_()


class Sheet:
    """`rows` has the number of panels in each row, and `inches` is a panel's natural size.

    Panels with an `aspect`, a width over a height, are rearranged to suit a size that the user set.
    """

    def __init__(
        self,
        ax: Any,
        rows: Sequence[int],
        inches: tuple[float, float],
        title: str | None,
        aspect: float | None = None,
    ) -> None:
        is_sized = ax is not None or style.is_chosen("figure.figsize")
        self._legend: Legend | None = None
        self._labels: line_labels.Labels | None = None
        self._own: Any = None
        if ax is None:
            natural = inches[0] * max(rows) + _MARGIN, inches[1] * len(rows) + _MARGIN
            size = None if is_sized else natural
            ax = self._own = plt.figure(figsize=size, layout="constrained", FigureClass=_Figure)
        if aspect and is_sized and isinstance(ax, FigureBase):
            rows = _largest(ax, sum(rows), aspect)
        self._shape, self._inches = (len(rows), max(rows)), inches
        self.is_laid_out = isinstance(ax, FigureBase)
        """The panels are where the plot put them."""
        self.panels: list[Axes] = _made(ax, rows) if self.is_laid_out else _given(ax, sum(rows))
        self.figure: Figure = self.panels[0].get_figure(root=True)  # type: ignore[assignment]
        parents = {panel.figure for panel in self.panels}
        self._parent: Any = parents.pop() if len(parents) == 1 else self.figure
        self._earlier = set(self.panels[0].get_legend_handles_labels()[0])
        self._title = text.literal(title or "")
        if self._title and not self._is_one_axes:
            self._parent.suptitle(self._title, wrap=True)

    @property
    def _is_one_axes(self) -> bool:
        return len(self.panels) == 1 and not self.is_laid_out

    def name(self, panel: Axes, caption: str) -> None:
        """With nothing to say, it leaves any title that the axes have."""
        if said := "\n".join(filter(None, (self._title if self._is_one_axes else "", caption))):
            panel.set_title(said, fontsize=style.title_size(), wrap=len(self.panels) == 1)

    def in_brief(
        self, names: Sequence[str], label: Callable[[str], str]
    ) -> tuple[str | None, dict[str, str]]:
        """A legend's title and entries. A title would seem to be of the axes' earlier lines too."""
        if self._earlier:
            return None, {name: label(name) for name in names}
        return naming.in_brief(names, label)

    def starts_a_row(self, panel: Axes) -> bool:
        place = panel.get_subplotspec()
        return panel is self.panels[0] or place is None or place.is_first_col()

    def share_y(self, panels: Sequence[Axes]) -> None:
        """Once they are drawn. A user's axes get the same limits, but are not tied together."""
        free = [panel for panel in panels if self.is_laid_out or panel.get_autoscaley_on()]
        if len(free) < 2:
            return
        if self.is_laid_out:
            for panel in free[1:]:
                panel.sharey(free[0])
            free[0].autoscale_view(scalex=False)
        else:
            limits = [panel.get_ylim() for panel in free]
            for panel in free:
                panel.set_ylim(np.min(limits), np.max(limits), auto=None)

    def explain(
        self, key: legends.Key, lines: Mapping[Line2D, str] | None = None, *, beside: bool = True
    ) -> None:
        """Add the legend. `lines` may be named where they end instead, if it names only those."""
        if not (key.labels or key.title):
            return
        if self._own is None:
            self._explain_in_users(key, beside)
            return
        self._key, self._lines, self._may_be_beside = key, lines or {}, beside
        self._settings = {k: v for k, v in mpl.rcParams.items() if k.startswith(_OF_LEGENDS)}
        if beside and not style.is_chosen("figure.figsize"):
            self.figure.set_figwidth(self.figure.get_figwidth() + self._natural_room())
        self._fit()
        self._own.on_resize = self._refit

    def _explain_in_users(self, key: legends.Key, may_be_within: bool) -> None:
        fills_a_figure = set(self._parent.axes) == set(self.panels) and not self._is_one_axes
        if fills_a_figure and self.figure.get_constrained_layout():
            legends.below(self._parent, key)
            return
        first = self.panels[0]
        earlier = [
            (handle, label)
            for handle, label in zip(*first.get_legend_handles_labels(), strict=True)
            if handle in self._earlier
        ]
        handles, labels = [h for h, _ in earlier], [label for _, label in earlier]
        key = legends.Key([*handles, *key.handles], [*labels, *key.labels], key.title)
        is_a_map = first.images or any(each.get_array() is not None for each in first.collections)
        if is_a_map or not may_be_within or not legends.within(first, key.abridged()):
            legends.under(self.panels[-1], key)

    def _natural_room(self) -> float:
        """The inches that naming the lines takes at the right."""
        if labels := line_labels.add(self.panels, self._lines, self._inches):
            labels.remove()
            return line_labels.room(self._lines) * self._shape[1]
        legend = legends.beside(self.figure, self._key)
        inches = legend.get_window_extent().width / self.figure.dpi
        legend.remove()
        return inches

    def _fit(self) -> None:
        (width, height), (rows, columns) = self.figure.get_size_inches(), self._shape
        inches = (
            (width - _MARGIN) / columns - line_labels.room(self._lines),
            (height - _MARGIN) / rows,
        )
        self._labels = line_labels.add(self.panels, self._lines, inches)
        self._legend = None
        if self._labels:
            return
        if self._may_be_beside:
            self._legend = legends.beside(self.figure, self._key)
            across, up = np.divide(self._legend.get_window_extent().size, self.figure.dpi)
            if width - across >= columns * min(self._inches[0], _NARROWEST) and up <= height:
                self._said = _words(self._legend)
                return
            self._legend.remove()
        self._legend = legends.below(self.figure, self._key)
        self._said = _words(self._legend)
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)  # a shorter axis gets other ticks, which need other margins

    def _refit(self) -> None:
        """In the style that it was drawn in, and with any words that the user has changed."""
        if self._labels:
            self._labels.remove()
        elif self._legend and self._legend in self.figure.legends and self._legend.get_visible():
            pairs = zip(self._said, _words(self._legend), strict=True)
            new = {before: now for before, now in pairs if before != now}
            title, *labels = (new.get(x, x) for x in [self._key.title or "", *self._key.labels])
            self._key = self._key._replace(labels=labels, title=title or None)
            self._legend.remove()
        else:
            return
        with mpl.rc_context(self._settings):
            self._fit()


def _words(legend: Legend) -> list[str]:
    return [each.get_text() for each in (legend.get_title(), *legend.texts)]


def in_rows(count: int, across: int) -> list[int]:
    return [min(across, count - first) for first in range(0, count, across)]


def maps_across(count: int) -> int:
    """So that their rows are few, and about equally long."""
    return math.ceil(count / math.ceil(count / _MOST_MAPS_ACROSS))


def _largest(figure: Any, count: int, aspect: float) -> list[int]:
    """The rows in which panels of this aspect are largest."""
    width, height = figure.bbox.size * 72 / figure.dpi
    title = 2 * mpl.rcParams["font.size"]

    def side(rows: list[int]) -> float:
        return float(min(width / max(rows) / aspect, height / len(rows) - title))

    return max((in_rows(count, across) for across in range(1, count + 1)), key=side)


def _made(figure: FigureBase, rows: Sequence[int]) -> list[Axes]:
    grid = figure.add_gridspec(len(rows), max(rows))
    return [figure.add_subplot(grid[i, j]) for i, count in enumerate(rows) for j in range(count)]


def _given(ax: Any, count: int) -> list[Axes]:
    listed = list(ax.values()) if isinstance(ax, Mapping) else ax
    panels = list(np.array(listed, object).flat)
    if not all(isinstance(panel, Axes) for panel in panels):
        raise InputError(f"ax must be matplotlib's axes, a list of them or a figure: {ax!r:.60}")
    if len(set(panels)) != count or len(panels) != count:
        raise InputError(
            f"this plot has {count} panel{'s' if count > 1 else ''}, and ax has "
            f"{len(set(panels))}; give axes for each, or a figure or subfigure to draw them in"
        )
    if len({panel.get_figure(root=True) for panel in panels}) > 1:
        raise InputError("the axes in ax must be of one figure")
    return panels
