"""Reads a sheet's columns as numbers or flags, or says which cell cannot be."""

import contextlib
import re
import reprlib
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import typed
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sheets.sheet import Sheet

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1),
    **dict.fromkeys(("false", "f", "no", "n"), 0),
}
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_CURRENCY = "[A-Z]{0,2}[$£¥€₹₩₽₺₪₫₴₦₱฿]"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"


def distinct(column: "pd.Series[Any]") -> tuple[Ints, "pd.Series[str]"]:
    """Each cell's code, and each code's trimmed text, which is empty for a missing cell."""
    codes, found = typed.coded(column)
    texts = pd.Series(list(map(str, found)) if found.dtype == object else found).astype("str")
    if (codes < 0).any():
        codes = np.where(codes < 0, len(texts), codes)
        texts = pd.concat([texts, pd.Series([""])], ignore_index=True)
    return codes, texts.str.strip()


def levels(texts: "pd.Series[str]") -> Floats:
    """Each text as a plain number, with true as 1 and false as 0. NaN for the rest, and blanks."""
    plain = pc.utf8_lower(pc.replace_substring(pa.array(texts, pa.large_string()), ",", "."))
    figures = pc.if_else(pc.match_substring_regex(plain, f"^{_NUMBER} ?%?$"), plain, None)
    level = np.array(pc.cast(pc.utf8_rtrim(figures, "% "), pa.float64()), float)
    level[np.asarray(pc.ends_with(plain, "%"))] /= 100
    flag = np.asarray(pc.index_in(plain, pa.array([*_FLAGS])).fill_null(-1))
    return np.where(flag < 0, level, np.array([*_FLAGS.values()])[flag])


def blank(texts: "pd.Series[str]") -> Mask:
    """The texts that are empty, or that programs write for a missing value."""
    return texts.str.lower().isin(BLANKS).to_numpy()


def refuse_any(sheet: Sheet, position: int, faulty: Mask, problem: str) -> None:
    """`problem` may hold `{cell}`."""
    if faulty.any():
        row = int(faulty.argmax())
        cell = sheet[position].iloc[row : row + 1].tolist()[0]
        shown = reprlib.repr(cell) if isinstance(cell, int) else repr(cell)
        raise sheet.fault(row, position, problem.format(cell=shown))


def numbers(sheet: Sheet, position: int, needed: Mask | bool = True) -> Floats:
    """Finite numbers. Cells that are not `needed` may hold anything."""
    values = _numbers(sheet, position)
    if not np.isfinite(values).all():
        codes, texts = distinct(sheet[position])
        faulty = ~np.isfinite(values) & needed
        refuse_any(
            sheet, position, faulty & (texts == "").to_numpy()[codes], "the number is missing"
        )
        refuse_any(sheet, position, faulty, "{cell} is not a finite number")
    return values


def amounts(sheet: Sheet, position: int, needed: Mask | bool = True) -> Floats:
    """Numbers, or a column of true and false as 1 and 0."""
    column = sheet[position]
    if column.dtype.kind == "O" and any(
        str(cell).strip().casefold() in _FLAGS for cell in column.iloc[:100]
    ):
        codes, texts = distinct(column)
        level, missing = levels(texts), blank(texts)
        if np.isin(level[~missing], (0, 1)).all():
            refuse_any(sheet, position, missing[codes] & needed, "it is neither true nor false")
            return level[codes]
    return numbers(sheet, position, needed)


def shares(sheet: Sheet, position: int, needed: Mask | bool = True) -> Floats:
    """Numbers, in which 5% is 0.05 and 1/2 is 0.5."""
    column = sheet[position]
    if column.dtype.kind != "O":
        return numbers(sheet, position, needed)
    if not (texts := column.astype("str")).str.contains("[%/]").any():
        return numbers(sheet, position, needed)
    parts = texts.str.extract(r"^(.*?)\s*(?:%|/\s*([1-9]\d*))\s*$")
    is_part = parts[0].notna().to_numpy()
    tops = sheet.holding(column.astype(object).mask(is_part, parts[0]).to_frame(position))
    wholes = np.where(is_part, parts[1].astype(float).fillna(100), 1.0)
    return numbers(tops, position, needed) / wholes


def is_nothing(column: "pd.Series[Any]") -> Mask:
    """The cells that are blank or a dash, as tables show a share of 0."""
    codes, texts = distinct(column)
    return texts.str.fullmatch("[-\N{EN DASH}\N{EM DASH}]*|[.]").to_numpy()[codes]


def block_of_shares(sheet: Sheet, positions: Sequence[int]) -> Floats:
    """Columns that were written together, so that one's decimal mark is that of all."""
    if sheet.decimal is None:
        texts = [sheet[at][is_text(pd.Index(sheet[at], dtype=object))] for at in positions]
        joined = " ".join(text for column in texts for text in column)
        marks = [mark for mark in ".," if mark in joined]
        sheet.decimal = marks[0] if len(marks) == 1 else None  # no share has thousands
    empty = {at: is_nothing(sheet[at]) for at in positions}
    return np.transpose(
        [np.where(empty[at], 0.0, shares(sheet, at, ~empty[at])) for at in positions]
    )


def levels_or_zero(texts: "pd.Series[str]") -> Floats:
    """As `levels`, with 0 for an empty cell."""
    return np.where(texts == "", 0, levels(texts))


def flags(sheet: Sheet, position: int) -> Mask:
    """True or false, with blank as false."""
    column = sheet[position]
    if column.dtype == bool:
        return column.to_numpy()
    codes, texts = distinct(column)
    level = levels_or_zero(texts)
    refuse_any(sheet, position, ~np.isin(level, (0, 1))[codes], "{cell} is neither true nor false")
    raised: Mask = (level == 1)[codes]
    return raised


def passing(texts: "pd.Series[str]", value: str, must_equal: bool = True) -> Mask:
    """The texts that equal the value, or one of those in `a|b`, or else that hold another."""
    same = np.logical_or.reduce(
        [_equal(texts, each.strip()) for each in {value, *value.split("|")}]
    )
    passed: Mask = same if must_equal else ~same & ~blank(texts)
    return passed


def _equal(texts: "pd.Series[str]", value: str) -> Mask:
    """Whether each is this text, in any case, or this number or flag, however it is spelt."""
    if not value:
        return blank(texts)
    same = (texts.str.casefold() == value.casefold()).to_numpy()
    (level,) = levels(pd.Series([value]))
    if abs(level) < typed.EXACT_BELOW and not re.match(r"0\d", value):  # 010 is a label
        same = same | ((levels(texts) == level) & ~texts.str.match(r"0\d").to_numpy())
    return same


def _numbers(sheet: Sheet, position: int) -> Floats:
    """NaN where a cell holds no number."""
    column = sheet[position]
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan, copy=True)
    if isinstance(column.dtype, pd.StringDtype) and sheet.decimal != "," and sheet.delimiter != ";":
        with contextlib.suppress(pa.ArrowException):
            return np.asarray(pc.cast(pa.array(column), pa.float64()), float)
    codes, found = typed.coded(column)
    text = is_text(found)
    values = np.full(len(found) + 1, np.nan)  # the last is for missing cells
    values[:-1][~text] = list(map(_number, found[~text]))
    if text.any():
        texts = pd.Series([*found.where(text, ""), ""], dtype="str").str.strip()
        values[:-1][text] = _parsed(sheet, position, codes, texts)[:-1][text]
    read: Floats = values[codes]
    return read


def _number(cell: object) -> float:
    try:
        return float(cell) if isinstance(cell, Real | Decimal | np.bool) else np.nan
    except OverflowError:
        return np.inf


def is_text(found: "pd.Index[Any]") -> Mask:
    if found.dtype != object:
        return np.full(len(found), isinstance(found.dtype, pd.StringDtype))
    return np.array([isinstance(cell, str) for cell in found], bool)


def _parsed(sheet: Sheet, position: int, codes: Ints, texts: "pd.Series[str]") -> Floats:
    texts = texts.str.replace("−", "-").str.replace(
        "(\\d)[ \xa0\u202f'](\\d{3})", r"\1\2", regex=True
    )
    is_money, texts = bool(texts.str.contains(_CURRENCY).any()), _without_currency(texts)
    decimal = sheet.decimal or _decimal_mark(sheet, position, codes, texts, is_money)
    grouping = "," if decimal == "." else "."
    grouped = texts.str.fullmatch(_GROUPED.format(grouping) + rf"(?:[{decimal}]\d*)?")
    texts = texts.mask(texts.str.contains(grouping, regex=False) & ~grouped, "")
    texts = texts.str.replace(grouping, "", regex=False).str.replace(decimal, ".", regex=False)
    numeric = texts.str.fullmatch(_NUMBER)
    return np.asarray(texts.where(numeric).astype(float), float)


def _without_currency(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Without the first sign of a currency, so that amounts in any other stay unread."""
    signs = texts[texts.str.contains(_CURRENCY)].head(1).str.extract(f"({_CURRENCY})")[0]
    for sign in signs:
        texts = texts.str.replace(rf"[\s\xa0]*{re.escape(sign)}[\s\xa0]*", "", regex=True)
        texts = texts.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # as accounts show a loss
    return texts


def _decimal_mark(
    sheet: Sheet, position: int, codes: Ints, texts: "pd.Series[str]", is_money: bool
) -> str:
    """The mark that some cell can only be using for decimals. `1,234` alone could be either."""
    usual = "," if sheet.delimiter == ";" else "."
    other = "." if usual == "," else ","
    for mark in (usual, other):
        last = texts.str.fullmatch(rf"[+-]?[\d.,]*[{mark}]\d+(?:[eE][+-]?\d+)?")
        if (last & ~texts.str.fullmatch(_GROUPED.format(mark))).any():
            return mark
    if is_money and not texts.str.contains(other, regex=False).any():  # it seldom has three places
        usual, other = other, usual
    for row in np.flatnonzero(texts.str.fullmatch(_GROUPED.format(other)).to_numpy()[codes])[:1]:
        text = texts[codes[row]]
        raise Doubt(
            "decimal",
            f"{sheet.place(row, position)}: {text!r} could be thousands or decimals.",
            [
                answer(f"it is {text.replace(other, '')}", decimal=usual),
                answer(f"it is {text.replace(other, '.')}", decimal=other),
            ],
        )
    return usual
