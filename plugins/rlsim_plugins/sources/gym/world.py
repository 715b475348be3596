"""One run's environment, as a policy or a controller steps it."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sources.gym import spaces, table, wrappers
from rlsim_plugins.sources.gym.copies import Copy
from rlsim_plugins.sources.gym.evidence import Jury
from rlsim_plugins.sources.gym.masks import Masks, are_described

_OLD_API = (
    "the environment has the old Gym API. Gymnasium's reset takes a seed and returns the "
    "observation and an info, and its step returns the observation, the reward, terminated, "
    "truncated and an info"
)


@attrs.frozen
class World:
    """What all the runs share."""

    copy: Callable[[int], Copy]
    """Gives a run its environment, from a seed."""
    observe: Callable[[Any], Hashable] | None
    """Used unless the copy has its own. With None, observations stay as they are."""
    actions: range | None
    """None where they are not a `Discrete` space."""
    time_limit: int | None
    regular_cuts: bool
    """The user says that only the time limit truncates."""
    heeds_masks: bool
    jury: Jury | None
    """Where the truth rests on a `P` that the steps could refute."""

    @property
    def action_labels(self) -> rlsim.Array:
        """Unless they are `Discrete`, rlsim sees only one, and any label would pass for theirs."""
        return np.array(self.actions or [None])


class Played:
    """Call `reset` and `step` only while `copy` is in place."""

    def __init__(self, world: World, seed: int) -> None:
        self.world, self.copy, self._seeds = world, world.copy(seed), iter([seed])
        self._observe = self.copy.observe or world.observe
        self._evidence = None if world.jury is None else world.jury.evidence_for(seed)
        self._masks: Masks | None = None
        self.mask: rlsim.Mask | None = None
        """The actions that the present state has, if the environment says."""

    def reset(self) -> Any:
        env, world = self.copy.env, self.world
        self.observation, info = env.reset(seed=next(self._seeds, None))
        if world.heeds_masks and world.actions and not self._masks:
            self._masks = Masks(env, world.actions)
        self.mask, self.age = self._masks(info) if self._masks else None, 0
        if self._evidence:
            self._evidence.check_start(int(self.observation))
        return self.observation if self._observe is None else self._observe(self.observation)

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        before, self.age = self.observation, self.age + 1
        if self._evidence:
            before = int(before)  # an array may be changed in place
        self.observation, reward, terminated, truncated, info = self.copy.env.step(action)
        if type(reward) is not float:
            reward = spaces.reward_of(reward)
        if truncated and self.world.regular_cuts and not terminated:
            self._refuse_irregular_cut()
        if self._masks and not terminated:
            self.mask = self._masks(info)
        if self._evidence:
            after = 0 if terminated else int(self.observation)
            self._evidence.add_of_a_run((before, action, after, reward, bool(terminated), self.age))
        seen = self.observation if self._observe is None else self._observe(self.observation)
        return seen, reward, terminated, truncated

    def step_past_limit(self, action: Any) -> tuple[Any, float, bool, bool]:
        """For a probe's return. It must be a step of the same episode, as if it had no limit."""
        with wrappers.lifted(self._limits):
            outcome = self.step(action)
        if not wrappers.have_counted(self._limits, self.age):
            raise _cannot_go_on("a wrapper such as Autoreset starts a new episode there")
        return outcome

    @functools.cached_property
    def _limits(self) -> list[Any]:
        if wrappers.of_kinds(self.copy.env, "TimeAwareObservation"):
            raise _cannot_go_on("TimeAwareObservation makes that limit part of the state")
        return wrappers.of_kinds(self.copy.env, "TimeLimit")

    def close(self) -> None:
        with self.copy:
            self.copy.env.close()

    def _refuse_irregular_cut(self) -> None:
        if self.age > (self.world.time_limit or self.age):
            raise _cannot_go_on(f"the environment itself truncates at step {self.age}")
        if self.age != self.world.time_limit:
            raise rlsim.InputError(
                f"the environment truncated an episode at step {self.age}, which is not its time "
                "limit; leave out regular_cuts"
            )


def _cannot_go_on(reason: str) -> rlsim.InputError:
    return rlsim.InputError(
        f"the probes' returns must be finished past the time limit, but {reason}; remove that, or "
        "leave out regular_cuts and do without return_rmse"
    )


def refuse_old_api(spare: Copy) -> None:
    """Most wrappers fail on the old API with no word of why, but one may translate it."""
    with table.unrendered(spare) as env:
        if _has_old_api(env.unwrapped) and _has_old_api(env) is not False:
            raise rlsim.InputError(_OLD_API)


def needs_masks(spare: Copy) -> bool:
    """Not where `P` describes the masked actions too. It knows nothing of a wrapper's own mask."""
    with table.unrendered(spare) as env:
        if not wrappers.may_mask(env):
            return False
        if not are_described(env) or any(hasattr(x, "action_masks") for x in wrappers.layers(env)):
            return True
        if wrappers.is_bare(env):
            return False
        inner = env.unwrapped
        return Masks(inner, range(inner.action_space.n))(inner.reset(seed=0)[1]) is None


def gives_masks(spare: Copy, actions: range) -> bool:
    with table.unrendered(spare) as env:
        env = env.unwrapped if wrappers.is_bare(env) else env  # so that nothing records the trial
        return Masks(env, actions)(env.reset(seed=0)[1]) is not None


def _has_old_api(env: Any) -> bool | None:
    """None if it fails, as it may on an action that no policy would take."""
    with contextlib.suppress(Exception):
        parameters = inspect.signature(env.reset).parameters.values()
        if not any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters):
            return True
        first = env.reset(seed=0)
        is_pair = isinstance(first, tuple | list) and len(first) == 2 and not np.isscalar(first[1])
        return not is_pair or len(env.step(env.action_space.sample())) == 4
    return None
