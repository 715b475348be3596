"""What a source is asked for, and what it answers."""

# ruff: noqa: RUF009 (`_checked` makes attrs fields, not shared defaults)

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.alignment import by_state
from rlsim.core.arrays import Array, Floats, Ints, Mask, read_only
from rlsim.core.box import Box
from rlsim.core.entries import Entries
from rlsim.core.errors import InputError, checked_count
from rlsim.core.logged import LoggedSteps
from rlsim.core.states import States, as_labels
from rlsim.core.transitions import Transitions

if TYPE_CHECKING:
    from rlsim.mdp.model import Model
    from rlsim.mdp.sampler import Sampler


@attrs.frozen(kw_only=True, eq=False)
class Task:
    """The discount and the policies that an experiment asks of a source."""

    gamma: float
    """The discount that the user gave, or else the source's `default_gamma`."""
    policy: Any = None
    """The policy to evaluate, as the user gave it, or None. `rlsim.checked_policy` reads it."""
    behaviour: Any = None
    """The policy that acts, as the user gave it, or None."""
    columns: tuple[str, ...] = ()
    """For a recorded source, the names of the further columns that questions read."""
    reward_columns: tuple[str, ...] = ()
    """Those of them that are read as rewards."""

    def refuse_policies(self, source: str) -> None:
        """Refuse any policy or behaviour, for a source that chooses its own actions.

        `source` names the source in the error.
        """
        if self.policy is not None or self.behaviour is not None:
            raise InputError(
                f"{source} chooses its own actions, so it takes no policy or behaviour"
            )


def checked_share(name: str, given: object) -> float:
    if isinstance(given, bool) or not (isinstance(given, numbers.Real) and 0 <= float(given) <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {given!r}")
    return float(given)


def checked_gamma(gamma: object) -> float:
    return checked_share("gamma", gamma)


def gamma_for(source: Any, gamma: object) -> float:
    """The discount that the user gave, or else the source's own."""
    return checked_gamma(source.default_gamma if gamma is None else gamma)


def _as_states(given: Any) -> States:
    if isinstance(given, Box):
        return States.of_probes(given, np.empty((0, len(given))))
    return given if isinstance(given, States) else States(given)


def _as_mask(given: Any, problem: Problem, field: attrs.Attribute[Any]) -> Mask:
    mask = by_state(given, problem.states, f"a Problem's {field.name}", False)
    if mask.dtype != bool or mask.shape != (len(problem.states),):
        raise InputError(
            f"a Problem's {field.name} must hold True or False for each of its "
            f"{len(problem.states)} states"
        )
    return mask if field.name == "terminal" else mask & ~problem.terminal


def _as_truth(given: Any, problem: Problem, _: object) -> Floats | None:
    if given is None:
        return None
    truth = by_state(given, problem.states, "a Problem's true_values", np.nan)
    fits = truth.dtype.kind in "biuf" and truth.shape == problem.reachable.shape
    if not (fits and (np.isfinite(truth) | ~problem.reachable).all()):
        raise InputError(
            f"a Problem's true_values must hold a number for each of its {len(problem.states)} "
            "states, and a finite one where the state is reachable"
        )
    return read_only(truth.astype(float, copy=False))  # all learners are scored against it


def _as_policy(given: Any, problem: Problem, field: attrs.Attribute[Any]) -> Any:
    if given is None:
        return None
    if problem.is_continuous:
        if not callable(given):
            raise InputError(f"with a Box, a Problem's {field.name} must be a function")
        return given
    policy = np.asarray(given, float)
    width = policy.shape[-1:] if problem.actions is None else problem.actions.shape
    shape = len(problem.states.labels), *width
    if isinstance(given, pd.DataFrame) or policy.ndim != 2 or policy.shape != shape:
        raise InputError(
            f"a Problem's {field.name} must be an array shaped [state, action], here {shape}; "
            "rlsim.checked_policy makes one"
        )
    return policy


def _checked(convert: Any, default: Callable[[Problem], object]) -> Any:
    """A field whose check and default both read the fields above it."""
    converter: Any = attrs.Converter(convert, takes_self=True, takes_field=True)
    return attrs.field(converter=converter, default=attrs.Factory(default, takes_self=True))


def _no_stream(rng: np.random.Generator) -> Iterable[Transitions]:
    raise InputError("this Problem has no stream: it is an environment for controllers")


@attrs.frozen(slots=False, kw_only=True, eq=False)
class Problem:
    """What a source returns: a stream of steps or an environment, and what is known about it.

    Only `gamma`, and either `stream` or `environment` with `actions`, are required. `terminal`,
    `reachable`, `start` and `true_values` each have an entry for each state, as an array or as a
    Series by label.

    Rules for steps:
        `stream(rng)` must yield `rlsim.Transitions` for as long as they are asked for, and draw
        only from `rng`. A step that breaks any of these rules is refused:

        - `state` and `next_state` are indices into `states`. Within an episode, each `state` is the
          `next_state` before it. Entering a `terminal` state sets `terminated`.
        - `action` is an index into `actions`, which the `model` and the `behaviour` allow, where
          those are given.
        - `reward` is finite.
        - `rho` is 1 unless `off_policy` is set. If `policy` and `behaviour` are both given, it is
          their ratio.
        - `terminated` and `truncated` are true or false, or 1 or 0.
        - `discount` is left out, or is γ. A discount that varies belongs to an `rlsim.question`.
    """

    stream: Callable[[np.random.Generator], Iterable[Transitions]] = _no_stream
    """A function of `rng` that yields one run's batches of steps."""
    environment: Callable[[np.random.Generator], Any] | None = None
    """For control, a function of `rng` that makes a new `rlsim.Environment`.

    That of an `rlsim.ModelSource` is for the loop alone, and cannot be stepped or wrapped.
    """
    gamma: float = attrs.field(converter=checked_gamma)
    """The discount or, if `discount_varies`, the largest."""
    states: States = attrs.field(factory=States, converter=_as_states)
    """The states' labels. Leave them out if they are found only as a run goes on. The stream must
    then be an `rlsim.LabelledStream`. Give an `rlsim.Box` if they are continuous. The steps then
    come from the `environment`, and plugins find the probes here.
    """
    terminal: Mask = _checked(_as_mask, lambda self: np.zeros(len(self.states), bool))
    """A mask of the states that end an episode, which have no rows in results. By default, none."""
    reachable: Mask = _checked(_as_mask, lambda self: ~self.terminal)
    """A mask of the states that the stream can reach, over which errors are measured. By default,
    all that are not terminal.
    """
    start: Mask = _checked(_as_mask, lambda self: self.reachable)
    """A mask of the states in which an episode can start. By default, all that are reachable."""
    true_values: Floats | None = _checked(_as_truth, lambda _: None)
    """The exact value of each state, if known."""
    model: Model | None = None
    """The `rlsim.Model` behind the steps, if known. Action values have no truth without it."""
    seen_as: Array | None = attrs.field(
        default=None, converter=attrs.converters.optional(as_labels)
    )
    """For each state, the label under which learners see it, if they cannot tell some apart."""

    actions: Array | None = attrs.field(
        default=None, converter=attrs.converters.optional(as_labels)
    )
    """The actions' labels. `predict="q"` needs these and the `policy`."""
    off_policy: bool = False
    """Whether some step's `rho` is not 1."""
    policy: Floats | None = _checked(_as_policy, lambda _: None)
    """The policy being evaluated, shaped [state, action]. With a `Box`, it is a function."""
    behaviour: Floats | None = _checked(
        _as_policy, lambda self: None if self.off_policy else self.policy
    )
    """The policy that draws the actions, if known. By default `policy`, unless `off_policy`."""

    features: Callable[[np.random.Generator], Any] | None = None
    """A function of `rng` that gives one run's features, for linear learners that have none."""
    initial_weights: Any = None
    """The first weights for those features."""

    continuing: bool = False
    """Whether an episode may never end."""
    episode_length: Callable[[], float] | None = None
    """A function that gives an episode's mean length, so that too long a run can be refused."""
    time_limit: int | None = None
    """The length at which the source cuts its episodes, if it does."""
    irregular_cuts: bool = False
    """Whether episodes may be cut at lengths that cannot be foreseen."""

    size: tuple[int, int] | None = None
    """The number of recorded episodes and of steps. An `rlsim.RecordedSource` sets this,
    `resampled`, `many_dead_ends` and `made_up` for you.
    """
    resampled: bool = False
    """Whether each run is a bootstrap sample of the recorded data."""
    unsupported: Mask | None = None
    """Where the truth is unknown, a mask of the states to leave blank for lack of data."""
    unsupported_actions: Mask | None = None
    """A mask shaped [state, action], of the action values to leave blank for lack of data."""
    many_dead_ends: bool = False
    """Whether so many steps have a made-up `next_state` that linear learners are refused."""
    made_up: Ints | None = None
    """The recorded steps, in the order of the data, whose `next_state` is made up."""
    data: tuple[Any, ...] = ()
    """What the stream is made from. A saved experiment resumes only if this is unchanged."""
    releases_gil: bool = False
    """Whether the stream is drawn by compiled code, so that threads can share the runs."""

    names_final_states: bool = True
    """Whether the `next_state` of a step that terminates is where it really led."""
    logged: LoggedSteps | None = None
    """Set by an `rlsim.RecordedSource`, for questions."""

    question: str = ""
    """Set by rlsim: the label of the question, if this is a source's problem as one has it.

    `gamma`, `policy`, `off_policy`, `true_values` and `model` are then the question's, but
    `stream` is still the source's own.
    """
    discount_varies: bool = False
    """Set by rlsim: whether the question's discount differs between steps that go on."""
    model_of_the_steps: Model | None = None
    """Set by rlsim: under a question, the source's own model, from which the steps are drawn."""
    controlled: Entries | None = None
    """Set by rlsim in control. Read `entries` instead."""
    true_value_errors: Floats | None = None
    """Set by rlsim for probes, as `rlsim.Entries` has it."""
    returns: Floats | None = None
    """Set by rlsim for probes, as `rlsim.Entries` has it."""
    actions_of_probes: Mask | None = None
    """Set by rlsim: a mask shaped [probe, action], of the actions that each probe has."""
    sampler: Sampler | None = attrs.field(default=None, init=False)
    """Set by a `ModelSource`, whose steps need no check. A copy made by `evolve` lacks it."""

    def __attrs_post_init__(self) -> None:
        if self.stream is _no_stream and not callable(self.environment):
            raise InputError("a Problem needs a stream or an environment: a function of rng")
        if not callable(self.stream):
            raise InputError("a Problem's stream must be the function itself, which takes rng")
        if not (self.features is None or callable(self.features)):
            raise InputError("a Problem's features must be a function, as in lambda rng: array")
        if self.is_continuous and self.stream is not _no_stream:
            raise InputError("a Problem whose states are a Box takes an environment, and no stream")
        if self.time_limit is not None:
            checked_count("a Problem's time_limit", self.time_limit, 1)
        if self.seen_as is not None and len(self.seen_as) != len(self.states.labels):
            raise InputError("a Problem's seen_as must hold a label for each of its states")

    @property
    def hides_actions(self) -> bool:
        """Whether `actions` is `[None]`, which stands for real ones that rlsim never sees."""
        return self.actions is not None and self.actions.tolist() == [None]

    @property
    def is_continuous(self) -> bool:
        """Whether its states are vectors in an `rlsim.Box`."""
        return self.states.box is not None

    @property
    def is_control(self) -> bool:
        """Whether controllers are acting in this problem."""
        return self.controlled is not None

    @property
    def entries(self) -> Entries:
        """The `rlsim.Entries` of a table of values: its states, or in control their actions."""
        return self.controlled or self.of_states

    @functools.cached_property
    def of_states(self) -> Entries:
        """The `rlsim.Entries` that are the states of its steps."""
        return Entries(**{name: getattr(self, name) for name in attrs.fields_dict(Entries)})

    def naming(self, plugin: str) -> str:
        """A plugin's label in an error, with any question that it was answering."""
        return f"{plugin} for the question {self.question}" if self.question else plugin

    def over(self, entries: Entries, **changes: Any) -> Problem:
        """The problem whose states are these entries."""
        return attrs.evolve(self, **attrs.asdict(entries, recurse=False), **changes)

    @functools.cached_property
    def ratios(self) -> Floats | None:
        """The `rho` that each action must have, shaped [state, action], or None if any will do.

        It is NaN for an action that cannot be taken, and infinite where it is unknown.
        """
        if self.actions is None or self.states.actions is not None or self.is_continuous:
            return None
        possible = np.ones((len(self.states), len(self.actions)), bool)
        if self.model is not None and self.model.shape == possible.shape:
            possible &= self.model.available
        ratios = np.broadcast_to(np.inf, possible.shape)
        if self.behaviour is not None:
            possible &= self.behaviour != 0
            if self.policy is not None and self.policy is not self.behaviour:
                known = self.behaviour > 0
                ratios = np.divide(self.policy, self.behaviour, out=ratios.copy(), where=known)
        possible[self.terminal] = True
        if possible.all() and np.isinf(ratios).all():
            return None
        return np.where(possible, ratios, np.nan)
