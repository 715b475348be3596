"""What the wrappers around an environment may do to it."""

import copy
from typing import Any

import rlsim

_HARMLESS_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)
_WITHOUT_CUTS = "gymnasium.envs.toy_text.", "gymnasium.envs.classic_control."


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


def may_truncate(env: Any) -> bool:
    """Whether anything but a `TimeLimit` might cut an episode. Unknown code might."""
    for layer in [*layers(env), env.unwrapped]:
        module = type(layer).step.__module__
        known = module == "gymnasium.core" or module.startswith(_WITHOUT_CUTS)
        if "step" in vars(layer) or not (known or _is_harmless(layer)):
            return True
    return False


def is_bare(env: Any) -> bool:
    """Whether no wrapper can change what the environment does."""
    return all(map(_is_harmless, layers(env)))


def _is_harmless(layer: Any) -> bool:
    wrappers = rlsim.require("gymnasium", extra="gym").wrappers
    known = [getattr(wrappers, name) for name in _HARMLESS_WRAPPERS]
    return type(layer) in known and "step" not in vars(layer)
