"""Gives the lines of a plot looks that its legend tells apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from rlsim.results.captions import of_parameter
from rlsim.results.plots import style

_Pens = dict[str, dict[str, Any]]
_KEY, _BASELINE = {"color": "0.3"}, {"color": "0.45"}


class Looks(NamedTuple):
    pens: "pd.Series[Any]"
    """For each point, its line's."""
    legend: _Pens


def of(points: pd.DataFrame, by: Sequence[str], varied: Sequence[str]) -> Looks:
    """Colour goes `by` some columns. Lines of one colour in one `_panel` differ in stroke."""
    varies = points.groupby("group")[list(varied)].nunique(dropna=False).gt(1).any()
    columns = [*["group"] * (points["group"].nunique() > 1), *varies.index[varies]]
    if not by and columns and points["_line"].nunique() > style.FEW_LINES:
        by = [next((c for c in columns if _fit_a_legend(points, [c], columns)), columns[0])]
    if not by and _is_one_long_sweep(points, columns):
        by = columns
    if list(by[:1]) in ([], ["group"]) and _are_few_families(points):
        by = ["group"]
    shades = _captions(points, by) if by else points["_line"].map(style.literal)
    names = _in_order(shades, points, by)
    ordered = len(by) == 1 and pd.api.types.is_numeric_dtype(points[by[0]])
    lines = points[["_panel", "_line"]].assign(shade=shades).drop_duplicates()
    if not lines.duplicated(["_panel", "shade"]).any():
        return _by_colour(points, by, shades, names, ordered)

    colours = style.colours(len(names), ordered=ordered)
    pens = {name: {"color": colour} for name, colour in zip(names, colours, strict=True)}
    lines = lines[["shade", "_line"]].drop_duplicates()
    if len(lines) <= len(style.STROKES):
        return _line_by_line(points["_line"], shades, pens)
    if _fit_a_legend(points, by, columns):
        return _by_colour_and_stroke(points, [c for c in columns if c not in by], shades, pens)
    counts = lines["shade"].value_counts()
    families = {f"{n}: {counts[n]} lines" if counts[n] > 1 else n: p for n, p in pens.items()}
    return Looks(shades.map(pens.get), families)


def _is_one_long_sweep(points: pd.DataFrame, columns: Sequence[str]) -> bool:
    """Of a number, which a ramp of colours shows better than the palette would."""
    is_long = points["_line"].nunique() >= len(style.PALETTE)
    return is_long and len(columns) == 1 and pd.api.types.is_numeric_dtype(points[columns[0]])


def _by_colour(
    points: pd.DataFrame,
    by: Sequence[str],
    shades: "pd.Series[str]",
    names: list[str],
    ordered: bool,
) -> Looks:
    """Each panel has one line of a shade. One that lacks the parameter stays off its ramp."""
    lacking = set(shades[points[by[0]].isna()]) if ordered else set()
    ramp = [name for name in names if name not in lacking]
    pens = dict(zip(ramp, style.pens(len(ramp), ordered=ordered), strict=True))
    pens |= {name: dict(_BASELINE) for name in lacking}
    groups = points["group"].groupby(shades).unique()
    are_several = len({group for name in ramp for group in groups[name]}) > 1
    legend = {}
    for name, pen in pens.items():
        whose = [style.literal(group) for group in groups[name]]
        is_unsaid = are_several and bool(by) and len(whose) == 1 and not name.startswith(whose[0])
        legend[f"{whose[0]}, {name}" if is_unsaid else name] = pen
    return Looks(shades.map(pens.get), legend)


def _are_few_families(points: pd.DataFrame) -> bool:
    """Whether there are several groups, some with several lines, and each line can have a look."""
    lines = points[["_panel", "group", "_line"]].drop_duplicates()
    is_few = lines["_line"].nunique() <= style.FEW_LINES
    has_kin = lines.duplicated(["_panel", "group"]).any()
    return bool(is_few and has_kin and 1 < lines["group"].nunique() <= len(style.PALETTE))


def _line_by_line(lines: "pd.Series[str]", shades: "pd.Series[str]", colours: _Pens) -> Looks:
    keys = list(zip(shades, lines, strict=True))
    pens = {}
    for shade, pen in colours.items():
        own = [key for key in dict.fromkeys(keys) if key[0] == shade]
        tones = style.tones(pen["color"], len(own))
        for key, tone, stroke in zip(own, tones, style.STROKES, strict=False):
            pens[key] = {"color": tone} | stroke
    legend = {}
    for (shade, line), pen in pens.items():
        name = style.literal(line)
        is_said = all(each in name for each in shade.split(", "))
        legend[name if is_said and name not in legend else f"{name}, {shade}"] = pen
    return Looks(pd.Series(map(pens.get, keys), lines.index), legend)


def _by_colour_and_stroke(
    points: pd.DataFrame, others: Sequence[str], shades: "pd.Series[str]", colours: _Pens
) -> Looks:
    variants = _captions(points, others)
    strokes = dict(zip(_in_order(variants, points, others), style.STROKES, strict=False))
    pens = {(s, v): colours[s] | strokes[v] for s in colours for v in strokes}
    each = pd.Series(map(pens.get, zip(shades, variants, strict=True)), points.index)
    return Looks(each, colours | {name: _KEY | stroke for name, stroke in strokes.items()})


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


def _in_order(captions: "pd.Series[str]", points: pd.DataFrame, by: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(captions[points.sort_values(list(by), kind="stable").index]))


def _captions(points: pd.DataFrame, columns: Sequence[str]) -> "pd.Series[str]":
    """The values that each point has in these columns or, if it has none, its group."""
    captions = pd.Series("", points.index)
    for values, rows in points.groupby(list(columns), dropna=False):
        given = [style.caption(c, v) for c, v in zip(columns, values, strict=True) if pd.notna(v)]
        groups = rows["group"].unique()
        whose = style.literal(groups[0]) if len(groups) == 1 else ""
        lacking = f"no {' or '.join(map(of_parameter, columns))}"
        captions[rows.index] = ", ".join(given or filter(None, (whose, lacking)))
    return captions
