"""Writes a frame in the format that its file name ends in. Text stays text in each."""

import json
import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from rlsim.core import files, memory
from rlsim.core.errors import InputError, unknown
from rlsim.results import scores, typeset, workbook
from rlsim.results.flat import flattened, one_type, records, with_plain_cells
from rlsim.results.frames import InPieces

_CSV_ROWS = 50_000
SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_FOR_READING, _A_TYPESET_CELL = ("md", "tex"), 100
"""These are laid out whole, which takes at least so many bytes for each cell."""
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*$))")


class _Table(NamedTuple):
    pieces: Iterable[pd.DataFrame]
    """At least one. They can be read once."""
    sample: pd.DataFrame
    """Rows with any kinds of cell that some piece lacks, so that all get the same types."""
    shape: tuple[int, int]


def write_table(
    frame: pd.DataFrame | InPieces,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    escape: bool = True,
) -> Path:
    """Write any frame in the format of the file's suffix, and return the path.

    The index becomes the first columns, unless it is unnamed and only numbers the rows. Levels of
    columns are joined with `_`, and a repeated name gets a number. Labels such as tuples are
    written as text.

    Args:
        frame: A DataFrame, such as one from `rlsim.Result.table`.
        path: A file whose name ends in one of the formats below.
        overwrite: Whether an existing file may be replaced.
        escape: For .tex only. With False, text such as `$n$-step` goes to LaTeX as it is. A name
            with no dollar sign or backslash, such as `at_edge`, is still escaped.

    Formats:
        - `.csv` is UTF-8. Text that a spreadsheet would take for a formula gets a leading `'`,
          which the source `log` removes.
        - `.parquet` and `.jsonl` suit other programs. In JSON Lines, infinity is the text "inf".
        - `.xlsx` needs the extra `excel`. It holds at most 1,048,575 rows, 16,384 columns, and
          32,767 characters in a cell. Numbers keep all their digits, and show about four. What a
          sheet would change is written as text: infinity, integers of over 15 digits, numbers
          nearer to 0 than about 2e-308, and times that have a zone, are finer than a millisecond
          or fall before 1901.
        - `.md` and `.tex` show each mean with its interval, and each problem's best in bold.

    LaTeX:
        The file holds a `tabular` that needs only `booktabs`. A table that is too wide for an
        `article` wraps its labels and intervals, and then continues its columns below. It cannot
        cross pages, so select fewer rows if it is too tall. Latin and Greek letters and common
        symbols become LaTeX's commands. Any other character appears as itself if your engine or
        packages support it, and otherwise as its plain letter or its code point.

    Methods by problems:
        A table from `rlsim.Result.table` keeps its caption, as a comment in .tex and below the
        table in .md. In other formats, each problem `p` has the columns `p`, `p_low`, `p_high` and
        `p_mark`. A sheet shows the bold and the † too. In .md and .tex, many questions go down the
        side, as they do in print, but none is left out.
    """
    path = Path(path)
    suffix = suffix_of(path.suffix.lstrip("."))
    if not escape and suffix != "tex":
        raise InputError(f"escape=False is only for .tex; in .{suffix}, text always stays text")
    if isinstance(frame, InPieces):
        table = _Table(map(flattened, frame), flattened(frame.sample), frame.shape)
    else:
        if suffix in _FOR_READING and isinstance(frame, pd.DataFrame):
            flat = scores.spread_out(flattened(scores.upright(frame)))
            flat.attrs = frame.attrs  # which say what is best, and what the table is of
        else:
            flat = scores.spread_out(flattened(frame))
        table = _Table([flat], flat[:0], flat.shape)
    refuse_oversize(table.shape, path)
    if not overwrite:
        files.refuse_existing([path])
    with files.atomic(path) as draft:
        if suffix in _FOR_READING:
            whole = _whole(table)
            text = (
                typeset.markdown(whole) if suffix == "md" else typeset.latex(whole, escape=escape)
            )
            draft.write_text(text, encoding="utf-8")
        else:
            _WRITERS[suffix](table, draft)
    return path


def suffix_of(format: str) -> str:
    suffix = files.FORMAT_ALIASES.get(format.lower(), format.lower())
    if suffix not in files.TABLE_FORMATS:
        raise unknown("format", format, [*files.TABLE_FORMATS, *files.FORMAT_ALIASES])
    return suffix


def refuse_oversize(shape: tuple[int, int], path: Path) -> None:
    suffix = suffix_of(path.suffix.lstrip("."))
    remedy = "use csv or parquet, or export fewer tables"
    if suffix in _FOR_READING:
        size = _A_TYPESET_CELL * shape[0] * shape[1]
        memory.refuse_oversize(size, f"the {shape[0]:,} rows of {path.name}; {remedy}")
    limits = {"rows": SHEET_ROWS, "columns": _SHEET_COLUMNS}
    for size, (unit, limit) in zip(shape, limits.items(), strict=True):
        if suffix == "xlsx" and size > limit:
            raise InputError(
                f"{path.stem} has {size:,} {unit} and a sheet holds {limit:,}; {remedy}"
            )


def _whole(table: _Table) -> pd.DataFrame:
    first, *others = table.pieces
    return pd.concat([first, *others], ignore_index=True) if others else first


def _csv(table: _Table, path: Path) -> None:
    sample, cores = with_plain_cells(table.sample), pa.cpu_count()
    with path.open("wb") as file, ThreadPoolExecutor(cores) as pool:
        for number, piece in enumerate(table.pieces):
            rows = _without_formulas(one_type(with_plain_cells(piece), sample))
            if number == 0:
                file.write(_as_csv(rows[:0], header=True))
            # Spelling numbers out is the slow part, so the cores share it, a few slices at a time.
            slices = [rows.slice(first, _CSV_ROWS) for first in range(0, len(rows), _CSV_ROWS)]
            for i in range(0, len(slices), 4 * cores):
                file.writelines(pool.map(_as_csv, slices[i : i + 4 * cores]))


def _without_formulas(frame: pd.DataFrame) -> pa.Table:
    def guarded(text: str) -> str:
        return f"'{text}" if _FORMULA.match(text) else text

    safe = frame.rename(columns=guarded)
    for name in safe.select_dtypes(["category", "string"]):
        safe[name] = (
            safe[name].astype("category").map(lambda v: guarded(str(v)), na_action="ignore")
        )
    return pa.Table.from_pandas(safe, preserve_index=False)


def _as_csv(rows: pa.Table, header: bool = False) -> Any:
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(rows, text, pyarrow.csv.WriteOptions(include_header=header))
    return text.getvalue()


def _jsonl(table: _Table, path: Path) -> None:
    names = list(table.sample.columns)
    with path.open("w", encoding="utf-8") as file:
        for row in (row for piece in table.pieces for row in records(piece)):
            record = dict(zip(names, row, strict=True))
            print(json.dumps(record, ensure_ascii=False, default=str), file=file)


def _parquet(table: _Table, path: Path) -> None:
    typed = (one_type(piece, table.sample) for piece in table.pieces)
    pieces = (pa.Table.from_pandas(piece, preserve_index=False) for piece in typed)
    rows = next(pieces)
    with pyarrow.parquet.ParquetWriter(path, rows.schema) as file:
        while rows is not None:
            file.write_table(rows)
            rows = next(pieces, None)


_WRITERS: dict[str, Callable[[_Table, Path], object]] = {
    "csv": _csv,
    "parquet": _parquet,
    "jsonl": _jsonl,
    "xlsx": lambda table, path: workbook.write(table.pieces, path),
}
