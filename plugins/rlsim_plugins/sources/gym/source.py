import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats
from rlsim_plugins.sources.gym import (
    continuous,
    making,
    policies,
    spaces,
    table,
    vectors,
    world,
    wrappers,
)
from rlsim_plugins.sources.gym.copies import Snapshot, Uncopyable
from rlsim_plugins.sources.gym.evidence import Jury
from rlsim_plugins.sources.gym.stepping import Controlled, Stepper


class _Facts(NamedTuple):
    pickled: bytes | None
    """The environment as it was when these were found."""
    states: rlsim.States | None
    actions: range | None
    limit: int | None
    model: rlsim.Model | None
    why_no_model: str
    heeds_masks: bool
    has_masks: bool
    """It heeds them, and the first state has one."""


@attrs.define(slots=False, kw_only=True)
class Gym(rlsim.ModelSource):
    """A Gymnasium environment, with true values if it has a transition table `P`.

    It needs the extra `gym`. By default γ is 0.99 and the policy is uniform. `time_limit` replaces
    the limit of an `id`, but can only shorten the limit of an `env`. The old Gym API, whose `step`
    returns four values, is refused. A controller needs `Discrete` actions. Other actions reach the
    environment alone: learners see a single one, and the table `stream` has no `action`.

    Seeds:
        Each run has its own copy of one environment, so whatever the constructor drew is the same
        in every run. rlsim seeds `reset`, the environment's generators and spaces, NumPy's and
        Python's global generators, and any NumPy generator made without a seed. Seed anything else,
        such as PyTorch, in your `reset`, but only when `seed` is given: it is `None` after a run's
        first episode.

    Continuous states:
        The states are continuous if the observations are a `Box`, or a `Dict` or `Tuple` that holds
        one. Each number is a part, `obs_0`, `obs_1`, …, in the order of the space and row by row. A
        bound of ±3.4e38 counts as none. Features need `low` and `high` for such a part, as for
        CartPole's speeds. A policy is "uniform" or a function, and gets the environment's own
        observation. Unless the actions are `Discrete`, it returns the action itself, "uniform"
        samples their space, and there can be no `behaviour`.

        There are no true values, so the metric is `return_rmse`. The probes' episodes are played in
        a copy of their own before the runs, and are rendered if those are. Their returns are
        finished past the time limit, if nothing else can cut an episode: see `regular_cuts`. They
        describe a run only if the environment does not change from episode to episode. So in
        prediction `NormalizeObservation` and `NormalizeReward` are refused, unless their
        `update_running_mean` is False.

    True values:
        FrozenLake and Taxi, for example, list their outcomes in `P[s][a]`. From it rlsim computes
        true values for episodes with no time limit. States that are never acted in count as
        terminal. In these cases the environment runs without true values, and `rlsim.solve` says
        why:

        - `P` is missing, has another form, or lacks an action.
        - You give `observe`, or Taxi's `fickle_passenger=True`.
        - A wrapper could change observations, actions or rewards.
        - You have replaced `step`, or overridden it in a subclass of a built-in environment.
        - A trial of 500 starts and 5,000 random steps disagrees with `P`, by a G-test. Your own
          environment takes 5,000 more, under the policy that delays the end longest.
        - The trial shows that episodes terminate by a clock. Return `truncated` instead.

        With your own environment, the runs' steps are tested too. If they contradict `P`, the
        experiment stops, and you should discard any runs that it saved. A rare fault in `P` can
        escape these tests.

        Without `initial_state_distrib`, the starts are found by 10,000 resets. If they vary, or
        `reset` draws from `np_random`, then `expected_return`, `rmsve`, `rmspbe` and TD's fixed
        points need `sample=True` and a `start`.

        Gymnasium's Blackjack has no `P`, and pays naturals differently from `rlsim list blackjack`.

    Policies as functions:
        A policy may be a function from the observation to an action, or to probabilities: a list in
        order, or a dict or Series by action. There are no true values if it draws its own action at
        random, or reads something that changes, such as `env.unwrapped.s`. `rlsim.solve` and
        `sample=True` then refuse it. `predict="q"` needs an array, or a function together with `P`.

    Action masks:
        An environment may mask actions by `info["action_mask"]` or a method `action_masks()`. A
        mask from inside an `ActionWrapper` is refused, unless that wrapper or an outer one has
        `action_masks()`.

        - With `P`, the true values are for the allowed actions, and a policy that takes a masked
          action is refused.
        - Without `P`, a policy's probabilities are rescaled over the allowed actions, and
          `predict="q"` is refused.
        - Among finite states with no `P`, a controller learns a state's mask on its first visit, so
          read any copy of `q` through `self.available`. A state must always have the same mask, so
          `observe` must keep whatever decides it.
    """

    default_gamma = 0.99
    example: ClassVar[Mapping[str, Any]] = {"id": "FrozenLake-v1"}

    id: str | None = None
    """A registered name, such as "FrozenLake-v1" or one that your script registers. It is made
    once, with the global generators seeded with 0, and workers use that environment too. If it
    cannot be copied, it is made anew for each run.
    """
    env: Any = None
    """An environment with any wrappers, in place of `id`. It is copied as it stands when the
    experiment starts, and is left unchanged. A policy, `observe` or a wrapper's function may refer
    to it, and sees the run's own copy. If it cannot be copied, as with a Box2D world or an open
    file, register it and give its `id`.
    """
    options: Mapping[str, Any] | None = None
    """Keywords for `gymnasium.make`. FrozenLake's random map is always that of seed 0. For another,
    give `generate_random_map(seed=...)` as `desc`.
    """
    observe: Callable[[Any], Any] | None = None
    """A function from an observation to its state: a hashable label, or a NumPy array for a
    continuous state with no bounds. A tuple is a label, though a linear controller reads one that
    holds floats as continuous. Without `observe`, a space that is discrete, multi-discrete,
    multi-binary or a tuple of those has finite states, whose parts get the columns `obs_0`,
    `obs_1`, …
    """
    sample: bool = False
    """Draw steps from `P` in compiled code, with the same time limit. Only then can you set
    `start`.
    """
    regular_cuts: bool = False
    """Promise that only the time limit truncates an episode. An earlier cut is then an error. `mc`
    needs this for `horizon` or `visit="start"`, since an unknown `step` could truncate at any time.
    Gymnasium's toy-text and classic-control environments need no promise, if their wrappers only
    record or have no `step` of their own.

    With continuous states you also promise that an episode can be stepped on past its limit.
    Without the promise, there is no `return_rmse` if any probe's return is cut short. Going past
    the limit is an error under `TimeAwareObservation`, if a wrapper such as `Autoreset` has
    started a new episode, or if the environment itself then truncates.
    """
    masks: bool | None = None
    """With `True` a masked action is never taken, and with `False` masks are ignored. By default
    masks are heeded, unless `P` describes every action, as Taxi's does, and no wrapper adds a mask.
    """

    def __attrs_post_init__(self) -> None:
        if (self.id is None) == (self.env is None) or (self.options and self.id is None):
            raise ValueError("give either id, with any options, or env")
        if self.sample and not self.has_model:
            raise ValueError(self.lack_of_model("sample=True"))
        if self.start is not None and not self.sample:
            raise ValueError("an environment chooses its own start, unless sample=True")
        _ = self.facts
        if self.sample:
            self.model.exact_start()

    @property
    def facts(self) -> _Facts:
        facts: _Facts = self.built(self.inspect)
        return facts

    @property
    def has_model(self) -> bool:
        return self.facts.model is not None

    @property
    def model(self) -> rlsim.Model:
        self.refresh()
        if not self.has_model:
            raise rlsim.InputError(self.lack_of_model("this source has no model: an exact value"))
        return super().model

    def lack_of_model(self, what: str) -> str:
        return f"{what} needs a P that describes step(), and {self.facts.why_no_model}"

    @property
    def episode_limit(self) -> int | None:
        return self.facts.limit

    @property
    def n_states(self) -> int:
        return len(self.listed()[0])

    @property
    def n_actions(self) -> int:
        return len(self.listed()[1])

    def build(self) -> rlsim.Model:
        assert self.facts.model is not None
        return self.facts.model

    def make(self) -> Any:
        """The one environment behind the truth and all the runs. It is never stepped."""
        if self.id is not None:
            return making.made(self.id, self.options or {}, self.time_limit)
        if not isinstance(self.env, rlsim.require("gymnasium", extra="gym").Env):
            raise rlsim.InputError(f"env must be a Gymnasium environment, not {self.env!r:.40}")
        return self.env

    def original(self, functions: Sequence[Any] = ()) -> Snapshot | making.EnvMaker:
        """What each run's copy comes from."""
        env = self.built(self.make)
        try:
            return Snapshot.of(env, self.observe if self.id is None else None, functions)
        except Uncopyable as error:
            if self.id is not None:
                return making.EnvMaker.of(env, self.options or {}, self.time_limit)
            raise rlsim.InputError(
                f"each run needs a copy of env and observe, and they cannot be copied ({error}); "
                "give an id instead, after gymnasium.register(id, function) if it has none"
            ) from None

    def inspect(self) -> _Facts:
        env, original = self.built(self.make), self.original()
        if self.observe is None and spaces.ranges(env.observation_space) is None:
            layout = vectors.Layout(env.observation_space)
            if not layout.is_continuous:
                raise rlsim.InputError(
                    f"the observations are in {env.observation_space!s:.60}, which rlsim cannot "
                    "read; give observe, a function from an observation to a label or an array"
                )
            layout.box()  # which refuses one that is too large
        limit = min(filter(None, [*wrappers.time_limits(env), self.time_limit]), default=None)
        choices = spaces.ranges(env.action_space) if env.action_space.shape == () else None
        world.refuse_old_api(original.copy(4))
        heeds = world.needs_masks(original.copy(4)) if self.masks is None else self.masks
        has_masks = bool(heeds and choices and world.gives_masks(original.copy(4), choices[0]))
        model: rlsim.Model | str = "observe changes the states"
        if not self.observe:
            model = table.model_of(env, original.copy, limit, masked=has_masks)
        return _Facts(
            original.pickled if isinstance(original, Snapshot) else None,
            None if self.observe else spaces.states_of(env.observation_space),
            choices[0] if choices else None,
            limit,
            None if isinstance(model, str) else model,
            model if isinstance(model, str) else "",
            heeds,
            has_masks,
        )

    def refresh(self) -> None:
        """Find the facts again if the given `env` has been changed since."""
        now = self.original() if self.id is None else None
        if isinstance(now, Snapshot) and now.pickled != self.facts.pickled:
            vars(self).update(vars(attrs.evolve(self)))

    def listed(self) -> tuple[rlsim.States, rlsim.Array]:
        if self.facts.states is None or self.facts.actions is None:
            raise rlsim.InputError(
                "the states and actions cannot be listed, so a policy must be a function"
            )
        return self.facts.states, np.array(self.facts.actions)

    def policy(self, given: Any, gamma: float, role: str = "policy") -> Floats:
        if callable(given):
            model = self.model
            spare = self.original([given]).copy(1) if self.id is None else None
            given = policies.tabulated(given, role, model, spare, self.facts.limit)
        return super().policy(given, gamma, role)

    def exact_problem(self, task: rlsim.Task) -> rlsim.Problem | None:
        """The problem under `P`, unless there is no `P` or a policy cannot be made an array."""
        if not self.has_model:
            return None
        try:
            return super().problem(task)
        except (policies.DrawsActions, policies.ReadsEnvironment):
            if self.sample:
                raise
        if callable(task.behaviour):  # one that draws gives no ratios, and so stays refused
            with contextlib.suppress(policies.ReadsEnvironment):
                self.policy(task.behaviour, task.gamma, "behaviour")
        return None

    def layout(self, original: Snapshot | making.EnvMaker) -> vectors.Layout | None:
        """That of the states, if they are continuous."""
        if self.observe:
            return vectors.layout_under(self.observe, original.copy(4))
        layout = vectors.Layout(self.built(self.make).observation_space)
        return layout if layout.is_continuous else None

    def world_of(self, original: Snapshot | making.EnvMaker, labels: bool = True) -> world.World:
        facts, is_trusted = self.facts, table.is_gymnasiums(self.built(self.make))
        return world.World(
            original.copy,
            self.observe or (spaces.label_of if labels else None),
            facts.actions,
            facts.limit,
            self.regular_cuts,
            facts.heeds_masks,
            None if facts.model is None or is_trusted else Jury(facts.model),
        )

    def problem(self, task: rlsim.Task) -> rlsim.Problem:
        original = self.original([task.policy, task.behaviour])
        self.refresh()
        facts = self.facts
        if task.behaviour is not None and facts.actions is None:
            raise rlsim.InputError("behaviour needs discrete actions")
        if layout := self.layout(original):
            shared = self.world_of(original, labels=False)
            return continuous.problem_under(task, shared, layout, self.built(self.make))
        stepper = Stepper(self.world_of(original), facts.states)
        irregular = not self.regular_cuts and wrappers.may_truncate(self.built(self.make))
        if exact := self.exact_problem(task):
            if self.sample:
                return exact
            stepper = attrs.evolve(
                stepper,
                policy=task.policy if callable(task.policy) else exact.policy,
                tabulated=exact.policy if callable(task.policy) else None,
                behaviour=exact.behaviour if exact.off_policy else None,
                terminal=frozenset(exact.states.labels[exact.terminal].tolist()),
            )
            return attrs.evolve(exact, stream=stepper, irregular_cuts=irregular, releases_gil=False)

        policy = self.steppable(task.policy, task.gamma, "policy")
        behaviour = task.behaviour
        if behaviour is not None:
            behaviour = self.steppable(behaviour, task.gamma, "behaviour")
        # Masks change a policy's chances in ways that only stepping shows.
        arrays = [
            each if isinstance(each, np.ndarray) and not facts.has_masks else None
            for each in (policy, behaviour)
        ]
        return rlsim.Problem(
            stream=attrs.evolve(stepper, policy=policy, behaviour=behaviour),
            gamma=task.gamma,
            states=facts.states or rlsim.States(),
            actions=stepper.world.action_labels,
            policy=arrays[0],
            behaviour=arrays[0 if behaviour is None else 1],
            off_policy=behaviour is not None,
            time_limit=facts.limit,
            irregular_cuts=irregular or (facts.limit is None and not self.regular_cuts),
        )

    def control_problem(self, gamma: float) -> rlsim.Problem:
        original = self.original()
        self.refresh()
        facts = self.facts
        if self.sample:
            return super().control_problem(gamma)
        if facts.actions is None:
            raise rlsim.InputError("a controller needs a Discrete space of actions")
        if layout := self.layout(original):
            shared = self.world_of(original, labels=False)
            return continuous.problem_of(shared, layout, self.built(self.make), gamma)
        stepped = functools.partial(Controlled, self.world_of(original))
        irregular = not self.regular_cuts and wrappers.may_truncate(self.built(self.make))
        if self.has_model:
            exact = super().control_problem(gamma)
            return attrs.evolve(
                exact,
                environment=stepped,
                irregular_cuts=irregular,
                continuing=exact.continuing and not irregular,
                releases_gil=False,
            )
        return rlsim.Problem(
            environment=stepped,
            gamma=gamma,
            states=facts.states or rlsim.States(),
            actions=np.array(facts.actions),
            time_limit=facts.limit,
            irregular_cuts=irregular,
        )

    def steppable(self, given: Any, gamma: float, role: str) -> Any:
        """A function or an array; or None, where the actions are to be sampled from their space."""
        facts = self.facts
        if callable(given):
            return given
        if given is None or (isinstance(given, str) and given == "uniform"):
            if facts.actions is None:
                return None
            chances = np.full(len(facts.actions), 1 / len(facts.actions))
            return np.tile(chances, (len(facts.states), 1)) if facts.states else lambda _: chances
        if facts.states is None and facts.actions and isinstance(given, pd.DataFrame):
            return policies.by_label(given, self.observe or spaces.label_of, facts.actions, role)
        if self.has_model:
            given = self.policy(given, gamma, role)
            given[self.model.terminal] = 1 / self.n_actions
        elif isinstance(given, str) and given == "optimal":
            raise rlsim.InputError(self.lack_of_model(f'{role}="optimal"'))
        return rlsim.checked_policy(given, *self.listed(), role=role)
