"""Tells the user's own modules, which may be edited or patched, from installed libraries."""

import functools
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path

from rlsim.specs import registry


def own_modules(plugins: Iterable[type] = ()) -> dict[str, types.ModuleType]:
    """Those imported so far, apart from the script. The packages of `plugins` count as well."""
    loaded = {n: m for n, m in sys.modules.copy().items() if isinstance(m, types.ModuleType)}
    packages = {plugin.__module__.partition(".")[0] for plugin in plugins} - sys.stdlib_module_names
    packages |= {n for n, m in loaded.items() if "." not in n and not _is_installed(_place(m))}
    packages -= {"__main__", "__mp_main__", *registry.built_in_packages()}
    return {
        name: module
        for name, module in loaded.items()
        if name.partition(".")[0] in packages and Path(_place(module)).suffix in (".py", "")
    }


def _place(module: types.ModuleType) -> str:
    held = vars(module)
    return str(held.get("__file__") or next(iter(held.get("__path__", ())), ""))


@functools.cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    return (
        not place
        or bool({"site-packages", "dist-packages"}.intersection(path.parts))
        or path.is_relative_to(sysconfig.get_path("stdlib"))
    )
