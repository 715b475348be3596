"""Tells the user's own modules, which may be edited or patched, from installed libraries."""

import dis
import functools
import sys
import sysconfig
import types
from pathlib import Path

from rlsim import registry


def is_own(module: str) -> bool:
    package = module.partition(".")[0]
    loaded = sys.modules.get(package)
    if is_built_in(package):
        return False
    if loaded is None or package == "__main__":  # a script, or code that was sent here
        return True
    place = getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), None)
    return place is not None and not is_installed(place)


def is_built_in(module: str) -> bool:
    return module.partition(".")[0] in _built_in_packages()


@functools.cache
def is_installed(place: str) -> bool:
    path = Path(place)
    return (
        bool({"site-packages", "dist-packages"}.intersection(path.parts))
        or path.is_relative_to(sysconfig.get_path("stdlib"))
        or path.suffix not in (".py", "")
    )


def own_modules() -> dict[str, types.ModuleType]:
    """Those that have been imported, apart from the script itself."""
    loaded = sys.modules.copy()
    packages = {name for name in loaded if "." not in name and name[:2] != "__" and is_own(name)}
    return {
        name: module
        for name, module in loaded.items()
        if name.partition(".")[0] in packages and isinstance(module, types.ModuleType)
    }


def imported_inside(function: types.FunctionType) -> list[str]:
    """The top-level packages that a function imports when it is called."""
    return sorted(_imports(function.__code__, (function.__module__ or "").partition(".")[0]))


@functools.lru_cache(maxsize=1024)
def _imports(code: types.CodeType, home: str) -> set[str]:
    found: set[str] = set()
    if "import_module" in code.co_names:
        found.update(each for each in code.co_consts if isinstance(each, str))
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            found.add(home if level.argval else step.argval)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            found |= _imports(inner, home)
    return {package for name in found if (package := name.partition(".")[0]).isidentifier()}


@functools.cache
def _built_in_packages() -> set[str]:
    ours = [entry for entry in registry.entry_points() if registry.package_of(entry) == "rlsim"]
    return {"rlsim", *(entry.module.partition(".")[0] for entry in ours)}
