"""Probes: the continuous states at which learners are read, with what is known of their values."""

import contextlib
import math
import numbers
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from rlsim.compiler.kernels import kernel
from rlsim.core.alignment import as_numbers
from rlsim.core.arrays import Array, Floats
from rlsim.core.box import Box
from rlsim.core.errors import InputError, checked_count, say_once
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Transitions
from rlsim.engine.walk import Walk
from rlsim.streams.environments import Environment
from rlsim.streams.following import NEVER, Cuts, uniform
from rlsim.streams.history import Histories
from rlsim.streams.observed import new_environment
from rlsim.streams.tally import BAD_NUMBER, LONGEST_EPISODE

MOST_PROBES = 1_000_000
_USUAL_PROBES, _GRID = 200, {1: 101, 2: 21}
_STEPS_TO_A_PROBE, _FEWEST_EPISODES, _ENOUGH_STEPS = 20, 20, 200_000
"""Probes are drawn from so many steps each, and from so many episodes unless those are long."""
_USUAL_ROLLOUTS, _ROLLOUT_STEPS = range(8, 101), 1_000_000
_TRIAL = 1000
"""If so many rollouts show no chance at work, there are no more."""
_FADED = 1e-6
"""A return is whole once the discounts leave less than this."""
_SINGLE_PRECISION = 1e-6
_HELD_OUT, _ROLLOUTS = range(2)


class Probing(NamedTuple):
    """What the experiment says that bears on its probes."""

    probes: Any = None
    rollouts: int | None = None
    seed: int = 0
    compiled: bool = True
    is_control: bool = False


def with_probes(problem: Problem, how: Probing) -> Problem:
    """A continuous problem whose states are the probes."""
    box, (probes, rollouts, seed, compiled, is_control) = problem.states.box, how
    assert box is not None
    if problem.actions is None or problem.environment is None:
        raise InputError("a Problem whose states are a Box needs its actions and an environment")
    prober = _Prober(problem, seed, compiled, is_control)
    has_truth = not is_control and prober.can_start_anywhere()
    if rollouts is not None and not has_truth:
        raise InputError(
            "rollouts need a fixed policy, and an environment with start_at; leave rollouts out"
        )
    known: dict[str, Any] = {}
    if probes is None and is_control and box.is_bounded and len(box) in _GRID:
        vectors = box.grid(_GRID[len(box)])
    elif probes is None or isinstance(probes, numbers.Number):
        count = checked_count("probes", _USUAL_PROBES if probes is None else probes, 1)
        _refuse_too_many(count)
        vectors, returns = prober.held_out(count, needs_returns=not (is_control or has_truth))
        known = {"returns": returns}
    else:
        vectors = _given(probes, box)
    if has_truth:
        known = prober.truth(vectors, rollouts)
    everywhere = np.ones(len(vectors), bool)
    masks: Any = {"terminal": ~everywhere, "reachable": everywhere, "start": everywhere}
    return attrs.evolve(problem, states=States.of_probes(box, vectors), **masks, **known)


def _given(probes: Any, box: Box) -> Floats:
    names = list(box.names)
    if isinstance(probes, pd.DataFrame) and not probes.columns.equals(pd.RangeIndex(len(names))):
        if not set(names) <= set(probes):
            raise InputError(f"a frame of probes needs the columns {names}")
        probes = probes[names]
    vectors = np.array(as_numbers(probes, "probes"), order="C")
    vectors = vectors[:, None] if vectors.ndim == len(names) == 1 else vectors
    if vectors.ndim != 2 or vectors.shape[1] != len(names) or not len(vectors):
        raise InputError(
            f"probes must be a count, or states shaped [probe, part] with the parts {names}; "
            f"these are shaped {list(np.shape(probes))}"
        )
    _refuse_too_many(len(vectors))
    slack = _SINGLE_PRECISION * np.abs(vectors)
    is_inside = np.isfinite(vectors) & (box.low - slack <= vectors) & (vectors <= box.high + slack)
    for probe, part in np.argwhere(~is_inside)[:1]:
        raise InputError(
            f"probe {probe} has {names[part]} = {vectors[probe, part]:g}; give a number from "
            f"{box.low[part]:g} to {box.high[part]:g}"
        )
    return vectors


def _refuse_too_many(count: int) -> None:
    if count > MOST_PROBES:
        raise InputError(f"there are {count:,} probes, and the limit is {MOST_PROBES:,}")


class _Returns(NamedTuple):
    sums: Floats
    left: Floats
    """The discount on what follows the last step that was seen, which is 0 after an end."""


class _Prober:
    """Its episodes are the policy's own, or in control those of the uniform policy."""

    def __init__(self, problem: Problem, seed: int, compiled: bool, is_control: bool) -> None:
        policy: Any = uniform if is_control else problem.policy
        self._problem = attrs.evolve(problem, policy=policy, behaviour=policy, off_policy=False)
        self._histories = Histories(self._problem, compiled)
        self._seed, gamma = seed, problem.gamma
        self._horizon = NEVER if gamma == 1 else 1 + int(math.log(_FADED, gamma) if gamma else 0)
        self._limit = problem.time_limit or NEVER
        self._heeded_below = NEVER if problem.irregular_cuts else self._limit

    def can_start_anywhere(self) -> bool:
        with contextlib.closing(new_environment(self._problem, self._rng(_ROLLOUTS))) as one:
            return type(one).start_at is not Environment.start_at

    def held_out(self, count: int, needs_returns: bool) -> tuple[Floats, Floats | None]:
        """States that are drawn evenly from the steps, with their own returns if those are whole.

        Steps past the time limit only finish returns, so that no state is chosen by its future.
        """
        history, rng = self._histories.new(), self._rng(_HELD_OUT)
        cuts = Cuts(min(self._limit + self._horizon, NEVER), self._heeded_below)
        walk = Walk(self._problem, history, rng, cuts if needs_returns else None)
        wanted = _STEPS_TO_A_PROBE * count
        pool = _Pool(count, self._limit, wanted, wanted if self._problem.continuing else None, rng)
        batches = []
        with contextlib.closing(walk.batches()) as drawn:  # type: ignore[type-var]
            for batch in drawn:
                batches.append(batch)
                pool.offer(batch, history.observations)
                if pool.is_full and not (needs_returns and pool.awaits(self._horizon)):
                    break
                if needs_returns:
                    self._refuse_endless(pool.age)
        if not needs_returns:
            return pool.vectors, None
        returns = _returns(Transitions.join(batches))
        is_whole = self._are_whole(returns.left[pool.steps])
        return pool.vectors, returns.sums[pool.steps] if is_whole else None

    def truth(self, vectors: Floats, rollouts: int | None) -> dict[str, Floats]:
        """Each probe's mean return and its standard error. Nothing, if some return is cut short."""
        rng, cuts = self._rng(_ROLLOUTS), Cuts(self._horizon, self._heeded_below)
        history = self._histories.new()
        walk = Walk(self._problem, history, rng, cuts, vectors)
        found: list[Floats] = []
        ended, steps, unfinished = 0, 0, Transitions.join([])
        total = len(vectors) * (rollouts or _USUAL_ROLLOUTS[-1])
        trial = len(vectors) * max(_USUAL_ROLLOUTS[0], math.ceil(_TRIAL / len(vectors)))
        with contextlib.closing(walk.batches()) as drawn:  # type: ignore[type-var]
            for batch in drawn:
                if not len(batch.ends):
                    unfinished = Transitions.join([unfinished, batch])
                    self._refuse_endless(len(unfinished))
                    continue
                batch = Transitions.join([unfinished, batch])
                ends, returns = batch.ends[: total - ended], _returns(batch)
                firsts, unfinished = np.append(0, ends[:-1]), batch[ends[-1] :]
                if not self._are_whole(returns.left[firsts]):
                    return {}
                found.append(returns.sums[firsts])
                if rollouts is None and ended < len(vectors) <= ended + len(ends):
                    total = len(vectors) * _affordable(steps + ends[len(vectors) - ended - 1])
                ended, steps = ended + len(ends), steps + ends[-1]
                if rollouts is None and ended - len(ends) < trial <= min(ended, total):
                    rounds = np.concatenate(found)[:trial].reshape(-1, len(vectors))
                    total = trial if (rounds == rounds[0]).all() else total
                if ended >= total:
                    break
        rounds = np.concatenate(found)[:total].reshape(-1, len(vectors))
        changes = rounds - rounds[0]  # so that equal returns have their own mean, and no error
        errors = changes.std(axis=0, ddof=1) / np.sqrt(len(rounds))
        return {"true_values": rounds[0] + changes.mean(axis=0), "true_value_errors": errors}

    def _rng(self, purpose: int) -> np.random.Generator:
        """No run has this number."""
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(2**63, purpose)))

    def _refuse_endless(self, age: int) -> None:
        if age > LONGEST_EPISODE and self._horizon > LONGEST_EPISODE:
            raise InputError(
                f"under this policy an episode has lasted {LONGEST_EPISODE:,} steps with no time "
                "limit, so its states may have no finite value; lower gamma"
            )

    def _are_whole(self, left: Floats) -> bool:
        if is_cut := bool((left > _FADED * 1.01).any()):
            say_once(
                "the environment cuts episodes before the probes' returns are whole, so there is "
                "no error to measure; if only a time limit cuts them, give its Problem that "
                "time_limit and no irregular_cuts, or give gym regular_cuts=True"
            )
        return not is_cut


def _affordable(steps_to_a_round: int) -> int:
    return int(np.clip(_ROLLOUT_STEPS // steps_to_a_round, _USUAL_ROLLOUTS[0], _USUAL_ROLLOUTS[-1]))


class _Pool:
    """Keeps `count` of the steps that it is offered, each as likely as another, in order of time.

    It takes whole episodes until it has had `wanted` steps and enough episodes, or `most` steps.
    """

    def __init__(
        self, count: int, limit: int, wanted: int, most: int | None, rng: np.random.Generator
    ) -> None:
        self._count, self._limit, self._wanted = count, limit, wanted
        self._most, (self._rng,) = most or max(_ENOUGH_STEPS, 2 * wanted), rng.spawn(1)
        self._keys, self.steps = np.empty(0), np.empty(0, int)
        self.vectors: Any = None
        self._seen = self._taken = self._episodes = self.age = 0
        self.is_full = False

    def offer(self, batch: Transitions, observations: Any) -> None:
        places, ends = np.arange(len(batch)), batch.ends
        earlier = ends.searchsorted(places, "right")
        ages = places - np.append(-self.age, ends)[earlier]
        if not self.is_full:
            counts = ages < self._limit
            taken = self._taken + counts.cumsum() - counts
            is_enough = (taken >= self._wanted) & (self._episodes + earlier >= _FEWEST_EPISODES)
            is_closed = np.logical_or.accumulate(is_enough & (ages == 0) | (taken >= self._most))
            chosen = places[counts & ~is_closed]
            self._keep(chosen, observations[batch.state[chosen]])
            self._taken, self.is_full = self._taken + len(chosen), bool(is_closed[-1])
        self._seen, self._episodes = self._seen + len(batch), self._episodes + len(ends)
        self.age = int(len(batch) - ends[-1] if len(ends) else self.age + len(batch))

    def awaits(self, horizon: int) -> bool:
        """Whether the last step's return has yet to end or fade."""
        return bool(self._seen - self.steps[-1] <= min(self.age, horizon))

    def _keep(self, chosen: Array, vectors: Floats) -> None:
        keys = np.append(self._keys, self._rng.random(len(chosen)))
        vectors = vectors if self.vectors is None else np.vstack([self.vectors, vectors])
        kept = np.sort(keys.argsort(kind="stable")[: self._count])
        self._keys, self.vectors = keys[kept], vectors[kept]
        self.steps = np.append(self.steps, self._seen + chosen)[kept]


def _returns(batch: Transitions) -> _Returns:
    if not np.isfinite(batch.reward).all():
        raise InputError(f"in an episode for the probes: {BAD_NUMBER}")
    return _Returns(*_backward(batch.rows))


@kernel
def _backward(rows: Array) -> tuple[Floats, Floats]:
    sums, left = np.empty(len(rows)), np.empty(len(rows))
    following, weight = 0.0, 1.0
    for i in range(len(rows) - 1, -1, -1):
        t = rows[i]
        if t.truncated:
            following, weight = 0.0, 1.0
        following, weight = t.reward + t.discount * following, t.discount * weight
        sums[i], left[i] = following, weight
    return sums, left
