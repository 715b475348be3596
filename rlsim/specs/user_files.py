"""Imports the file of `file.py:Class`, and the modules beside it that it imports."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import sys
import sysconfig
import types
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from rlsim.core.errors import InputError


class _Neighbour(NamedTuple):
    folder: Path
    digest: bytes
    """Of its files, and of those of the neighbours that it imports."""


class _Finder:
    """Finds just these names, where a place on `sys.path` would let a folder shadow any module."""

    def __init__(self) -> None:
        self.neighbours: dict[str, _Neighbour] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.neighbours:
            return None
        return _spec_in(self.neighbours[name].folder, name)


_finder = _Finder()
_late: dict[str, dict[str, Path]] = {}
"""For each file's module, the neighbours that are imported only once a function runs."""


def imported(file: Path) -> types.ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    path = file.resolve()
    texts = _neighbours(path.parent, [source])
    every = (source, *(text for own in texts.values() for text in own))
    late = texts.keys() & {each for text in every for each in _imports(text, late=True)}
    clashing = {name for name in texts if _is_elsewhere(name, path.parent)}
    for name in sorted(late & clashing):
        raise InputError(
            f"{file} imports {name} inside a function, and your script has a {name} too; "
            "import it at the top"
        )
    # Named by content, so that an edit is imported afresh.
    name = f"{file.stem}_{_digest(texts, [bytes(path), source]).hex()[:12]}"
    with _set_aside(clashing):
        for each, own in texts.items():
            digest = _digest(_neighbours(path.parent, own), own)
            _make_importable(each, _Neighbour(path.parent, digest))
        if name not in sys.modules:
            _execute(name, path, source)
            _late[name] = dict.fromkeys(late, path.parent)
    return sys.modules[name]


def refuse_clashes(plugins: Iterable[type]) -> None:
    """Python has one module of a name at a time, so a late import could get another folder's."""
    for plugin in plugins:
        for name, folder in _late.get(plugin.__module__, {}).items():
            if name in _finder.neighbours and _finder.neighbours[name].folder != folder:
                raise InputError(
                    f"{plugin.__name__} imports {name} inside a function, and "
                    f"{_finder.neighbours[name].folder} has a {name} too; import it at the top"
                )


@functools.cache
def is_installed(place: str) -> bool:
    """Whether a module's file, if it has one, belongs to Python or to a library."""
    path = Path(place)
    return (
        not place
        or bool({"site-packages", "dist-packages"}.intersection(path.parts))
        or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def _execute(name: str, path: Path, source: bytes) -> None:
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    # Bytecode is judged by a file's size and second, so a quick edit could go unseen.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, module.__file__, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = writes
    cloudpickle.register_pickle_by_value(module)  # workers cannot import it


def _is_elsewhere(name: str, folder: Path) -> bool:
    """Whether the user's script has, or could import, another module of this name."""
    module = None if name in _finder.neighbours else sys.modules.get(name)
    spec = module.__spec__ if module else PathFinder.find_spec(name)
    return (module or spec) is not None and not _is_in(spec, folder)


@contextlib.contextmanager
def _set_aside(names: Collection[str]) -> Iterator[None]:
    """These names are the file's only while it is imported."""
    theirs = {k: v for name in names for k, v in _forget(name).items()}
    try:
        yield
    finally:
        for name in names:
            _forget(name)
        sys.modules.update(theirs)


def _forget(name: str) -> dict[str, types.ModuleType]:
    """Take a module and its parts out of `sys.modules`. Return them if they were the script's."""
    keys = [key for key in sys.modules if key.partition(".")[0] == name]
    modules = {key: sys.modules.pop(key) for key in keys}
    return {} if _finder.neighbours.pop(name, None) else modules


def _make_importable(name: str, neighbour: _Neighbour) -> None:
    before = _finder.neighbours.get(name)
    if before == neighbour or (before is None and name in sys.modules):  # the script's own import
        return
    _forget(name)
    _finder.neighbours[name] = neighbour
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _neighbours(folder: Path, sources: Iterable[bytes]) -> dict[str, list[bytes]]:
    """The modules in a folder that these texts import, directly or not, each with its own texts."""
    found: dict[str, list[bytes]] = {}
    waiting = list(sources)
    while waiting:
        for name in _imports(waiting.pop()):
            if (
                name not in found
                and (spec := _spec_in(folder, name))
                and not _is_library(name, spec)
            ):
                files = (
                    sorted((folder / name).rglob("*.py"))
                    if spec.submodule_search_locations
                    else [Path(str(spec.origin))]
                )
                found[name] = [each.read_bytes() for each in files]
                waiting += found[name]
    return found


def _spec_in(folder: Path, name: str) -> ModuleSpec | None:
    if not ((folder / name).is_dir() or (folder / f"{name}.py").is_file()):
        return None
    sys.path_importer_cache.pop(str(folder), None)  # its listing may be out of date
    return PathFinder.find_spec(name, [str(folder)])


def _is_library(name: str, beside: ModuleSpec) -> bool:
    """A library comes before a file of its name, and any module before a plain folder."""
    if name in _finder.neighbours:
        return False
    module = sys.modules.get(name)
    other = module.__spec__ if module else importlib.util.find_spec(name)
    if name in sys.stdlib_module_names or other is None:
        return name in sys.stdlib_module_names
    if other.origin is None:
        return any(map(is_installed, other.submodule_search_locations or [""]))
    return beside.origin is None or is_installed(other.origin)


def _is_in(spec: ModuleSpec | None, folder: Path) -> bool:
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(Path(place).resolve().parent == folder for place in places)


@functools.lru_cache(maxsize=256)
def _imports(source: bytes, *, late: bool = False) -> list[str]:
    """The top-level names that a text imports, or only those that it does inside functions."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # raised again, in its place, if the text is run
        return []
    scopes = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)] if late else [tree]
    return sorted({name.partition(".")[0] for scope in scopes for name in _named_in(scope)})


def _named_in(scope: ast.AST) -> Iterator[str]:
    for node in ast.walk(scope):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _digest(neighbours: dict[str, list[bytes]], own: list[bytes]) -> bytes:
    return hashlib.sha256(repr([sorted(neighbours.items()), own]).encode()).digest()
