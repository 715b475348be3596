"""Learned values beside the true ones, averaged over runs: as lines, or as maps."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import colouring, legends, maps, naming, spaces, splits, style, text, ticks
from rlsim.results.plots.options import ValuesPlot
from rlsim.results.plots.questions import Questions
from rlsim.results.plots.sheet import Sheet, in_rows
from rlsim.storage.layout import Layout

_TRUTH = "true values"
_MOST_ACROSS = 3


def draw(result: Analysis, plot: ValuesPlot) -> Figure:
    if parts := spaces.parts_of(result):
        return _at_probes(result, plot, parts)
    x = plot.x or "state"
    plot = attrs.evolve(plot, x=x)
    given = [name for name in (x, plot.y, plot.rows, plot.columns) if name]
    asked = Questions(result.layout, given)
    plot = _with_panels(result.layout, plot, asked)
    lines = ["question"] * (asked.need_a_place and plot.y is None)
    copies = 2 if plot.y else 1  # a map has the exact one beside it
    result, title = asked.thinned(result, plot.title, [plot.rows, plot.columns], lines, copies)
    layout, plot = result.layout, attrs.evolve(plot, title=title)
    frame = _means(result, plot, asked, given, greedy=plot.y is not None)
    frame = frame[frame[x].notna()]  # one problem's states may lack the parts of another's
    apart = _apart(layout, frame, plot)
    if plot.y is None:
        return _lines(result, frame, plot, x, apart)
    _refuse_mixing(frame[frame[plot.y].notna()], _used(plot), [*apart, "state"])
    return maps.draw(result, frame, plot, (x, plot.y))


def _at_probes(result: Analysis, plot: ValuesPlot, parts: list[str]) -> Figure:
    layout, used = result.layout, _used(plot)
    frame = _means(result, plot, Questions(layout, used), used, greedy=True)
    frame = spaces.with_truth(frame)
    if "action" in frame:
        frame = _with_lacking_actions(frame, [*_apart(layout, frame, plot), *used, "state"])
    x, y = spaces.axes(frame, parts, plot.x, plot.y, [plot.rows, plot.columns])
    if y is None:
        if plot.rows is None and "problem" in frame and "problem" not in used:
            plot = attrs.evolve(plot, rows=splits.panel_for_each_problem(layout))
        return _lines(result, frame, plot, x, _apart(layout, frame, plot), parts)
    plot = _with_maps_apart(frame, plot, _apart(layout, frame, plot))
    if not (plot.rows or plot.columns):  # a lone map is named too
        plot = attrs.evolve(plot, columns=layout.naming_column)
    _refuse_mixing(frame, [plot.rows, plot.columns], _apart(layout, frame, plot))
    return maps.draw(result, frame, plot, (x, y), parts)


def _with_lacking_actions(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """As blanks, or a line or a cell would stretch over the probes that lack them."""
    keys = [name for name in dict.fromkeys([*keys, "_source"]) if name != "action"]
    places = frame.drop_duplicates(keys).drop(columns="action").assign(value=np.nan)
    blanks = places.merge(frame[["_source", "action"]].drop_duplicates(), on="_source")
    return pd.concat([frame, blanks], ignore_index=True).drop_duplicates([*keys, "action"])


def _used(plot: ValuesPlot) -> list[str]:
    return [name for name in (plot.x, plot.y, plot.rows, plot.columns) if name]


def _means(
    result: Analysis, plot: ValuesPlot, asked: Questions, given: list[str], greedy: bool
) -> pd.DataFrame:
    """If `greedy`, a controller has each state's best value, unless its actions have a place."""
    layout = result.layout
    greedy = greedy and layout.is_control and "action" not in given
    means = result.mean_values(plot.table, given, greedy=greedy)
    frame = asked.framed(layout, layout.with_problems(means))
    frame = frame.join(means[["_diverged", "_differs"]]).assign(_source=means["source"])
    frame = splits.only_groups(frame, plot.groups)
    for name in _used(plot):
        if name not in frame:
            raise unknown("column", name, splits.public_columns(frame))
    return frame


def _apart(layout: Layout, frame: pd.DataFrame, plot: ValuesPlot) -> list[str]:
    """What may tell a state's values apart, and has no place yet."""
    moment = [layout.unit] if plot.table == "snapshots" else []
    kinds = "source", *layout.question_columns[:1], layout.naming_column, *moment, "action"
    return [name for name in kinds if name in frame and name not in _used(plot)]


def _is_mixed(frame: pd.DataFrame, placed: Sequence[str | None], name: str) -> bool:
    keys = [each for each in placed if each]
    return bool(np.any((frame.groupby(keys, dropna=False) if keys else frame)[name].nunique() > 1))


def _refuse_mixing(frame: pd.DataFrame, placed: Sequence[str | None], names: list[str]) -> None:
    for name in names:
        if _is_mixed(frame, placed, name):
            raise InputError(
                f"a map would mix several values of {name}; tell them apart by rows or columns"
            )


def _with_maps_apart(frame: pd.DataFrame, plot: ValuesPlot, apart: list[str]) -> ValuesPlot:
    """The last that needs a place takes the columns, so that a row can share a map of the truth."""
    for name in reversed(apart):
        if _is_mixed(frame, [plot.rows, plot.columns], name):
            if plot.columns is None and name != "source":
                plot = attrs.evolve(plot, columns=name)
            else:
                plot = attrs.evolve(
                    plot, rows=plot.rows or name, columns=plot.columns or (plot.rows and name)
                )
    return plot


def _with_panels(layout: Layout, plot: ValuesPlot, asked: Questions) -> ValuesPlot:
    """Problems, questions and then a map's moments take the rows and columns that are free."""
    split = (plot.x, plot.rows, plot.columns)
    is_placed = any(name == "problem" or name in layout.source_columns for name in split)
    each = None if is_placed else splits.panel_for_each_problem(layout)
    for name in filter(None, (each, "question" if asked.need_a_place else None)):
        plot = attrs.evolve(
            plot, rows=plot.rows or name, columns=plot.columns or (plot.rows and name)
        )
    if plot.y and plot.table == "snapshots" and layout.unit not in (plot.x, plot.y, plot.rows):
        plot = attrs.evolve(plot, columns=plot.columns or layout.unit)
    return plot


def _lines(
    result: Analysis,
    frame: pd.DataFrame,
    plot: ValuesPlot,
    x: str,
    apart: list[str],
    parts: Sequence[str] = (),
) -> Figure:
    """`parts` are those of continuous states."""
    caption = splits.captioner(result.layout, plot.unit_label)
    apart = [name for name in apart if frame[name].nunique() > 1]
    by_problem = "problem" in (plot.rows, plot.columns)
    if by_problem and "source" in apart and frame["source"].nunique() == frame["problem"].nunique():
        apart.remove("source")
    apart = apart or ["learner"]
    lines = frame.drop_duplicates(apart)
    keys = lines[apart].itertuples(False, None)
    names = {key: ", ".join(map(caption, apart, key)) for key in keys}
    of_learners = result.layout.naming_column in apart or "learner" in apart
    own = colouring.pens(result, lines, [] if of_learners else apart, apart)
    pens = dict(zip(names.values(), own, strict=True))
    others = [name for name in parts if name != x]
    panels = [plot.rows, plot.columns]
    are_points = any(_is_mixed(frame, panels, name) for name in others)
    if are_points:  # a line would join states that lie far apart
        for pen, marker in zip(pens.values(), itertools.cycle("os^vD")):
            pen.update(spaces.dots(marker))
    elif frame[x].nunique() < 30:  # open markers keep lines that coincide both in sight
        for pen, marker in zip(pens.values(), itertools.cycle("oxs+^1")):
            pen.update(marker=marker, fillstyle="none", markevery=None)
    known = naming.in_study(result)
    if len(apart) > 1 or not of_learners:
        why = "the lines are not one for each learner"
        naming.refuse_lists(why, labels=plot.labels, colors=plot.colors)
    naming.check_order(result, lines, labels=plot.labels, colors=plot.colors)
    naming.recolour(pens, plot.colors, known if of_learners else naming.Known())
    truths = (
        {_TRUTH: {"color": style.ink(0.65), "linestyle": "--"}} if "true_value" in frame else {}
    )
    if parts:
        truths = spaces.pens_of_truths(frame, are_points)
    grid = splits.grid(frame, plot.rows, plot.columns, caption)
    cells = list(itertools.chain(*grid))
    label = naming.labeller(
        plot.labels, list(pens), known, [_TRUTH, *truths, *(t for t, _ in cells)]
    )

    size = (6.0, 4.2) if len(cells) == 1 else (4.6, 3.6)
    rows, of_questions = list(map(len, grid)), result.layout.question_columns
    if {plot.rows, plot.columns} <= {None, *of_questions} and not (plot.rows and plot.columns):
        rows = in_rows(len(cells), 2 if len(cells) == 4 else _MOST_ACROSS)
    sheet = Sheet(plot.ax, rows, size, plot.title)
    if len(pens) <= style.LONGEST_LEGEND:
        style.set_apart(pens.values(), [line for panel in sheet.panels for line in panel.lines])
    heading, briefs = sheet.in_brief(list(pens), label)
    x_label = (captions.of_parameter if x in of_questions else captions.of_part)(x)
    for panel, (title, cell) in zip(sheet.panels, cells, strict=True):
        xs = cell[x].infer_objects()
        if x == "question" and of_questions:
            xs = xs.map(captions.of_question)
        numeric = pd.api.types.is_numeric_dtype(xs)
        if not numeric:
            xs = xs.map(text.literal).astype(str)
            xs = xs.astype(pd.CategoricalDtype(list(xs.unique()))) if x in of_questions else xs
        cell = cell.assign(**{x: xs})
        diverged = []
        drawn = dict(list(cell.groupby(apart)))
        for key in filter(drawn.__contains__, names):
            name, line = label(names[key]), drawn[key]
            if line["_diverged"].any():
                diverged.append(briefs[names[key]])
            else:
                means = spaces.along(line, x, "value") if parts else line.groupby(x)["value"].mean()
                panel.plot(means, **pens[names[key]], label=text.for_a_legend(name))
        if parts:
            spaces.draw_truths(panel, cell, x, truths, label)
        elif "true_value" in cell:
            _draw_truth(panel, cell, x, apart, truths[_TRUTH], label)
        sheet.name(panel, label(title))
        panel.set_xlabel(text.literal(x_label))
        if len(diverged) == len(drawn):
            text.note_all_diverged(panel)
        elif diverged:
            text.note(panel, text.about("diverged", diverged))
        if sheet.starts_a_row(panel):
            is_a_mean = x in of_questions and cell["state"].nunique() > 1
            panel.set_ylabel(
                "mean value of the states" if is_a_mean else maps.quantity(result, frame)
            )
        if numeric:
            ticks.space(panel.xaxis, whole=pd.api.types.is_integer_dtype(xs))
        elif x in of_questions:
            ticks.thin_names(panel.xaxis)
    if len({splits.scales_in(cell) for _, cell in cells}) == 1:
        sheet.share_y(sheet.panels)
    if plot.legend:
        entries = pens | truths
        handles = [Line2D([], [], **pen) for pen in entries.values()]
        said = [briefs.get(name, label(name)) for name in entries]
        sheet.explain(legends.Key(handles, said, heading))
    return sheet.figure


def _draw_truth(
    panel: Axes,
    cell: pd.DataFrame,
    x: str,
    apart: list[str],
    pen: style.Pen,
    label: Callable[[str], str],
) -> None:
    lone: dict[str, Any] = {"marker": "_", "markersize": 18}  # one point makes no line
    for each in _truths(cell, x, apart):
        for _, own in splits.levels(each, "action" if "action" in apart else None, splits.caption):
            exact = own.groupby(x)["true_value"].mean()
            (line,) = panel.plot(exact, **pen, **(lone if exact.count() == 1 else {}))
            if label(_TRUTH) not in panel.get_legend_handles_labels()[1]:
                line.set_label(label(_TRUTH))


def _truths(cell: pd.DataFrame, x: str, apart: list[str]) -> list[pd.DataFrame]:
    """The rows of each source and question, unless `x` already tells them apart."""
    kinds = [*["source"] * ("source" in cell), *["question"] * ("question" in apart)]
    mixed = [name for name in kinds if cell.groupby(x)[name].nunique().max() > 1]
    return [rows for _, rows in cell.groupby(mixed)] if mixed else [cell]
