"""Has pluggy validate and order a group of plugins once, then binds each run's instances."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pluggy

from rlsim import hookspecs
from rlsim.errors import InputError, unknown
from rlsim.plugin import Recorder

PLAIN_HOOKS = ("on_transition", "on_episode_end")
_ARGUMENTS = {
    name: tuple(inspect.signature(spec).parameters)
    for name, spec in vars(hookspecs).items()
    if hasattr(spec, "rlsim_spec")
}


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
    for cls in set(classes):
        _check(cls)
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
        for hook in _ARGUMENTS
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
    caller, (argument,) = getattr(_manager(plugins).hook, hook), _ARGUMENTS[hook]
    return lambda event: caller(**{argument: event})


class _Methods:
    """A plugin's hook methods alone. pluggy compares plugins with ==, which attrs redefines."""

    def __init__(self, plugin: object) -> None:
        for name, _ in _marked(type(plugin)):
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


@functools.lru_cache(maxsize=256)
def _methods(cls: type) -> list[tuple[str, Any]]:
    return inspect.getmembers_static(cls, inspect.isfunction)


def _marked(cls: type) -> Iterator[tuple[str, Any]]:
    return ((name, method) for name, method in _methods(cls) if hasattr(method, "rlsim_impl"))


@functools.lru_cache(maxsize=256)
def _check(cls: type) -> None:
    """Refuse the slips that pluggy would pass in silence, or explain less well."""
    for name, method in _methods(cls):
        if hasattr(method, "rlsim_impl"):
            continue
        if name in _ARGUMENTS:
            raise InputError(f"{cls.__name__}.{name} is never called: put @rlsim.hookimpl above it")
        if name.startswith("on_") and (near := difflib.get_close_matches(name, _ARGUMENTS, 1, 0.8)):
            raise InputError(
                f"{cls.__name__}.{name} is never called: "
                f"rename it {near[0]} and put @rlsim.hookimpl above it"
            )
    hooks = {_check_method(cls, name, method) for name, method in _marked(cls)}
    if not issubclass(cls, Recorder) and "on_transitions" in hooks and hooks & set(PLAIN_HOOKS):
        raise InputError(
            f"{cls.__name__} would get each step twice: "
            "use on_transitions, or on_transition and on_episode_end, but not both"
        )


def _check_method(cls: type, name: str, method: Any) -> str:
    options = method.rlsim_impl
    hook: str = options["specname"] or name
    if hook not in _ARGUMENTS:
        raise unknown("hook", hook, _ARGUMENTS, where=f"in {cls.__name__}")
    reporting = hook == "on_checkpoint" and not issubclass(cls, Recorder)
    allowed = () if reporting else _ARGUMENTS[hook]
    for argument in list(inspect.signature(method).parameters.values())[1:]:
        if argument.name not in allowed or argument.default is not argument.empty:
            raise InputError(
                f"{cls.__name__}.{name} cannot take the argument '{argument}': "
                f"write def {name}({', '.join(('self', *allowed))})"
            )
    wrapper = options["wrapper"] or options["hookwrapper"]
    if reporting and wrapper:
        raise InputError(f"{cls.__name__}.{name} cannot be a wrapper in a learner")
    if inspect.isgeneratorfunction(method) and not wrapper:
        raise InputError(f"{cls.__name__}.{name} yields: mark it @rlsim.hookimpl(wrapper=True)")
    return hook
