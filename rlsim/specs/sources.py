"""`rlsim.source`, with a signature for each built-in source so that editors can offer it."""

import inspect
import textwrap
import typing
from collections.abc import Iterator
from typing import Any, Literal, Unpack, overload

from rlsim.plugin import Source
from rlsim.specs import keywords, large_sweeps, parameters, registry
from rlsim.specs.source_keywords import OfALog, OfAModel, OfAModelInAFile
from rlsim.specs.sweeps import sweep


# Any parameter may be swept, so these have no narrower type than `Any`.
@overload
def source(
    plugin: Literal["random-walk"],
    /,
    *,
    states: Any = 19,
    left_reward: Any = -1.0,
    jump: Any = 1,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal["gridworld"],
    /,
    *,
    size: Any = 4,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal["garnet"],
    /,
    *,
    states: Any = 50,
    actions: Any = 2,
    branching: Any = 3,
    seed: Any = 0,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal["mountain-car"], /, *, time_limit: Any = None, label: str | None = None
) -> Any: ...
@overload
def source(
    plugin: Literal["blackjack"],
    /,
    *,
    decks: Any = None,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal["chain"],
    /,
    *,
    dt: Any = 0.1,
    noise: Any = 0.5,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal[
        "baird", "boyan", "cliff", "collision", "max-bias", "maze", "two-loops", "windy"
    ],
    /,
    *,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal["aliased"],
    /,
    *,
    source: Any,
    alias: Any = None,
    width: Any = None,
    label: str | None = None,
) -> Any: ...
@overload
def source(
    plugin: Literal["generator"],
    /,
    *,
    function: Any,
    continuing: Any = False,
    off_policy: Any = False,
    label: str | None = None,
) -> Any: ...
@overload
def source(
    plugin: Literal["gym"],
    /,
    *,
    id: Any = None,
    env: Any = None,
    options: Any = None,
    observe: Any = None,
    sample: Any = False,
    regular_cuts: Any = False,
    masks: Any = None,
    label: str | None = None,
    **others: Unpack[OfAModel],
) -> Any: ...
@overload
def source(
    plugin: Literal["log"],
    /,
    *,
    data: Any = None,
    path: Any = None,
    label: str | None = None,
    **others: Unpack[OfALog],
) -> Any: ...
@overload
def source(
    plugin: Literal["model"],
    /,
    *,
    transitions: Any = None,
    rewards: Any = None,
    terminal: Any = None,
    states: Any = None,
    actions: Any = None,
    axes: Any = None,
    reward_on: Any = "departure",
    data: Any = None,
    path: Any = None,
    state: Any = "state",
    action: Any = None,
    next_state: Any = "next_state",
    probability: Any = "probability",
    reward: Any = "reward",
    terminated: Any = None,
    ignore: Any = (),
    shortfall: Any = None,
    label: str | None = None,
    **others: Unpack[OfAModelInAFile],
) -> Any: ...
@overload
def source(plugin: Any, /, *, label: str | None = None, **given: Any) -> Any: ...
def source(plugin: Any, /, *, label: str | None = None, **given: Any) -> Any:
    """A source with its parameters.

    Args:
        plugin: The name of an installed source, a class, or "file.py:Class".
        label: A name for its problem in tables and plots.
        **given: Its parameters, which `rlsim list NAME` describes. A list of values sweeps one, as
            for `rlsim.learner`.

    Returns:
        The source. With a sweep or a `label`, it is a list to give to `rlsim.run`.

    The built-in sources take these parameters:

    """
    if label is not None:
        if "label" not in parameters.annotations(registry.find(plugin, Source)):
            return sweep(plugin, Source, given, label)
        given["label"] = label  # it is a parameter of the user's own source
    specs = sweep(plugin, Source, given)
    if len(specs) == 1 and not parameters.expand(specs[0].plugin, given)[1]:
        return specs[0].prototype
    return large_sweeps.listed(len(specs), lambda: [spec.prototype for spec in specs])


def built_in_signatures() -> Iterator[tuple[tuple[str, ...], list[inspect.Parameter]]]:
    """From each overload above, the names of its sources and their parameters."""
    for form in typing.get_overloads(source)[:-1]:
        plugin, *others = keywords.spelt_out(inspect.signature(form)).parameters.values()
        yield typing.get_args(plugin.annotation), [each for each in others if each.name != "label"]


def _listed_for_help() -> Iterator[str]:
    for names, taken in built_in_signatures():
        line = f"- {', '.join(names)}: {', '.join(f'`{each.name}`' for each in taken)}"
        yield textwrap.fill(line, 96, subsequent_indent="  ", break_on_hyphens=False)


# `help` does not show overloads.
source.__doc__ = "\n".join([inspect.cleandoc(source.__doc__ or ""), "", *_listed_for_help()])
