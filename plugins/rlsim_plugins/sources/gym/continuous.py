"""A real environment whose states are vectors: for a controller, or under a policy."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sources.gym import wrappers
from rlsim_plugins.sources.gym.vectors import Layout
from rlsim_plugins.sources.gym.world import Played, World

_IN_USE = contextvars.ContextVar[Played | None]("in_use", default=None)


def problem_of(
    world: World, layout: Layout, env: Any, gamma: float, act: Callable[[Any], Any] | None = None
) -> rlsim.Problem:
    """`act` chooses the actions, unless they are `Discrete`."""
    inner = env.unwrapped
    name = inner.spec.id if inner.spec else type(inner).__name__
    return rlsim.Problem(
        environment=functools.partial(_environment, name, world, layout, act),
        gamma=gamma,
        states=layout.box(),
        actions=world.action_labels,
        time_limit=world.time_limit,
        irregular_cuts=not world.regular_cuts and wrappers.may_truncate(env),
    )


def problem_under(task: rlsim.Task, world: World, layout: Layout, env: Any) -> rlsim.Problem:
    if name := wrappers.adapting(env):
        raise rlsim.InputError(
            f"{name} changes its scale as it goes, so a state has no fixed value; take it off, or "
            "step it until it settles and then set its update_running_mean to False"
        )
    policy = _function(task.policy, "policy")
    if world.actions is None:
        return problem_of(world, layout, env, task.gamma, policy)
    behaviour = policy if task.behaviour is None else _function(task.behaviour, "behaviour")
    target: Any = None if policy is None else _OnOwnObservation(policy)
    acting: Any = None if behaviour is None else _OnOwnObservation(behaviour)
    problem = problem_of(world, layout, env, task.gamma)
    return attrs.evolve(
        problem, policy=target, behaviour=acting, off_policy=behaviour is not policy
    )


def _function(given: Any, role: str) -> Any:
    """None stands for the uniform policy."""
    if given is None or (isinstance(given, str) and given == "uniform"):
        return None
    if not callable(given):
        raise rlsim.InputError(
            f'the observations are continuous, so the {role} must be "uniform", or a function '
            "from an observation to an action or to the actions' probabilities"
        )
    return given


@attrs.frozen
class _OnOwnObservation:
    """rlsim asks about each vector as it comes, and the user's policy gets what that came from."""

    function: Callable[[Any], Any]

    def __call__(self, _: rlsim.Floats) -> Any:
        if (played := _IN_USE.get()) is None:
            raise rlsim.InputError(
                "a policy for gym answers only while its environment steps; read its "
                "probabilities from run.policy[state]"
            )
        return self.function(played.observation)


class _Vectors(rlsim.Environment):
    def __init__(self, world: World, layout: Layout, act: Any, rng: np.random.Generator) -> None:
        self._played = Played(world, int(rng.integers(2**31)))
        self._actions, self._act, self._steps = world.actions, act, 0
        self._limit = world.time_limit or np.inf
        self._layout = None if layout.is_flat else layout
        with self._played.copy as copy:
            copy.env.action_space.seed(int(rng.integers(2**31)))

    def reset(self) -> Any:
        observation = self._played.reset()
        return observation if self._layout is None else self._flattened(observation)

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        played = self._played
        if self._actions is not None:
            own = self._actions[action]
        elif self._act is not None:
            own = self._act(played.observation)
        else:
            own = played.copy.env.action_space.sample()
        outcome = played.step(own) if played.age < self._limit else played.step_past_limit(own)
        if self._layout is None:
            return outcome
        self._steps += 1
        return None if outcome[0] is None else self._flattened(outcome[0]), *outcome[1:]

    def _flattened(self, observation: Any) -> rlsim.Array:
        assert self._layout is not None
        if (vector := self._layout.flattened(observation)) is None:
            raise rlsim.InputError(
                f"step {self._steps} of {type(self).__name__}: the observation does not have the "
                f"form of {self._layout.space!s:.200}"
            )
        return vector

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        token = _IN_USE.set(self._played)
        try:
            with self._played.copy:
                yield
        finally:
            _IN_USE.reset(token)

    def close(self) -> None:
        self._played.close()


class _MaskedVectors(_Vectors):
    """rlsim keeps masks only for a class that has this method."""

    def actions_available(self) -> rlsim.Mask | None:
        return self._played.mask


def _environment(
    name: str, world: World, layout: Layout, act: Any, rng: np.random.Generator
) -> _Vectors:
    base = _MaskedVectors if world.heeds_masks and world.actions else _Vectors
    return _named(base, name)(world, layout, act, rng)


@functools.cache
def _named(base: type[_Vectors], name: str) -> type[_Vectors]:
    """Errors call an environment by the name of its class."""
    return type(name, (base,), {})
