"""Tables for people: each mean beside its interval, as text, Markdown or LaTeX."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from rlsim.results import tex
from rlsim.results.statistics import ERRORS

_ERRORS = (*ERRORS, "difference")
"""The columns in which lower is known to be better, so that the best can be set in bold."""


class _Style(NamedTuple):
    text: Callable[[str], str]
    number: Callable[[str], str]
    bold: str


def readable(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame as plain text cells."""
    return _cells(frame, _Style(str, str, "{}"))


def markdown(frame: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", " ".join(text.split()))

    cells = _cells(frame, _Style(escaped, str, "**{}**"))
    rule = ["---:" if side == "r" else ":---" for side in _alignment(frame, cells, escaped)]
    rows = [list(cells.columns), rule, *cells.to_numpy().tolist()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def latex(frame: pd.DataFrame) -> str:
    """A tabular that needs only the booktabs package."""

    def number(text: str) -> str:
        text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text).replace("inf", r"\infty")
        return f"${text}$"

    cells = _cells(frame, _Style(tex.escaped, number, r"{{\boldmath {}}}"))
    header, *body = (f"{' & '.join(row)} \\\\" for row in [cells.columns, *cells.to_numpy()])
    opening = rf"\begin{{tabular}}{{{_alignment(frame, cells, tex.escaped)}}}"
    lines = [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return tex.with_definitions("\n".join(lines) + "\n")


def _cells(frame: pd.DataFrame, style: _Style) -> pd.DataFrame:
    numeric = list(frame.select_dtypes("number", exclude=["complex", "timedelta"]))
    bounded = [n for n in numeric if f"{n}_low" in numeric and f"{n}_high" in numeric]
    hidden = {f"{name}_{side}" for name in bounded for side in ("low", "high")}
    if bounded and "algorithm" in frame:  # the label already says the algorithm and parameters
        names = list(frame.columns)
        first_figure = min(names.index(n) for n in ("runs", "baseline", *bounded) if n in names)
        hidden.update(names[names.index("algorithm") : first_figure])
    shown, columns = [name for name in frame.columns if name not in hidden], []
    for name in shown:
        if name in bounded:
            rows = frame[[name, f"{name}_low", f"{name}_high"]].astype(float).to_numpy().tolist()
            bold = _lowest(frame, name)
            column = [
                _estimate(mean, low, high, style, best)
                for (mean, low, high), best in zip(rows, bold, strict=True)
            ]
        else:
            column = [_cell(value, style) for value in frame[name]]
        columns.append(column)
    headings = [style.text(str(name)) for name in shown]
    return pd.DataFrame(dict(enumerate(columns)), dtype=object).set_axis(headings, axis="columns")


def _lowest(frame: pd.DataFrame, name: str) -> "pd.Series[bool]":
    """The rows with the lowest error of their problem, where it has several."""
    errors = frame[name].astype(float)
    rivals = errors.groupby(frame["problem"].to_numpy() if "problem" in frame else lambda _: 0)
    wins = (errors == rivals.transform("min")) & (rivals.transform("size") > 1)
    return wins & (errors < (0 if name == "difference" else math.inf)) & (name in _ERRORS)


def _estimate(mean: float, low: float, high: float, style: _Style, best: bool) -> str:
    if math.isnan(mean):
        return ""
    # As many decimals as give the interval's width two digits.
    width = high - low
    fixed = 1e-8 < width < math.inf and abs(mean) < 1e7
    form = f".{max(0, 1 - math.floor(math.log10(width)))}f" if fixed else ".4g"
    centre = style.number(format(mean, form))
    centre = style.bold.format(centre) if best else centre
    if not math.isfinite(width):
        return centre
    return f"{centre} [{style.number(format(low, form))}, {style.number(format(high, form))}]"


def _cell(value: Any, style: _Style) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):
        return style.number(f"{value:.6g}")
    return style.number(str(value)) if pd.api.types.is_integer(value) else style.text(str(value))


def _alignment(frame: pd.DataFrame, cells: pd.DataFrame, escaped: Callable[[str], str]) -> str:
    numeric = {escaped(str(name)) for name in frame.select_dtypes("number")}
    return "".join("r" if name in numeric else "l" for name in cells.columns)
