"""Writes a frame in the format that its file name ends in. Text stays text in each."""

import json
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rlsim.core import files
from rlsim.core.errors import InputError, unknown
from rlsim.results import scores, typeset, workbook
from rlsim.results.flat import flattened, one_type, records, with_plain_cells

_CSV_ROWS = 50_000
_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*$))")


def write_table(
    frame: pd.DataFrame,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    escape: bool = True,
) -> Path:
    """Write any frame as .csv, .parquet, .jsonl, .xlsx, .md or .tex.

    With `escape=False`, which only .tex takes, labels and headings go to LaTeX as they are.
    """
    path = Path(path)
    suffix = suffix_of(path.suffix.lstrip("."))
    if not escape and suffix != "tex":
        raise InputError(f"escape=False is only for .tex; in .{suffix}, text always stays text")
    flat = scores.spread_out(flattened(frame))
    if suffix in ("md", "tex") and isinstance(frame, pd.DataFrame):
        flat.attrs = frame.attrs  # which say what is best, and what the table is of
    refuse_oversize(flat, path)
    if not overwrite:
        files.refuse_existing([path])
    with files.atomic(path) as draft:
        if escape:
            _WRITERS[suffix](flat, draft)
        else:
            _tex(flat, draft, escape=False)
    return path


def suffix_of(format: str) -> str:
    suffix = files.FORMAT_ALIASES.get(format.lower(), format.lower())
    if suffix not in files.TABLE_FORMATS:
        raise unknown("format", format, [*files.TABLE_FORMATS, *files.FORMAT_ALIASES])
    return suffix


def refuse_oversize(frame: pd.DataFrame, path: Path) -> None:
    if suffix_of(path.suffix.lstrip(".")) != "xlsx":
        return
    limits = {"rows": _SHEET_ROWS, "columns": _SHEET_COLUMNS}
    for size, (unit, limit) in zip(frame.shape, limits.items(), strict=True):
        if size > limit:
            raise InputError(
                f"{path.stem} has {size:,} {unit} and a sheet holds {limit:,}; "
                "use csv or parquet, or export fewer tables"
            )


def _csv(frame: pd.DataFrame, path: Path) -> None:
    def guarded(text: str) -> str:
        return f"'{text}" if _FORMULA.match(text) else text

    safe = one_type(with_plain_cells(frame)).rename(columns=guarded)
    for name in safe.select_dtypes(["category", "string"]):
        safe[name] = (
            safe[name].astype("category").map(lambda v: guarded(str(v)), na_action="ignore")
        )
    table = pa.Table.from_pandas(safe, preserve_index=False)

    def as_text(first: int) -> Any:
        text, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=not first)
        pyarrow.csv.write_csv(table.slice(first, _CSV_ROWS), text, options)
        return text.getvalue()

    # Spelling numbers out is the slow part, so the cores share it, a few pieces at a time.
    firsts, cores = range(0, max(len(table), 1), _CSV_ROWS), pa.cpu_count()
    with path.open("wb") as file, ThreadPoolExecutor(cores) as pool:
        for i in range(0, len(firsts), 4 * cores):
            file.writelines(pool.map(as_text, firsts[i : i + 4 * cores]))


def _jsonl(frame: pd.DataFrame, path: Path) -> None:
    names = list(frame.columns)
    with path.open("w", encoding="utf-8") as file:
        for row in records(frame):
            record = dict(zip(names, row, strict=True))
            print(json.dumps(record, ensure_ascii=False, default=str), file=file)


def _parquet(frame: pd.DataFrame, path: Path) -> None:
    one_type(frame).to_parquet(path, index=False)


def _tex(frame: pd.DataFrame, path: Path, escape: bool = True) -> None:
    path.write_text(typeset.latex(frame, escape=escape), encoding="utf-8")


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": _csv,
    "parquet": _parquet,
    "jsonl": _jsonl,
    "xlsx": lambda frame, path: workbook.write([frame], path),
    "md": lambda frame, path: path.write_text(typeset.markdown(frame), encoding="utf-8"),
    "tex": _tex,
}
