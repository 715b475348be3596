"""Steps a real environment: under a policy that is a table or a function, or for a controller."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.sources.gym.copies import Copy


@attrs.frozen
class Stepper:
    copy: Callable[[int], Copy]
    """Gives a run its environment, from a seed."""
    observe: Callable[[Any], Hashable]
    """Used unless the copy has its own."""
    states: rlsim.States | None
    actions: range | None
    """None where they are not a `Discrete` space."""
    policy: Any
    """An array, a function of the observation, or None to sample the action space."""
    behaviour: Any
    """The same, or None where the policy itself acts."""
    time_limit: int | None
    regular_cuts: bool
    """The user says that only the time limit truncates."""
    terminal: frozenset[Hashable] = frozenset()
    tabulated: Floats | None = None
    """What a function that stands for the policy is assumed to do."""

    def __call__(self, rng: np.random.Generator) -> rlsim.LabelledStream:
        seed = int(rng.integers(2**31))
        copy = self.copy(seed)
        return _Stream(self._steps(copy, seed, rng), self.states, copy)

    def _steps(self, copy: Copy, first_seed: int, rng: np.random.Generator) -> Iterator[rlsim.Step]:
        env, observe = copy.env, copy.observe or self.observe
        env.action_space.seed(int(rng.integers(2**31)))
        for seed in itertools.chain([first_seed], itertools.repeat(None)):
            observation, _ = env.reset(seed=seed)
            state = observe(observation)
            for age in itertools.count(1):
                action, number, rho = self._choose(env, observation, state, rng)
                observation, reward, terminated, truncated, _ = env.step(action)
                after = observe(observation)
                terminated = bool(terminated or (self.terminal and after in self.terminal))
                if truncated and self.regular_cuts and not terminated:
                    _refuse_irregular_cut(age, self.time_limit)
                truncated = bool(truncated or age == self.time_limit)
                yield rlsim.Step(state, float(reward), after, terminated, truncated, number, rho)
                if terminated or truncated:
                    break
                state = after

    def _choose(
        self, env: Any, observation: Any, state: Hashable, rng: np.random.Generator
    ) -> tuple[Any, int, float]:
        """The action, its number and its importance ratio."""
        if self.actions is None:
            return (
                env.action_space.sample() if self.policy is None else self.policy(observation),
                0,
                1.0,
            )
        acting = target = self._chances(self.policy, observation, state)
        if (
            self.tabulated is not None
            and (target != self._chances(self.tabulated, None, state)).any()
        ):
            raise rlsim.InputError(
                f"the policy changed its answer in state {state!r}; have it return probabilities "
                "that depend on the observation alone"
            )
        if self.behaviour is not None:
            acting = self._chances(self.behaviour, observation, state)
            if ((target > 0) & (acting == 0)).any():
                raise rlsim.InputError(
                    f"in state {state!r} the policy takes an action that the behaviour never takes"
                )
        cumulative = acting.cumsum()
        number = int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))
        return self.actions[number], number, target[number] / acting[number]

    def _chances(self, policy: Any, observation: Any, state: Hashable) -> Floats:
        assert self.actions is not None
        if callable(policy):
            return as_chances(policy(observation), self.actions)
        assert self.states is not None
        row: Floats = policy[self.states.index(state)]
        return row


class Controlled(rlsim.Environment):
    def __init__(
        self,
        copy: Callable[[int], Copy],
        observe: Callable[[Any], Hashable],
        actions: range,
        time_limit: int | None,
        regular_cuts: bool,
        rng: np.random.Generator,
    ) -> None:
        self._time_limit, self._regular_cuts = time_limit, regular_cuts
        seed = int(rng.integers(2**31))
        self._copy, self._actions, self._seeds = copy(seed), actions, iter([seed])
        self._observe = self._copy.observe or observe

    def reset(self) -> Hashable:
        self._age = 0
        return self._observe(self._copy.env.reset(seed=next(self._seeds, None))[0])

    def step(self, action: int) -> tuple[Hashable, float, bool, bool]:
        observation, reward, terminated, truncated, _ = self._copy.env.step(self._actions[action])
        self._age += 1
        if truncated and self._regular_cuts and not terminated:
            _refuse_irregular_cut(self._age, self._time_limit)
        return self._observe(observation), reward, terminated, truncated

    def in_use(self) -> Copy:
        return self._copy

    def close(self) -> None:
        with self._copy:
            self._copy.env.close()


def _refuse_irregular_cut(age: int, time_limit: int | None) -> None:
    if age != time_limit:
        raise rlsim.InputError(
            f"the environment truncated an episode at step {age}, which is not its time limit; "
            "leave out regular_cuts"
        )


class _Stream(rlsim.LabelledStream):
    """Swaps the run's copy in for each batch, so that learners never see it in place."""

    def __init__(
        self, steps: Iterator[rlsim.Step], states: rlsim.States | None, copy: Copy
    ) -> None:
        super().__init__(steps, states)
        self._copy = copy

    def __iter__(self) -> Iterator[rlsim.Transitions]:
        batches = super().__iter__()
        try:
            while True:
                with self._copy:
                    batch = next(batches)
                yield batch
        finally:
            with self._copy:
                self._copy.env.close()


def as_chances(choice: Any, actions: range) -> Floats:
    """What a policy function returned, an action or probabilities, as probabilities."""
    if rlsim.has_labels(choice):
        choice = np.nan_to_num(rlsim.aligned(choice, {"action": _labels(actions)}, "the policy"))
    chances = np.asarray(choice)
    if chances.ndim == 0 and chances.item() in actions:
        return np.array([action == chances.item() for action in actions], float)
    numeric = chances.dtype.kind in "biuf" and not np.ma.is_masked(choice)
    fits = numeric and chances.shape == (len(actions),)
    if fits and rlsim.is_distribution(chances):
        return np.asarray(np.maximum(chances, 0), float)
    raise rlsim.InputError(
        f"a policy must return an action from {actions[0]} to {actions[-1]}, or {len(actions)} "
        f"probabilities that sum to 1, not {choice!r:.60}"
    )


@functools.cache
def _labels(actions: range) -> rlsim.States:
    return rlsim.States(actions)
