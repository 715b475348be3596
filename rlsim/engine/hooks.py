"""Has pluggy validate and order a group of plugins once, then binds each run's instances."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pluggy

from rlsim import hookspecs
from rlsim.core.errors import InputError
from rlsim.engine.marks import ARGUMENTS, hook_methods
from rlsim.engine.marks import PLAIN_HOOKS as PLAIN_HOOKS

REPORTING_HOOKS = ("on_checkpoint", "on_run_end")


class Subscription(NamedTuple):
    position: int
    """Which plugin of the group."""
    method: str
    takes_event: bool
    wrapper: bool


class Listener(NamedTuple):
    position: int | None
    """None for a call through pluggy, which returns a list of all the plugins' results."""
    call: Callable[[Any], Any]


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


def listeners(plugins: Sequence[object]) -> dict[str, list[Listener]]:
    """What to call for each hook. Calls skip pluggy, which is slow, unless there is a wrapper."""
    bound: dict[str, list[Listener]] = {}
    for hook, subscribed in subscriptions(map(type, plugins)).items():
        if any(subscription.wrapper for subscription in subscribed):
            bound[hook] = [Listener(None, _through_pluggy(plugins, hook))]
        else:
            bound[hook] = [_direct(plugins, subscription) for subscription in subscribed]
    return bound


def _direct(plugins: Sequence[object], subscription: Subscription) -> Listener:
    method = getattr(plugins[subscription.position], subscription.method)
    return Listener(
        subscription.position, method if subscription.takes_event else lambda _: method()
    )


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
