"""Checks that a plugin's output depends on its stream and its parameters, and on nothing else."""

import contextlib
import io
import re
from typing import Any

import cloudpickle

from rlsim.core.errors import InputError
from rlsim.engine.equipping import predicts
from rlsim.engine.hooks import subscriptions
from rlsim.engine.selection import form_teams
from rlsim.engine.teams import TwinTeam
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Features, Learner, LinearLearner, Recorder, Source
from rlsim.specs.spec import Spec
from rlsim.testing import features, watching
from rlsim.testing.drawing import all_numbers, checked_steps, default_problem
from rlsim.testing.samples import Sample
from rlsim.testing.tasks import varied_for
from rlsim.testing.teaching import teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, ambient_seed, expect_same

_WRITING = re.compile(r"read-?only|can't set attribute|WRITEABLE|Frozen|item assignment")


def hooks(spec: Spec[Any]) -> None:
    """Its hooks are spelt, marked and declared correctly."""
    try:
        subscriptions((spec.plugin,))
    except InputError as error:
        raise Fault(
            "its class", "hooks that rlsim can call", "one that it cannot", str(error)
        ) from None


def read_only(spec: Spec[Any]) -> None:
    """It leaves the events as they are."""
    try:
        got = ""
        if isinstance(spec.prototype, Recorder):
            watching.recorded(spec, 0, None)
        elif _changes_batches(spec):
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
            "it writes to an event; work on a copy, or use batch.replace(...)"
            + ". Or it writes to values or features, where only weights may change"
            * isinstance(spec.prototype, LinearLearner),
        )


def _changes_batches(spec: Spec[Learner]) -> bool:
    run = _short_run(spec)
    left = teach(spec, run).steps
    return not _acts(spec) and bool(
        (left.rows != checked_steps(run.problem, run.budget, 0).rows).any()
    )


def run_leak(spec: Spec[Any]) -> None:
    """No run depends on the runs before it."""
    first, _, again = (_output(spec, index=index) for index in (0, 1, 0))
    expect_same(
        first,
        again,
        "run 0, then run 1, then run 0 again",
        "state leaks into the next run, through a class attribute, a global or a mutable default "
        "(or it reads the clock); make per-run state where the run starts",
    )


def randomness(spec: Spec[Any]) -> None:
    """It draws only from the generator that it is given."""
    own = {
        "learner": "self.rng",
        "source": "the rng that it is given",
        "features": "a generator seeded by a parameter",
    }
    expect_same(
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
    for size in () if _acts(spec) else (1, 7):
        expect_same(
            whole, _output(spec, batch=size), f"one stream whole, then in batches of {size}", cause
        )
    if isinstance(spec.prototype, Learner):
        expect_same(
            teach(spec, _short_run(spec), every=1).final,
            teach(spec, _short_run(spec), every=10**6).final,
            "one stream with a checkpoint after each episode, then only at the end",
            "it depends on where checkpoints or batches fall; on_checkpoint must only report",
        )


def blocks(spec: Spec[Any]) -> None:
    """Its way of taking many checkpoints at once agrees with taking them one at a time."""
    if isinstance(spec.prototype, Recorder):
        if not subscriptions([spec.plugin])["on_checkpoints"]:
            raise NotApplicable("it has no on_checkpoints")
        cause = (
            "on_checkpoints must take every step of the batch, those after the last stop too, "
            "return a row for each checkpoint, and agree with any hooks that it replaces"
        )
    else:
        (team,) = form_teams([spec], _short_run(spec))
        if not (isinstance(team, TwinTeam) and team.takes_blocks):
            raise NotApplicable("it has no twin with learn_block")
        cause = (
            "learn_block differs from on_transitions; it must take every step of the batch, those "
            "after the last stop too, and copy values to out[k] after stops[k] steps"
        )
    cause += "; with spans_runs, it must also start afresh wherever restarts is set"
    for size in (None, 7):
        one, many = (_output_by(spec, size, in_blocks) for in_blocks in (False, True))
        expect_same(one, many, "checkpoints one at a time, then in blocks", cause)


def _output_by(spec: Spec[Any], batch: int | None, in_blocks: bool) -> Any:
    if isinstance(spec.prototype, Recorder):
        with ambient_seed(0):
            return watching.recorded(spec, 0, batch, in_blocks, runs=2)
    return teach(spec, _short_run(spec, batch), compiled=True, in_blocks=in_blocks, runs=2).history


def worker(spec: Spec[Any]) -> None:
    """It can be sent to another process."""
    with contextlib.ExitStack() as restoring:
        try:
            sent = _pickled_copy(spec, restoring)
            if isinstance(spec.prototype, Source):
                cloudpickle.dumps(default_problem(spec))
        except Exception as error:
            raise Fault(
                "it to cloudpickle, as workers need",
                "a copy",
                repr(error),
                "it holds a lock, file or connection in a parameter, class attribute or global; "
                "open that where the run starts",
            ) from None
        of_copy = _output(sent)
    expect_same(_output(spec), of_copy, "it, and then its pickled copy", "the copy loses state")


def _pickled_copy(spec: Spec[Any], restoring: contextlib.ExitStack) -> Any:
    """Loading a class gives the original the copy's methods, and so copies of its globals."""

    def restore(cls: type, members: dict[str, Any]) -> None:
        for name, member in members.items():
            if vars(cls).get(name) is not member:
                setattr(cls, name, member)

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type):
                restoring.callback(restore, value, dict(vars(value)))
            return super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file).dump(spec)
    return cloudpickle.loads(file.getvalue())


def _output(spec: Spec[Any], *, index: int = 0, ambient: int = 0, batch: int | None = None) -> Any:
    """All the numbers that a plugin of any kind produces in one short run."""
    if isinstance(spec.prototype, Learner):
        return teach(spec, _short_run(spec, batch), index=index, ambient=ambient).history
    with ambient_seed(ambient):
        if isinstance(spec.prototype, Features):
            return features.all_numbers(spec)
        if isinstance(spec.prototype, Recorder):
            if not len(numbers := watching.recorded(spec, index, batch)):
                raise NotApplicable("it returns nothing to compare, on any test stream")
            return numbers
        return all_numbers(spec, index, ambient)


def _acts(spec: Spec[Any]) -> bool:
    """Whether it is checked in an environment, whose batches cannot be chosen."""
    return isinstance(spec.prototype, Controller) or predicts(spec.plugin)


def _short_run(spec: Spec[Learner], batch: int | None = None) -> Run:
    try:
        return (varied_for(spec) if _acts(spec) else Sample(batch=batch)).taken_by(spec)
    except Refused as refusal:  # the checks of learning fail for this
        raise NotApplicable(f"it refuses every test stream: {refusal.reason}") from None
