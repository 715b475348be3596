"""Months, quarters and weeks as sort keys. pandas reads only a few of their spellings."""

import re
from typing import Any

import pandas as pd

from rlsim import Array
from rlsim_plugins.sheets.cells import distinct

_NAMES = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTHS = {name: number for number, name in enumerate(_NAMES, 1)}
_PARTS = _MONTHS | {f"q{quarter}": quarter for quarter in range(1, 5)}
_YEARLESS = r"[a-z]{3,9}\.?$|q[1-4]$"
_MONTH, _YEAR = r"(?P<part>0?[1-9]|1[0-2])", r"(?P<year>(?:19|20)\d\d)"
DOTTED = rf"{_MONTH}\.{_YEAR}"
_NUMERIC_MONTHS = (DOTTED, _MONTH + _YEAR, rf"{_YEAR}\.{_MONTH}")
_PERIODS = (
    DOTTED,
    r"(?P<part>[1-4])[QqH] ?'?(?P<year>\d{4}|\d\d)",
    r"(?:FY ?)?(?P<year>\d{4}|\d\d)[-/_ ]?[QqWwMmH](?P<part>\d\d?)",
    r"[QqWwH](?P<part>\d\d?)(?:[-/_ ]+(?:FY ?|')?|')(?P<year>\d{4}|\d\d)",
    r"(?P<part>[A-Za-z]{3,9})\.?,?[-/ ]?'?(?P<year>\d{4}|\d\d)",
    r"(?P<year>\d{4})[-/ ](?P<part>[A-Za-z]{3,9}|\d\d?)",
    r"(?P<part>\d\d?)[-/](?P<year>\d{4})",
)


def from_texts(texts: "pd.Series[str]") -> list["pd.Series[Any]"]:
    """Quarters, weeks and months, as in 2022Q3, Q3 2022, 2024-W05, Nov 2024 and 11/2024."""
    for pattern in _PERIODS:
        if re.fullmatch(pattern, texts.iloc[0]):
            found = texts.str.extract(f"^{pattern}$")
            month = found["part"].str.casefold().str[:3].map(_MONTHS)
            part = pd.to_numeric(found["part"], errors="coerce").fillna(month)
            year = pd.to_numeric(found["year"])
            year += 100 * (year < 69)  # as two-digit years are read everywhere: 68 is 2068
            readings = [100 * year + part]
            if texts.str.fullmatch(r"[A-Za-z]{3,9}\.? ([012]\d|3[01])").all():
                readings.append(100 * part + year)  # Nov 24 may be a day, unlike Excel's Nov-24
            return readings
    return []


def from_numbers(column: "pd.Series[Any]") -> list[Array]:
    """The other reading of numbers that all look like 112024 or 2024.11."""
    for pattern in _NUMERIC_MONTHS:
        if len(column) and re.fullmatch(pattern, str(column.iloc[0]).strip()):
            codes, texts = distinct(column)
            found = texts.str.extract(f"^{pattern}$").astype(float)
            if found.notna().all(axis=None):
                return [(100 * found["year"] + found["part"]).to_numpy()[codes]]
    return []


def yearless(column: "pd.Series[Any]") -> Array | None:
    """Each cell's place in the year, if all are like Nov or Q3."""
    if not (len(column) and re.match(_YEARLESS, str(column.iloc[0]).strip(), re.IGNORECASE)):
        return None
    codes, texts = distinct(column)
    parts = texts.str[:3].str.lower().map(_PARTS).where(texts.str.match(_YEARLESS, case=False))
    return parts.to_numpy()[codes] if parts.notna().all() else None
