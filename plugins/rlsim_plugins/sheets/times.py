"""Reads a column of numbers, dates, periods or times as an order."""

import contextlib
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from rlsim import Array
from rlsim_plugins.sheets import periods, typed
from rlsim_plugins.sheets.cells import distinct, is_text, numbers, refuse_any
from rlsim_plugins.sheets.sheet import Sheet

_CLOCK = r"\d+:\d\d(?::\d\d(?:\.\d+)?)?"


def orders(sheet: Sheet, position: int, *, within: bool = False) -> list[Array]:
    """Sort keys from numbers, dates or times: two, if they could be read two ways.

    A column that only orders the rows `within` another's values may hold months with no year.
    """
    column = sheet[position]
    if (parts := periods.yearless(column)) is not None:
        problem = "{cell} has no year; give order as the year's column and then this one"
        refuse_any(sheet, position, np.full(len(parts), not within), problem)
        return [parts]
    return [*_keys(sheet, position), *periods.from_numbers(column)][:2]


def _keys(sheet: Sheet, position: int) -> list[Array]:
    column = sheet[position]
    refuse_any(sheet, position, column.isna().to_numpy(), "the order is missing")
    if column.dtype.kind in "iuf":
        return [column.to_numpy()]
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return [column.cat.codes.to_numpy()]
    if not isinstance(column.dtype, pd.StringDtype):
        codes, found = typed.coded(column)
        if not is_text(found).any():
            with contextlib.suppress(TypeError):  # such as dates beside numbers
                return [found.argsort().argsort()[codes]]
    with contextlib.suppress(pa.ArrowException):  # whole numbers keep all their digits
        return [pc.cast(pa.array(column.astype("str")), pa.int64()).to_numpy()]
    codes, texts = distinct(column)
    refuse_any(sheet, position, (texts == "").to_numpy()[codes], "the order is missing")
    is_dotted_month = texts.str.fullmatch(periods.DOTTED).all()
    if not (is_dotted_month or re.search(r"\d[-/:T ]|[a-df-zA-DF-Z]|\.\d+\.", texts.iloc[0])):
        return [numbers(sheet, position)]
    readings = _moments(texts)
    unread = min((reading.isna().to_numpy() for reading in readings), key=np.sum)
    refuse_any(
        sheet,
        position,
        unread[codes],
        "{cell} is not a number, date or time like the others, in a form such as 2024-01-31",
    )
    return [
        reading.rank(method="dense").to_numpy(int)[codes]
        for reading in readings
        if reading.notna().all()
    ]


def _moments(texts: "pd.Series[str]") -> list["pd.Series[Any]"]:
    if texts.iloc[:1].str.fullmatch(_CLOCK).any():
        whole = texts.where(texts.str.count(":") == 2, texts + ":00")
        return [pd.to_timedelta(whole, errors="coerce")]
    if readings := periods.from_texts(texts):
        return readings
    if texts.iloc[:1].str.match(r"\d{4}-\d\d-\d\d").any():
        formats: list[str | None] = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):
            year_first = texts.iloc[0][:4].isdigit()
            day_first = (False,) if year_first else (False, True)
            formats = [guess_datetime_format(texts.iloc[0], dayfirst=each) for each in day_first]
    usable = [f for f in dict.fromkeys(formats) if f] or _unguessed(texts.iloc[0])
    return [pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in usable]


def _unguessed(text: str) -> list[str]:
    """Formats that pandas does not guess: a clock with AM or PM, and two-digit years."""
    seconds = ":%S" * (text.count(":") == 2)
    meridiem = text.upper().endswith(("AM", "PM"))
    clock = f"%I:%M{seconds} %p" if meridiem else f"%H:%M{seconds}" if ":" in text else ""
    mark = next((mark for mark in "/.-" if text.count(mark) == 2), None)
    if mark is None:
        return [clock or "ISO8601"]
    year = "%Y" if len(text.split()[0].split(mark)[-1]) == 4 else "%y"
    return [f"{a}{mark}{b}{mark}{year} {clock}".strip() for a, b in (("%m", "%d"), ("%d", "%m"))]
