"""Probes: the continuous states at which learners are read, with what is known of their values."""

import contextlib
import math
import numbers
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeAlias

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
from rlsim.specs import registry
from rlsim.streams.environments import Environment
from rlsim.streams.following import NEVER, Cuts, uniform
from rlsim.streams.history import Histories
from rlsim.streams.observed import Observed, new_environment
from rlsim.streams.tally import LONGEST_EPISODE

MOST_PROBES = 1_000_000
_USUAL_PROBES, _GRID = 200, {1: 101, 2: 21}
_STEPS_TO_A_PROBE, _FEWEST_EPISODES, _FIRST_STEPS = 20, 40, 5000
"""Probes are drawn from so many steps each, and from the first steps of so many episodes."""
_FEWEST_ROLLOUTS, _USUAL_ROLLOUTS, _ROLLOUTS_IN_ALL, _ROLLOUT_STEPS = 8, 100, 20_000, 1_000_000
_TRIAL_STEPS = 200_000
"""If so many steps of rollouts show no chance at work, there are no more."""
_FADED = 1e-6
"""A return is whole once the discounts leave less than this."""
_SINGLE_PRECISION = 1e-6
_HELD_OUT, _ROLLOUTS = range(2)
_Found: TypeAlias = tuple[Floats, dict[str, Any]]
"""Probes, and what is known of them, as fields of a `Problem`."""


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
    is_grid = probes is None and is_control and box.is_bounded and len(box) in _GRID
    if is_grid or not (probes is None or isinstance(probes, numbers.Number)):
        vectors = box.grid(_GRID[len(box)]) if is_grid else _given(probes, box)
        found = prober.with_actions(vectors) if is_control else (vectors, {})
        if found is None and not is_grid:
            raise InputError(
                "states lack some actions, and without start_at those of a given probe are "
                "unknown; give probes as a count"
            )
    else:
        found = None
    if found is None:
        count = checked_count("probes", _USUAL_PROBES if probes is None else probes, 1)
        _refuse_too_many(count)
        found = prober.held_out(count, needs_returns=not (is_control or has_truth))
    vectors, known = found
    known = prober.truth(vectors, rollouts) if has_truth else known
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

    def with_actions(self, vectors: Floats) -> _Found | None:
        """These probes and the actions that they have, or None if that cannot be known."""
        environment = new_environment(self._problem, self._rng(_ROLLOUTS))
        with contextlib.closing(environment), environment.in_use():
            world = Observed(environment, self._problem, self._histories.new())
            if world.masks is None:
                return vectors, {}
            if type(environment).start_at is not Environment.start_at:
                masks = [world.masks[world.start_at(each)] for each in vectors]
                return vectors, {"actions_of_probes": np.array(masks)}
        if not registry.is_built_in(type(environment).__module__):
            return None
        # A built-in one only passes on the flags of another, which may have none.
        self.held_out(_USUAL_PROBES, needs_returns=False)
        return None if self._has_met_flags else (vectors, {})

    def held_out(self, count: int, needs_returns: bool) -> _Found:
        """States that are drawn evenly from the steps, with their own returns if those are whole.

        Steps past the limit only finish returns, so that no state is chosen by its future.
        """
        history, rng, wanted = (
            self._histories.new(),
            self._rng(_HELD_OUT),
            _STEPS_TO_A_PROBE * count,
        )
        limit = min(self._limit, max(_FIRST_STEPS, wanted // _FEWEST_EPISODES))
        cuts = Cuts(min(limit + self._horizon * needs_returns, NEVER), self._heeded_below)
        walk, pool = Walk(self._problem, history, rng, cuts), _Pool(count, limit, wanted, rng)
        batches = []
        with contextlib.closing(walk):
            for batch in _checked_batches(walk):
                batches += [batch] * needs_returns
                states = batch.state
                pool.offer(
                    batch, np.hstack([history.observations[states], walk.world.available[states]])
                )
                if pool.is_full:
                    break
                self._refuse_endless(pool.age)
        vectors, masks = np.split(pool.rows, [history.observations.shape[1]], axis=1)
        self._has_met_flags = bool(walk.world.has_masked[0])
        known: dict[str, Any] = {"actions_of_probes": masks > 0}
        if needs_returns:
            returns = _returns(Transitions.join(batches))
            if self._are_whole(returns.left[pool.steps]):
                known["returns"] = returns.sums[pool.steps]
        return vectors, known

    def truth(self, vectors: Floats, rollouts: int | None) -> dict[str, Any]:
        """Each probe's mean return and its standard error. Nothing, if some return is cut short."""
        found: list[Floats] = []
        with contextlib.closing(self._rounds(vectors)) as rounds:
            for returns, steps in rounds:
                if not self._are_whole(returns.left):
                    return {}
                if not found:
                    total = rollouts or _affordable(len(vectors), steps)
                    trial = 0 if rollouts else max(_FEWEST_ROLLOUTS, _TRIAL_STEPS // steps)
                found.append(returns.sums)
                if len(found) == total or (len(found) == trial and not np.ptp(found, axis=0).any()):
                    break
        changes = found - found[0]  # so that equal returns have their own mean, and no error
        errors = changes.std(axis=0, ddof=1) / np.sqrt(len(found))
        return {"true_values": found[0] + changes.mean(axis=0), "true_value_errors": errors}

    def _rounds(self, vectors: Floats) -> Generator[tuple[_Returns, int], None, None]:
        """A rollout from each probe, over and over, with the steps that those took."""
        cuts = Cuts(self._horizon, self._heeded_below)
        walk = Walk(self._problem, self._histories.new(), self._rng(_ROLLOUTS), cuts, vectors)
        ended, unfinished = np.empty((0, 3)), Transitions.join([])
        with contextlib.closing(walk):
            for batch in _checked_batches(walk):
                unfinished = Transitions.join([unfinished, batch])
                if not len(batch.ends):
                    self._refuse_endless(len(unfinished))
                    continue
                ends, (sums, left) = unfinished.ends, _returns(unfinished)
                firsts, unfinished = np.append(0, ends[:-1]), unfinished[ends[-1] :]
                ended = np.vstack(
                    [ended, np.transpose([sums[firsts], left[firsts], ends - firsts])]
                )
                while len(ended) >= len(vectors):
                    (sums, left, lengths), ended = ended[: len(vectors)].T, ended[len(vectors) :]
                    yield _Returns(sums.copy(), left), int(lengths.sum())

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


def _affordable(n_probes: int, steps_to_a_round: int) -> int:
    most = max(_USUAL_ROLLOUTS, _ROLLOUTS_IN_ALL // n_probes)
    return int(np.clip(_ROLLOUT_STEPS // steps_to_a_round, _FEWEST_ROLLOUTS, most))


class _Pool:
    """Keeps a row for `count` of the steps, each as likely as another, in order of time.

    It takes the first `limit` steps of whole episodes, until it has had enough of both.
    """

    def __init__(self, count: int, limit: int, wanted: int, rng: np.random.Generator) -> None:
        self._count, self._limit, self._wanted, (self._rng,) = count, limit, wanted, rng.spawn(1)
        self._keys, self.steps = np.empty(0), np.empty(0, int)
        self.rows: Any = None
        self._seen = self._taken = self._episodes = self.age = 0
        self.is_full = False

    def offer(self, batch: Transitions, rows: Floats) -> None:
        places, ends = np.arange(len(batch)), batch.ends
        earlier = ends.searchsorted(places, "right")
        ages = places - np.append(-self.age, ends)[earlier]
        counts = ages < self._limit
        taken = self._taken + counts.cumsum() - counts
        is_enough = (taken >= self._wanted) & (self._episodes + earlier >= _FEWEST_EPISODES)
        is_closed = np.logical_or.accumulate(is_enough & (ages == 0))
        chosen = places[counts & ~is_closed]
        self._keep(chosen, rows[chosen])
        self._taken, self.is_full = self._taken + len(chosen), bool(is_closed[-1])
        self._seen, self._episodes = self._seen + len(batch), self._episodes + len(ends)
        self.age = int(len(batch) - ends[-1] if len(ends) else self.age + len(batch))

    def _keep(self, chosen: Array, rows: Floats) -> None:
        keys = np.append(self._keys, self._rng.random(len(chosen)))
        rows = rows if self.rows is None else np.vstack([self.rows, rows])
        kept = np.sort(keys.argsort(kind="stable")[: self._count])
        self._keys, self.rows = keys[kept], rows[kept]
        self.steps = np.append(self.steps, self._seen + chosen)[kept]


def _checked_batches(walk: Walk) -> Iterator[Transitions]:
    """The steps before a bad reward come first, since they may be all that is needed."""
    drawn = 0
    for batch in walk.batches():
        for place in np.flatnonzero(~np.isfinite(batch.reward))[:1]:
            if place:
                yield batch[:place]
            raise InputError(
                f"step {drawn + place + 1} of {walk.world.name}, in the episodes for the probes: "
                f"the reward must be finite, not {batch.reward[place]}"
            )
        drawn += len(batch)
        yield batch


def _returns(batch: Transitions) -> _Returns:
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
