"""Makes an environment from its id, the same one every time."""

import dataclasses
import importlib
from collections.abc import Mapping
from typing import Any, Self

import attrs

import rlsim
from rlsim_plugins.sources.gym.copies import Copy, reseeded


def made(id: Any, options: Mapping[str, Any], time_limit: int | None, entropy: int = 0) -> Any:
    """`id` may also be an `EnvSpec`. `entropy` seeds the generators that it makes with no seed."""
    gymnasium = rlsim.require("gymnasium", extra="gym")
    keywords = {**options, **({"max_episode_steps": time_limit} if time_limit else {})}
    try:
        # The constructor may draw from the global generators.
        with Copy(0, None, None, entropy=entropy):
            env = gymnasium.make(id, **keywords)
    except (gymnasium.error.Error, TypeError, KeyError, ModuleNotFoundError) as error:
        raise rlsim.InputError(f"cannot make {id}: {error}") from None
    lakes = importlib.import_module("gymnasium.envs.toy_text.frozen_lake")
    given = env.unwrapped.spec.kwargs
    if type(env.unwrapped) is lakes.FrozenLakeEnv and (
        given.get("desc") is None and given.get("map_name", "") is None
    ):  # its random map takes no seed
        return made(id, {**options, "desc": lakes.generate_random_map(seed=0)}, time_limit, entropy)
    return env


@attrs.frozen
class EnvMaker:
    """Makes an environment anew for each run, where it cannot be copied."""

    spec: Any
    """In place of the id, which a worker's registry may lack."""
    options: Mapping[str, Any]
    time_limit: int | None

    @classmethod
    def of(cls, env: Any, options: Mapping[str, Any], time_limit: int | None) -> Self:
        gymnasium = rlsim.require("gymnasium", extra="gym")
        spec = gymnasium.spec(env.unwrapped.spec.id)
        if isinstance(spec.entry_point, str):
            creator = gymnasium.envs.registration.load_env_creator(spec.entry_point)
            spec = dataclasses.replace(spec, entry_point=creator)
        return cls(spec, options, time_limit)

    def copy(self, seed: int) -> Copy:
        env = made(self.spec, self.options, self.time_limit, seed)
        own = vars(env.unwrapped)
        own.update(zip(list(own), reseeded(list(own.values()), seed), strict=True))
        return Copy(seed, env, None)
