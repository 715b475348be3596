"""A fixed policy that acts in an environment whose states are continuous."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.compiler.library.driving import as_whole, shared
from rlsim.compiler.library.operators import refuse
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation.replacements import replaces
from rlsim.core.alignment import aligned, has_labels
from rlsim.core.arrays import Array, Floats, read_only
from rlsim.core.errors import InputError, unknown
from rlsim.core.problem import Problem, Task
from rlsim.core.states import States
from rlsim.core.transitions import Transition
from rlsim.streams.history import END, History
from rlsim.streams.observed import Observed

NEVER = sys.maxsize
_SUM_TOLERANCE = 1e-5


def under_policies(problem: Problem, task: Task, named: Mapping[str, Any], default: str) -> Problem:
    """A continuous problem for controllers, as one for learners that evaluate a policy."""
    policy = _function(default if task.policy is None else task.policy, named, "policy")
    acting = policy if task.behaviour is None else _function(task.behaviour, named, "behaviour")
    return attrs.evolve(problem, policy=policy, behaviour=acting, off_policy=acting is not policy)


def uniform(observation: Floats) -> Any:
    """Stands for the policy that takes every action alike. It is never called."""


def _function(given: Any, named: Mapping[str, Any], role: str) -> Any:
    named = {"uniform": uniform, **named}
    if isinstance(given, str) and given not in named:
        raise InputError(f"{unknown(role, given, named)}, or give a function of the observation")
    function = named[given] if isinstance(given, str) else given
    if not callable(function):
        raise InputError(
            f"the states are continuous, so the {role} must be a name, or a function from an "
            "observation to an action or to the actions' probabilities"
        )
    return function


class Policy:
    """Reads what a function returns, which is an action or a chance for each."""

    def __init__(self, function: Any, actions: Array, role: str) -> None:
        self.function, self.role = None if function is uniform else function, role
        self._labels = labels = actions.tolist()
        has_numbers = any(isinstance(each, int | float) for each in labels)
        self.takes_indices = not has_numbers or labels == list(range(len(labels)))
        self._places = {i: i for i in range(len(labels) if self.takes_indices else 0)}
        self._places |= {label: i for i, label in enumerate(labels)}

    @trusted
    def write(self, observation: Floats, chances: Floats) -> int:
        """Return the action if it is sure, or else -1."""
        if self.function is None:
            chances[:] = 1 / len(chances)
            return -1
        choice = self.read(self.function(observation))
        if _is_array(choice):
            if not (choice.shape == chances.shape and _is_distribution(choice)):
                raise InputError(
                    f"the {self.role} must return an action, or {len(chances)} probabilities that "
                    "sum to 1"
                )
            chances[:] = choice
            return -1
        if not 0 <= choice < len(chances):
            raise InputError(f"the {self.role} returned {choice}, which is no action")
        chances[:] = 0.0
        chances[choice] = 1.0
        return int(choice)

    def read(self, choice: Any) -> Any:
        """An action's index, or an array."""
        if type(choice).__hash__ is not None:
            try:
                if (place := self._places.get(choice)) is not None:
                    return place
            except TypeError:  # it holds something that cannot be hashed
                pass
        if has_labels(choice):
            axes = {"action": States(self._labels)}
            return np.nan_to_num(aligned(choice, axes, f"the {self.role}"))
        given = np.asarray(choice)
        if given.ndim and given.dtype.kind in "biuf":
            return given
        if not given.ndim and given.item() in self._places:  # as from PyTorch or JAX
            return self._places[given.item()]
        raise unknown("action", choice, self._labels, where=f"from the {self.role}")


@replaces(Policy.read)
@trusted
def _read_in_a_kernel(policy: Policy, choice: Any) -> Any:
    if choice is None:
        raise InputError(f"the {policy.role} returned None, which is no action")
    if np.ndim(choice):
        return np.asarray(choice, float)
    if not policy.takes_indices:
        refuse("only Python reads labels")
    return as_whole(choice)


# For one number or a few, Python is several times as fast as NumPy. Kernels keep to arrays.


def _is_array(choice: Any) -> bool:
    return type(choice) is not int


def _listed(chances: Floats) -> Any:
    return chances.tolist()


def _is_distribution(chances: Floats) -> bool:
    listed = chances.tolist()
    return bool(min(listed) >= 0 and abs(sum(listed) - 1) <= _SUM_TOLERANCE)


replaces(_is_array)(trusted(lambda choice: np.ndim(choice) > 0))
replaces(_listed)(trusted(lambda chances: chances))


@replaces(_is_distribution)
@trusted
def _is_distribution_in_a_kernel(chances: Floats) -> bool:
    return bool(chances.min() >= 0 and abs(chances.sum() - 1) <= _SUM_TOLERANCE)


@trusted
def _is_covered(target: Any, acting: Any) -> bool:
    is_covered = True
    for action in range(len(target)):
        is_covered &= acting[action] > 0 or not target[action] > 0
    return is_covered


class Cuts(NamedTuple):
    """The ages at which episodes are cut."""

    at: int = NEVER
    heeded_below: int = NEVER
    """From this age on, the environment's own cuts are ignored."""


class Following:
    """Takes one step after another. Episodes begin at the `starts` in turn, if there are any."""

    def __init__(
        self,
        world: Observed,
        problem: Problem,
        history: History,
        rng: np.random.Generator,
        cuts: Cuts,
        starts: Floats | None,
    ) -> None:
        assert problem.actions is not None
        assert history.chances is not None
        self.world, self.rng, self.cuts, self.starts = world, rng, cuts, starts
        self.policy = Policy(problem.policy or uniform, problem.actions, "policy")
        self.behaviour: Policy | None = None
        if problem.off_policy:
            self.behaviour = Policy(problem.behaviour or uniform, problem.actions, "behaviour")
        self._observations = read_only(world.observations.rows)
        self.chances, self.acting = history.chances, np.zeros(len(problem.actions))
        self.gamma, self.state, self.sure, self.age, self.episodes = problem.gamma, 0, 0, 0, 0

    @trusted
    def step(self) -> Transition:
        if not self.age:
            self._begin()
        state, age = self.state, self.age + 1
        action, rho, place = self.sure, 1.0, state & (self.chances.room - 1)
        if self.behaviour is not None:
            action = self._drawn(_listed(self.acting))
            rho = float(self.chances.rows[place, action] / self.acting[action])
        elif action < 0:
            action = self._drawn(_listed(self.chances.rows[place]))
        after, reward, terminated, cut = self.world.step(state, action)
        cut = not terminated and (age == self.cuts.at or (cut and age < self.cuts.heeded_below))
        self.age = 0 if terminated or cut else age
        if not terminated:
            self._arrive(after)
        elif after - END != state:  # the end has an observation of its own
            shared(self.chances.rows)[after & (self.chances.room - 1)] = 1 / len(self.acting)
        discount = 0.0 if terminated else self.gamma
        return Transition(state, action, reward, after, discount, terminated, cut, rho)

    @trusted
    def _begin(self) -> None:
        if self.starts is None:
            self._arrive(self.world.reset())
        else:
            self._arrive(self.world.start_at(self.starts[self.episodes % len(self.starts)]))
        self.episodes += 1

    @trusted
    def _arrive(self, state: int) -> None:
        """The policies are asked at once, so that learners find the chances of any next state."""
        self.state, target = state, shared(self.chances.rows)[state & (self.chances.room - 1)]
        self.sure = self._ask(self.policy, state, target)
        if self.behaviour is not None:
            self._ask(self.behaviour, state, self.acting)
            if not _is_covered(_listed(target), _listed(self.acting)):
                raise InputError(
                    f"after step {self.world.steps[0]}, the policy takes an action that the "
                    "behaviour never takes there; a behaviour that draws must return probabilities"
                )

    @trusted
    def _ask(self, policy: Policy, state: int, chances: Floats) -> int:
        place = state & (self.chances.room - 1)
        sure = policy.write(self._observation(place), chances)
        if self.world.masks is not None:
            mask = self.world.masks.rows[place]
            if sure < 0 or not mask[sure]:
                chances *= mask
                if not chances.sum():
                    raise InputError(
                        f"after step {self.world.steps[0]}, the state lacks every action that the "
                        f"{policy.role} takes"
                    )
                chances /= chances.sum()
        return sure

    def _observation(self, place: int) -> Floats:
        row: Floats = self._observations[place]
        return row

    @trusted
    def _drawn(self, chances: Any) -> int:
        """A sure action takes no random number, whether it is given as itself or as chances."""
        left, chosen = -1.0, 0
        for action in range(len(chances)):
            if chances[action] >= 1:
                return action
            if chances[action] > 0:
                left, chosen = (self.rng.random() if left < 0 else left) - chances[action], action
                if left < 0:
                    break
        return chosen


@replaces(Following._observation)
@trusted
def _observation_in_a_kernel(following: Following, place: int) -> Floats:
    """It cannot tell that two attributes are views of one array."""
    row: Floats = following.world.observations.rows[place]
    return read_only(row)
