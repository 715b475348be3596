"""Has pluggy validate and order some plugins once, then binds each run's instances."""

import functools
from collections.abc import Callable, Iterable, Sequence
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
    manager = _manager([object.__new__(cls) for cls in classes])
    return {
        hook: [
            Subscription(
                int(impl.plugin_name),
                next(name for name, method in vars(impl.plugin).items() if method is impl.function),
                bool(impl.argnames),
                impl.wrapper or impl.hookwrapper,
            )
            for impl in reversed(getattr(manager.hook, hook).get_hookimpls())
        ]
        for hook in ARGUMENTS
    }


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
