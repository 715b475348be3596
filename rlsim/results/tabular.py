"""Lays LaTeX cells out as a tabular that is no wider than an article's text."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rlsim.results import texlines

_LINE = 33.0
"""In ems, as all widths here: the text of an `article`, at any of its three sizes."""
_PADDING = 1.2
_GAP = 0.8
_TEXT_WIDTHS = (math.inf, *range(26, 7, -1))
_HEADING_WIDTHS = (math.inf, 12, 8, 0)


class Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    side: str
    holds_figures: bool
    """If so, a cell is a number, which may have an interval after a space."""


class _Wrapped(NamedTuple):
    """A column whose heading and cells are broken into lines."""

    heading: list[str]
    cells: list[list[str]]
    side: str
    width: float
    heights: list[int]
    """Of the heading, and then of each cell."""


class _Layout(NamedTuple):
    parts: list[list[_Wrapped]]
    """Set one below another."""
    titles: dict[int, str]
    """By the row that each stands above."""


def fits(columns: Sequence[Column]) -> bool:
    widths = (max(map(texlines.width, {column.heading, *column.cells})) for column in columns)
    return sum(width + _PADDING for width in widths) <= _LINE


def plain(columns: Sequence[Column]) -> list[str]:
    """The lines of a tabular in which each row takes one line."""
    rows = zip(*(column.cells for column in columns), strict=True)
    sides = "".join(column.side for column in columns)
    return _ruled(sides, _row([column.heading for column in columns]), list(map(_row, rows)))


def narrowed(columns: Sequence[Column], shared: Sequence[int]) -> list[str] | None:
    """The lines of the shortest tabular that fits, if any does.

    The columns numbered in `shared` repeat over many rows, and may become titles above them.
    """
    layouts = list(_layouts(columns, {}))
    if shared:
        others = [column for place, column in enumerate(columns) if place not in shared]
        layouts += _layouts(others, _titles([columns[place] for place in shared]))
    if not layouts:
        return None
    parts, titles = min(layouts, key=_height)
    first, *later = (_part(part, titles) for part in parts)
    if not later:
        return first
    below = itertools.chain.from_iterable([r"\\ \addlinespace[1em]", *part] for part in later)
    return [r"\begin{tabular}{@{}l@{}}", *first, *below, r"\end{tabular}"]


def _titles(columns: Sequence[Column]) -> dict[int, str]:
    named = ([f"{column.heading}: {cell}" for cell in column.cells] for column in columns)
    titles = ["; ".join(row) for row in zip(*named, strict=True)]
    return {row: title for row, title in enumerate(titles) if not row or title != titles[row - 1]}


def _layouts(columns: Sequence[Column], titles: dict[int, str]) -> Iterator[_Layout]:
    """Those that fit, with the least broken first."""
    naming = _naming_count(columns, titles)
    known: dict[tuple[int, float, float], _Wrapped] = {}
    for figures, headings, text in itertools.product((math.inf, 0), _HEADING_WIDTHS, _TEXT_WIDTHS):
        wrapped = []
        for place, column in enumerate(columns):
            key = place, figures if column.holds_figures else text, headings
            if key not in known:
                known[key] = _wrapped(column, *key[1:])
            wrapped.append(known[key])
        parts = _parts(wrapped[:naming], wrapped[naming:])
        if all(_width(part) <= _LINE for part in parts):
            yield _Layout(parts, titles)


def _naming_count(columns: Sequence[Column], titles: dict[int, str]) -> int:
    """How many of the first columns it takes to tell the rows under each title apart."""
    rows = range(len(columns[0].cells))
    names: list[object] = list(itertools.accumulate(row in titles for row in rows))
    for count, column in enumerate(columns, 1):
        names = list(zip(names, column.cells, strict=True))
        if len(set(names)) == len(names):
            return count
    return len(columns)


def _wrapped(column: Column, cell_width: float, heading_width: float) -> _Wrapped:
    lines = {cell: texlines.wrapped(cell, cell_width) for cell in set(column.cells)}
    width = max((texlines.width(line) for each in lines.values() for line in each), default=0)
    heading = texlines.wrapped(column.heading, max(width, heading_width))
    cells = [lines[cell] for cell in column.cells]
    width = max(width, *map(texlines.width, heading))
    return _Wrapped(heading, cells, column.side, width, [len(heading), *map(len, cells)])


def _parts(naming: list[_Wrapped], others: list[_Wrapped]) -> list[list[_Wrapped]]:
    """As few as hold all the columns. Each begins with those that name the rows."""
    groups: list[list[_Wrapped]] = [others[:1]]
    for column in others[1:]:
        if _width([*naming, *groups[-1], column]) > _LINE:
            groups.append([])
        groups[-1].append(column)
    return [naming + group for group in groups]


def _width(part: Sequence[_Wrapped]) -> float:
    return sum(column.width + _GAP for column in part) - _GAP


def _height(layout: _Layout) -> float:
    """In lines. The rules of a part take about two, and the space above a title half of one."""
    rows = sum(np.max([column.heights for column in part], axis=0).sum() for part in layout.parts)
    titles = sum(0.5 + len(texlines.wrapped(title, _LINE)) for title in layout.titles.values())
    return float(rows + len(layout.parts) * (2 + titles))


def _part(columns: Sequence[_Wrapped], titles: dict[int, str]) -> list[str]:
    body = []
    # Without the space, an interval would seem to belong to the mean below it.
    is_spaced = any(len(cell) > 1 for column in columns for cell in column.cells)
    for row in range(len(columns[0].cells)):
        if row in titles:
            title = _stack(texlines.wrapped(titles[row], _width(columns)), "l", "t")
            body += [r"\addlinespace"] * (row > 0)
            body.append(
                _row([rf"\multicolumn{{{len(columns)}}}{{@{{}}l@{{}}}}{{\slshape {title}}}"])
            )
        elif is_spaced and row:
            body.append(r"\addlinespace[0.3em]")
        body.append(_row([_stack(column.cells[row], column.side, "t") for column in columns]))
    sides = rf"@{{\hspace{{{_GAP}em}}}}".join(column.side for column in columns)
    header = _row([_stack(column.heading, column.side, "b") for column in columns])
    return _ruled(f"@{{}}{sides}@{{}}", header, body)


def _stack(lines: Sequence[str], side: str, level: str) -> str:
    if len(lines) == 1:
        return lines[0]
    rows = r"\\[-0.15em]".join(lines)
    return rf"\begin{{tabular}}[{level}]{{@{{}}{side}@{{}}}}{rows}\end{{tabular}}"


def _row(cells: Sequence[str]) -> str:
    return rf"{' & '.join(cells)} \\"


def _ruled(sides: str, header: str, body: Sequence[str]) -> list[str]:
    opening = rf"\begin{{tabular}}{{{sides}}}"
    return [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
