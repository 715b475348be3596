"""Steps a real environment: under a policy that is a table or a function, or for a controller."""

import bisect
import functools
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.sources.gym.copies import Copy
from rlsim_plugins.sources.gym.world import Played, World

_WHOLE = int, np.integer


@attrs.frozen
class Stepper:
    world: World
    states: rlsim.States | None
    policy: Any = None
    """An array, a function of the observation, or None to sample the action space."""
    behaviour: Any = None
    """The same, or None where the policy itself acts."""
    terminal: frozenset[Hashable] = frozenset()
    tabulated: Floats | None = None
    """What a function that stands for the policy is assumed to do."""

    def __call__(self, rng: np.random.Generator) -> rlsim.LabelledStream:
        played = Played(self.world, int(rng.integers(2**31)))
        return _Stream(self._steps(played, rng), self.states, played)

    def _steps(self, played: Played, rng: np.random.Generator) -> Iterator[rlsim.Step]:
        played.copy.env.action_space.seed(int(rng.integers(2**31)))
        while True:
            state, is_over = played.reset(), False
            while not is_over:
                action, number, rho = self._choose(played, state, rng)
                after, reward, terminated, truncated = played.step(action)
                terminated = bool(terminated or (self.terminal and after in self.terminal))
                truncated = bool(truncated or played.age == self.world.time_limit)
                yield rlsim.Step(state, reward, after, terminated, truncated, number, rho)
                state, is_over = after, terminated or truncated

    def _choose(
        self, played: Played, state: Hashable, rng: np.random.Generator
    ) -> tuple[Any, int, float]:
        """The action, its number and its importance ratio."""
        observation, actions = played.observation, self.world.actions
        if actions is None:
            space = played.copy.env.action_space
            return space.sample() if self.policy is None else self.policy(observation), 0, 1.0
        target = self._chances(self.policy, observation, state)
        if self.tabulated is not None and target != self._chances(self.tabulated, None, state):
            raise rlsim.InputError(
                f"the policy changed its answer in state {state!r}; have it return probabilities "
                "that depend on the observation alone"
            )
        acting = target = _within(played.mask, target, state)
        if self.behaviour is not None:
            acting = _within(played.mask, self._chances(self.behaviour, observation, state), state)
            if any(own > 0 and not other for own, other in zip(target, acting, strict=True)):
                raise rlsim.InputError(
                    f"in state {state!r} the policy takes an action that the behaviour never takes"
                )
        cumulative = [*itertools.accumulate(acting)]
        number = bisect.bisect(cumulative, rng.random() * cumulative[-1])
        return actions[number], number, target[number] / acting[number]

    def _chances(self, policy: Any, observation: Any, state: Hashable) -> list[float]:
        """For a few actions, a list is several times as fast as an array."""
        assert self.world.actions is not None
        if callable(policy):
            return as_chances(policy(observation), self.world.actions)
        assert self.states is not None
        row: list[float] = policy[self.states.index(state)].tolist()
        return row


def _within(mask: rlsim.Mask | None, given: list[float], state: Hashable) -> list[float]:
    """A policy's chances, shared among the actions that are not masked."""
    if mask is None or not (chances := np.array(given))[~mask].any():
        return given
    if not (total := chances[mask].sum()):
        raise rlsim.InputError(
            f"in state {state!r} the environment masks every action that the policy takes; "
            "correct the policy, or give masks=False"
        )
    shared: list[float] = (chances * mask / total).tolist()
    return shared


class Controlled(rlsim.Environment):
    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self._played = Played(world, int(rng.integers(2**31)))

    def reset(self) -> Any:
        return self._played.reset()

    def step(self, action: int) -> tuple[Hashable, float, bool, bool]:
        assert self._played.world.actions is not None
        return self._played.step(self._played.world.actions[action])

    def actions_available(self) -> rlsim.Mask | None:
        return self._played.mask

    def in_use(self) -> Copy:
        return self._played.copy

    def close(self) -> None:
        self._played.close()


class _Stream(rlsim.LabelledStream):
    """Swaps the run's copy in for each batch, so that learners never see it in place."""

    def __init__(
        self, steps: Iterator[rlsim.Step], states: rlsim.States | None, played: Played
    ) -> None:
        super().__init__(steps, states)
        self._played = played

    def __iter__(self) -> Iterator[rlsim.Transitions]:
        batches = super().__iter__()
        try:
            while True:
                with self._played.copy:
                    batch = next(batches)
                yield batch
        finally:
            self._played.close()


def as_chances(choice: Any, actions: range) -> list[float]:
    """What a policy function returned, an action or probabilities, as probabilities."""
    if isinstance(choice, _WHOLE) and int(choice) in actions:
        return _surely(int(choice), actions)
    if rlsim.has_labels(choice):
        choice = np.nan_to_num(rlsim.aligned(choice, {"action": _labels(actions)}, "the policy"))
    chances = np.asarray(choice)
    if chances.ndim == 0 and chances.item() in actions:
        return _surely(int(chances.item()), actions)
    numeric = chances.dtype.kind in "biuf" and not np.ma.is_masked(choice)
    fits = numeric and chances.shape == (len(actions),)
    if fits and rlsim.is_distribution(chances):
        listed: list[float] = np.maximum(chances, 0).astype(float).tolist()
        return listed
    raise rlsim.InputError(
        f"a policy must return an action from {actions[0]} to {actions[-1]}, or {len(actions)} "
        f"probabilities that sum to 1, not {choice!r:.60}"
    )


def _surely(action: int, actions: range) -> list[float]:
    chances = [0.0] * len(actions)
    chances[action - actions.start] = 1.0
    return chances


@functools.cache
def _labels(actions: range) -> rlsim.States:
    return rlsim.States(actions)
