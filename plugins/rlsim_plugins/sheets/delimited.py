"""CSV and its relatives. pyarrow parses them; the header's names decide the delimiter."""

import csv
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import rlsim
from rlsim_plugins.sheets.containers import Contents
from rlsim_plugins.sheets.sheet import HEADER_WITHIN, Sheet, find_header, refuse_long

_DELIMITERS = ",;\t|"


def open_delimited(contents: Contents, expected: set[str], encoding: str) -> Sheet:
    file = contents.file
    with contents.text(encoding, newline="") as text:
        top = list(itertools.islice(text, HEADER_WITHIN))
    if top and "\0" in top[0]:
        raise contents.not_text(encoding)
    headers = {d: find_header(csv.reader(top, delimiter=d), expected) for d in _DELIMITERS}
    delimiter = max(headers, key=lambda d: (headers[d].fit, -headers[d].position))
    _, at, names = headers[delimiter]
    if not names:
        raise rlsim.InputError(f"{file} is empty")
    reader = csv.reader(top, delimiter=delimiter)
    list(itertools.islice(reader, at + 1))
    lines_above = reader.line_num
    first = next((row for row in reader if any(map(str.strip, row))), None)
    if first is None and len(top) < HEADER_WITHIN and (headers[delimiter].fit[0] or not at):
        raise rlsim.InputError(f"{file} has no rows")
    if first and not any((*first[len(names) :], *names[len(first) :])):  # a trailing delimiter
        names = (names + [""] * len(first))[: len(first)]

    def raw() -> list[list[Any]]:
        try:
            with contents.text(encoding, newline="") as text:
                return list(csv.reader(text, delimiter=delimiter))
        except UnicodeError:
            raise contents.not_text(encoding) from None
        except (csv.Error, OSError) as error:
            raise rlsim.InputError(f"cannot read {file}: {error}") from None

    body = _Body(contents, encoding, delimiter, lines_above, len(names))
    return Sheet(str(file), names, body.fetch, delimiter, textual=True, raw=raw)


@attrs.frozen
class _Body:
    """The rows below the header."""

    contents: Contents
    encoding: str
    delimiter: str
    lines_above: int
    width: int

    @property
    def file(self) -> Path:
        return self.contents.file

    def fetch(self, positions: list[int], limit: int | None) -> tuple[pd.DataFrame, Any]:
        ragged: list[Any] = []

        def skip_blank(row: Any) -> str:
            ragged.append(row)
            return "error" if row.text.strip(f" \t{self.delimiter}") else "skip"

        try:
            try:
                frame = self._read(positions, limit, None)
            except pa.ArrowInvalid:  # again on one thread, which knows the rows' numbers
                frame = self._read(positions, limit, skip_blank)
        except (pa.ArrowInvalid, UnicodeError, OSError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise self.contents.not_text(self.encoding) from None
            if not ragged:
                raise rlsim.InputError(f"cannot read {self.file}: {error}") from None
            raise rlsim.InputError(
                f"{self.file}, row {ragged[-1].number}: {ragged[-1].actual_columns} cells where "
                f"the header has {self.width}: {ragged[-1].text!r:.60}"
            ) from None
        numbers: Any = range(self.lines_above + 1, self.lines_above + 1 + len(frame) + len(ragged))
        if ragged:
            numbers = np.setdiff1d(numbers, [row.number for row in ragged])
        # A quote left open in the last column takes the rest of the file for its cell.
        if len(frame) and not limit and self._holds_rows(frame.iloc[-1, -1]):
            raise rlsim.InputError(f"{self.file}, row {numbers[-1]}: a quote is never closed")
        return frame.iloc[:, : len(positions)], numbers

    def _holds_rows(self, cell: object) -> bool:
        lines = str(cell).splitlines()[1:]
        return any(line.count(self.delimiter) >= self.width - 1 for line in lines)

    def _read(
        self, positions: list[int], limit: int | None, on_ragged: Callable[[Any], str] | None
    ) -> pd.DataFrame:
        """The columns at these sorted positions, and the last one."""
        keys = [str(i) for i in range(self.width)]
        table = (pyarrow.csv.open_csv if limit else pyarrow.csv.read_csv)(
            self.contents.stream(),
            pyarrow.csv.ReadOptions(
                skip_rows=self.lines_above,
                column_names=keys,
                encoding=self.encoding,
                use_threads=not on_ragged,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.large_string()),
                include_columns=[keys[i] for i in sorted({*positions, self.width - 1})],
            ),
        )
        table = table.read_next_batch()[:limit] if limit else table
        refuse_long(self.file, len(table))
        frame: pd.DataFrame = table.to_pandas()
        return frame
