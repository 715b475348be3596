"""Text that matplotlib shows as it was written, and the notes that panels carry."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from rlsim.results import tex
from rlsim.results.plots import style

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Fitted(Text):
    """Text that shrinks to fit its `room`, which is in the units of its place, at any size."""

    def __init__(self, x: float, y: float, text: str, room: Any, **look: Any) -> None:
        super().__init__(x, y, text, in_layout=False, **look)
        self._room = room

    def draw(self, renderer: Any) -> None:
        size = self.get_fontproperties().get_size_in_points()
        room = np.abs(np.subtract(*self.get_transform().transform([self._room, (0, 0)])))
        needed = np.maximum(self.get_window_extent(renderer).size, 1)
        self.set_fontsize(size * min(1, *room / needed))
        super().draw(renderer)
        self.set_fontsize(size)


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


def note_divergence(panel: Axes, names: Sequence[str], *, everything: bool) -> None:
    """Say which lines the panel lacks."""
    if everything:
        panel.text(0.5, 0.5, "everything diverged", ha="center", transform=panel.transAxes)
        panel.tick_params(left=False, labelleft=False)
    else:
        note(panel, about("diverged", names))


def about(what: str, names: Sequence[str]) -> str:
    return f"{what}: " + ("\n".join(names) if len(names) <= 3 else f"{len(names)} lines")


def note(panel: Axes, text: str) -> None:
    place = {"ha": "right", "va": "top", "transform": panel.transAxes}
    ground = {"facecolor": style.ground(), "alpha": 0.85, "linewidth": 0, "pad": 1}
    look = {"fontsize": "small", "color": style.ink(0.7), "bbox": ground}
    panel.add_artist(Fitted(0.98, 0.98, text, (0.96, 0.96), **place, **look))
