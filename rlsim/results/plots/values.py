"""Learned values beside the true ones, averaged over runs: as lines, or as maps."""

import itertools
from collections.abc import Callable
from typing import Any

import attrs
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import colouring, legends, maps, naming, splits, style, text, ticks
from rlsim.results.plots.options import ValuesPlot
from rlsim.results.plots.questions import Questions
from rlsim.results.plots.sheet import Sheet, in_rows
from rlsim.storage.layout import Layout

_TRUTH = "true values"
_MOST_ACROSS = 3


def draw(result: Analysis, plot: ValuesPlot) -> Figure:
    given = [name for name in (plot.x, plot.y, plot.rows, plot.columns) if name]
    asked = Questions(result.layout, given)
    plot = _with_panels(result.layout, plot, asked)
    lines = ["question"] * (asked.need_a_place and plot.y is None)
    copies = 2 if plot.y else 1  # a map has the exact one beside it
    result, title = asked.thinned(result, plot.title, [plot.rows, plot.columns], lines, copies)
    layout, plot = result.layout, attrs.evolve(plot, title=title)
    means = result.mean_values(plot.table, given)
    frame = asked.framed(layout, layout.with_problems(means))
    frame = frame.join(means[["_diverged", "_differs"]]).assign(_source=means["source"])
    frame = splits.only_groups(frame, plot.groups)
    used = [name for name in (plot.x, plot.y, plot.rows, plot.columns) if name]
    for name in used:
        if name not in frame:
            raise unknown("column", name, splits.public_columns(frame))
    frame = frame[frame[plot.x].notna()]  # one problem's states may lack the parts of another's
    moment = [layout.unit] if plot.table == "snapshots" else []
    named = layout.naming_column
    kinds = "source", *layout.question_columns[:1], named, *moment, "action"
    apart = [name for name in kinds if name in frame and name not in used]
    caption = splits.captioner(layout, plot.unit_label)
    if plot.y is None:
        return _lines(result, frame, plot, apart, caption)
    cells = frame[frame[plot.y].notna()].groupby(used, dropna=False)
    for name in [*apart, "state"]:
        if (cells[name].nunique() > 1).any():
            raise InputError(
                f"a map would mix several values of {name}; tell them apart by rows or columns"
            )
    return maps.draw(frame, plot, plot.y, caption, naming.in_study(result), layout.question_columns)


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
    apart: list[str],
    caption: splits.Caption,
) -> Figure:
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
    if frame[plot.x].nunique() < 30:  # open markers keep lines that coincide both in sight
        for pen, marker in zip(pens.values(), itertools.cycle("oxs+^1")):
            pen.update(marker=marker, fillstyle="none", markevery=None)
    known = naming.in_study(result)
    if len(apart) > 1 or not of_learners:
        why = "the lines are not one for each learner"
        naming.refuse_lists(why, labels=plot.labels, colors=plot.colors)
    naming.check_order(result, lines, labels=plot.labels, colors=plot.colors)
    naming.recolour(pens, plot.colors, known if of_learners else naming.Known())
    grid = splits.grid(frame, plot.rows, plot.columns, caption)
    cells = list(itertools.chain(*grid))
    label = naming.labeller(plot.labels, list(pens), known, [_TRUTH, *(t for t, _ in cells)])

    size = (6.0, 4.2) if len(cells) == 1 else (4.6, 3.6)
    rows, of_questions = list(map(len, grid)), result.layout.question_columns
    if {plot.rows, plot.columns} <= {None, *of_questions} and not (plot.rows and plot.columns):
        rows = in_rows(len(cells), 2 if len(cells) == 4 else _MOST_ACROSS)
    sheet = Sheet(plot.ax, rows, size, plot.title)
    if len(pens) <= style.LONGEST_LEGEND:
        style.set_apart(pens.values(), [line for panel in sheet.panels for line in panel.lines])
    heading, briefs = sheet.in_brief(list(pens), label)
    x_label = (captions.of_parameter if plot.x in of_questions else captions.of_part)(plot.x)
    truth = {"color": style.ink(0.65), "linestyle": "--"}
    for panel, (title, cell) in zip(sheet.panels, cells, strict=True):
        xs = cell[plot.x].infer_objects()
        if plot.x == "question" and of_questions:
            xs = xs.map(captions.of_question)
        numeric = pd.api.types.is_numeric_dtype(xs)
        if not numeric:
            xs = xs.map(text.literal).astype(str)
            xs = xs.astype(pd.CategoricalDtype(list(xs.unique()))) if plot.x in of_questions else xs
        cell = cell.assign(**{plot.x: xs})
        diverged = []
        drawn = dict(list(cell.groupby(apart)))
        for key in filter(drawn.__contains__, names):
            name, line = label(names[key]), drawn[key]
            if line["_diverged"].any():
                diverged.append(briefs[names[key]])
            else:
                means = line.groupby(plot.x)["value"].mean()
                panel.plot(means, **pens[names[key]], label=text.for_a_legend(name))
        if "true_value" in cell:
            _draw_truth(panel, cell, plot.x, apart, truth, label)
        sheet.name(panel, label(title))
        panel.set_xlabel(text.literal(x_label))
        if len(diverged) == len(drawn):
            text.note_all_diverged(panel)
        elif diverged:
            text.note(panel, text.about("diverged", diverged))
        if sheet.starts_a_row(panel):
            is_a_mean = plot.x in of_questions and cell["state"].nunique() > 1
            panel.set_ylabel("mean value of the states" if is_a_mean else "value")
        if numeric:
            ticks.space(panel.xaxis, whole=pd.api.types.is_integer_dtype(xs))
        elif plot.x in of_questions:
            ticks.thin_names(panel.xaxis)
    if len({splits.scales_in(cell) for _, cell in cells}) == 1:
        sheet.share_y(sheet.panels)
    if plot.legend:
        entries = pens | ({_TRUTH: truth} if "true_value" in frame else {})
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
