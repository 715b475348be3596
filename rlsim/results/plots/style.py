"""Colours and strokes. They are the user's rcParams, wherever those differ from matplotlib's."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

Pen: TypeAlias = dict[str, Any]
"""The properties of a line."""

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
# Its seventh colour is that of the text.
_OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MORE_COLOURS = [mpl.colormaps["tab20b"](i) for start in (0, 2) for i in range(start, 20, 4)]
_MARKERS = "os^vDPX<>*phdH"
_SPARSE: Pen = {"markevery": 0.15}
_OF_A_STROKE: dict[str, Any] = {"linestyle": "lines.linestyle", "marker": "lines.marker"}
DASHES = ("-", "--", ":", "-.")
STROKES: list[Pen] = [
    {"linestyle": dash} | ({"marker": marker} | _SPARSE if marker else {})
    for marker in ("", "s", "^", "x", "D", "v")
    for dash in DASHES
]
FEW_LINES = 14
"""So many have bands, and colours of their own."""
LONGEST_LEGEND = 48
SMALLEST_POINTS = 6
"""Of type that can be read in print."""
LONG_SWEEP = 7
"""From so many values of a number, colour shows that number without being asked."""
_FEW_STEPS = 3
"""So many values of a number need no ramp of colours."""


def is_chosen(setting: Any) -> bool:
    """Whether the user has changed one of the rcParams."""
    return bool(mpl.rcParams[setting] != mpl.rcParamsDefault[setting])


def ground() -> Any:
    """The colour that lines are drawn on."""
    colours = (mpl.rcParams["axes.facecolor"], mpl.rcParams["figure.facecolor"], "white")
    return next(colour for colour in colours if colour != "none")


def ink(strength: float = 1.0) -> str:
    """A grey, from the ground at 0 to the colour of text at 1."""
    return blended(ground(), mpl.rcParams["text.color"], strength)


def blended(colour: Any, other: Any, share: float) -> str:
    return to_hex(tuple(np.average([to_rgb(colour), to_rgb(other)], 0, [1 - share, share])))


def is_dark(colour: Any) -> bool:
    return bool(np.dot(to_rgb(colour), [0.3, 0.59, 0.11]) < 0.5)


def marker_size(share: float) -> float:
    return float(share * mpl.rcParams["lines.markersize"])


def title_size() -> Any:
    """Of a panel, whose title is smaller than the figure's."""
    return mpl.rcParams["axes.titlesize"] if is_chosen("axes.titlesize") else "medium"


def palette() -> list[Pen]:
    if is_chosen("axes.prop_cycle"):
        return [{"color": ink()} | pen for pen in mpl.rcParams["axes.prop_cycle"]]
    return [{"color": colour} for colour in (*_OKABE_ITO, ink())]


def colours(count: int, *, ordered: bool) -> list[Any]:
    """All different: a ramp where they have an order, or are very many.

    A user's own cycle comes first, if it has enough colours.
    """
    distinct = list(dict.fromkeys([to_hex(pen["color"]) for pen in palette()] + _MORE_COLOURS))
    unramped = len(palette()) if is_chosen("axes.prop_cycle") else _FEW_STEPS
    if (ordered and count > unramped) or count > len(distinct):
        return _ramp(count)
    return distinct[:count]


def _ramp(count: int) -> list[Any]:
    """Viridis has too few hues to tell many steps apart. Each ramp stops short of the ground."""
    if count < LONG_SWEEP:
        name, ends = "viridis", ((0.3, 1.0) if is_dark(ground()) else (0.0, 0.86))
    else:
        name, ends = "turbo", ((0.1, 0.9) if is_dark(ground()) else (0.04, 0.96))
    return [blended(each, ink(), 0.1) for each in mpl.colormaps[name](np.linspace(*ends, count))]


def pens(count: int, *, ordered: bool) -> list[Pen]:
    """A look for each of `count` lines. Neighbours on a ramp are alike, so they get markers."""
    if count > LONGEST_LEGEND:
        return [{"color": colour} for colour in colours(count, ordered=True)]
    if ordered and count > _FEW_STEPS:
        return [
            {"color": colour, "marker": _MARKERS[i % len(_MARKERS)]} | _SPARSE
            for i, colour in enumerate(colours(count, ordered=True))
        ]
    cycle = palette()
    laps = [{}, *STROKES[1:]]
    return [cycle[i % len(cycle)] | laps[i // len(cycle) % len(laps)] for i in range(count)]


def tones(colour: Any, count: int) -> list[Any]:
    """For lines that share a colour. It is shaded only if dashes cannot tell them all apart."""
    if count <= len(DASHES):
        return [colour] * count
    shares = np.linspace(-0.35, 0.45, count)
    return [blended(colour, "white" if share < 0 else "black", abs(share)) for share in shares]


def set_apart(pens: Iterable[Pen], drawn: Iterable[Line2D] = ()) -> None:
    """Give another stroke to each pen that looks like an earlier one, or like a line drawn."""
    taken = {
        _look({"color": x.get_color(), "linestyle": x.get_linestyle(), "marker": x.get_marker()})
        for x in drawn
    }
    for pen in pens:
        free = (stroke for stroke in [{}, *STROKES] if _look(pen | stroke) not in taken)
        pen.update(next(free, {}))
        taken.add(_look(pen))


def _look(pen: Pen) -> tuple[str, ...]:
    stroke = (pen.get(name, mpl.rcParams[key]) for name, key in _OF_A_STROKE.items())
    return to_hex(pen["color"]), *map(str, stroke)
