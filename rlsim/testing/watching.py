"""The rig that lets a recorder watch a short run."""

import functools
from collections.abc import Generator
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.compiler.marking import compiled
from rlsim.core.arrays import Floats
from rlsim.core.columns import NOT_METRICS
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem, Task
from rlsim.core.transitions import Transition
from rlsim.hookspecs import hookimpl
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, Recorder, Source
from rlsim.running import run
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.testing.samples import PREFERRED, Sample
from rlsim.testing.tasks import VARIED
from rlsim.testing.variants import CUT, Variant, in_variant, variants
from rlsim.testing.verdicts import Refused, ambient_seed

_STEPS = 3000
_OF_EPISODES = ["episode_return", "episode_length"]


@compiled
class _Averager(Learner):
    """Something for a recorder to watch. It is compiled, so that one set-up serves many runs."""

    uses_rho = True

    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        self.values[transition.state] += 0.1 * (transition.reward - self.values[transition.state])


@compiled
class _Actor(Controller):
    """The same for a recorder of control."""

    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        t, q = transition, self.q
        q[t.state, t.action] += 0.1 * (t.reward - q[t.state, t.action])


class _OneAtATime(Recorder):
    @hookimpl(wrapper=True)
    def on_checkpoint(self) -> Generator[None, Any, Any]:
        """Under a wrapper, a block has one checkpoint, and each run has new recorders."""
        return (yield)


@attrs.define(slots=False, kw_only=True)
class _Given(Source):
    given: Problem

    def problem(self, task: Task) -> Problem:
        return self.given

    def control_problem(self, gamma: float) -> Problem:
        return VARIED.problem(gamma)


def recorded(
    spec: Spec[Recorder],
    index: int,
    batch: int | None,
    in_blocks: bool = True,
    runs: int = 1,
    compiled: bool = True,
) -> Floats:
    """All that the recorder itself returns, as numbers."""
    return _numbers(spec, _variant_for(spec), index, batch, in_blocks, runs, compiled)


def acted_in(spec: Spec[Source], compiled: bool) -> pd.DataFrame:
    """The steps of a controller that acts at random."""
    keywords: dict[str, Any] = {"steps": _STEPS, "workers": 1, "progress": False}
    result = run(spec, _Actor(epsilon=1.0), recorders="stream", compiled=compiled, **keywords)
    return result.tables["stream"]


@functools.lru_cache(maxsize=2)
def _variant_for(spec: Spec[Recorder]) -> Variant | None:
    """The first in which it returns something, or else that it accepts. None is for control."""
    silent, refusals = [], []
    for variant in (
        *variants(**PREFERRED | {"gamma": (0.8, 1.0), "ending": (*CUT, "whole")}),
        None,
    ):
        try:
            with ambient_seed(0):
                if len(_numbers(spec, variant, 0, None, False, 1, compiled=False)):
                    return variant
            silent.append(variant)
        except InputError as refusal:
            refusals.append(str(refusal))
    if not silent:
        raise Refused(refusals)
    return silent[0]


def _numbers(
    spec: Spec[Recorder],
    variant: Variant | None,
    index: int,
    batch: int | None,
    in_blocks: bool,
    runs: int,
    compiled: bool = True,
) -> Floats:
    form = variant or next(variants())
    sample = in_variant(Sample(time_limit=6, batch=batch).build(form), form)
    watched = _Averager if variant else _Actor
    length: dict[str, Any] = {f"{sample.budget.unit}s": sample.budget.total}
    result = run(
        _Given(given=sample.problem),
        [watched(), watched(initial=1.0)],
        every=10,
        runs=1 if sample.problem.size else runs,
        seed=index,
        recorders=[spec] if in_blocks else [spec, _OneAtATime],
        compiled=compiled,
        workers=1,
        progress=False,
        **length,
    )
    usual, names = ("rmse", ["rmse"]) if variant else ("episodes", _OF_EPISODES)
    others = [*NOT_METRICS, *names * (not issubclass(spec.plugin, registry.find(usual, Recorder)))]
    frames = [result.frames.numbered("metrics").drop(columns=others), *result.tables.values()]
    columns = [column for frame in frames for _, column in frame.items() if column.notna().any()]
    numbers = [c.to_numpy(float) if c.dtype.kind in "biuf" else pd.factorize(c)[0] for c in columns]
    return np.concatenate([np.empty(0), *numbers])
