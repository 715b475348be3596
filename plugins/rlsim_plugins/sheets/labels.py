"""Reads a sheet's columns as labels, which stay as they were typed."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import rlsim
from rlsim import Ints, Mask
from rlsim_plugins.sheets.cells import refuse_any
from rlsim_plugins.sheets.sheet import Sheet

Coded = tuple[Ints, "pd.Index[Any]"]
"""Each cell's code, -1 if it is missing, and the label of each code."""


def labels(sheet: Sheet, position: int, needed: Mask | bool = True) -> Coded:
    """A column with a label in every `needed` row. Codes follow the labels' sorted order."""
    return _tidied(sheet, *_complete(sheet, position, needed))


def keys(sheet: Sheet, positions: Sequence[int]) -> Ints:
    """One code for each combination of the columns' labels, in their sorted order."""
    return _combined([labels(sheet, position)[0] for position in positions])


def states(
    sheet: Sheet, now: Sequence[int], after: Sequence[int], ignored: Mask
) -> tuple[rlsim.States, Ints, Ints]:
    """The states, and each row's state and next state, which is -1 if blank or `ignored`."""
    if after and len(after) != len(now):
        raise rlsim.InputError(f"state has {len(now)} columns, so next_state needs as many")
    parts, n = [], len(sheet)
    for i, position in enumerate(now):
        codes, found = _complete(sheet, position)
        if after:
            next_codes, next_found = _read(sheet, after[i], ignored)
            codes = np.append(codes, np.where(next_codes < 0, -1, next_codes + len(found)))
            found = found.append(_spelt_like(found, next_found)) if len(next_found) else found
        parts.append(_tidied(sheet, codes, found))
    if len(parts) == 1:
        codes, found = parts[0]
        return rlsim.States(found.to_numpy()), codes[:n], codes[n:]
    known = np.logical_and.reduce([part >= 0 for part, _ in parts])
    codes = np.full(len(known), -1)
    codes[known] = _combined([part[known] for part, _ in parts])
    example = np.empty(codes.max() + 1, np.int64)
    example[codes[known]] = np.flatnonzero(known)
    tuples = zip(*(found[part[example]].tolist() for part, found in parts), strict=True)
    return rlsim.States.from_parts([sheet.names[i] for i in now], tuples), codes[:n], codes[n:]


def _complete(sheet: Sheet, position: int, needed: Mask | bool = True) -> Coded:
    codes, found = _read(sheet, position)
    refuse_any(sheet, position, (codes < 0) & needed, "the label is missing")
    return codes, found


def _read(sheet: Sheet, position: int, ignored: Mask | None = None) -> Coded:
    column = sheet[position] if ignored is None else sheet[position][~ignored]
    try:
        codes, found = pd.factorize(column)
    except TypeError:  # lists, as Parquet stores tuples
        codes, found = pd.factorize(column.map(tuple, na_action="ignore"))
    if not isinstance(found.dtype, np.dtype | pd.StringDtype):
        found = pd.Index(found.tolist(), tupleize_cols=False)
    if found.dtype.kind == "f" and (found % 1 == 0).all():  # whole numbers, in a column with gaps
        found = found.astype(np.int64)
    elif found.inferred_type == "string":
        found = found.astype("str")
        if sheet.textual:
            found = found.str.strip().str.normalize("NFC")
        if sheet.delimiter:  # undo the quote that keeps a spreadsheet from seeing a formula
            found = found.str.replace(r"^'('*[=@+-])", r"\1", regex=True)
        if (found == "").any():
            codes, found = (
                np.append(np.where(found == "", -1, (found != "").cumsum() - 1), -1)[codes],
                found[found != ""],
            )
    if ignored is None:
        return codes, found
    everywhere = np.full(len(ignored), -1)
    everywhere[~ignored] = codes
    return everywhere, found


def _spelt_like(known: "pd.Index[Any]", found: "pd.Index[Any]") -> "pd.Index[Any]":
    """Next states, spelt as the states are. A column with gaps turns 3 into 3.0."""
    if found.dtype == known.dtype != "str":
        return found
    by_text = {str(label): label for label in known.tolist()}
    fractional = any(text.endswith(".0") for text in by_text)

    def respelt(label: Any) -> Any:
        text = str(label)
        if text not in by_text and not fractional and text.removesuffix(".0").lstrip("-").isdigit():
            text = text.removesuffix(".0")
            label = text if isinstance(label, str) else label
        return by_text.get(text, label)

    spelt: pd.Index[Any] = pd.Index(list(map(respelt, found.tolist())), tupleize_cols=False)
    return spelt


def _tidied(sheet: Sheet, codes: Ints, found: "pd.Index[Any]") -> Coded:
    """Merge and sort the labels. Text becomes numbers only where that changes no spelling."""
    if sheet.textual and found.dtype == "str":
        with contextlib.suppress(pa.ArrowException):
            whole = pc.cast(pa.array(found), pa.int64())
            if pc.all(pc.equal(pc.cast(whole, pa.string()), pa.array(found))).as_py():
                found = pd.Index(whole.to_numpy())
        if found.dtype == "str" and found.isin(["True", "False"]).all():
            found = pd.Index(found == "True")
    if found.is_unique and found.is_monotonic_increasing:
        return codes, found
    try:
        places, merged = found.factorize(sort=True)
    except TypeError:
        places, merged = found.factorize()
    return np.append(places, -1)[codes], pd.Index(merged, tupleize_cols=False)


def _combined(parts: Sequence[Ints]) -> Ints:
    codes = parts[0]
    for part in parts[1:]:
        codes = pd.factorize(codes * (part.max() + 1) + part, sort=True)[0]
    return codes
