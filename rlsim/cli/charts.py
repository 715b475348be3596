"""Values and policies as text charts, for states that have a place on a grid."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import click

_ARROWS = {"left": "←", "up": "↑", "down": "↓", "right": "→"}
_FEWEST, _WIDEST, _MOST_PANELS = 50, 16, 4
_LINE = 100


class Titles(NamedTuple):
    values: str = "Values"
    policy: str = "Policy"


def drawing_for(cells: Any, parts: list[str]) -> Callable[[Any, Titles], None] | None:
    """What prints these states, if each has a place of its own on a map or in a chart."""
    if {"row", "column"} <= set(parts) and not cells.duplicated(["row", "column"]).any():
        return _print_map
    return functools.partial(_print_charts, parts=parts) if _fits_a_chart(cells, parts) else None


def _print_map(cells: Any, titles: Titles) -> None:
    """`cells` is a frame with `row`, `column`, `value` and `policy`."""
    texts = cells["value"].map(_short), cells["policy"].map(_arrows)
    for title, text in zip(titles, texts, strict=True):
        grid = cells.assign(text=text).pivot(index="row", columns="column", values="text")
        width = text.str.len().max() + 2
        rows = ("".join(cell.rjust(width) for cell in row) for row in grid.fillna("·").to_numpy())
        click.echo("\n".join([title, *rows, ""]))


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _fits_a_chart(cells: Any, parts: list[str]) -> bool:
    """Whether there are many states, which hold each combination of two or three parts."""
    sizes = [cells[part].nunique() for part in parts]
    if len(parts) not in (2, 3) or not _FEWEST < len(cells) == math.prod(sizes):
        return False
    return bool(sizes[1] <= _WIDEST and max(sizes[2:], default=1) <= _MOST_PANELS)


def _print_charts(cells: Any, titles: Titles, parts: list[str]) -> None:
    """The first part runs down, the second across, and a third tells the panels apart."""
    largest = cells["value"].abs().max()
    decimals = 2 - math.floor(math.log10(largest)) if 1 <= largest < math.inf else 3
    form = f"{{:z.{max(decimals, 0)}f}}" if 0.01 <= largest < 1e6 else "{:.3g}"
    _print_panels(titles.values, cells.assign(_text=cells["value"].map(form.format)), parts)
    choices = cells["policy"].unique()
    initials = {choice: choice[:1].upper() for choice in choices}
    if len(set(initials.values())) < len(choices):
        initials = {choice: choice for choice in choices}
    key = ", ".join(f"{short} is {name}" for name, short in initials.items() if short != name)
    title = f"{titles.policy}, where {key}" if key else titles.policy
    _print_panels(title, cells.assign(_text=cells["policy"].map(initials)), parts)


def _print_panels(title: str, cells: Any, parts: list[str]) -> None:
    down, across, *apart = parts
    panels = []
    for level, rows in cells.groupby(apart[0]) if apart else [(None, cells)]:
        grid = rows.pivot(index=down, columns=across, values="_text")
        table = [[down, *map(str, grid.columns)]]
        table += [[str(name), *row] for name, row in zip(grid.index, grid.to_numpy(), strict=True)]
        side = max(len(row[0]) for row in table)
        width = 1 + max(len(cell) for row in table for cell in row[1:])
        lines = [
            row[0].rjust(side) + " " + "".join(x.rjust(width) for x in row[1:]) for row in table
        ]
        heading = f"{across}{f', with {apart[0]} = {level}' if apart else ''}"
        panels.append([" " * (side + 2) + heading, *lines])
    click.echo(title)
    width = 4 + max(len(line) for panel in panels for line in panel)
    if width * len(panels) <= _LINE:
        panels = [
            ["".join(x.ljust(width) for x in row).rstrip() for row in zip(*panels, strict=True)]
        ]
    click.echo("\n".join(itertools.chain.from_iterable([*panel, ""] for panel in panels)))


def _arrows(actions: str) -> str:
    names = actions.split()
    if not set(names) <= set(_ARROWS):
        return actions
    return "".join(arrow for name, arrow in _ARROWS.items() if name in names)
