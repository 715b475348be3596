"""What kind of table a file holds, and its bytes once any compression is undone."""

import io
import lzma
import zipfile
from pathlib import Path, PurePath
from typing import Any

import attrs
import pyarrow as pa

import rlsim

MOST_BYTES = 4_000_000_000
_READ = "CSV, TSV, JSON Lines, Parquet, xlsx or npz"
_STREAMED = (".gz", ".bz2", ".zst", ".lz4")
_TEXT = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
PARQUET, WORKBOOKS = (".parquet", ".pq", ".parq"), (".xlsx", ".xlsm")
_NOT_READ = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".xml", ".html", ".pdf", ".feather", ".arrow"),
    *(".orc", ".avro", ".h5", ".hdf5", ".npy", ".mat", ".pkl", ".pickle", ".tfrecord", ".dta"),
    *(".sav", ".sas7bdat", ".rds", ".rda", ".rdata", ".db", ".sqlite", ".duckdb"),
    *(".tar", ".tgz", ".7z", ".rar"),
)


@attrs.frozen
class Contents:
    file: Path
    kind: str
    """The suffix of the table itself, such as ".csv" for `log.csv.gz`."""
    unpacked: Any = None
    """The bytes, where pyarrow cannot stream them from the file."""

    @classmethod
    def of(cls, file: Path) -> "Contents":
        outer, inner = file.suffix.lower(), PurePath(file.stem).suffix.lower()
        found = cls(file, inner if outer in (*_STREAMED, ".xz") else outer)
        if outer == ".zip":
            with zipfile.ZipFile(file) as archive:
                member = _only_member(file, archive)
                refuse_large(f"{file}, once unpacked,", member.file_size)
                found = cls(file, PurePath(member.filename).suffix.lower(), archive.read(member))
        elif outer == ".xz":
            with lzma.open(file) as packed:
                found = attrs.evolve(found, unpacked=packed.read(MOST_BYTES + 1))
            refuse_large(f"{file}, once unpacked,", len(found.unpacked))
        if found.kind in _NOT_READ:
            raise found.not_read()
        if found.kind != outer and found.kind in (*PARQUET, *WORKBOOKS, ".npz"):
            raise rlsim.InputError(f"{file} holds a {found.kind} file; unpack it first")
        return found

    def stream(self) -> Any:
        return pa.input_stream(self.file if self.unpacked is None else pa.py_buffer(self.unpacked))

    def text(self, encoding: str, newline: str | None = None) -> io.TextIOWrapper:
        without_bom = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        return io.TextIOWrapper(self.stream(), without_bom, newline=newline)

    def not_read(self) -> rlsim.InputError:
        what = "no text, in a format" if self.kind in (*_TEXT, "") else f"{self.kind}, a format"
        return rlsim.InputError(f"{self.file} is {what} that is not read; save it as {_READ}")

    def not_text(self, encoding: str) -> rlsim.InputError:
        """For bytes that do not decode, which may be another encoding or another format."""
        with self.stream() as opened:
            top = opened.read(4096)
        # Of the encodings of text, only UTF-16 and UTF-32 hold zero bytes.
        is_wide = top[:2] in (b"\xff\xfe", b"\xfe\xff") or 3 * top.count(0) > len(top) > 0
        if 0 in top and not (is_wide and self.kind in _TEXT):
            return self.not_read()
        return rlsim.InputError(
            f"{self.file} is not {encoding} text; save it as UTF-8, or give its encoding, such as "
            f"{'utf-16' if is_wide else 'cp1252'}"
        )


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
