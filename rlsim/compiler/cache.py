"""The disk cache of compiled kernels, keyed by every value and function that a kernel reads.

numba's own cache watches one file, and fails when it is damaged or cannot be written. It has no
public way to replace it. So where numba's insides are not as expected here, nothing is cached.
"""

import contextlib
import hashlib
import itertools
import os
import pickle
import secrets
import sys
import uuid
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs

from rlsim.compiler.reads import Reads, note_compiled

_LARGEST_BYTES = 100 * 2**20
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def attach(dispatcher: Any) -> None:
    if _symbols_are_apart and hasattr(dispatcher, "_cache"):
        dispatcher._cache = _KernelCache(dispatcher, dispatcher._cache)


class _KernelCache:
    """One file for each key. What cannot be loaded is compiled, and a failed save is let go."""

    def __init__(self, dispatcher: Any, null_cache: Any) -> None:
        self._dispatcher, self._null_cache = dispatcher, null_cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null_cache, name)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            target_context.refresh()
            file = _file(self._reads(sig, target_context))
            stored = file.read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                rebuild = numba.core.compiler.CompileResult._rebuild
                loaded = rebuild(target_context, *pickle.loads(payload))
                note_compiled(self._dispatcher)
                with contextlib.suppress(OSError):  # a cache may be read-only
                    os.utime(file)
                return loaded
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(Exception):
            holds_addresses = cres.lifted or cres.library.has_dynamic_globals
            reads = self._reads(sig, cres.target_context)
            if not holds_addresses and reads.are_as_compiled():
                payload = numba.core.serialize.dumps(cres._reduce())
                _write(_file(reads), hashlib.sha256(payload).digest() + payload)

    def _reads(self, sig: Any, target_context: Any) -> Reads:
        function, config = self._dispatcher.py_func, numba.config
        versions = sys.version, numba.__version__, np.__version__
        build = target_context.codegen().magic_tuple(), config.BOUNDSCHECK, repr(config.OPT)
        name = function.__module__, function.__qualname__
        types = numba.core.sigutils.normalize_signature(sig)
        return Reads([self._dispatcher, types, name, versions, build])


def _file(reads: Reads) -> Path:
    if reads.key is None:
        raise LookupError("the kernel reads something that cannot be seen into")
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rlsim")
    return Path(root, "kernels", reads.key.hex()[:32])


def _write(file: Path, contents: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(contents)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    _prune(file.parent)


def _prune(folder: Path) -> None:
    """Remove the files that have gone unused for longest, until the others fit."""
    room = _LARGEST_BYTES
    for entry in sorted(os.scandir(folder), key=lambda each: -each.stat().st_mtime):
        room -= entry.stat().st_size
        if room < 0:
            Path(entry).unlink(missing_ok=True)


def _number_symbols_apart() -> bool:
    """numba tells functions of one name apart by a count, which starts at 1 in every process.

    Two that were cached by different processes would then be linked as one.
    """
    try:
        identity = numba.core.bytecode.FunctionIdentity
        identity._unique_ids = itertools.count(next(identity._unique_ids) + secrets.randbits(60))
    except (AttributeError, TypeError):
        return False
    return True


_symbols_are_apart = _number_symbols_apart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_symbols_apart)
