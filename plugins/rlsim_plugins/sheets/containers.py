"""What kind of table a file holds, and its bytes once any compression is undone."""

import contextlib
import io
import lzma
import zipfile
from pathlib import Path, PurePath
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

import rlsim
from rlsim_plugins.sheets import sheet

MOST_BYTES = 4_000_000_000
_READ = "CSV, TSV, JSON Lines, Parquet, xlsx or npz"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_LONGEST_LINE = 2**23
JSON_LINES, TEXT = (".jsonl", ".ndjson"), (".csv", ".tsv", ".tab", ".txt", ".dat", "")
PARQUET, WORKBOOKS = (".parquet", ".pq", ".parq"), (".xlsx", ".xlsm")


@attrs.frozen
class Contents:
    """A text file that is within the limits."""

    file: Path
    kind: str
    """The suffix of the table itself, such as ".csv" for `log.csv.gz`."""
    lines: int
    has_quotes: bool
    unpacked: bytes | None
    """The bytes, where pyarrow cannot stream them from the file."""

    @classmethod
    def of(cls, file: Path) -> "Contents":
        kind, unpacked = (outer := file.suffix.lower()), None
        with contextlib.ExitStack() as stack:
            if outer == ".zip":
                refuse_large_archive(file)
                archive = stack.enter_context(zipfile.ZipFile(file))
                member = _only_member(file, archive)
                kind, opened = PurePath(member.filename).suffix.lower(), archive.open(member)
            elif outer in (*_CODECS, ".xz"):
                kind = PurePath(file.stem).suffix.lower()
            if kind in (*PARQUET, *WORKBOOKS, ".npz"):
                raise rlsim.InputError(f"{file} holds a {kind} file; unpack it first")
            if outer != ".zip":
                opened = lzma.open(file) if outer == ".xz" else _streamed(file)  # noqa: SIM115
            lines, has_quotes = _measured(file, kind, stack.enter_context(opened))
            if outer in (".zip", ".xz"):
                opened.seek(0)
                unpacked = opened.read()
        return cls(file, kind, lines, has_quotes, unpacked)

    def stream(self) -> Any:
        return _streamed(self.file) if self.unpacked is None else pa.BufferReader(self.unpacked)

    def text(
        self, encoding: str, newline: str | None = None, errors: str = "strict"
    ) -> io.TextIOWrapper:
        without_bom = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        return io.TextIOWrapper(self.stream(), without_bom, errors, newline)

    def not_text(self, encoding: str) -> rlsim.InputError:
        """For bytes that do not decode, which may be another encoding or another format."""
        with self.stream() as opened:
            top = opened.read(4096)
        # Of the encodings of text, only UTF-16 and UTF-32 hold zero bytes.
        is_wide = top[:2] in (b"\xff\xfe", b"\xfe\xff") or 3 * top.count(0) > len(top) > 0
        if 0 in top and not (is_wide and self.kind in (*TEXT, *JSON_LINES)):
            return not_read(self.file, self.kind)
        return rlsim.InputError(
            f"{self.file} is not {encoding} text; save it as UTF-8, or give its encoding, such as "
            f"{'utf-16' if is_wide else 'cp1252'}"
        )


def _streamed(file: Path) -> Any:
    return pa.input_stream(file, compression=_CODECS.get(file.suffix.lower()))


def _measured(file: Path, kind: str, opened: Any) -> tuple[int, bool]:
    """The lines, and whether any has a quote. It stops at a limit, with little held in memory."""
    size, lines, has_quotes, is_open = 0, 0, False, False
    while piece := opened.read(_LONGEST_LINE):
        end = b"\n" if b"\n" in piece else b"\r"
        found = int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(end)))
        size, lines, is_open = size + len(piece), lines + found, not piece.endswith(end)
        has_quotes = has_quotes or b'"' in piece
        if not found and len(piece) == _LONGEST_LINE:
            if kind not in (*TEXT, *JSON_LINES):
                raise not_read(file, kind)
            raise rlsim.InputError(
                f"{file} has a line that is past the limit of {len(piece):,} bytes"
            )
        if size > MOST_BYTES:
            raise rlsim.InputError(f"{file} unpacks to more than the limit of {MOST_BYTES:,} bytes")
        if lines > sheet.MOST_ROWS + sheet.HEADER_WITHIN:
            raise rlsim.InputError(f"{file} has more than the limit of {sheet.MOST_ROWS:,} rows")
    return lines + is_open, has_quotes


def not_read(file: Path, kind: str) -> rlsim.InputError:
    what = "no text, in a format" if kind in (*TEXT, *JSON_LINES) else f"{kind}, a format"
    return rlsim.InputError(f"{file} is {what} that is not read; save it as {_READ}")


def refuse_large_archive(file: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        refuse_large(f"{file}, once unpacked,", sum(each.file_size for each in archive.infolist()))


def refuse_large(origin: object, size: int, limit: int | None = None) -> None:
    if size > (limit := limit or MOST_BYTES):
        raise rlsim.InputError(f"{origin} has {size:,} bytes; the limit is {limit:,}")


def is_hidden(path: PurePath) -> bool:
    """Whether it is among the records that programs leave beside data, such as `_SUCCESS`."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _only_member(file: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [each for each in archive.infolist() if not each.is_dir()]
    members = [each for each in members if not is_hidden(PurePath(each.filename))] or members
    if len(members) != 1:
        raise rlsim.InputError(f"{file} holds {len(members)} files; unpack it, and give one table")
    if members[0].flag_bits & 1:
        raise rlsim.InputError(f"{file} needs a password; unpack it first")
    return members[0]
