"""The base classes of plugins. A plugin's parameters are its attrs fields."""

import functools
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import attrs
import numpy as np
import pandas as pd

from rlsim.core import predicting
from rlsim.core.arrays import Floats, Mask, read_only
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.metrics import Metric
from rlsim.core.problem import Problem, Task
from rlsim.core.states import States
from rlsim.events import Run
from rlsim.streams.following import under_policies
from rlsim.streams.observed import with_any_box

Labelled: TypeAlias = Mapping[Any, float] | pd.Series | pd.DataFrame


@attrs.define(slots=False, kw_only=True)
class Plugin:
    """What learners, recorders, sources and features have in common."""

    kind: ClassVar[str] = "plugin"
    waivers: ClassVar[Mapping[str, str]] = {}
    """A mapping from each check of `rlsim check` that does not apply to the reason why."""
    example: ClassVar[Mapping[str, Any]] = {}
    """The parameters that `rlsim check` uses, for a plugin that cannot be built without any."""


class _Learning:
    """What a learner and its twin have in common."""

    seed_sequence: Callable[[], np.random.SeedSequence]

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """The learner's own random generator. Draw from this, so that runs can be repeated."""
        return np.random.default_rng(self.seed_sequence())

    if not TYPE_CHECKING:

        @functools.cached_property
        def gamma(self) -> float:
            """The loop sets this, unless there is no one discount."""
            if "seed_sequence" not in vars(self):
                raise AttributeError("gamma is set as a run starts; read run.gamma here")
            raise InputError(
                f"{type(self).__name__} reads self.gamma, and a question's discount varies from "
                "step to step; use each transition's discount"
            )

    @functools.cached_property
    def observations(self) -> Floats:
        """`observations[state]` is a state's vector of numbers, and an array of states gives rows.

        Among finite states, only a learner with `predict` has them. They are then the states'
        parts or labels, and 0 in a terminal state.
        """
        if "_observations" not in vars(self):
            raise AttributeError(
                f"{type(self).__name__} has no observations: they are set as a run starts, if the "
                "states are continuous or it has predict(self, observations)"
            )
        found: Floats = vars(self)["_observations"]
        return found

    def informed_states(self) -> Mask | bool:
        """Return a mask of the states that off-policy data told this learner something about."""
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
    """The base class of learners, which improve a table of estimates from a stream of steps.

    A learner's parameters are its attrs fields, and it learns in hooks::

        @attrs.define
        class MyTD(rlsim.Learner):
            alpha: float = 0.1

            @rlsim.hookimpl
            def on_transition(self, transition):
                t, v = transition, self.values
                target = t.reward + t.discount * v[t.next_state]
                v[t.state] += self.alpha * (target - v[t.state])

    Change `self.values` in place or replace it, and keep anything else on `self`. To compute the
    values only when they are read, make `values` a property with a setter. The setter is given the
    initial table, and the property is first read after `on_run_start`.

    Draw random numbers from `self.rng`. An off-policy learner may define `informed_states(self)`,
    to return a mask of the states that the data told it something about. Where the true values are
    unknown, the other states are then left blank.

    Subclass `rlsim.ScheduledLearner` to share the built-in step sizes, `rlsim.Controller` to choose
    the actions, or `rlsim.LinearLearner` to learn weights for features.

    With no table:
        A learner such as a network reads `self.observations[transition.state]`, and defines
        `predict(self, observations)`, with that name for its parameter. This is given an array
        shaped [state, part], and returns a value for each, or for a controller a row with one for
        each action. It must change nothing, since how often it is called depends on the recorders.
        `rlsim new network NAME` starts one.

        Such a learner may keep states and look them up later. Keep them as whole numbers of 64
        bits, since a float32 would round them to other states. If it looks back further than rlsim
        has kept, which is about 65,000 steps for short vectors, the run starts again with more.
    """

    kind: ClassVar[str] = "learner"
    can_be_compiled: ClassVar[bool] = True
    uses_rho: ClassVar[bool] = False
    """Whether it corrects for a behaviour policy. Without this, off-policy runs are refused."""
    one_step: ClassVar[bool] = False
    """Whether it learns from each step alone, so that a parent may feed it steps in any order."""
    higher_is_better: ClassVar[Collection[str]] = ()
    """The names of its own metrics of which more is better. A short form of `describe_metrics`."""

    initial: float | Labelled = attrs.field(default=0.0, validator=_check_initial)
    """The first values. Give one number, or values by state in a mapping, a Series or a DataFrame,
    where a state that you leave out starts at 0. A DataFrame has the columns `state`, `value` and
    optionally `action`, or is indexed by state with one column or a column for each action.
    """

    if TYPE_CHECKING:  # set by the loop, so not parameters
        values: Floats = attrs.field(init=False)
        """The estimates, one for each state."""
        gamma: float = attrs.field(init=False)
        """The discount. Where a question makes it vary, to read this is an error."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        bases = (base for base in cls.__mro__ if not vars(base).get("_yields_to_predict"))
        if predicting.has_predict(cls) and not any("values" in vars(base) for base in bases):
            cls.values = predicting.VALUES  # type: ignore[assignment]

    def accept(self, run: Run) -> None:
        """Called before any work. Raise `rlsim.InputError` to refuse the experiment."""

    def scored_states(self, run: Run) -> Mask:
        """Return a mask of the states that count toward its error; by default, all reachable."""
        return run.problem.entries.reachable

    def bytes_needed(self, run: Run, basis: Basis | None) -> int:
        """Return the bytes that it holds beside its table, for the estimate of memory.

        `basis` has a linear learner's features.
        """
        return 0

    def describe_metrics(self, run: Run) -> Mapping[str, Metric]:
        """Return `{column: rlsim.Metric(...)}`, to say what the numbers that it reports mean."""
        return dict.fromkeys(_names(self, "higher_is_better"), Metric(better="higher"))


def _sparse_rows(learner: Any, name: str) -> Any:
    """What compiled code reads in place of the features, unless the learner has replaced them."""
    rows = vars(learner).get("_sparse_rows")
    return rows if rows is not None and rows.matrix is getattr(learner, name) else None


@attrs.define(slots=False, kw_only=True)
class LinearLearner(Learner):
    """The base class of learners that estimate values as `features @ weights`.

    Change `self.weights` in a hook, since `self.values` is read-only::

        t, w = transition, self.weights
        x, y = self.features[t.state], self.features[t.next_state]
        w += self.alpha * (t.reward + t.discount * (w @ y) - w @ x) * x

    The final weights are in `result.tables["weights"]`, with the columns `feature`, `weight` and,
    for action values, `action`.

    Where the true values are unknown, a state that was never visited has no `value` in the result,
    and `rlsim.cross_validate` does not score it. Multiply its features by the weights if you want
    one. A subclass may define `values` or `weights` as a property. `rlsim new linear-learner NAME`
    starts one.

    Forms of features:
        - An array or nested list shaped [state, feature], with or without the terminal states.
        - A DataFrame, a Series, or a mapping from label to row. Its index, which may be the states'
          parts, or its column `state` names the states. Rows for other states are ignored.
        - A function of the state's label, called once for each state. It returns numbers, or
          `{name: number}` with 0 for the names that it leaves out.
        - An `rlsim.Features` plugin, as a name, class, instance or `{"name": ...}` table.

        Results name data by its shape and a digest, a function by its name, a plugin by its name
        and parameters, and the default by a blank. `rlsim.features(..., label="...")` gives another
        name.

        Terminal states have the features 0. Features that are missing, misshapen, ambiguous or not
        finite are refused before the run. They are held as one dense matrix of at most 10⁸ numbers.

    Continuous states:
        The features are a plugin, or a function of the observation that returns numbers, or `{name:
        number}` with the same names each time. There may be up to 10⁷. By default they are the
        source's own, or else `tiles`. `self.features[state]` is worked out when it is read, and for
        any other use `self.features` is the probes' matrix. `initial` must be a number, and needs
        features that have a constant or a constant sum.

    Sparse features:
        In a compiled class, `w @ x`, `w += c * x`, `x[i]` and `np.flatnonzero(x)` take time only
        for the features that are on. That holds too where x is a sum of states' features times
        numbers. Any other use takes time for them all. An infinite weight spoils only the states
        in which its feature is on, whereas in Python it spoils them all.

    Features of actions:
        Under `predict="q"` each action gets a copy of the k features, and action a has the weights
        a·k to a·k + k − 1. To describe the pairs yourself, give a DataFrame or file with `action`
        in its index or columns, or a NumPy array shaped [state, action, feature]. A list of that
        shape would be a sweep.

    Special sources:
        - If a source finds its states as it goes, features are made for each run, and an array is
          refused. Give a plugin `low` and `high`, or each run is scaled to the states that it met.
        - Under `aliased`, features describe the labels that learners see.
        - A log is refused if over one episode in a thousand is cut in a state that the log never
          shows moving on, since a guess there would bias all the weights.
    """

    features: Any = None
    """The numbers that describe each state, in any form that `rlsim.LinearLearner` lists. By
    default they are the source's own, or else one-hot. From `on_run_start` on, this attribute is
    the read-only matrix, shaped [state, feature].
    """
    initial_weights: float | Sequence[float] | Labelled | None = None
    """The first weights, as a number, one for each feature, or a mapping by feature with 0 for the
    rest. To go on from an earlier run, give one learner's rows of `result.tables["weights"]`, and
    the same `features`. By default they are the least-squares fit to `initial`, if that is given.
    Otherwise they are the source's own if the features are too, and else 0.
    """

    _sparse_forms: ClassVar[Mapping[str, Any]] = {"features": _sparse_rows}

    if TYPE_CHECKING:
        weights: Floats = attrs.field(init=False)
        """The weights, one for each feature."""
        has_sparse_features: bool = attrs.field(init=False)
        """Whether they give `indices`, or there are 64 or more and at most a quarter are on."""
        _reachable: Mask | None = attrs.field(init=False)
    else:

        @property
        def values(self) -> Floats:
            return read_only(self.features @ self.weights)

        @values.setter
        def values(self, table: Floats) -> None:
            raise AttributeError("a linear learner's values are read-only; change self.weights")


class Twin(_Learning):
    """A faster algorithm that gives the same table as a learner, and runs in its place.

    Most learners need only `rlsim.compiled`. Linear learners and controllers cannot have a twin.

    A twin subscribes to hooks as a learner does, but serves a whole sweep of step sizes at once. It
    must be imported along with its learner, or be named in the entry point group `rlsim.twins`
    under the learner's name. `rlsim check` tests that the two agree. Twins are turned off by
    `compiled=False`, and by any learner with a pluggy wrapper on a per-step hook.

    - A twin whose own methods read `self.rng` serves one setting at a time, and draws that
      setting's numbers.
    - If the learner has `on_checkpoint` or `on_run_end`, the twin is used only if it has them too.
      A column that it returns has a last axis over `alphas`. In a table, all share a flat column.
    - For the built-in step sizes, pass `self.learner.new_schedule(run.n_states)` to your
      `rlsim.kernel`, and multiply each alpha by `rlsim.step_scale`.

    Many checkpoints at once:
        The class that defines `on_transitions` may also define
        `learn_block(self, batch, stops, out)`. That method learns from the whole batch, and copies
        `values` to `out[k]` once it has taken `stops[k]` steps. `out` is shaped [stop, state,
        alpha], and is a slice of a larger array. The numbers must not depend on where batches end.
    """

    twin_of: ClassVar[type[Learner]]
    """The exact class that it stands in for. A subclass of that learner runs its own code."""
    spans_runs = False
    """Set this in the twin's own class to let one instance serve many runs, which saves set-up.

    Its hooks must do the same in every run, return no tables, and read or change nothing outside
    the twin. `learn_block` must take an optional fourth argument, `restarts`. If `restarts[k]` is
    set, then after writing `out[k]` the twin goes back to the state that `on_run_start` left.
    `on_run_start` may unset this flag.
    """

    fewest_states_for_questions: ClassVar[float] = 0
    """Where questions are asked of fewer states than this, the compiled learner runs instead.

    Each question needs a twin of its own, whereas they share the learner's vector lanes.
    """

    learner: Any
    """An instance of `twin_of`, to read parameters from."""
    alphas: Floats
    """The step size of each column of `values`, or 1 if the learner has no `alpha`."""
    values: Floats
    """The estimates, shaped [state, alpha]."""
    gamma: float
    """The discount, as for a learner. Each question has a twin of its own."""


@attrs.define(slots=False, kw_only=True)
class Recorder(Plugin):
    """The base class of recorders, which measure the stream or the learners' tables.

    A recorder returns metrics from `on_checkpoint`, and tables from `on_run_end`::

        class WorstError(rlsim.Recorder):
            @rlsim.hookimpl
            def on_checkpoint(self, checkpoint):
                errors = abs(checkpoint.values - checkpoint.true_values)
                return {"worst": (errors * checkpoint.scored).max(axis=1)}

    In control:
        `run.is_control` is true. A recorder sees one setting at a time, so it cannot compare
        learners, and its tables gain the column `learner`.

        Transitions are between plain states, but a checkpoint's `values` and `visits` have an entry
        for each pair, at `state * run.n_actions + action`. `run.problem.entries` describes those
        pairs.
    """

    kind: ClassVar[str] = "recorder"
    can_be_compiled: ClassVar[bool] = True
    higher_is_better: ClassVar[Collection[str]] = ()
    """The names of its metrics of which more is better. The others are ranked lowest first."""
    of_the_stream: ClassVar[Collection[str]] = ()
    """The names of its metrics that describe the steps, and not the learner's values. They stay
    valid where a learner has diverged, and their blanks are skipped.
    """
    compares_learners: ClassVar[bool] = False
    """Whether what it gives for one learner depends on the others, so that they run together."""
    spans_runs: ClassVar[bool] = False
    """Set this in the recorder's own class to let one instance record many runs, which is faster.

    It applies if every recorder sets it, and has `on_checkpoints` as its only hook after
    `on_run_start`. The instance then hears `on_run_start` for the first run only, and must start
    any counts afresh wherever `checkpoints.restarts` is set. It must read and change nothing
    outside itself and its events, since it hears of a run after later runs have begun, and may hear
    of one twice after a failure.
    """
    spans_questions: ClassVar[bool] = False
    """Set this too in its own class to let one instance record many questions, which is faster.

    It applies if every recorder sets it and `spans_runs`. The axis over learners then has them all
    for each question in turn, and `true_values` may be shaped [learner, state]. It must read no
    reward, discount, rho, policy or model, since it is given only the source's own. Otherwise each
    question has recorders of its own, which see it as if the source were rewritten to match.
    """

    def accept(self, run: Run) -> None:
        """Called before any work. Raise `rlsim.InputError` to refuse the experiment."""

    def describe_metrics(self, run: Run) -> Mapping[str, Metric]:
        """Return `{column: rlsim.Metric(...)}`, to say what its metrics mean.

        By default this follows `higher_is_better` and `of_the_stream`.
        """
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
    """The base class of plugins that describe each state by numbers, for linear learners.

    Define `matrix` for finite states, or `encode` for any. `rlsim new features NAME` starts a
    package, and `rlsim check` tests it::

        class Line(rlsim.Features):
            def matrix(self, states):
                return np.column_stack([np.ones(len(states)), states.labels])

    Continuous states:
        Define `encode` or `indices` in place of `matrix`. They serve finite states too, whose
        parts or labels are then the observation. Mark the class `rlsim.compiled` to have them
        compiled with a learner. They must give the same answer whenever they are asked.
    """

    kind: ClassVar[str] = "features"
    can_be_compiled: ClassVar[bool] = True

    def matrix(self, states: States) -> Any:
        """Return the features of the non-terminal `states`, or raise `rlsim.InputError`.

        Return an array or a DataFrame with a row for each state in order, or a DataFrame indexed by
        the states' labels. An index from 0 up is refused if it could be read either way.
        """
        raise NotImplementedError(f"{type(self).__name__} must define matrix(self, states)")

    def prepare(self, states: States) -> None:
        """Optionally set up `encode` or `indices`. Each problem has its own copy of the plugin.

        `states.box` has the bounds of continuous states, and is None for finite ones. Those are
        in `states.vectors`, which otherwise has only the probes.
        """

    def encode(self, observation: Floats) -> Any:
        """Return the features of one observation, as many for each."""
        raise NotImplementedError

    def indices(self, observation: Floats) -> Any:
        """In place of `encode`, return the places of the features that are 1, as many for each.

        The rest are 0, and a place that is given twice counts twice. Set `self.n_features` to the
        number of features in all.
        """
        raise NotImplementedError

    def feature_names(self) -> Sequence[Any] | None:
        """Optionally name each feature of `encode` or `indices`, for the table `weights`."""
        return None

    def same_span(self, states: States) -> Any:
        """Optionally return a better conditioned matrix that spans the same values.

        Define it if the columns are nearly dependent. `rlsim.solve` and `rmspbe` use it.
        """
        return None


@attrs.define(slots=False, kw_only=True)
class Source(Plugin):
    """The base class of sources, which are the problems that learners learn about.

    If you have a model, subclass `rlsim.ModelSource`, and if you have recorded episodes,
    `rlsim.RecordedSource`. Otherwise define `problem` for prediction, `control_problem` for
    control, or both::

        class Coin(rlsim.Source):
            def problem(self, task):
                task.refuse_policies("a coin")
                return rlsim.Problem(stream=self.toss, gamma=task.gamma, states=["toss"])

            def toss(self, rng):
                while True:
                    paid = rng.random(100) < 0.5
                    yield rlsim.Transitions.of(
                        state=[0] * 100, reward=paid, next_state=0, terminated=True
                    )
    """

    kind: ClassVar[str] = "source"
    default_gamma: ClassVar[float] = 1.0
    """The discount to use if the user gives none."""
    default_policy: ClassVar[str] = "uniform"
    """The name of the policy to evaluate, unless the user gives another."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        """An inherited environment would pass over whatever a subclass does to the stream."""
        super().__init_subclass__(**keywords)
        if "problem" in vars(cls) and "control_problem" not in vars(cls):
            cls.control_problem = Source.control_problem  # type: ignore[method-assign]

    def problem(self, task: Task) -> Problem:
        """Return the `rlsim.Problem` for the task's discount and policies, once for all runs.

        If the states of `control_problem` are continuous, by default the policies act in that.
        """
        if type(self).control_problem is Source.control_problem:
            raise NotImplementedError(f"{type(self).__name__} must define problem(self, task)")
        problem = self.control_problem(task.gamma)
        if not (isinstance(problem, Problem) and (problem := with_any_box(problem)).is_continuous):
            raise InputError(
                f"{type(self).__name__} has only a control_problem, so only controllers can use it"
            )
        return under_policies(problem, task, self.named_policies(), self.default_policy)

    def named_policies(self) -> Mapping[str, Any]:
        """This source's own policies by name. For continuous states, each is a function."""
        return {}

    def control_problem(self, gamma: float) -> Problem:
        """Return an `rlsim.Problem` with `actions` and an `environment`, for controllers.

        Its `true_values`, if known, are the optimal ones. A subclass that changes `problem` does
        not inherit this method, which would ignore the change.
        """
        raise InputError(
            f"{type(self).__name__} makes its own stream and has no control_problem, so a "
            "controller cannot act in it; give a model, such as rlsim.fit_model makes, or gym"
        )

    def built(self, build: Callable[[], Any]) -> Any:
        """Return `build()`, cached until one of this source's parameters is replaced."""
        parameters = [getattr(self, field.name) for field in attrs.fields(type(self)) if field.init]
        kept = vars(self).setdefault("_built", {})
        made_from, product = kept.get(build.__name__, (None, None))
        if made_from is None or any(a is not b for a, b in zip(parameters, made_from, strict=True)):
            product = build()
            kept[build.__name__] = parameters, product
        return product
