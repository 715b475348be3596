"""The base class of sources that have a model, which gives them a sampler and the truth."""

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

import attrs
import numba
import numpy as np
import pandas as pd
from attrs import validators

from rlsim.core.alignment import has_labels
from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError, unknown
from rlsim.core.problem import Problem, Task
from rlsim.core.states import States
from rlsim.mdp import policies, policy_forms
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.environment import ModelEnvironment
from rlsim.mdp.model import SUM_TOLERANCE, Model, uniform
from rlsim.mdp.policy_iteration import optimum
from rlsim.mdp.sampler import Sampler
from rlsim.plugin import Source


@attrs.define(slots=False, kw_only=True)
class ModelSource(Source):
    """The base class of sources with a model, which need only define `build`.

    It gets a stream, true values, an environment for controllers, the policies "uniform" and
    "optimal", and the parameters `time_limit` and `start`. Set the class attribute `default_gamma`
    if γ should not be 1. `rlsim new source NAME` starts such a class.
    """

    default_behaviour: ClassVar[str | None] = None
    """The policy that acts, unless the user gives another. With None, the one being evaluated."""
    default_initial_weights: ClassVar[Sequence[float] | None] = None
    """Where the weights of `default_features` start, if not at 0."""

    time_limit: int | None = attrs.field(
        default=None, validator=validators.optional(validators.ge(1))
    )
    """Cut each episode after this many steps."""
    start: int | str | Sequence[Any] | Mapping[Any, float] | pd.Series | None = None
    """Where episodes begin: a state's label, "uniform", "each" for each state in turn, or
    probabilities as an array or a mapping. By default, where the model says.
    """

    def build(self) -> Model:
        """Return the model, as `rlsim.Model.from_outcomes` makes it."""
        raise NotImplementedError(f"{type(self).__name__} must define build(self)")

    def named_policies(self) -> Mapping[str, Floats]:
        """This source's own policies by name, each shaped [state, action]."""
        return {}

    def named_states(self) -> Mapping[str, Iterable[Hashable]]:
        """What a picture of its grid calls some of the states, such as `{"goal": [47]}`."""
        return {}

    def default_features(self, rng: np.random.Generator) -> Any:
        """Override this to give linear learners features, in any form that `features=` takes.

        If it draws from `rng`, each run has its own features, which all its learners share.
        `rlsim.feature_table(source, seed=0, run=3)` shows one run's.
        """
        raise NotImplementedError

    @property
    def has_model(self) -> bool:
        """False where some parameters leave the source without one."""
        return True

    @property
    def episode_limit(self) -> int | None:
        """The time limit in force. Override this where a source has a limit of its own."""
        return self.time_limit

    @property
    def model(self) -> Model:
        """The `rlsim.Model` from `build`, with `start` applied."""
        if not self.has_model:
            raise InputError(
                "this source has no model, so there are no exact values; learn from its steps "
                "with rlsim.run"
            )
        model: Model = self.built(self._build_with_start)
        return model

    @property
    def n_states(self) -> int:
        """The number of states, including terminal ones. A policy's rows for those are ignored."""
        return len(self.model.states)

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return len(self.model.actions)

    def policy(self, given: Any, gamma: float, role: str = "policy") -> Floats:
        """A policy as a checked array, shaped [state, action].

        Args:
            given: A name, a table, or None for `default_policy`.
            gamma: The discount, on which "optimal" depends.
            role: What error messages call it.
        """
        model = self.model
        given = self.default_policy if given is None else given
        if not (isinstance(given, str) and given in self.named_policies()):
            given = policy_forms.from_table(given, model.states, model.actions)
        if isinstance(given, str):
            if given == "optimal":
                return optimum(model, gamma)[0]
            named = {"uniform": "uniform", **self.named_policies()}
            if given not in named:
                raise unknown(role, given, ["optimal", *named])
            given = named[given]
        elif has_labels(given):  # a learned policy has no row where its episodes end
            given = policy_forms.as_array(given, model.states, model.actions, ~model.terminal, role)
            if (blank := ~given.any(axis=1) & ~model.terminal).any():
                anyhow = MarkovChain(model, uniform(model.available))
                given = np.where((blank & anyhow.ends)[:, None], anyhow.policy, given)
        return policies.checked_policy(given, model.states, model.actions, model.available, role)

    def problem(self, task: Task) -> Problem:
        model = self.model
        acting = target = MarkovChain(model, self.policy(task.policy, task.gamma))
        behaviour = self.default_behaviour if task.behaviour is None else task.behaviour
        if behaviour is not None:
            acting = MarkovChain(model, self.policy(behaviour, task.gamma, "behaviour"))
        start = _start(acting)
        visited = acting.reachable(start)
        policies.refuse_uncovered(
            target.policy, acting.policy, visited, model.states, model.actions
        )
        problem = Problem(
            stream=Sampler(
                acting,
                target.policy,
                start,
                in_turn=self._starts_in_turn,
                time_limit=self.episode_limit,
            ),
            gamma=task.gamma,
            states=model.states,
            terminal=model.terminal | acting.ends,
            reachable=visited & ~acting.ends,
            start=start > 0,
            true_values=target.values(task.gamma, visited),
            model=model,
            actions=model.actions,
            policy=target.policy,
            behaviour=acting.policy,
            off_policy=not np.array_equal(target.policy[visited], acting.policy[visited]),
            **self._own_features,
            continuing=self.episode_limit is None and acting.may_never_end(visited),
            episode_length=None
            if self.episode_limit
            else _EpisodeLength(model, acting.policy, start),
            time_limit=self.episode_limit,
            data=_data(model),
            releases_gil=True,
        )
        if not numba.config.DISABLE_JIT:
            object.__setattr__(problem, "sampler", problem.stream)
        return problem

    def control_problem(self, gamma: float) -> Problem:
        model = self.model
        anyhow = MarkovChain(model, uniform(model.available))
        start, best = _start(anyhow), self._optimal_values(gamma)
        visited = anyhow.reachable(start)
        reachable, can_end = visited & ~anyhow.ends, (anyhow.exits > 0) | anyhow.ends
        return Problem(
            environment=ModelEnvironment(model, start, anyhow.ends, in_turn=self._starts_in_turn),
            gamma=gamma,
            states=model.states,
            terminal=model.terminal | anyhow.ends,
            reachable=reachable if best is None else reachable & np.isfinite(best),
            start=start > 0,
            true_values=best,
            model=model,
            actions=model.actions,
            continuing=self.episode_limit is None and not can_end[visited].any(),
            time_limit=self.episode_limit,
            **self._own_features,
            data=_data(model),
            releases_gil=True,
        )

    @property
    def _own_features(self) -> dict[str, Any]:
        has_features = type(self).default_features is not ModelSource.default_features
        features = self.default_features if has_features else None
        return {"features": features, "initial_weights": self.default_initial_weights}

    def _optimal_values(self, gamma: float) -> Floats | None:
        """Under a time limit every return is finite, so there is a task even if these are not."""
        try:
            return optimum(self.model, gamma)[1]
        except InputError:
            if self.episode_limit is None:
                raise
            return None

    @property
    def _starts_in_turn(self) -> bool:
        return isinstance(self.start, str) and self.start == "each"

    def _build_with_start(self) -> Model:
        model = self.build()
        return model if self.start is None else _with_start(model, self.start)


@attrs.frozen(slots=False, eq=False)
class _EpisodeLength:
    """Solved when first asked for, since every learner of every run may ask."""

    model: Model
    policy: Floats
    start: Floats

    @functools.cached_property
    def _steps(self) -> float:
        return MarkovChain(self.model, self.policy).episode_length(self.start)

    def __call__(self) -> float:
        return self._steps


def _start(acting: MarkovChain) -> Floats:
    start = acting.model.start * ~acting.ends
    if not start.any():
        raise InputError("there is nothing to learn: no reward can follow any start state")
    return start


def _data(model: Model) -> tuple[Any, ...]:
    incidental = attrs.filters.exclude("starts_anywhere", "start_is_sampled")
    return attrs.astuple(model, recurse=False, filter=incidental)


def _with_start(model: Model, given: Any) -> Model:
    if not (isinstance(given, str) and given in ("uniform", "each")):
        return model.with_start(given if has_labels(given) else _distribution(given, model.states))
    if given in model.states:
        raise InputError(
            f"start={given!r} is also the name of a state; give {{{given!r}: 1}} to start there, "
            "or else a probability for each state"
        )
    anywhere = model.with_start(~model.terminal / (~model.terminal).sum())
    return attrs.evolve(anywhere, starts_anywhere=True)


def _distribution(given: Any, states: States) -> Any:
    """From a label, which may be a list that stands for a tuple, or from probabilities."""
    if isinstance(given, str | bytes) or not isinstance(given, Sequence | np.ndarray | pd.Index):
        found = states.find(given)
        return np.arange(len(states)) == (states.index(given) if found is None else found)
    label = tuple(given)
    named = all(isinstance(part, Hashable) for part in label) and label in states
    if not named:
        if len(given) == len(states):
            return given
        raise InputError(
            f'start must be a state, "uniform", "each" or {len(states)} probabilities, '
            f"not {given!r:.60}"
        )
    there = np.arange(len(states)) == states.index(label)
    label = states[there.argmax()]
    chances = len(label) == len(states) and all(isinstance(p, Real) and p >= 0 for p in label)  # type: ignore[operator]
    if isinstance(given, tuple) or not (chances and abs(sum(label) - 1) <= SUM_TOLERANCE):
        return there
    if np.asarray(given).dtype.kind == "f" and np.asarray(label).dtype.kind != "f":
        return given
    raise InputError(
        f"start could be a state or probabilities; give {str(label)!r} for that state, or else a "
        "mapping from states to probabilities"
    )
