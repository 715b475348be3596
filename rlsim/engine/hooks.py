"""Has pluggy validate and order some plugins once, then binds each run's instances."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import pluggy

from rlsim import hookspecs
from rlsim.core.errors import InputError
from rlsim.engine.marks import ARGUMENTS, BLOCK_REPLACES, has_plain_form, hook_methods
from rlsim.engine.marks import PLAIN_HOOKS as PLAIN_HOOKS

REPORTING_HOOKS = ("on_checkpoint", "on_run_end")


class Subscription(NamedTuple):
    position: int
    """Which of the plugins."""
    method: str
    takes_event: bool
    wrapper: bool


Subscriptions: TypeAlias = dict[str, list[Subscription]]
"""Who subscribes to each hook, in the order of calling."""
Bound: TypeAlias = tuple[int | None, Callable[..., Any]]
"""A plugin's position and its method. With None, pluggy calls them all and returns a list."""


def subscriptions(classes: Iterable[type]) -> Subscriptions:
    return _subscriptions(tuple(classes))


@functools.lru_cache(maxsize=256)
def of_recorders(classes: tuple[type, ...]) -> Subscriptions:
    """Where a recorder has `on_checkpoints` and the hooks that it replaces, only one form is used.

    That is the plain one under a wrapper, beside per-step hooks, and in a subclass, whose changes
    an inherited `on_checkpoints` would pass over.
    """
    subscribed = dict(_subscriptions(classes))
    is_wrapped = any(each.wrapper for hook in BLOCK_REPLACES for each in subscribed[hook])
    hears_each_step = {each.position for hook in PLAIN_HOOKS for each in subscribed[hook]}
    in_bulk, replaced = [], set()
    for each in subscribed["on_checkpoints"]:
        cls = classes[each.position]
        owner = next(base for base in cls.__mro__ if each.method in vars(base))
        if not has_plain_form(owner):
            in_bulk.append(each)
        elif owner is cls and not is_wrapped and each.position not in hears_each_step:
            in_bulk.append(each)
            replaced.add(each.position)
    for hook in BLOCK_REPLACES:
        subscribed[hook] = [each for each in subscribed[hook] if each.position not in replaced]
    return subscribed | {"on_checkpoints": in_bulk}


@functools.lru_cache(maxsize=256)
def _subscriptions(classes: tuple[type, ...]) -> Subscriptions:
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


def _through_pluggy(plugins: Sequence[object], hook: str) -> Callable[..., Any]:
    caller, (argument,) = getattr(_manager(plugins).hook, hook), ARGUMENTS[hook]

    def call(event: object, *enclosed: Any) -> Any:
        """The `enclosed` results come first, as if other plugins had returned them."""
        givers = [lambda result=result: result for result in reversed(enclosed)]
        return caller.call_extra(givers, {argument: event})

    return call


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
