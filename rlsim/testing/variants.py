"""The forms that a test stream can take, and the search for one that a plugin accepts."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim.core.errors import InputError
from rlsim.engine.selection import form_teams
from rlsim.events import Run
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.checker import checked_batches
from rlsim.streams.pairs import over_pairs
from rlsim.testing.discounts import varied
from rlsim.testing.verdicts import Refused

Ending = Literal["whole", "limited", "irregular", "never"]
"""Episodes terminate, are cut at a time limit, are cut without notice, or may never end."""

CUT: tuple[Ending, ...] = ("limited", "irregular", "never")


class Variant(NamedTuple):
    gamma: float
    ending: Ending
    model: bool
    recorded: bool
    off_policy: bool
    pairs: bool
    shares: tuple[float, ...] = ()
    """If the discount varies, the share of gamma that it has on entering each state."""


def gammas(*preferred: float) -> tuple[float, ...]:
    """Every discount that a test stream can have, with these first."""
    return tuple(dict.fromkeys((*preferred, 1.0, 0.9, 0.5, 0.8, 0.95, 0.99)))


_CHOICES: dict[str, Sequence[Any]] = {
    "gamma": gammas(),
    "ending": ("whole", *CUT),
    "shares": ((),),
    **dict.fromkeys(("model", "recorded", "off_policy", "pairs"), (False, True)),
}


def variants(**choices: Sequence[Any]) -> Iterator[Variant]:
    """Every combination, from those that depart least from each field's first choice."""
    axes = [choices.get(name, _CHOICES[name]) for name in Variant._fields]
    for places in _by_departures(tuple(map(len, axes))):
        variant = Variant(*(axis[place] for axis, place in zip(axes, places, strict=True)))
        if not (variant.ending == "never" and (variant.gamma == 1 or variant.recorded)):
            yield variant


@functools.cache
def _by_departures(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return sorted(itertools.product(*map(range, sizes)), key=lambda places: -places.count(0))


def accepted(spec: Spec[Learner], build: Callable[[Variant], Run], **choices: Sequence[Any]) -> Run:
    """The first variant of a run that the learner accepts."""
    if not spec.prototype.uses_rho:
        choices = {"off_policy": [False]} | choices
    refusals = []
    for variant in variants(**choices):
        run = in_variant(build(variant), variant)
        try:
            form_teams([spec], run)
        except InputError as refusal:
            refusals.append(str(refusal))
        else:
            return run
    raise Refused(refusals)


def in_variant(run: Run, variant: Variant) -> Run:
    """The run with what the variant adds to any stream: discounts, pairs, a size, no model."""
    problem, budget = run.problem, run.budget
    if variant.shares:
        problem = varied(problem, variant.shares)
    if variant.pairs:
        problem = over_pairs(problem)
    if variant.recorded:
        batches = list(checked_batches(problem.stream(np.random.default_rng(0)), problem, budget))
        size = sum(len(batch.ends) for batch in batches), sum(map(len, batches))
        problem = attrs.evolve(problem, stream=lambda _: batches, size=size)
    if not variant.model:
        problem = attrs.evolve(problem, model=None)
    return attrs.evolve(run, problem=problem)
