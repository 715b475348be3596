"""Reads a column of numbers, dates, periods or times as an order."""

import contextlib
import re
import warnings
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from rlsim import Array
from rlsim_plugins.sheets import typed
from rlsim_plugins.sheets.cells import distinct, is_text, numbers, refuse_any
from rlsim_plugins.sheets.sheet import Sheet

DateFormat: TypeAlias = str | bool | None
"""As for `strptime`; False for plain numbers; None for any that fits."""

_DATES = {
    "Ynn": ["Ymd"], "nnY": ["mdY", "dmY"], "nnn": ["mdy", "dmy"], "Yn": ["Ym"], "nY": ["mY"],
    "nn": ["my", "md", "dm"], "nbY": ["dbY"], "nbn": ["dby"], "bnY": ["bdY"], "bnn": ["bdy"],
    "Ybn": ["Ybd"], "bY": ["bY"], "Yb": ["Yb"], "nb": ["db", "yb"], "bn": ["by", "bd"],
    "b": ["b"], "": [""],
}  # fmt: skip
"""A date's directives, by its parts: Y is four digits, n is one or two, and b is a month's name."""
_PACKED = {
    r"\d{3,4}(19|20)\d\d": ["%m%d%Y", "%d%m%Y"],
    r"(19|20)\d{6}": ["%Y%m%d"],
    r"\d\d?(19|20)\d\d": ["%m%Y"],
    r"\d{5,6}": ["%m%d%y", "%d%m%y"],
    r"(19|20)\d\d\.\d\d?": ["%Y.%m"],
    r"\d\d?\.(19|20)\d\d": ["%m.%Y"],
}
"""Dates that could be taken for numbers."""
_PERIODS = (
    r"(?P<part>[1-4])[QH] ?'?(?P<year>\d{4}|\d\d)",
    r"(?:FY ?)?(?P<year>\d{4}|\d\d)[-/_ ]?[QWMH](?P<part>\d\d?)",
    r"[QWH](?P<part>\d\d?)(?:[-/_ ]+(?:FY ?|')?|')(?P<year>\d{4}|\d\d)",
    r"Q(?P<part>[1-4])(?P<year>)",
)
"""Quarters, weeks and halves, which `strptime` lacks."""
_NUMBER = r"[-+−]?(\d*[.,]?\d+([eE][-+]?\d+)?|\d{1,3}([,.' ]\d{3})+([.,]\d+)?)"
_NUMBERED = r"([^\W\d_]+[ _#-]?)\d+"
"""Such as "wave 3"."""
_YEARLESS = r"(?i)[a-z]{3,9}\.?|q[1-4]"
_CLOCK = r"(^|[ T])\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?( ?(?:Z|[+-]\d\d:?\d\d))?$"
_PART = r"\d+|[A-Za-z]+"


def orders(
    sheet: Sheet, position: int, date_format: DateFormat, *, within: bool = False
) -> dict[DateFormat, Array]:
    """A sort key for each way in which the column can be read.

    A column that only orders the rows `within` another's values may hold months with no year.
    """
    column = sheet[position]
    refuse_any(sheet, position, column.isna().to_numpy(), "the order is missing")
    first = str(column.iloc[0]).strip()
    plain, is_number = _plain_key(column), bool(re.fullmatch(_NUMBER, first))
    may_be_dates = date_format is not False and bool(date_format or packed_formats(first))
    if plain is not None and not (is_number and may_be_dates):
        return {None: plain}
    codes, texts = distinct(column)
    refuse_any(sheet, position, (texts == "").to_numpy()[codes], "the order is missing")
    readings = moments(texts, date_format) if date_format else {}
    if any(reading.notna().any() for reading in readings.values()):
        is_number = False
    else:  # the format is that of another column of the order
        readings = {} if date_format is False else moments(texts)
    keys: dict[DateFormat, Array] = {
        form: reading.rank(method="dense").to_numpy(int)[codes]
        for form, reading in readings.items()
        if reading.notna().all()
    }
    if keys and re.fullmatch(_YEARLESS, first) and not within:
        problem = "{cell} has no year; give order as the year's column and then this one"
        refuse_any(sheet, position, codes == 0, problem)
    if is_number and not (plain is None and "%m.%Y" in keys):  # as text, 01.2025 is a month
        return {False: numbers(sheet, position) if plain is None else plain} | keys
    if not keys:
        unread = min((x.isna().to_numpy() for x in readings.values()), key=np.sum, default=None)
        problem = (
            "{cell} is not a number, date or time like the others. Write it as 2024-01-31, or give "
            "date_format, as in date_format='%d/%m/%Y %H:%M'"
        )
        refuse_any(sheet, position, codes >= 0 if unread is None else unread[codes], problem)
    return keys


def _plain_key(column: "pd.Series[Any]") -> Array | None:
    """For cells whose type gives them an order, and for whole numbers, with all their digits."""
    if column.dtype.kind in "iuf":
        return column.to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return column.cat.codes.to_numpy()
    if not isinstance(column.dtype, pd.StringDtype):
        codes, found = typed.coded(column)
        if not is_text(found).any():
            with contextlib.suppress(TypeError):  # such as dates beside numbers
                return np.asarray(found.argsort().argsort()[codes])
    with contextlib.suppress(pa.ArrowException):
        return np.asarray(pc.cast(pa.array(column.astype("str")), pa.int64()))
    return None


def moments(texts: "pd.Series[str]", date_format: Any = None) -> dict[str, "pd.Series[Any]"]:
    """The texts under each format that fits the first of them, with NaN for those that it fails."""
    first = texts.iloc[0]
    if re.fullmatch(r"\d+:\d\d(:\d\d(\.\d+)?)?", first) and not date_format:  # perhaps past 24 h
        whole = texts.where(texts.str.count(":") == 2, texts + ":00")
        return {"%H:%M:%S": pd.to_timedelta(whole, errors="coerce")}
    for pattern in _PERIODS:
        if re.fullmatch(pattern, first.upper()):
            found = texts.str.upper().str.extract(f"^{pattern}$").replace("", "0").astype(float)
            year = found["year"] + 100 * (found["year"] < 69)  # as in strptime, 68 is 2068
            return {"period": 100 * year + found["part"]}
    if packed_formats(first) and first.isdigit():  # which may have lost a leading 0
        texts = texts.str.zfill(len(first) + len(first) % 2)
    if (
        not date_format
        and (word := re.fullmatch(_NUMBERED, first))
        and texts.str.fullmatch(re.escape(word[1]) + r"\d+").all()
    ):
        return {"numbered": texts.str.removeprefix(word[1]).astype(float)}
    if not date_format and (zone := re.search(r":\d\d.*?( [A-Z]{3,4})$", first)):
        texts = texts.str.removesuffix(zone[1])  # times in one zone have one order in any
    own = [str(date_format)] if date_format else []
    if not own and re.search("[A-Za-z]{3}", first):  # one spelling for Sep, Sept. and September
        texts = texts.str.replace(r"([A-Za-z]{3})[A-Za-z]*\.?", r"\1", regex=True)
        texts = texts.str.replace(r"(\d)(st|nd|rd|th)", r"\1", regex=True)
    formats = own or packed_formats(first) or _formats(texts.iloc[0])
    read = {f: pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in formats}
    return {f: each.dt.month if f == "%b" else each for f, each in read.items()}


def is_dated(date_format: str, first: str) -> bool:
    """Whether a reading that `moments` gave has years, so that it never starts again."""
    is_period = date_format == "period" and not re.fullmatch(_YEARLESS, first)
    return is_period or date_format == "ISO8601" or "%y" in date_format.lower()


def packed_formats(text: str) -> list[str]:
    return next((formats for shape, formats in _PACKED.items() if re.fullmatch(shape, text)), [])


def _formats(text: str) -> list[str]:
    """Those that have this text's parts and marks. pandas guesses too few of them."""
    if re.match(r"\d{4}-\d\d-\d\d(?!.*[AaPp][Mm])", text):
        return ["ISO8601"]
    date, clock = text, ""
    if found := re.search(_CLOCK, text):
        gap, seconds, fraction, half, zone = found.groups("")
        date, clock = text[: found.start()], gap + ("%I:%M" if half else "%H:%M")
        for part, directive in ((seconds, ":%S"), (fraction, ".%f"), (half, "%p"), (zone, "%z")):
            if part:
                clock += " " + directive if part.startswith(" ") else directive
    parts, marks = re.findall(_PART, date), re.split(_PART, date.replace("%", "%%"))
    shape = "".join(
        "b" if x.isalpha() else {1: "n", 2: "n", 4: "Y"}.get(len(x), "?") for x in parts
    )
    if shape not in _DATES:
        with warnings.catch_warnings(action="ignore"):
            guesses = [guess_datetime_format(text, dayfirst=each) for each in (False, True)]
        guesses = [x and x.replace("%B", "%b") for x in guesses]  # from May, which is both
        return [each for each in guesses if each and shape.strip("Yn?") and len(parts) > 2]
    orders = ["by"] if shape == "bn" and marks[1] != " " else _DATES[shape]  # Excel's Nov-24
    return [
        marks[0] + "".join(f"%{x}{mark}" for x, mark in zip(each, marks[1:], strict=True)) + clock
        for each in orders
    ]
