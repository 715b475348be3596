"""Text that matplotlib shows as it was written, and the notes that panels carry."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation, Text

from rlsim.results import tex
from rlsim.results.plots import style

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LONGEST_NOTE = 120
"""In letters."""


class Fitted(Text):
    """Text that shrinks to fit its `room`, which is in the units of its place, at any size.

    One of a set takes the size at which their `longest` fits, and is left out if that is too small.
    """

    def __init__(self, x: float, y: float, text: str, room: Any, longest: str, **look: Any) -> None:
        super().__init__(x, y, text, in_layout=False, **look)
        self._room, self._longest = room, longest

    def draw(self, renderer: Any) -> None:
        said, size = self.get_text(), self.get_fontproperties().get_size_in_points()
        room = np.abs(np.subtract(*self.get_transform().transform([self._room, (0, 0)])))
        self.set_text(self._longest or said)
        fitted = size * min(1, *room / np.maximum(self.get_window_extent(renderer).size, 1))
        self.set(text=said, fontsize=fitted)
        if not self._longest or fitted >= min(size, style.SMALLEST_POINTS):
            super().draw(renderer)
        self.set_fontsize(size)


class _Note(Annotation):
    def _get_wrap_line_width(self) -> float:
        """Its panel's, where matplotlib would take the figure's."""
        return float(self.axes.bbox.width)  # type: ignore[union-attr]


def printable(text: object) -> str:
    """With control characters spelt out, since no font has them and XML forbids them."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def literal(text: object) -> str:
    """Text that neither matplotlib nor LaTeX will read as markup."""
    plain = printable(text)
    if mpl.rcParams["text.usetex"]:
        return "\n".join(map(_for_latex, plain.split("\n")))
    return plain.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else plain


def _for_latex(line: str) -> str:
    """It may be joined to a user's label, so a space at either end counts."""
    latex = tex.with_definitions(tex.escaped(line)).replace("%\n", "")
    before, after = (r"\ " if end == " " else "" for end in (line[:1], line[1:][-1:]))
    return before + latex + after


def for_a_legend(label: str) -> str:
    """`ax.legend()` passes over a line whose label begins with an underscore."""
    return f" {label}" if label.startswith("_") else label


def length(text: str) -> int:
    """About how many letters it shows, if it has markup."""
    return len(re.sub(r"\\(ensuremath|mathdefault)|[${}^]|(?<=\\[a-zA-Z])[a-zA-Z]+|\\", "", text))


def note_all_diverged(panel: Axes) -> None:
    panel.text(0.5, 0.5, "everything diverged", ha="center", transform=panel.transAxes)
    panel.tick_params(left=False, labelleft=False)


def about(what: str, names: Sequence[str], details: Sequence[str] = ()) -> str:
    """A long note would take the room of the lines, so it loses its details and then its names."""
    for each in (details, names):
        if each and (len(each) <= 3 or sum(map(length, each)) <= _LONGEST_NOTE):
            return f"{what}: {'; '.join(each)}"
    return f"{what}: {len(names)} lines"


def note(panel: Axes, text: str) -> None:
    """Under the label of the x axis, where it can hide nothing."""
    look: dict[str, Any] = {"fontsize": "small", "color": style.ink(0.7), "wrap": True}
    place: dict[str, Any] = {"xycoords": panel.xaxis.label, "textcoords": "offset points"}
    said = _Note(text, (0.5, 0), (0, -2), ha="center", va="top", clip_on=False, **place, **look)
    panel.add_artist(said)
    panel.xaxis.get_tightbbox()  # which puts the label in its place
    box = said.get_window_extent()
    give_up_room(panel, max(box.height, 1 - box.y0))


def height_of_note(panel: Axes) -> float:
    return sum(each.get_window_extent().height for each in panel.texts if isinstance(each, _Note))


def give_up_room(panel: Axes, pixels: float) -> None:
    """At the panel's foot, as for a colour bar, if the figure has no layout that would make it."""
    figure: Any = panel.get_figure(root=True)
    if figure.get_layout_engine() is None:
        left, bottom, width, height = panel.get_position(original=True).bounds
        room = min(pixels / panel.figure.bbox.height, height / 2)
        panel.set_position((left, bottom + room, width, height - room))
        panel.set_in_layout(True)
