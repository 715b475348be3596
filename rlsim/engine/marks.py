"""Finds a plugin's hook methods, and refuses any that would never be called."""

import difflib
import functools
import inspect
import types
from collections.abc import Iterable
from typing import Any

import pluggy

from rlsim import hookspecs
from rlsim.core.errors import InputError, unknown
from rlsim.learning.controller import Controller
from rlsim.plugin import Recorder

PLAIN_HOOKS = ("on_transition", "on_episode_end")
BLOCK_REPLACES = ("on_transitions", "on_checkpoint")
_OTHER_NAMES = ("act", "choose", "get_action", "pick_action", "select_action")
_READER = pluggy.PluginManager("rlsim")
ARGUMENTS = {
    name: tuple(inspect.signature(spec).parameters)
    for name, spec in vars(hookspecs).items()
    if inspect.isfunction(spec) and _READER.parse_hookspec_opts(hookspecs, name) is not None
}
_HOLDERS = (
    ((staticmethod, classmethod), "__func__"),
    ((functools.partial, functools.partialmethod), "func"),
    (property, "fget"),
)


@functools.lru_cache(maxsize=256)
def _hooks_for(cls: type) -> set[str]:
    """Any other plugin may use the name `choose_action` as it likes."""
    return ARGUMENTS.keys() - ([] if issubclass(cls, Controller) else ["choose_action"])


def refuse_assigned(plugins: Iterable[object]) -> None:
    """Hooks are bound once for a class, so one that is put on an instance would be ignored."""
    for plugin in plugins:
        cls: type = type(plugin)
        for name in _hooks_for(cls) & vars(plugin).keys():
            raise InputError(
                f"{cls.__name__} assigns self.{name}, which is never called: "
                f"define {name} as a method, and put @rlsim.hookimpl above it"
            )


@functools.lru_cache(maxsize=256)
def hook_methods(cls: type) -> list[str]:
    """Their names. Refuses the slips that pluggy would pass in silence, or explain less well."""
    hooks = {}
    for name, member in inspect.getmembers_static(cls):
        if (options := _mark(member)) is not None:
            if options["optionalhook"] and (options["specname"] or name) not in _hooks_for(cls):
                continue
            hooks[name] = _checked_hook(cls, name, member, options)
        elif member is not None:  # None turns off an inherited hook
            _refuse_unmarked(cls, name, member)
    used = set(hooks.values())
    if issubclass(cls, Controller) and [*hooks.values()].count("choose_action") != 1:
        raise InputError(f"{cls.__name__} must choose its actions in one method, choose_action")
    if not issubclass(cls, Recorder) and "on_transitions" in used and used & set(PLAIN_HOOKS):
        raise InputError(
            f"{cls.__name__} would get each step twice: "
            "use on_transitions, or on_transition and on_episode_end, but not both"
        )
    if any(hook == "on_checkpoints" and name in vars(cls) for name, hook in hooks.items()):
        if not issubclass(cls, Recorder):
            raise InputError(f"{cls.__name__} is no recorder, so write on_checkpoint, with no s")
        if used & set(PLAIN_HOOKS) and not used & set(BLOCK_REPLACES):
            raise InputError(
                f"{cls.__name__}.on_checkpoints would fire after steps that follow its "
                "checkpoints: take the steps from checkpoints.batch, or write on_checkpoint"
            )
    return list(hooks)


def has_plain_form(cls: type) -> bool:
    """Whether the class has a hook that its `on_checkpoints` would replace."""
    marks = ((name, _mark(member)) for name, member in inspect.getmembers_static(cls))
    return any((mark["specname"] or name) in BLOCK_REPLACES for name, mark in marks if mark)


def _mark(member: Any) -> pluggy.HookimplOpts | None:
    """The options of a `@hookimpl` on this member, or on the function that it holds."""

    def stand_in() -> None:
        """Carries the member's attributes, since pluggy reads marks from functions only."""

    held = [getattr(member, name) for kind, name in _HOLDERS if isinstance(member, kind)]
    for layer in (*held, member):
        vars(stand_in).update(getattr(layer, "__dict__", {}))
    return _READER.parse_hookimpl_opts(types.SimpleNamespace(hook=stand_in), "hook")


def _refuse_unmarked(cls: type, name: str, member: Any) -> None:
    overrides = any(_mark(vars(base)[name]) for base in cls.__mro__ if name in vars(base))
    if name in _hooks_for(cls) and _function(member) is None:
        raise _not_a_method(cls, name)
    if name in _hooks_for(cls) or overrides:
        raise InputError(f"{cls.__name__}.{name} is never called: put @rlsim.hookimpl above it")
    if _function(member) is not None and (near := _meant_for(cls, name)):
        raise InputError(
            f"{cls.__name__}.{name} is never called: "
            f"rename it {near} and put @rlsim.hookimpl above it"
        )


def _meant_for(cls: type, name: str) -> str | None:
    if name.startswith("on_"):
        return next(iter(difflib.get_close_matches(name, _hooks_for(cls), 1, 0.8)), None)
    is_near = difflib.get_close_matches(name, ["choose_action"], 1, 0.9) or name in _OTHER_NAMES
    is_inherited = getattr(cls, "choose_action", None) is Controller.choose_action
    return "choose_action" if is_near and is_inherited and not _is_called(cls, name) else None


def _is_called(cls: type, name: str) -> bool:
    functions = (_function(member) for _, member in inspect.getmembers_static(cls))
    return any(name in function.__code__.co_names for function in functions if function)


def _checked_hook(cls: type, name: str, member: Any, options: pluggy.HookimplOpts) -> str:
    """The hook to which a marked member subscribes."""
    hook, where = options["specname"] or name, f"{cls.__name__}.{name}"
    if hook not in ARGUMENTS:
        raise unknown("hook", hook, ARGUMENTS, where=f"in {cls.__name__}")
    if hook not in _hooks_for(cls):
        raise InputError(f"{where} is never called: only an rlsim.Controller chooses actions")
    if (function := _function(member)) is None:
        raise _not_a_method(cls, name)
    if function is not member:  # binding would shed a mark that is above @staticmethod
        hookspecs.hookimpl(**options)(function)
    own = [] if isinstance(member, staticmethod) else ["self" if function is member else "cls"]
    reporting = hook == "on_checkpoint" and not issubclass(cls, Recorder)
    allowed = () if reporting else ARGUMENTS[hook]
    for argument in list(inspect.signature(function).parameters.values())[len(own) :]:
        plain = argument.kind < argument.VAR_POSITIONAL and argument.default is argument.empty
        if not (plain and argument.name in allowed):
            raise InputError(
                f"{where} cannot take the argument '{argument}': "
                f"write def {name}({', '.join((*own, *allowed))})"
            )
    wrapper = options["wrapper"] or options["hookwrapper"]
    if reporting and wrapper:
        raise InputError(f"{where} cannot be a wrapper in a learner")
    if hook == "choose_action" and wrapper:
        raise InputError(f"{where} cannot be a wrapper; call super().choose_action(state)")
    if hook == "on_checkpoints" and wrapper:
        raise InputError(f"{where} cannot be a wrapper; wrap on_checkpoint")
    if inspect.isgeneratorfunction(function) and not wrapper:
        raise InputError(f"{where} yields: mark it @rlsim.hookimpl(wrapper=True)")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"{where} is never awaited: write def in place of async def")
    return hook


def _function(member: Any) -> Any:
    """The function behind a plain, static or class method; None for anything else."""
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    return function if inspect.isfunction(function) else None


def _not_a_method(cls: type, name: str) -> InputError:
    return InputError(
        f"{cls.__name__}.{name} is not a method, so it is never called: "
        f"write a plain def {name}(self, ...) that calls it, and put @rlsim.hookimpl above that"
    )
