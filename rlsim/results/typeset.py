"""Tables for people: each mean beside its interval, as text, Markdown or LaTeX."""

import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import pandas as pd

from rlsim.core.metrics import Metric
from rlsim.results import tabular, tex
from rlsim.results.scores import BEST, TIED, caption, marked_columns
from rlsim.specs.questions import PARAMETERS

NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""The classes that keep a notebook from reading $ in a label."""


_LOWEST = ("rmse", "return_rmse", "difference")
"""Unless a frame says otherwise."""


class _Style(NamedTuple):
    text: Callable[[str], str]
    number: Callable[[str], str]
    bold: str
    best: str
    """For a best that has a mark, which plain text must show too."""
    tied: str = "{}†"
    small: str = "{}"
    """For the interval of a score."""
    interval: str = "{}"
    """For any other interval."""


def with_directions(frame: pd.DataFrame, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """The frame, with a note of which way is better, so that the best can be set in bold."""
    frame.attrs["better"] = {
        name: metric.better
        for name, metric in metrics.items()
        # Lower is also what a metric gets by default, so it is trusted only of errors.
        if name in frame and (metric.better != "lower" or metric.of_scored_states)
    }
    return frame


def readable(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame as plain text cells."""
    return _cells(frame, _Style(str, str, "{}", "{}*"))


def text(frame: pd.DataFrame) -> str:
    """In columns, with numbers to the right."""
    cells = readable(frame)
    sides, rows = _alignment(frame, cells, str), [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if side == "r" else str.ljust for side in sides]
    lines = ([pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def html(frame: pd.DataFrame) -> str:
    style = _Style(escape, str, "<b>{}</b>", "<b>{}</b>", small="<small>{}</small>")
    with pd.option_context("display.max_colwidth", None):
        return _cells(frame, style).to_html(index=False, escape=False, classes=NOT_MATHEMATICS)


def markdown(frame: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", " ".join(text.split()))

    cells = _cells(frame, _Style(escaped, str, "**{}**", "**{}**"))
    rule = ["---:" if side == "r" else ":---" for side in _alignment(frame, cells, escaped)]
    rows = [list(cells.columns), rule, *cells.to_numpy().tolist()]
    below = f"\n{escaped(said)}\n" if (said := caption(frame)) else ""
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + below


def latex(frame: pd.DataFrame, *, escape: bool = True) -> str:
    """A tabular that needs only the booktabs package, and is narrowed if a page calls for it."""

    def number(text: str) -> str:
        text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text).replace("inf", r"\infty")
        return f"${text}$"

    bold = r"{{\boldmath {}}}"
    text = tex.escaped if escape else tex.as_written
    style = _Style(text, number, bold, bold, r"{}\textsuperscript{{\dag}}", r"{{\scriptsize {}}}")
    columns = _latex_columns(frame, style)
    lines = tabular.plain(columns)
    if not tabular.fits(columns):
        compact = _latex_columns(frame, style._replace(interval=style.small))
        lines = tabular.narrowed(compact, _shared(compact)) or lines
    above = f"% {said}\n" if (said := caption(frame)) else ""
    return above + tex.with_definitions("\n".join(lines) + "\n")


def _latex_columns(frame: pd.DataFrame, style: _Style) -> list[tabular.Column]:
    cells = _cells(frame, style)
    figures = {style.text(str(name)) for name in frame.select_dtypes("number")}
    sides = _alignment(frame, cells, style.text)
    return [
        tabular.Column(str(heading), list(column), side, heading in figures)
        for (heading, column), side in zip(cells.items(), sides, strict=True)
    ]


def _shared(columns: Sequence[tabular.Column]) -> list[int]:
    """The places of the columns that say what the rows of several learners have in common."""
    if all(column.heading != "learner" for column in columns):
        return []
    return [
        place
        for place, (heading, cells, *_) in enumerate(columns)
        if heading in ("problem", "source", "question", "baseline")
        or (heading in ("runs", "diverged") and len(set(cells)) == 1)
    ]


def _cells(frame: pd.DataFrame, style: _Style) -> pd.DataFrame:
    numeric = list(frame.select_dtypes("number", exclude=["complex", "timedelta"]))
    bounded = [n for n in numeric if f"{n}_low" in numeric and f"{n}_high" in numeric]
    marked = marked_columns(frame)
    hidden = {f"{name}_{side}" for name in bounded for side in ("low", "high")}
    hidden.update(f"{name}_mark" for name in marked)
    if bounded and "algorithm" in frame:  # the label already says the algorithm and parameters
        names = list(frame.columns)
        figures = "runs", "baseline", "episode", "step", *bounded
        first_figure = min(names.index(n) for n in figures if n in names)
        hidden.update(names[names.index("algorithm") : first_figure])
    if bounded and "question" in frame:  # and so does a question's
        hidden.update(f"question_{name}" for name in PARAMETERS)
    shown, columns = [name for name in frame.columns if name not in hidden], []
    for name in shown:
        if name in bounded:
            rows = frame[[name, f"{name}_low", f"{name}_high"]].astype(float).to_numpy().tolist()
            if name in marked:
                column = _scores(rows, list(frame[f"{name}_mark"]), style, frame.attrs)
            else:
                forms = (style.bold if best else "{}" for best in _best(frame, name))
                column = [
                    _estimate(row, style, form, style.interval)
                    for row, form in zip(rows, forms, strict=True)
                ]
        else:
            column = [_cell(value, style) for value in frame[name]]
        columns.append(column)
    headings = [style.text(str(name)) for name in shown]
    return pd.DataFrame(dict(enumerate(columns)), dtype=object).set_axis(headings, axis="columns")


def _best(frame: pd.DataFrame, name: str) -> "pd.Series[bool]":
    """The best rows of each problem and question, where some are not and the direction is known."""
    better = frame.attrs.get("better", {}).get(name, "lower" if name in _LOWEST else None)
    is_highest = better == "higher"
    errors = frame[name].astype(float) * (-1 if is_highest else 1)
    apart = [frame[key].factorize()[0] for key in ("problem", "question") if key in frame]
    problems: Any = apart or (lambda _: 0)
    rivals = errors.groupby(problems)
    wins = errors == rivals.transform("min")
    wins &= rivals.transform("nunique" if is_highest else "size") > 1
    if "runs" in frame:  # means over other runs are no rivals
        wins &= frame["runs"].groupby(problems).transform("nunique") == 1
    return wins & (errors < (0 if name == "difference" else math.inf)) & bool(better)


def _scores(
    rows: Sequence[Sequence[float]], marks: Sequence[Any], style: _Style, about: Mapping[Any, Any]
) -> list[str]:
    """A column of a table of methods. Cells of much the same precision share their decimals."""
    own = [_decimals(*row) for row in rows]
    shared = statistics.median_low([each for each in own if each is not None] or [0])
    least = min((abs(row[0]) for row in rows if 0 < abs(row[0]) < math.inf), default=0)
    has_three_digits = least * 10**shared >= 100
    shared += shared + 1 in own or not has_three_digits
    forms, asked = {BEST: style.best, TIED: style.tied}, about.get("decimals")
    return [
        style.text("diverged")
        if math.isinf(row[0]) and about.get("diverged", True)
        else _estimate(
            row,
            style,
            forms.get(mark, "{}"),
            style.small,
            asked
            if asked is not None
            else shared
            if decimals in range(shared - 2, shared)
            else None,
        )
        for row, mark, decimals in zip(rows, marks, own, strict=True)
    ]


def _decimals(mean: float, low: float, high: float) -> int | None:
    """As many as give the interval's width two digits. None calls for significant digits."""
    fixed = 1e-8 < high - low < math.inf and abs(mean) < 1e7
    return max(0, 1 - math.floor(math.log10(high - low))) if fixed else None


def _estimate(
    row: Sequence[float],
    style: _Style,
    around_mean: str,
    around_interval: str = "{}",
    decimals: int | None = None,
) -> str:
    if math.isnan(row[0]) and not math.isfinite(row[2] - row[1]):
        return ""
    if decimals is None:
        decimals = _decimals(row[1] if math.isnan(row[0]) else row[0], row[1], row[2])
    mean, low, high = (
        style.number(format(x, ".4g" if decimals is None else f"z.{decimals}f")) for x in row
    )
    if math.isnan(row[0]):  # a worst and a best case
        return around_interval.format(f"[{low}, {high}]")
    if not math.isfinite(row[2] - row[1]):
        return around_mean.format(mean)
    return f"{around_mean.format(mean)} {around_interval.format(f'[{low}, {high}]')}"


def _cell(value: Any, style: _Style) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):
        return style.number(f"{value:.6g}")
    return style.number(str(value)) if pd.api.types.is_integer(value) else style.text(str(value))


def _alignment(frame: pd.DataFrame, cells: pd.DataFrame, escaped: Callable[[str], str]) -> str:
    """Marks would put a column of scores out of line on the right."""
    names = set(map(str, frame.select_dtypes("number"))).difference(marked_columns(frame))
    numeric = set(map(escaped, names))
    return "".join("r" if name in numeric else "l" for name in cells.columns)
