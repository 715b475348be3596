"""Writes a frame in the format that its file name ends in. Text stays text in each."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rlsim.errors import InputError, require, unknown
from rlsim.results import files, typeset

_SHEET_ROWS = 1_048_575
_ALIASES = {"markdown": "md", "latex": "tex", "excel": "xlsx"}
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*$))")


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write any frame as .csv, .parquet, .jsonl, .xlsx, .md or .tex."""
    path = Path(path)
    write = _WRITERS[suffix_of(path.suffix.lstrip("."))]
    refuse_oversize(frame, path)
    if not overwrite:
        files.refuse_existing([path])
    flat = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
    with files.atomic(path) as draft:
        write(flat.apply(_one_type), draft)
    return path


def suffix_of(format: str) -> str:
    suffix = _ALIASES.get(format.lower(), format.lower())
    if suffix not in _WRITERS:
        raise unknown("format", format, [*_WRITERS, *_ALIASES])
    return suffix


def refuse_oversize(frame: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".xlsx" and len(frame) > _SHEET_ROWS:
        raise InputError(
            f"{path.stem} has {len(frame):,} rows and a sheet holds {_SHEET_ROWS:,}; "
            "use csv or parquet, or export fewer tables"
        )


def _one_type(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Labels such as tuples are written as their text."""
    return column.map(str, na_action="ignore").astype("str") if column.dtype == object else column


def _csv(frame: pd.DataFrame, path: Path) -> None:
    def guarded(text: str) -> str:
        return f"'{text}" if _FORMULA.match(text) else text

    safe = frame.rename(columns=guarded)
    for name in safe.select_dtypes(["category", "string"]):
        safe[name] = (
            safe[name].astype("category").map(lambda v: guarded(str(v)), na_action="ignore")
        )
    pyarrow.csv.write_csv(pa.Table.from_pandas(safe, preserve_index=False), path)


def _records(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """Rows of plain values: None where missing, and text for infinity, which these formats lack."""
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield [str(cell) if isinstance(cell, float) and math.isinf(cell) else cell for cell in row]


def _jsonl(frame: pd.DataFrame, path: Path) -> None:
    names = list(frame.columns)
    with path.open("w", encoding="utf-8") as file:
        for row in _records(frame):
            record = dict(zip(names, row, strict=True))
            print(json.dumps(record, ensure_ascii=False, default=str), file=file)


def _xlsx(frame: pd.DataFrame, path: Path) -> None:
    with require("xlsxwriter", extra="excel").Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, list(frame.columns))
        for number, row in enumerate(_records(frame), 1):
            sheet.write_row(number, 0, row)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": _csv,
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "jsonl": _jsonl,
    "xlsx": _xlsx,
    "md": lambda frame, path: path.write_text(typeset.markdown(frame), encoding="utf-8"),
    "tex": lambda frame, path: path.write_text(typeset.latex(frame), encoding="utf-8"),
}
