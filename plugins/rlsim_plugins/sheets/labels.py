"""Reads a sheet's columns as labels, which stay as they were typed."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import rlsim
from rlsim import Ints, Mask
from rlsim_plugins.sheets import typed
from rlsim_plugins.sheets.cells import is_text, refuse_any
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sheets.sheet import Sheet

Coded = tuple[Ints, "pd.Index[Any]"]
"""Each cell's code, -1 if it is missing, and the label of each code."""
_NUMBER = r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"


def labels(sheet: Sheet, position: int, needed: Mask | bool = True) -> Coded:
    """A column with a label in every `needed` row. Codes follow the labels' sorted order."""
    return _tidied(sheet, position, *_complete(sheet, position, needed))


def keys(sheet: Sheet, positions: Sequence[int]) -> Ints:
    """One code for each combination of the columns' labels, in their sorted order."""
    return combined([labels(sheet, position)[0] for position in positions])


def states(
    sheet: Sheet, now: Sequence[int], after: Sequence[int], ignored: Mask
) -> tuple[rlsim.States, Ints, Ints]:
    """The states, and each row's state and next state, which is -1 if blank.

    The next state of an `ignored` row adds no state, so it is -1 unless it is one already.
    """
    if after and len(after) != len(now):
        raise rlsim.InputError(f"state has {len(now)} columns, so next_state needs as many")
    n = len(sheet)
    parts = [
        _with_next(sheet, position, after[i], ignored) if after else labels(sheet, position)
        for i, position in enumerate(now)
    ]
    if len(parts) == 1:
        codes, found = parts[0]
        return rlsim.States(found.to_numpy()), codes[:n], codes[n:]
    known = np.logical_and.reduce([part >= 0 for part, _ in parts])
    codes = np.full(len(known), -1)
    codes[known] = combined([part[known] for part, _ in parts])
    if after:
        known[n:] &= ~ignored
    example = np.full(codes.max() + 1, -1)
    example[codes[known]] = np.flatnonzero(known)
    codes, example = _only(example >= 0, codes), example[example >= 0]
    tuples = zip(*(found[part[example]].tolist() for part, found in parts), strict=True)
    return rlsim.States.from_parts([sheet.names[i] for i in now], tuples), codes[:n], codes[n:]


def headings(sheet: Sheet, known: "pd.Index[Any]", names: Sequence[str]) -> list[Any]:
    """Column names as labels, spelt like those that are `known`."""
    found = _trimmed(sheet, pd.Index(list(names), dtype="str"))
    found = _spelt_like(known, _untyped(found) if known.dtype.kind in "iu" else found)
    if sheet.case == "merge":
        by_folded = dict(zip(_folded(known), known, strict=True))
        return [by_folded.get(key, own) for key, own in zip(_folded(found), found, strict=True)]
    return found.tolist()


def _with_next(sheet: Sheet, now: int, after: int, ignored: Mask) -> Coded:
    """The codes of the states and then of the next states, end to end."""
    codes, found = _complete(sheet, now)
    next_codes, next_found = _read(sheet, after, ~ignored)
    _refuse_rounded(sheet, after, next_codes, next_found, found)
    codes = np.append(codes, np.where(next_codes < 0, -1, next_codes + len(found)))
    if len(next_found):
        more = _spelt_like(found, next_found)
        found = found.append(more) if more.dtype == found.dtype else typed.index_of([*found, *more])
    codes, found = _tidied(sheet, now, codes, found)
    if ignored.any():
        last_codes, last_found = _read(sheet, after, ignored)
        own, last = found, _spelt_like(found, last_found)
        if _ignores_case(sheet, found):
            own, last = _folded(own), _folded(last)
        places = own.astype(object).get_indexer(last.astype(object))
        codes[len(sheet) :][ignored] = np.append(places, -1)[last_codes[ignored]]
    return codes, found


def _complete(sheet: Sheet, position: int, needed: Mask | bool = True) -> Coded:
    codes, found = _read(sheet, position)
    refuse_any(sheet, position, (codes < 0) & needed, "the label is missing")
    _refuse_rounded(sheet, position, codes, found)
    return codes, found


def _read(sheet: Sheet, position: int, rows: Mask | None = None) -> Coded:
    """Any other rows count as missing."""
    codes, found = typed.coded(sheet[position] if rows is None else sheet[position][rows])
    if found.dtype.kind == "f":
        if ((found % 1 == 0) & (np.abs(found) < _exact_below(found))).all():  # a column with gaps
            found = found.astype(np.int64)
    elif isinstance(found.dtype, pd.StringDtype):
        found = _trimmed(sheet, found.astype("str"))
    elif found.dtype == object:
        cells = found.to_numpy(copy=True)
        text = is_text(found)
        cells[text] = _trimmed(sheet, pd.Index(cells[text], dtype="str"))
        found = pd.Index(cells, dtype=object, tupleize_cols=False)
    if found.dtype.kind == "O" and (blank := found == "").any():
        codes, found = _only(~blank, codes), typed.inferred(found[~blank])
    if rows is None:
        return codes, found
    everywhere = np.full(len(rows), -1)
    everywhere[rows] = codes
    return everywhere, found


def _only(kept: Mask, codes: Ints) -> Ints:
    """The codes once some labels are gone, whose cells are then missing."""
    renumbered: Ints = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[codes]
    return renumbered


def _trimmed(sheet: Sheet, texts: "pd.Index[str]") -> "pd.Index[str]":
    if sheet.textual:
        texts = texts.str.strip().str.normalize("NFC")
    if sheet.delimiter:  # undo the quote that keeps a spreadsheet from seeing a formula
        texts = texts.str.replace(r"^'('*[=@+-])", r"\1", regex=True)
    return texts


def _exact_below(floats: "pd.Index[Any]") -> float:
    return float(2 / np.finfo(floats.to_numpy().dtype).eps)


def _refuse_rounded(
    sheet: Sheet, position: int, codes: Ints, found: "pd.Index[Any]", states: Any = None
) -> None:
    """Long whole numbers that have been through floats may have become one another."""
    if found.dtype.kind == "f":
        size, limit = np.abs(found.to_numpy(float)), _exact_below(found)
    elif found.dtype == object:
        size = np.array([abs(cell) if isinstance(cell, float) else 0 for cell in found])
        limit = typed.EXACT_BELOW
    elif found.dtype == "str" and states is not None:
        written = found.str.fullmatch(r"-?(\d{16,}\.0|\d\.\d+[eE]\+\d\d)") & ~found.isin(states)
        size, limit = np.abs(found.where(written, "0").astype(float)), typed.EXACT_BELOW
    else:
        return
    refuse_any(
        sheet,
        position,
        np.append((size >= limit) & (size < 2.0**64), False)[codes],
        "{cell} is a float too long to be exact, so labels may have merged; store this column "
        "as text or as integers, such as pandas' Int64",
    )


def spelt_like(known: rlsim.States, found: Sequence[Any]) -> list[Any]:
    """Each label as the `known` one that it stands for, if there is one."""
    places = {label: known.find(label) for label in set(found)}
    return [label if (at := places[label]) is None else known[at] for label in found]


def _spelt_like(known: "pd.Index[Any]", found: "pd.Index[Any]") -> "pd.Index[Any]":
    """The same for a column's labels. A gap in it turns 3 into 3.0, known or not."""
    if found.dtype == known.dtype != object and (found.dtype != "str" or found.isin(known).all()):
        return found
    if found.dtype == known.dtype == "str" and not known.str.endswith(".0").any():
        found = found.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    return typed.index_of(spelt_like(rlsim.States(known.tolist()), found.tolist()))


def _tidied(sheet: Sheet, position: int, codes: Ints, found: "pd.Index[Any]") -> Coded:
    """Merge and sort the labels."""
    codes, found = _sorted(codes, _untyped(found) if sheet.textual else found)
    if not _ignores_case(sheet, found):
        return codes, found
    folded = _folded(found)
    if folded.equals(found) or folded.is_unique:
        return codes, found
    if sheet.case is None:
        one, other = found[folded == folded[folded.duplicated()][0]][:2]
        raise Doubt(
            "case",
            f"{sheet.origin}, column {sheet.names[position]!r}: {one!r} and {other!r} differ only "
            "in case or in their spaces.",
            [answer("they are one label", case="merge"), answer("they are two", case="keep")],
        )
    uses, kind = np.bincount(codes[codes >= 0], minlength=len(found)), folded.factorize()[0]
    commonest = pd.Series(uses).groupby(kind).transform("idxmax")
    return _sorted(codes, found[commonest.to_numpy()])


def _ignores_case(sheet: Sheet, found: "pd.Index[Any]") -> bool:
    """Labels that a program wrote are taken at their word, unless the user asks to merge them."""
    return found.dtype.kind == "O" and (sheet.case == "merge" if sheet.case else sheet.textual)


def _folded(found: "pd.Index[Any]") -> "pd.Index[Any]":
    if found.dtype == "str":
        return found.str.lower().str.replace("\N{NO-BREAK SPACE}", " ")
    texts = iter(_folded(pd.Index(found[is_text(found)], dtype="str")))
    return typed.index_of([next(texts) if isinstance(cell, str) else cell for cell in found])


def _untyped(found: "pd.Index[Any]") -> "pd.Index[Any]":
    """Text becomes numbers or flags only where that changes no spelling."""
    if found.dtype == object:  # a sheet shows the number 3 and the text 3 alike
        shown = {str(cell): cell for cell in found if not isinstance(cell, str)}
        whole = all(re.fullmatch(r"0|-?[1-9]\d*", str(cell)) for cell in found)
        return typed.index_of([int(c) if whole else shown.get(str(c), c) for c in found])
    if found.dtype != "str":
        return found
    with contextlib.suppress(pa.ArrowException):
        numbers = pc.cast(pa.array(found), pa.int64())
        if pc.all(pc.equal(pc.cast(numbers, pa.string()), pa.array(found))).as_py():
            found = pd.Index(numbers.to_numpy())
    return pd.Index(found == "True") if found.isin(["True", "False"]).all() else found


def _sorted(codes: Ints, found: "pd.Index[Any]") -> Coded:
    """Text is sorted by character, unless all of it spells numbers."""
    codes, found = _sorted_as_typed(codes, found)
    if found.dtype != "str" or not len(found) or not re.fullmatch(_NUMBER, found[-1]):
        return codes, found
    if not found.str.fullmatch(_NUMBER).all():
        return codes, found
    order = found.str.replace(",", ".").astype(float).to_numpy().argsort(kind="stable")
    return np.append(order.argsort(), -1)[codes], found[order]


def _sorted_as_typed(codes: Ints, found: "pd.Index[Any]") -> Coded:
    if found.is_unique and found.is_monotonic_increasing:
        return codes, found
    try:
        places, merged = found.factorize(sort=True)
    except TypeError:  # labels that do not compare, such as tuples that hold None
        by_text = found.map(repr).argsort()
        places, merged = found[by_text].factorize()
        places = places[by_text.argsort()]
    return np.append(places, -1)[codes], pd.Index(merged, tupleize_cols=False)


def combined(parts: Sequence[Ints]) -> Ints:
    """One code for each combination of the parts' codes, in their sorted order."""
    codes = parts[0]
    for part in parts[1:]:
        codes = pd.factorize(codes * (part.max() + 1) + part, sort=True)[0]
    return codes
