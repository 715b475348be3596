"""Checks that a plugin's output depends on its stream and its parameters, and on nothing else."""

import re
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from rlsim import registry
from rlsim.errors import InputError
from rlsim.experiment.definition import problem_of
from rlsim.experiment.running import run
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Learner, Recorder, Source
from rlsim.specs import Spec, sweep
from rlsim.streams.budget import Budget
from rlsim.streams.cursor import Cursor
from rlsim.testing.scripts import Loop, sampled, teach
from rlsim.testing.verdicts import Fault, NotApplicable, ambient_seed, same, shown
from rlsim.transitions import Transition, Transitions
from rlsim.wiring import hooks as wiring

_WRITING = re.compile(r"read-?only|can't set attribute|WRITEABLE|Frozen|item assignment")


class _Averager(Learner):
    """Something for a recorder to watch."""

    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        self.values[transition.state] += 0.1 * (transition.reward - self.values[transition.state])


def hooks(spec: Spec[Any]) -> None:
    """Its hooks are spelt, marked and declared correctly."""
    try:
        wiring.subscriptions((spec.plugin,))
    except InputError as error:
        raise Fault(
            "its class", "hooks that rlsim can call", "one that it cannot", str(error)
        ) from None


def read_only(spec: Spec[Any]) -> None:
    """It leaves the events as they are."""
    try:
        _output(spec)
        got = ""
        if (
            isinstance(spec.prototype, Learner)
            and not teach(spec, sampled(Loop(), 60)).left_events_alone
        ):
            got = "a changed batch"
    except Exception as error:
        if not _WRITING.search(repr(error)):
            raise
        got = repr(error)[:200]
    if got:
        raise Fault(
            "60 episodes, in read-only events",
            "the events to be left alone, since every plugin gets the same ones",
            got,
            "it writes to an event; work on a copy, or use batch.replace(...)",
        )


def run_leak(spec: Spec[Any]) -> None:
    """No run depends on the runs before it."""
    first, _, again = (_output(spec, index=index) for index in (0, 1, 0))
    _expect_same(
        first,
        again,
        "run 0, then run 1, then run 0 again",
        "state leaks into the next run, through a class attribute, a global or a mutable default "
        "(or it reads the clock); make per-run state where the run starts",
    )


def randomness(spec: Spec[Any]) -> None:
    """It draws only from the generator that it is given."""
    own = {"learner": "self.rng", "source": "the rng that its stream is given"}
    _expect_same(
        _output(spec, ambient=0),
        _output(spec, ambient=1),
        "the same run twice, with Python's and NumPy's global generators seeded differently",
        "it uses global or unseeded randomness; draw from "
        + own.get(spec.plugin.kind, "a generator seeded by run.seed and run.index"),
    )


def batch_size(spec: Spec[Any]) -> None:
    """How the stream is divided changes nothing."""
    cause = "it depends on where batches end; an episode can span several, and one can hold many"
    whole = _output(spec)
    for size in (1, 7):
        _expect_same(
            whole, _output(spec, batch=size), f"one stream whole, then in batches of {size}", cause
        )
    if isinstance(spec.prototype, Learner):
        _expect_same(
            teach(spec, sampled(Loop(), 60), every=1).final,
            teach(spec, sampled(Loop(), 60), every=60).final,
            "one stream with a checkpoint after each episode, then only at the end",
            "it depends on where checkpoints or batches fall; on_checkpoint must only report",
        )


def worker(spec: Spec[Any]) -> None:
    """It can be sent to another process."""
    try:
        sent = cloudpickle.loads(cloudpickle.dumps(spec))
        if isinstance(spec.prototype, Source):
            cloudpickle.dumps(problem_of(spec.prototype, None, None, None))
    except Exception as error:
        raise Fault(
            "it to cloudpickle, as workers need",
            "a copy",
            repr(error),
            "it holds a lock, file or connection in a parameter, class attribute or global; "
            "open that where the run starts",
        ) from None
    _expect_same(
        _output(spec), _output(sent), "it, and then its pickled copy", "the copy loses state"
    )


def twin(spec: Spec[Learner]) -> None:
    """Its twin learns the same tables."""
    stand_in = registry.twin_for(spec.plugin)
    if stand_in is None:
        raise NotApplicable("it has no twin")
    specs = [spec]
    if "alpha" in spec.parameters:
        specs += sweep(spec.plugin, Learner, {**spec.given, "alpha": [0.02, 0.1, 0.25]})
    streams = {
        "whole episodes": sampled(Loop(), 60),
        "episodes cut after 4 steps, in batches of 3": sampled(Loop(time_limit=4, batch=3), 60),
        "a stream with no episodes": sampled(Loop(ends=False, batch=7), 400),
        "off-policy episodes": sampled(Loop(time_limit=6), 60, off_policy=True),
    }
    for fed, stream in streams.items():
        try:
            plain, fast = (
                teach(specs, stream, initial=np.arange(5) / 8, compiled=compiled).history
                for compiled in (False, True)
            )
        except NotApplicable:
            continue
        _expect_same(
            plain,
            fast,
            f"{fed}, to the class and to {stand_in.__name__}",
            "the twin differs from its class; it must carry open episodes from one batch to the "
            "next, and use alphas[j] for column j",
        )


def _expect_same(first: Any, second: Any, fed: str, cause: str) -> None:
    if same(first, second):
        return
    got = "outputs of different sizes"
    if np.shape(first) == np.shape(second):
        differing = ~np.isclose(first, second, rtol=1e-9, atol=1e-9, equal_nan=True)
        got = f"{shown(first[differing][:4])} and {shown(second[differing][:4])}"
    raise Fault(fed, "the same output both times", got, cause)


def _output(spec: Spec[Any], *, index: int = 0, ambient: int = 0, batch: int | None = None) -> Any:
    """All the numbers that a plugin of any kind produces in one short run."""
    if isinstance(spec.prototype, Learner):
        return teach(spec, sampled(Loop(batch=batch), 60), index=index, ambient=ambient).history
    with ambient_seed(ambient):
        if isinstance(spec.prototype, Recorder):
            return _recorded(spec, index, batch)
        steps = draw(spec, index, 300)
        return np.array([getattr(steps, name) for name in Transition._fields], float)


def _recorded(spec: Spec[Recorder], index: int, batch: int | None) -> Any:
    learners = [_Averager(), _Averager(initial=1.0)]
    source = Loop(time_limit=6, batch=batch)
    result = run(
        source,
        learners,
        episodes=60,
        every=10,
        seed=index,
        recorders=spec,
        workers=1,
        progress=False,
    )
    columns = [
        column for frame in (result.metrics, *result.tables.values()) for _, column in frame.items()
    ]
    return np.concatenate(
        [c.to_numpy(float) if c.dtype.kind in "biuf" else pd.factorize(c)[0] for c in columns]
    )


def draw(spec: Spec[Source], index: int, length: int) -> Transitions:
    """The start of a run's stream, after the loop's own checks."""
    problem = problem_of(spec.prototype, None, None, None)
    length = min(length, problem.size[1]) if problem.size else length
    budget = Budget("step", length, length, problem.resampled)
    pieces = Cursor(problem, budget).pieces(problem.stream(np.random.default_rng(index)))
    return Transitions.join(batch for batch, _ in pieces)
