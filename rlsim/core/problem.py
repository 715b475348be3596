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
from rlsim.core.errors import InputError, checked_count
from rlsim.core.states import States, as_labels
from rlsim.core.transitions import Transitions

if TYPE_CHECKING:
    from rlsim.mdp.model import Model
    from rlsim.mdp.sampler import Sampler


@attrs.frozen(kw_only=True, eq=False)
class Task:
    """The discount and the policies of an experiment, as the user gave them."""

    gamma: float
    policy: Any = None
    behaviour: Any = None

    def refuse_policies(self, source: str) -> None:
        """For sources that choose their own actions."""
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


def _as_policy(given: Any, problem: Problem, field: attrs.Attribute[Any]) -> Floats | None:
    if given is None:
        return None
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
    """A source's stream under fixed policies, or its environment, and all that is known of it."""

    stream: Callable[[np.random.Generator], Iterable[Transitions]] = _no_stream
    """Draws one run's batches, for as long as they are asked for."""
    environment: Callable[[np.random.Generator], Any] | None = None
    """For control, in place of `stream`: makes the `rlsim.Environment` of one setting and run."""
    gamma: float = attrs.field(converter=checked_gamma)
    states: States = attrs.field(factory=States, converter=_as_states)
    """Empty where the labels are found only as each run unfolds."""
    terminal: Mask = _checked(_as_mask, lambda self: np.zeros(len(self.states), bool))
    reachable: Mask = _checked(_as_mask, lambda self: ~self.terminal)
    """The non-terminal states that the stream can reach. Errors are measured over these."""
    start: Mask = _checked(_as_mask, lambda self: self.reachable)
    """The states in which an episode can start."""
    true_values: Floats | None = _checked(_as_truth, lambda _: None)
    model: Model | None = None
    seen_as: Array | None = attrs.field(
        default=None, converter=attrs.converters.optional(as_labels)
    )
    """For each state, the label under which learners see it, if they cannot tell some apart."""

    actions: Array | None = attrs.field(
        default=None, converter=attrs.converters.optional(as_labels)
    )
    """The actions' labels."""
    off_policy: bool = False
    policy: Floats | None = _checked(_as_policy, lambda _: None)
    """The policy being evaluated, shaped [state, action]."""
    behaviour: Floats | None = _checked(
        _as_policy, lambda self: None if self.off_policy else self.policy
    )
    """The policy that draws the actions, where it is known."""

    features: Callable[[np.random.Generator], Any] | None = None
    """Gives one run's features, for the linear learners that have none of their own."""
    initial_weights: Any = None
    """Where the weights of those features start."""

    continuing: bool = False
    """An episode may never end."""
    episode_length: Callable[[], float] | None = None
    """Computes the mean number of steps in an episode, where a model can tell."""
    time_limit: int | None = None
    """Episodes are cut at this length."""
    irregular_cuts: bool = False
    """Episodes may be cut at lengths that nobody can tell in advance."""

    size: tuple[int, int] | None = None
    """For recorded data, its number of episodes and of steps."""
    resampled: bool = False
    """Each run is a bootstrap sample of the recorded data, not a replay of it."""
    unsupported: Mask | None = None
    """The states whose values lean on steps that the recorded data lacks. They get no value."""
    unsupported_actions: Mask | None = None
    """The same for action values, shaped [state, action]."""
    many_dead_ends: bool = False
    """So many recorded steps have a made-up `next_state` that shared weights would be biased."""
    made_up: Ints | None = None
    """The recorded steps, in the order of the data, whose `next_state` is made up."""
    data: tuple[Any, ...] = ()
    """What the stream is made from. A saved experiment resumes only if this is unchanged."""
    releases_gil: bool = False
    """The stream is drawn by compiled code, so threads can share the work."""

    pairs: Problem | None = None
    """Set by the loop in control: the same problem with (state, action) pairs for its states."""
    sampler: Sampler | None = attrs.field(default=None, init=False)
    """Set by a `ModelSource`, whose steps need no check. A copy made by `evolve` lacks it."""

    def __attrs_post_init__(self) -> None:
        if self.stream is _no_stream and not callable(self.environment):
            raise InputError("a Problem needs a stream or an environment: a function of rng")
        if not callable(self.stream):
            raise InputError("a Problem's stream must be the function itself, which takes rng")
        if not (self.features is None or callable(self.features)):
            raise InputError("a Problem's features must be a function, as in lambda rng: array")
        if self.time_limit is not None:
            checked_count("a Problem's time_limit", self.time_limit, 1)
        if self.seen_as is not None and len(self.seen_as) != len(self.states.labels):
            raise InputError("a Problem's seen_as must hold a label for each of its states")

    @property
    def is_control(self) -> bool:
        return self.pairs is not None

    @property
    def entries(self) -> Problem:
        """The problem whose states are the entries of a learner's `values`."""
        return self.pairs or self

    @functools.cached_property
    def ratios(self) -> Floats | None:
        """Shaped [state, action]: each action's rho, where the problem says more than "any".

        It is NaN for an action that cannot be taken, and infinite where any rho will do.
        """
        if self.actions is None or self.states.actions is not None:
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
