"""Finds plugins by name. Each is imported on first use, so a broken one harms no other."""

import contextlib
import functools
import sys
import types
from collections.abc import Iterator
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from rlsim.core.errors import InputError, unknown
from rlsim.plugin import Learner, Plugin, Twin
from rlsim.specs import user_files

_P = TypeVar("_P", bound=Plugin)
_pinned: ContextVar[dict[Path, types.ModuleType]] = ContextVar("pinned")


@functools.cache
def entry_points(group: str = "rlsim") -> metadata.EntryPoints:
    return metadata.entry_points(group=group)


def package_of(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


@functools.cache
def version_of(package: str) -> str:
    return metadata.version(package)


@functools.cache
def packages_providing(name: str) -> list[str]:
    return [entry.dist.name for entry in entry_points().select(name=name) if entry.dist]


@functools.cache
def built_in_packages() -> set[str]:
    ours = [entry for entry in entry_points() if package_of(entry) == "rlsim"]
    return {"rlsim", *(entry.module.partition(".")[0] for entry in ours)}


def is_built_in(module: str | None) -> bool:
    return (module or "").partition(".")[0] in built_in_packages()


def load(entry: metadata.EntryPoint) -> type[Plugin]:
    """Import the class that an entry point names."""
    try:
        loaded = entry.load()
    except (Exception, SystemExit) as error:
        fault = f"failed to import: {error!r}"
    else:
        if isinstance(loaded, type) and issubclass(loaded, Plugin):
            return loaded
        fault = "must be a subclass of rlsim.Learner, Recorder, Source or Features"
    raise InputError(f"the plugin {entry.name!r} of {package_of(entry)} {fault}")


def find(plugin: object, kind: type[_P]) -> type[_P]:
    """The class for an installed name, for `file.py:Class`, or for a class itself."""
    found = _by_name(plugin, kind) if isinstance(plugin, str) else plugin
    if isinstance(found, type) and issubclass(found, kind):
        return found
    if isinstance(found, type) and issubclass(found, Plugin):
        raise InputError(f"{name_of(found)} is {one_of(found)}, not {one_of(kind)}")
    raise InputError(
        f"{one_of(kind)} is a name or a subclass of rlsim.{kind.__name__}, not {plugin!r:.80}"
    )


def name_of(plugin: type) -> str:
    """The name under which a class is installed, or else the class's own."""
    for name, module in _targets().get(plugin.__name__, ()):
        if getattr(sys.modules.get(module), plugin.__name__, None) is plugin:
            return name
    return plugin.__name__


def twin_for(learner: type[Learner]) -> type[Twin] | None:
    """The twin that names exactly this class: the one defined last, if there are several."""
    for entry in entry_points("rlsim.twins").select(name=name_of(learner)):
        entry.load()
    twins = [twin for twin in _subclasses(Twin) if vars(twin).get("twin_of") is learner]
    return twins[-1] if twins else None


def split_file_name(name: str) -> tuple[Path, str] | None:
    """The file and the class of `file.py:Class`, or None for any other name."""
    file, _, attribute = name.rpartition(":")
    return (Path(file), attribute) if file.endswith(".py") else None


@contextlib.contextmanager
def pinned_files(modules: dict[Path, types.ModuleType] | None = None) -> Iterator[None]:
    """Read each `file.py:Class` once, so that an edit cannot reach the later runs' children."""
    token = _pinned.set(_pinned.get({}) if modules is None else modules)
    try:
        yield
    finally:
        _pinned.reset(token)


def one_of(plugin: type[Plugin]) -> str:
    return "a set of features" if plugin.kind == "features" else f"a {plugin.kind}"


def _by_name(name: str, kind: type[Plugin]) -> object:
    if in_file := split_file_name(name):
        file, attribute = in_file
        pinned = _pinned.get({})
        module = pinned[file] = pinned.get(file) or user_files.imported(file)
        if not hasattr(module, attribute):
            classes = [key for key, value in vars(module).items() if isinstance(value, type)]
            raise unknown("class", attribute, classes, where=f"in {file}")
        return getattr(module, attribute)
    if name.endswith(".py"):
        raise InputError(f"name the class as well as the file: {name}:ClassName")
    entries = list(entry_points().select(name=name))
    if not entries:
        raise unknown(kind.kind, name, _names_of_kind(kind))
    if len({entry.value for entry in entries}) > 1:
        owners = " and ".join(f"{package_of(entry)} ({entry.value})" for entry in entries)
        raise InputError(f"the name {name!r} is claimed by {owners}; pass the class, or remove one")
    return load(entries[0])


def _names_of_kind(kind: type[Plugin]) -> Iterator[str]:
    for entry in entry_points():
        try:
            if issubclass(load(entry), kind):
                yield entry.name
        except InputError:
            continue


@functools.cache
def _targets() -> dict[str, list[tuple[str, str]]]:
    """By the name of a class, each entry point's name and module."""
    targets: dict[str, list[tuple[str, str]]] = {}
    for entry in entry_points():
        targets.setdefault(entry.attr, []).append((entry.name, entry.module))
    return targets


def _subclasses(base: type[Twin]) -> Iterator[type[Twin]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
