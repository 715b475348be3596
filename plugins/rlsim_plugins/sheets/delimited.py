"""CSV and its relatives. pyarrow parses them; the header's names decide the delimiter."""

import contextlib
import csv
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import rlsim
from rlsim_plugins.sheets.containers import TEXT, Contents, not_read
from rlsim_plugins.sheets.sheet import HEADER_WITHIN, Sheet, find_header, refuse_long

_DELIMITERS = ",;\t|"
_LONGEST_ROW = 2**25


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit on a cell is the whole process's, so it is put back."""
    limit = csv.field_size_limit(_LONGEST_ROW)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


@_long_cells()
def open_delimited(contents: Contents, expected: set[str], encoding: str) -> Sheet:
    file = contents.file
    with contents.text(encoding, newline="") as text:
        top = list(itertools.islice(text, HEADER_WITHIN))
    if top and "\0" in top[0]:
        raise contents.not_text(encoding)
    headers = {d: find_header(csv.reader(top, delimiter=d), expected) for d in _DELIMITERS}
    delimiter = max(headers, key=lambda d: (headers[d].fit, -headers[d].position))
    _, at, names = headers[delimiter]
    if contents.kind not in TEXT and headers[delimiter].fit[0] < 2:
        raise not_read(file, contents.kind)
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

    @_long_cells()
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


@attrs.frozen(slots=False)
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
        frame, numbers = self._parsed(positions, limit, self._has_quoting)
        if self.contents.has_quotes and not self._has_quoting:
            frame = frame.apply(_unquoted)
        return frame, numbers

    @functools.cached_property
    def _has_quoting(self) -> bool:
        """In TSV a quote is a plain character, unless some cell's tab or line break needs it."""
        if self.delimiter == "\t" and self.contents.has_quotes:
            with contextlib.suppress(rlsim.InputError):
                self._parsed([0], None, quoting=False)
                return False
        return True

    def _parsed(
        self, positions: list[int], limit: int | None, quoting: bool
    ) -> tuple[pd.DataFrame, Any]:
        ragged: list[Any] = []

        def skip_blank(row: Any) -> str:
            ragged.append(row)
            return "error" if row.text.strip(f" \t{self.delimiter}") else "skip"

        try:
            try:
                frame = self._read(positions, limit, quoting, None)
            except pa.ArrowInvalid:  # again on one thread, which knows the rows' numbers
                frame = self._read(positions, limit, quoting, skip_blank)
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
        if not limit and self.contents.has_quotes and numbers.stop <= self.contents.lines:
            self._refuse_stray_quotes()
        if ragged:
            numbers = np.setdiff1d(numbers, [row.number for row in ragged])
        return frame, numbers

    @_long_cells()
    def _refuse_stray_quotes(self) -> None:
        """Some cell spans lines. pyarrow would let a stray quote take in the rows below it."""
        row = self.lines_above
        with self.contents.text(self.encoding, newline="", errors="replace") as text:
            lines = itertools.islice(text, self.lines_above, None)
            try:
                for _ in csv.reader(lines, delimiter=self.delimiter, strict=True):
                    row += 1
            except csv.Error:
                raise rlsim.InputError(
                    f"{self.file}, row {row + 1}: a quote is never closed at the end of a cell; "
                    "remove it, or quote the cell and double its own quotes"
                ) from None

    def _read(
        self,
        positions: list[int],
        limit: int | None,
        quoting: bool,
        on_ragged: Callable[[Any], str] | None,
    ) -> pd.DataFrame:
        keys = [str(i) for i in range(self.width)]
        table = (pyarrow.csv.open_csv if limit else pyarrow.csv.read_csv)(
            self.contents.stream(),
            pyarrow.csv.ReadOptions(
                skip_rows=self.lines_above,
                column_names=keys,
                encoding=self.encoding,
                use_threads=not on_ragged,
                block_size=_LONGEST_ROW if on_ragged else None,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=quoting and '"',
                newlines_in_values=self.contents.has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.large_string()),
                include_columns=[keys[i] for i in positions],
            ),
        )
        if limit:
            batches, rows = [], 0
            for batch in table:
                batches.append(batch)
                if (rows := rows + len(batch)) >= limit:
                    break
            table = pa.Table.from_batches(batches)
        refuse_long(self.file, len(table))
        frame: pd.DataFrame = table.to_pandas()
        return frame


def _unquoted(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Some programs quote a TSV's cells all the same."""
    is_quoted = cells.str.fullmatch(r'"([^"]|"")*"')
    return cells.mask(is_quoted, cells.str.slice(1, -1).str.replace('""', '"'))
