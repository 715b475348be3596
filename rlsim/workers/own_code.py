"""Tells the user's own modules, which may be edited or patched, from installed libraries."""

import sys
import types
from collections.abc import Iterable
from pathlib import Path

from rlsim.specs import registry
from rlsim.specs.user_files import is_installed


def own_modules(plugins: Iterable[type] = ()) -> dict[str, types.ModuleType]:
    """Those imported so far, apart from the script. The packages of `plugins` count as well."""
    loaded = {n: m for n, m in sys.modules.copy().items() if isinstance(m, types.ModuleType)}
    packages = {plugin.__module__.partition(".")[0] for plugin in plugins} - sys.stdlib_module_names
    packages |= {n for n, m in loaded.items() if "." not in n and not is_installed(_place(m))}
    packages -= {"__main__", "__mp_main__", *registry.built_in_packages()}
    return {
        name: module
        for name, module in loaded.items()
        if name.partition(".")[0] in packages and Path(_place(module)).suffix in (".py", "")
    }


def is_own(module: types.ModuleType | None) -> bool:
    """A notebook's module has no file, and a module that is sent by value may not be imported."""
    return module is None or module.__name__ == "__main__" or not is_installed(_place(module))


def _place(module: types.ModuleType) -> str:
    held = vars(module)
    return str(held.get("__file__") or next(iter(held.get("__path__", ())), ""))
