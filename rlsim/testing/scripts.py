"""Hand-made streams, each in the first variant that a learner accepts."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Transitions
from rlsim.events import Run
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.model import Model
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.streams.budget import Budget
from rlsim.testing.variants import CUT, Variant, accepted

FAR_LIMIT = 100
"""A time limit for learners that need one, which episodes seldom or never reach."""


def episode(
    states: Sequence[int], rewards: Any, *, cut: bool = False, **columns: Any
) -> Transitions:
    """The steps through `states`, the last of which is only entered."""
    last = np.arange(2, len(states) + 1) == len(states)
    columns["truncated" if cut else "terminated"] = last
    return Transitions.of(state=states[:-1], next_state=states[1:], reward=rewards, **columns)


def scripted(
    spec: Spec[Learner],
    episodes: Sequence[Transitions],
    *,
    time_limit: int | None = None,
    policies: tuple[Floats, Floats] | None = None,
    **choices: Sequence[Any],
) -> Run:
    """A run whose stream is exactly these episodes, which may be cut if there is a `time_limit`.

    Without `policies`, the target and the behaviour, there is one action. A pair then has its
    state's index and every rho is 1, so each variant's table can be read in the same way.
    """
    steps = Transitions.join(episodes)
    n = int(max(steps.state.max(), steps.next_state.max())) + 1
    policy, behaviour = policies or (np.ones((n, 1)),) * 2
    reachable = np.isin(np.arange(n), steps.state)
    start = np.isin(np.arange(n), steps.state[np.append(0, steps.ends[:-1])])
    model = functools.cache(lambda: _counted(steps, *policy.shape))
    truth = functools.cache(lambda gamma: MarkovChain(model(), policy).values(gamma, reachable))

    def build(variant: Variant) -> Run:
        ending = variant.ending
        problem = Problem(
            stream=lambda _: [steps],
            gamma=variant.gamma,
            states=States(range(n)),
            reachable=reachable,
            start=start,
            actions=np.arange(policy.shape[1]),
            policy=policy,
            behaviour=behaviour,
            off_policy=variant.off_policy,
            time_limit=(time_limit or FAR_LIMIT) if ending == "limited" else None,
            irregular_cuts=ending == "irregular" or (ending == "never" and bool(time_limit)),
            continuing=ending == "never",
        )
        if variant.model:
            problem = attrs.evolve(
                problem, model=model(), terminal=model().terminal, true_values=truth(variant.gamma)
            )
        total = len(steps) if ending == "never" else len(episodes)
        budget = Budget("step" if ending == "never" else "episode", total, total)
        return Run(problem=problem, budget=budget)

    return accepted(spec, build, **({"ending": CUT} if time_limit else {}) | choices)


def _counted(steps: Transitions, n_states: int, n_actions: int) -> Model:
    """The model that these steps bear out. Where they are silent, a state stays put, unpaid."""
    terminal = np.setdiff1d(steps.next_state[steps.terminated], steps.state)
    counts = np.zeros((n_states, n_actions))
    np.add.at(counts, (steps.state, steps.action), 1)
    counts[terminal] = 1
    state, action = np.nonzero(counts == 0)
    stays = Transitions.of(state=state, action=action, reward=0.0, next_state=state)
    outcomes = Transitions.join([steps, stays])
    return Model.from_outcomes(
        range(n_states),
        range(n_actions),
        probability=1 / np.maximum(counts[outcomes.state, outcomes.action], 1),
        terminal=terminal,
        **{
            name: getattr(outcomes, name)
            for name in ("state", "action", "next_state", "reward", "terminated")
        },
    )
