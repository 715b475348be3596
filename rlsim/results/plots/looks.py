"""Gives the lines of a plot of metrics looks that its legend tells apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from rlsim.results.analysis import Analysis
from rlsim.results.captions import of_groups, of_parameter
from rlsim.results.plots import colouring, naming, splits, style

_Pens = dict[str, style.Pen]


class Looks(NamedTuple):
    pens: "pd.Series[Any]"
    """For each point, its line's."""
    legend: _Pens
    names: "pd.Series[str]"
    """For each point, its line's."""
    is_direct: bool
    """Each entry of the legend is a line's own name and pen."""


def of(
    result: Analysis,
    points: pd.DataFrame,
    by: Sequence[str],
    varied: Sequence[str],
    apart: Sequence[str],
    colors: Any,
) -> Looks:
    """Colour goes `by` some columns. Lines of one colour differ in stroke.

    The legend is in the order of the points, which is that of the learners. Lines may differ
    in the `varied` parameters, and the columns `apart` identify them.
    """
    varies = points.groupby("group")[list(varied)].nunique(dropna=False).gt(1).any()
    columns = [*["group"] * (points["group"].nunique() > 1), *varies.index[varies]]
    count = points["_line"].nunique()
    if not by and columns and count > style.FEW_LINES:
        by = [next((c for c in columns if _fit_a_legend(points, [c], columns)), columns[0])]
    if not by and count >= style.LONG_SWEEP and colouring.is_ordered(points, columns):
        by = columns
    spelt = points.assign(group=points["group"].astype(str).map(of_groups(result.layout)))
    shades = _captions(spelt, by) if by else points["_line"]
    known = naming.in_study(result)
    if not {"group", "learner"}.intersection(by or ["group"]):  # then no learner has a colour
        known = naming.Known(groups=known.groups)
    known = known.with_values([result.unselected.learner_frame, points], by)

    lines = points[["_panel", "_line"]].assign(shade=shades).drop_duplicates()
    if not lines.duplicated(["_panel", "shade"]).any():
        names = _with_groups(spelt, by, shades)
    elif len(lines[["shade", "_line"]].drop_duplicates()) <= len(style.STROKES):
        names = _line_by_line(points["_line"], shades)
    else:
        firsts = points[~shades.duplicated()]
        ordered = colouring.is_ordered(points, by)
        places, count = colouring.places(result, firsts, by, ordered)
        colours = style.colours(count, ordered=ordered)
        pens = {n: {"color": colours[i]} for n, i in zip(shades[firsts.index], places, strict=True)}
        naming.recolour(pens, colors, known)
        return _many(spelt, shades, pens, [c for c in columns if c not in by], by)
    firsts = points[~names.duplicated()]
    own = colouring.pens(result, firsts, by, apart)
    pens = dict(zip(names[firsts.index], own, strict=True))
    naming.recolour(pens, colors, known)
    return Looks(names.map(pens.get), pens, names, True)


def _with_groups(
    points: pd.DataFrame, by: Sequence[str], shades: "pd.Series[str]"
) -> "pd.Series[str]":
    """Each panel has one line of a shade. If that is always of one group among several, say so."""
    groups = points["group"].groupby(shades).unique()
    if not by or points["group"].nunique() < 2:
        return shades
    return shades.map(
        {
            shade: f"{own[0]}, {shade}" if len(own) == 1 and not shade.startswith(own[0]) else shade
            for shade, own in zip(groups.index, groups, strict=True)
        }
    )


def _line_by_line(lines: "pd.Series[str]", shades: "pd.Series[str]") -> "pd.Series[str]":
    keys = list(zip(shades, lines, strict=True))
    names: dict[tuple[str, str], str] = {}
    for shade, line in dict.fromkeys(keys):
        is_said = all(each in line for each in shade.split(", ")) and line not in names.values()
        names[shade, line] = line if is_said else f"{line}, {shade}"
    return pd.Series([names[key] for key in keys], lines.index)


def _many(
    points: pd.DataFrame,
    shades: "pd.Series[str]",
    colours: _Pens,
    others: Sequence[str],
    by: Sequence[str],
) -> Looks:
    """The legend explains the colours, and the strokes if they can show the `others` columns."""
    if others and _fit_a_legend(points, by, others):
        variants = _captions(points, others)
        strokes = dict(zip(variants.unique(), style.STROKES, strict=False))
        pens = {(s, v): colours[s] | strokes[v] for s in colours for v in strokes}
        each = pd.Series(map(pens.get, zip(shades, variants, strict=True)), points.index)
        keys = {name: {"color": style.ink(0.7)} | stroke for name, stroke in strokes.items()}
        return Looks(each, colours | keys, points["_line"], False)
    counts = points["_line"].groupby(shades).nunique()
    families = {f"{n}: {counts[n]} lines" if counts[n] > 1 else n: p for n, p in colours.items()}
    return Looks(shades.map(colours.get), families, points["_line"], False)


def _fit_a_legend(points: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether a colour for `by` and a stroke for the other columns tell all the lines apart."""
    others = [name for name in columns if name not in by]
    lines = points.drop_duplicates(["_panel", "_line", *by])
    if lines.duplicated(list({"_panel", *by, *others})).any():
        return False
    n_colours, n_strokes = (len(lines[each].drop_duplicates()) for each in (list(by), others))
    return not others or (
        n_strokes <= len(style.STROKES) and n_colours + n_strokes <= style.LONGEST_LEGEND
    )


def _captions(points: pd.DataFrame, columns: Sequence[str]) -> "pd.Series[str]":
    """The values that each point has in these columns or, if it has none, its group."""
    captions = pd.Series("", points.index)
    for values, rows in points.groupby(list(columns), dropna=False):
        given = [splits.caption(c, v) for c, v in zip(columns, values, strict=True) if pd.notna(v)]
        groups = rows["group"].unique()
        whose = str(groups[0]) if len(groups) == 1 else ""
        lacking = f"no {' or '.join(map(of_parameter, columns))}"
        captions[rows.index] = ", ".join(given or filter(None, (whose, lacking)))
    return captions
