"""Tests real steps against the model in an environment's `P`."""

import collections
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import rlsim
from rlsim_plugins.sources.gym import spaces

Outcome = tuple[int | None, float]
"""The next state, which is None on termination, and the reward."""

_TRIAL_STEPS, _TRIAL_STARTS = 5000, 500
_FLUKE_IN_A_TRIAL, _FLUKE_IN_A_RUN = 1e-6, 1e-12
"""Runs are many, and each is tested again and again."""
_LOOKAHEAD = 200
_MOST_WAITING = 4096
"""A run's steps are counted in bulk, which is quicker."""
_REFUTED = (
    "the environment's steps do not follow its P, so the true values would be wrong. Correct P, "
    "have a clock of its own return truncated, and draw new numbers in each run; or, to run with "
    "no truth, give it as env=gymnasium.Wrapper(...). Any runs that are saved rest on this P too, "
    "so choose a new folder"
)


class TrialStep(NamedTuple):
    state: int
    action: int
    outcome: Outcome
    age: int


class Claims(dict[tuple[int, int], dict[Outcome, float]]):
    """By state and action, the chance that the model gives each outcome."""

    def __init__(self, model: rlsim.Model) -> None:
        self.model = model

    def __missing__(self, key: tuple[int, int]) -> dict[Outcome, float]:
        model, chances = self.model, collections.defaultdict[Outcome, float](float)
        pair = (key[0] - model.states[0]) * len(model.actions) + key[1] - model.actions[0]
        for i in range(*model.pair.searchsorted([pair, pair + 1])):
            after = model.states[model.next_state[i]]
            chances[outcome_of(after, model.reward[i], model.terminated[i])] += model.probability[i]
        return self.setdefault(key, dict(chances))


class Evidence:
    """Some real steps, as counts."""

    def __init__(self, claims: Claims) -> None:
        self._claims = claims
        self._seen: dict[tuple[int, int, int], collections.Counter[Outcome]]
        self._seen = collections.defaultdict(collections.Counter)
        """By state, action, and the binary digits in the step's age."""
        self._count = self._tested = self._oldest = 0
        self._all_end = 1.0
        """The chance that all the steps of the oldest age terminate, or NaN if one did not."""
        self._waiting: list[Any] = []
        self._most_waiting = 1

    def add(self, step: TrialStep, count: int = 1) -> None:
        self._seen[step.state, step.action, step.age.bit_length()][step.outcome] += count
        self._count += count
        if step.age > self._oldest:
            self._oldest, self._all_end = step.age, 1.0
        if step.age == self._oldest:
            claimed = self._claims[step[:2]].items()
            ending = sum(chance for (after, _), chance in claimed if after is None)
            self._all_end *= ending**count if step.outcome[0] is None else math.nan

    def add_of_a_run(self, step: tuple[int, int, int, float, bool, int]) -> None:
        """The state, action, next state, reward, whether it terminated, and its age.

        A run may go where no trial did. Its steps are tested whenever they are a third more.
        """
        self._waiting.append(step)
        if len(self._waiting) < self._most_waiting:
            return
        for (state, action, *outcome, age), count in collections.Counter(self._waiting).items():
            self.add(TrialStep(state, action, outcome_of(*outcome), age), count)
        self._waiting, self._most_waiting = [], min(self._count // 3 + 1, _MOST_WAITING)
        if 3 * self._count >= 4 * self._tested:
            self._tested = self._count
            if self.refutes(_FLUKE_IN_A_RUN):
                raise rlsim.InputError(_REFUTED)

    def check_start(self, state: int) -> None:
        model = self._claims.model
        row = model.states.index(state)
        if model.terminal[row] or not (model.start[row] or model.start_is_sampled):
            raise rlsim.InputError(
                f"an episode started in state {state}, which was not known to be a start; give "
                "the environment an initial_state_distrib that holds each start's chance"
            )

    def refutes(self, fluke: float) -> bool:
        """By G-tests, or as the longest episodes all terminate at once, as if by a clock."""
        of_any_age = collections.defaultdict[Any, collections.Counter[Outcome]](collections.Counter)
        for key, seen in self._seen.items():
            of_any_age[key[:2]].update(seen)
        return self._all_end < fluke / 1000 or any(
            _chance_of([(seen, self._claims[key[:2]]) for key, seen in counts.items()]) < fluke
            for counts in (of_any_age, self._seen)
        )


class Jury:
    """Pools the evidence of an experiment's runs, since each may be too short to refute `P`."""

    def __init__(self, model: rlsim.Model) -> None:
        self._claims, self._seeds = Claims(model), set[int]()
        self._pooled = Evidence(self._claims)

    def evidence_for(self, seed: int) -> Evidence:
        """Controllers share a run's seed, and the same luck must not count twice."""
        if seed in self._seeds:
            return Evidence(self._claims)
        self._seeds.add(seed)
        return self._pooled


def is_borne_out(env: Any, model: rlsim.Model, limit: int | None, *, is_trusted: bool) -> bool:
    """By some starts and random steps. Code that is not trusted also takes long episodes."""
    starts = collections.Counter([int(env.reset(seed=0)[0])])
    starts.update(int(env.reset()[0]) for _ in range(_TRIAL_STARTS))
    claimed = dict(zip(model.states, model.start.tolist(), strict=True))
    if _chance_of([(starts, claimed)]) < _FLUKE_IN_A_TRIAL:
        return False
    for allowed in [model.available] if is_trusted else [model.available, _lingering(model)]:
        evidence = Evidence(Claims(model))
        for step in random_steps(env, model, limit, _TRIAL_STEPS, allowed):
            evidence.add(step)
        if evidence.refutes(_FLUKE_IN_A_TRIAL):
            return False
    return True


def random_steps(
    env: Any, model: rlsim.Model, limit: int | None, count: int, allowed: rlsim.Mask
) -> Iterator[TrialStep]:
    """Each is yielded while the environment is in the state that it led to."""

    @functools.cache
    def choices(state: int) -> list[int]:
        own = model.actions[allowed[model.states.index(state)]] if state in model.states else []
        return [*map(int, own if len(own) else model.actions)]

    state, age = int(env.reset()[0]), 1
    for draw in trial_rng().random(count).tolist():
        action = choices(state)[int(draw * len(choices(state)))]
        after, reward, terminated, truncated, _ = env.step(action)
        yield TrialStep(state, action, outcome_of(after, reward, terminated), age)
        if terminated or truncated or age == limit:
            state, age = int(env.reset()[0]), 1
        else:
            state, age = int(after), age + 1


def trial_rng() -> np.random.Generator:
    """For a trial's actions, which must not repeat the numbers of an environment with seed 0."""
    return np.random.default_rng(0).spawn(1)[0]


def outcome_of(after: Any, reward: Any, terminated: Any) -> Outcome:
    """The reward is rounded to single precision, in which `step` may give it."""
    fraction, exponent = math.frexp(spaces.reward_of(reward))
    return None if terminated else int(after), math.ldexp(round(fraction * 2**24, 0), exponent - 24)


def _lingering(model: rlsim.Model) -> rlsim.Mask:
    """The actions that put an episode's end off for longest."""
    going_on = model.probability * ~model.terminated
    lengths: rlsim.Array = np.zeros(model.shape)
    for _ in range(_LOOKAHEAD):
        ahead = going_on * (1 + lengths.max(axis=1)[model.next_state])
        lengths = np.bincount(model.pair, ahead, lengths.size).reshape(model.shape)
    allowed: rlsim.Mask = rlsim.greedy_policies(lengths, model.available) > 0
    return allowed


def _chance_of(tests: Sequence[tuple[collections.Counter[Any], Mapping[Any, float]]]) -> float:
    """Of counts that are so far from their chances. It errs high, as the counts may be small."""
    surprise, freedom = 0.0, 1
    for seen, chances in tests:
        if not all(map(chances.get, seen)):
            return 0.0
        total = seen.total()
        surprise += sum(2 * n * math.log(n / total / chances[each]) for each, n in seen.items())
        freedom += sum(map(bool, chances.values())) - 1
    return float(special.chdtrc(2 * freedom, max(surprise, 0.0)))
