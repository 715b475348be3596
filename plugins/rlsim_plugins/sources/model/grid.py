"""A transition matrix as it is published: states down the side and across the top."""

import re
from typing import Any

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels, typed
from rlsim_plugins.sheets.sheet import HEADER_WITHIN, Sheet

_SIDE_WITHIN = 5
"""Columns from the left."""
_NUMBER = re.compile(r"[+-]?[.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)? ?(%|/ ?[0-9]+)?")


def matrix_of(sheet: Sheet, ignore: Any, *, may_lack_columns: bool) -> pd.DataFrame | None:
    """None unless it is square, or most of some column's labels stand in a row above them too."""
    rows = sheet.rows()
    if (corner := _corner(rows, sheet.textual)) is None:
        rows = _with_labels(rows)
    if (corner := corner or _corner(rows, sheet.textual)) is None:
        return None
    if sheet.other_tabs:
        raise rlsim.InputError(
            f"{sheet.origin} has other sheets, such as {sheet.other_tabs[0]!r}; give sheet, to say "
            "which holds the matrix"
        )
    sheet, side = _below(sheet, rows, *corner), corner[1]
    across = [at for at, name in enumerate(sheet.names) if name and at != side]
    across = [at for at in across if at > side] or across  # Parquet keeps a frame's index last
    sheet.load([side, *across])
    codes, texts = cells.distinct(sheet[side])
    down, ignored = texts.to_numpy()[codes], set(map(str, np.ravel(ignore)))
    for name in ignored.difference(down, sheet.names):
        raise rlsim.unknown(
            "row or column", name, dict.fromkeys(filter(None, [*sheet.names, *down]))
        )
    across = [at for at in across if sheet.names[at] not in ignored]
    heads = [sheet.names[at] for at in across]
    is_number = np.array([sheet[at].map(_is_number).to_numpy(bool) for at in across])
    has_numbers = is_number.sum(axis=0) > (0 if may_lack_columns else len(across) // 2)
    wordy = [at for at, column in zip(across, is_number, strict=True) if not column.any()]
    sheet.hints = dict.fromkeys(wordy, "give it as ignore if it is no state")
    sheet.keep((has_numbers | np.isin(down, heads)) & ~np.isin(down, list(ignored)))

    codes, found = labels.labels(sheet, side)
    cells.refuse_any(sheet, side, pd.Index(codes).duplicated(), "{cell} has a row already")
    columns = labels.headings(sheet, found, heads)
    problem = (
        "{cell} heads no column; correct it, give it as ignore if it is no state, or give "
        "axes='next_state,state' if the rows are next states"
    )
    cells.refuse_any(sheet, side, ~found.isin(columns)[codes] & (not may_lack_columns), problem)
    return pd.DataFrame(cells.block_of_shares(sheet, across), found[codes], typed.index_of(columns))


def _with_labels(rows: list[list[Any]]) -> list[list[Any]]:
    """A square of figures has the states of any header, or else 0, 1, ..., down the side too."""
    rows = [row for row in rows if any(map(_text, row))]
    # NumPy parts cells with spaces, and puts # before a header and before remarks.
    cells = [[_text(row[0]).lstrip("# "), *row[1:]] for row in rows]
    cells = [row[0].split() if len(row) == 1 else row for row in cells]
    is_remark = [_text(row[0]).startswith("#") for row in rows]
    width = max(
        (len(x) for x, remark in zip(cells, is_remark, strict=True) if not remark), default=0
    )
    rows = [x for x, remark in zip(cells, is_remark, strict=True) if not remark or len(x) == width]
    top, body = rows[:-width], rows[-width:]
    is_square = len(body) == width and all(len(row) == width for row in rows)
    if len(top) > 1 or not (
        is_square and all(_is_number(x) or _text(x) in "-" for row in body for x in row)
    ):
        return []
    names = top[0] if top else list(map(str, range(width)))
    return [["", *names], *([name, *row] for name, row in zip(names, body, strict=True))]


def _corner(rows: list[list[Any]], textual: bool) -> tuple[int, int] | None:
    """The row and the column that share most labels, or the first such."""
    width = max(map(len, rows), default=0)
    sides = [*range(min(width, _SIDE_WITHIN)), *[width - 1] * (not textual and width > 0)]
    figures = [i for i, row in enumerate(rows) if any(map(_is_number, row[1:] if textual else row))]
    down = {side: {i: _key(rows[i], side) for i in figures} for side in sides}
    best, corner = 0, None
    for top, row in enumerate(rows[: HEADER_WITHIN if textual else 1]):
        across = {_key(row, at) for at in range(len(row))} - {""}
        for side in sides:
            below = {key for i, key in down[side].items() if i > top} - {""}
            shared = len(across & below)
            is_a_row_of_figures = textual and side < len(row) and _is_number(row[side])
            if not any(map(_is_number, across & below)):  # words head no row of figures
                is_a_row_of_figures |= any(map(_is_number, row[side:]))
            if shared > best and 2 * shared >= len(below) and not is_a_row_of_figures:
                best, corner = shared, (top, side)
    return corner


def _below(sheet: Sheet, rows: list[list[Any]], top: int, side: int) -> Sheet:
    """The rows under the header, as a sheet of their own."""
    body, names = rows[top + 1 :], [_text(cell) for cell in rows[top]]
    widths = [len(row) for row in body if any(map(_is_number, row[1:]))] or [len(names)]
    if max(widths) == len(names) + 1 and names[side] and sheet.delimiter:  # R writes no corner
        names = ["", *names]
    width = max(len(names), *widths)
    frame = pd.DataFrame([(row + [None] * width)[:width] for row in body], dtype=object)
    above = [_text(cell) for cell in (rows[top - 1] if top else [])] + [""] * width
    names += [""] * (width - len(names))
    for at in range(side + 1, width):  # a heading may be merged over two rows
        if not names[at] and frame[at].map(_is_number).any():
            names[at] = above[at]
    numbers = range(top + 2, len(rows) + 1) if sheet.textual else range(len(body))
    return attrs.evolve(
        sheet, names=names, fetch=lambda chosen, limit: (frame.iloc[:limit, chosen], numbers)
    )


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _key(row: list[Any], at: int) -> str:
    return _text(row[at]).casefold().removesuffix(".0") if at < len(row) else ""


def _is_number(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(_text(cell)))
