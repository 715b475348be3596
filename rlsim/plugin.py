"""The base classes of plugins. A plugin's parameters are its attrs fields."""

import functools
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Mask, read_only
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.metrics import Metric
from rlsim.core.problem import Problem, Task
from rlsim.core.states import States
from rlsim.events import Run


@attrs.define(slots=False, kw_only=True)
class Plugin:
    """What learners, recorders, sources and features have in common."""

    kind: ClassVar[str] = "plugin"
    waivers: ClassVar[Mapping[str, str]] = {}
    """The conformance checks that do not apply, each with the reason."""
    example: ClassVar[Mapping[str, Any]] = {}
    """Parameters for the conformance checks, if it cannot do without any."""


class _Learning:
    """What a learner and its twin have in common."""

    seed_sequence: Callable[[], np.random.SeedSequence]

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """Made when first used, because few learners need one."""
        return np.random.default_rng(self.seed_sequence())

    def informed_states(self) -> Mask | bool:
        """After an off-policy run with no truth: the states whose values rest on some data."""
        return True


def _names(plugin: Plugin, attribute: str) -> Collection[str]:
    names = getattr(plugin, attribute)
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
        raise InputError(
            f'{attribute} must name its metrics, as in ["accuracy"], not be {names!r:.60}'
        )
    return names


def _check_initial(learner: object, field: object, initial: object) -> None:
    if isinstance(initial, bool) or not isinstance(
        initial, numbers.Real | Mapping | pd.Series | pd.DataFrame
    ):
        raise ValueError(f"initial must be a number or a mapping, not {initial!r:.60}")


@attrs.define(slots=False, kw_only=True)
class Learner(Plugin, _Learning):
    """Keeps a table of estimates, `self.values`, and improves it from the stream."""

    kind: ClassVar[str] = "learner"
    can_be_compiled: ClassVar[bool] = True
    uses_rho: ClassVar[bool] = False
    """Whether it corrects for a behaviour policy. Without this, off-policy runs are refused."""
    one_step: ClassVar[bool] = False
    """Whether it learns from each step alone, so that a parent may feed it steps in any order."""
    higher_is_better: ClassVar[Collection[str]] = ()
    """Those of its own metrics of which more is better."""

    initial: float | Mapping[Any, float] | pd.Series | pd.DataFrame = attrs.field(
        default=0.0, validator=_check_initial
    )

    if TYPE_CHECKING:  # set by the loop, so not parameters
        values: Floats = attrs.field(init=False)
        gamma: float = attrs.field(init=False)

    def accept(self, run: Run) -> None:
        """Called before any work. Raise `rlsim.InputError` to refuse the experiment."""

    def scored_states(self, run: Run) -> Mask:
        """The states over which this learner's error is measured."""
        return run.problem.entries.reachable

    def bytes_needed(self, run: Run, basis: Basis | None) -> int:
        """What it holds beside a few copies of its table. `basis` has any features of its own."""
        return 0

    def describe_metrics(self, run: Run) -> Mapping[str, Metric]:
        """What its own metrics mean, by name."""
        return dict.fromkeys(_names(self, "higher_is_better"), Metric(better="higher"))


@attrs.define(slots=False, kw_only=True)
class LinearLearner(Learner):
    """Keeps `self.weights`, and estimates a state's value as `self.features[state] @ weights`."""

    features: Any = None
    """An array, a DataFrame, a function of the label, or a plugin. By default the source's own,
    or else one-hot. In a run it is the read-only matrix, shaped [state, feature].
    """
    initial_weights: float | Sequence[float] | Mapping[Any, float] | None = None
    """By default the best fit to `initial`, if that is given, or else the source's own, or 0."""

    if TYPE_CHECKING:
        weights: Floats = attrs.field(init=False)
        _reachable: Mask = attrs.field(init=False)
    else:

        @property
        def values(self) -> Floats:
            return read_only(self.features @ self.weights)

        @values.setter
        def values(self, table: Floats) -> None:
            raise AttributeError("a linear learner's values are read-only; change self.weights")


class Twin(_Learning):
    """A fast stand-in for exactly one learner class, which takes all of a sweep's alphas at once.

    It subscribes to hooks as a learner does, and must learn what `twin_of` learns.

    Beside `on_transitions`, it may define `learn_block(self, batch, stops, out)` to pass many
    checkpoints in one call. That learns from the whole batch, and copies `values` to `out[k]`
    when it has taken `stops[k]` steps.
    """

    twin_of: ClassVar[type[Learner]]
    spans_runs = False
    """Set in the class itself: its hooks do the same in every run, and touch nothing but the twin.

    One instance may then serve many runs. `learn_block` gets a fourth argument, `restarts`, and
    after `out[k]` goes back to its first state if `restarts[k]`. `on_run_start` may unset this.
    """

    learner: Any
    """An instance of `twin_of`, to read parameters from."""
    alphas: Floats
    """One for each column of `values`; 1 where the learner has no `alpha`."""
    values: Floats
    """Shaped [state, alpha]."""
    gamma: float


@attrs.define(slots=False, kw_only=True)
class Recorder(Plugin):
    """Watches the stream or the learners' tables, and returns what it measures."""

    kind: ClassVar[str] = "recorder"
    can_be_compiled: ClassVar[bool] = True
    higher_is_better: ClassVar[Collection[str]] = ()
    """Those of its metrics of which more is better. The others are ranked lowest first."""
    of_the_stream: ClassVar[Collection[str]] = ()
    """Those of its metrics that describe the steps, and so stand where a learner has diverged."""
    compares_learners: ClassVar[bool] = False
    """Whether what it gives for one learner depends on the others, so that they run together."""
    spans_runs: ClassVar[bool] = False
    """Set in the class itself: one instance can record many runs, in `on_checkpoints`.

    It has `on_run_start` for the first of them, and starts afresh after `checkpoints.restarts`.
    """

    def accept(self, run: Run) -> None:
        """Called before any work. Raise `rlsim.InputError` to refuse the experiment."""

    def describe_metrics(self, run: Run) -> Mapping[str, Metric]:
        """What its metrics mean, by name. By default, what the two lists above say."""
        highest, of_the_stream = _names(self, "higher_is_better"), _names(self, "of_the_stream")
        return {
            name: Metric(
                better="higher" if name in highest else "lower",
                of_the_stream=name in of_the_stream,
                blank="skipped" if name in of_the_stream else "failure",
            )
            for name in (*highest, *of_the_stream)
        }

    def table_rows(self, run: Run) -> int:
        """About how many rows `on_run_end` will return, for the estimate of memory."""
        return 0


@attrs.define(slots=False, kw_only=True)
class Features(Plugin):
    """Describes each state by numbers, for linear learners."""

    kind: ClassVar[str] = "features"

    def matrix(self, states: States) -> Any:
        """An array shaped [state, feature] or a DataFrame, for the states that are not terminal."""
        raise NotImplementedError(f"{type(self).__name__} must define matrix(self, states)")

    def same_span(self, states: States) -> Any:
        """For exact answers: another matrix with the same span, if `matrix` is ill-conditioned."""
        return None


@attrs.define(slots=False, kw_only=True)
class Source(Plugin):
    """Where experience comes from."""

    kind: ClassVar[str] = "source"
    default_gamma: ClassVar[float] = 1.0

    def __init_subclass__(cls, **keywords: Any) -> None:
        """An inherited environment would pass over whatever a subclass does to the stream."""
        super().__init_subclass__(**keywords)
        if "problem" in vars(cls) and "control_problem" not in vars(cls):
            cls.control_problem = Source.control_problem  # type: ignore[method-assign]

    def problem(self, task: Task) -> Problem:
        """This source under the task's discount and policies. Called once for all runs."""
        if type(self).control_problem is not Source.control_problem:
            raise InputError(
                f"{type(self).__name__} has only a control_problem, so only controllers can use it"
            )
        raise NotImplementedError(f"{type(self).__name__} must define problem(self, task)")

    def control_problem(self, gamma: float) -> Problem:
        """This source with an `environment` for controllers, and the optimal values if known."""
        raise InputError(
            f"{type(self).__name__} makes its own stream and has no control_problem, so a "
            "controller cannot act in it; give a model, such as rlsim.fit_model makes, or gym"
        )

    def built(self, build: Callable[[], Any]) -> Any:
        """What `build` returns, kept until one of this source's parameters is replaced."""
        parameters = [getattr(self, field.name) for field in attrs.fields(type(self)) if field.init]
        kept = vars(self).setdefault("_built", {})
        made_from, product = kept.get(build.__name__, (None, None))
        if made_from is None or any(a is not b for a, b in zip(parameters, made_from, strict=True)):
            product = build()
            kept[build.__name__] = parameters, product
        return product
