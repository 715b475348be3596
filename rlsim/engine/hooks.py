"""Has pluggy validate and order some plugins once, then binds each run's instances."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import pluggy

from rlsim import hookspecs
from rlsim.core.errors import InputError
from rlsim.engine.marks import ARGUMENTS, hook_methods
from rlsim.engine.marks import PLAIN_HOOKS as PLAIN_HOOKS

REPORTING_HOOKS = ("on_checkpoint", "on_run_end")


class Subscription(NamedTuple):
    position: int
    """Which of the plugins."""
    method: str
    takes_event: bool
    wrapper: bool


Bound: TypeAlias = tuple[int | None, Callable[[Any], Any]]
"""A plugin's position and its method. With None, pluggy calls them all and returns a list."""


def subscriptions(classes: Iterable[type]) -> dict[str, list[Subscription]]:
    """Who subscribes to each hook, in the order of calling."""
    return _subscriptions(tuple(classes))


@functools.lru_cache(maxsize=256)
def _subscriptions(classes: tuple[type, ...]) -> dict[str, list[Subscription]]:
    """pluggy's work grows with the square of the plugins, so one stands for a sweep's settings."""
    alike = [list(each) for _, each in itertools.groupby(range(len(classes)), classes.__getitem__)]
    manager = _manager([object.__new__(classes[positions[0]]) for positions in alike])
    return {hook: list(_for_each(getattr(manager.hook, hook), alike)) for hook in ARGUMENTS}


def _for_each(caller: pluggy.HookCaller, alike: Sequence[list[int]]) -> Iterator[Subscription]:
    def turn(impl: pluggy.HookImpl) -> tuple[int, bool, bool, bool]:
        return int(impl.plugin_name), impl.wrapper or impl.hookwrapper, impl.tryfirst, impl.trylast

    for (number, wrapper, _, last), impls in itertools.groupby(caller.get_hookimpls()[::-1], turn):
        methods = [
            (name, bool(impl.argnames))
            for impl in impls
            for name, method in vars(impl.plugin).items()
            if method is impl.function
        ]
        for position in alike[number][:: -1 if last else 1]:
            yield from (Subscription(position, *method, wrapper) for method in methods)


def bind(plugins: Sequence[object], hook: str, subscribed: Sequence[Subscription]) -> list[Bound]:
    """What to call for a hook. Calls skip pluggy, which is slow, unless there is a wrapper."""
    bound: list[Bound] = []
    for position, name, takes_event, wrapper in subscribed:
        if wrapper:
            return [(None, _through_pluggy(plugins, hook))]
        method = getattr(plugins[position], name)
        bound.append((position, method if takes_event else _without_event(method)))
    return bound


def _without_event(method: Callable[[], Any]) -> Callable[[Any], Any]:
    return lambda _: method()


def _through_pluggy(plugins: Sequence[object], hook: str) -> Callable[[Any], Any]:
    caller, (argument,) = getattr(_manager(plugins).hook, hook), ARGUMENTS[hook]
    return lambda event: caller(**{argument: event})


class _Methods:
    """A plugin's hook methods alone. pluggy compares plugins with ==, which attrs redefines."""

    def __init__(self, plugin: object) -> None:
        cls: type = type(plugin)
        for name in hook_methods(cls):
            setattr(self, name, getattr(plugin, name))


def _manager(plugins: Sequence[object]) -> pluggy.PluginManager:
    manager = pluggy.PluginManager("rlsim")
    manager.add_hookspecs(hookspecs)
    for position, plugin in reversed(list(enumerate(plugins))):  # the last registered goes first
        try:
            manager.register(_Methods(plugin), name=str(position))
        except pluggy.PluginValidationError as error:
            raise InputError(f"{type(plugin).__name__}: {' '.join(str(error).split())}") from None
    return manager
