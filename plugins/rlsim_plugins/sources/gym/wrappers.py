"""What the wrappers around an environment may do to it."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import rlsim

_RENDERING = "RecordVideo", "RenderCollection", "HumanRendering"
_HARMLESS_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *_RENDERING,
)
_CLASSIC = "gymnasium.envs.classic_control."
_WITHOUT_CUTS = "gymnasium.envs.toy_text.", _CLASSIC


def layers(env: Any) -> list[Any]:
    """The wrappers around an environment, outermost first."""
    return [env, *layers(env.env)] if env is not env.unwrapped else []


def time_limits(env: Any) -> list[int]:
    """A `TimeLimit` tells its limit only in a spec, which it derives from its environment's."""
    gymnasium = rlsim.require("gymnasium", extra="gym")
    described = gymnasium.Env()
    described.spec = gymnasium.envs.registration.EnvSpec("Any-v0")
    limits = []
    for layer in layers(env):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            spare = copy.copy(layer)
            gymnasium.Wrapper.__init__(spare, described)
            limits.append(spare.spec.max_episode_steps)
    return limits


@contextlib.contextmanager
def lifted(limits: list[Any]) -> Iterator[None]:
    """These `TimeLimit` wrappers go on counting, and cut nothing."""
    lengths = [limit._max_episode_steps for limit in limits]
    for limit in limits:
        limit._max_episode_steps = math.inf
    try:
        yield
    finally:
        for limit, length in zip(limits, lengths, strict=True):
            limit._max_episode_steps = length


def have_counted(limits: list[Any], steps: int) -> bool:
    """They have not, if a wrapper around them has begun another episode."""
    return all(limit._elapsed_steps >= steps for limit in limits)


def of_kinds(env: Any, *names: str) -> list[Any]:
    """The wrappers that are of these classes of Gymnasium's."""
    wrappers = rlsim.require("gymnasium", extra="gym").wrappers
    kinds = tuple(getattr(wrappers, name) for name in names)
    return [layer for layer in layers(env) if isinstance(layer, kinds)]


def renders(env: Any) -> bool:
    return bool(of_kinds(env, *_RENDERING))


def adapting(env: Any) -> str | None:
    """The name of a normaliser that is still learning its scale."""
    found = of_kinds(env, "NormalizeObservation", "NormalizeReward")
    return next((type(layer).__name__ for layer in found if layer.update_running_mean), None)


def may_truncate(env: Any) -> bool:
    """Whether anything but a `TimeLimit` might cut an episode. Unknown code might."""
    for layer in [*layers(env), env.unwrapped]:
        module = type(layer).step.__module__
        known = module == "gymnasium.core" or module.startswith(_WITHOUT_CUTS)
        if "step" in vars(layer) or not (known or _is_harmless(layer)):
            return True
    return False


def may_mask(env: Any) -> bool:
    """Whether it might ever give a mask. Gymnasium's classic control never does."""
    inner = env.unwrapped
    is_classic = type(inner).__module__.startswith(_CLASSIC) and "step" not in vars(inner)
    return not (is_classic and is_bare(env)) or env.has_wrapper_attr("action_masks")


def is_bare(env: Any) -> bool:
    """Whether no wrapper can change what the environment does."""
    return all(map(_is_harmless, layers(env)))


def _is_harmless(layer: Any) -> bool:
    wrappers = rlsim.require("gymnasium", extra="gym").wrappers
    known = [getattr(wrappers, name) for name in _HARMLESS_WRAPPERS]
    return type(layer) in known and "step" not in vars(layer)
