"""The exact answers to questions, from a source's model."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError
from rlsim.mdp import graphs, rewriting
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.evaluation import after_sweeps, as_series, checked_horizon, modelled
from rlsim.mdp.model import Model, uniform
from rlsim.specs import terms
from rlsim.specs.questions import Question, for_states, is_optimal
from rlsim.streams.labelled_transitions import blamed_on, labelled, numbers_for


@attrs.frozen(slots=False, eq=False)
class Answer:
    chain: MarkovChain
    """Of the model that has the question's values under `gamma`."""
    gamma: float
    """The largest discount."""

    def values(self, needed: Mask) -> Floats:
        """NaN where there is no finite value, unless that can be reached from `needed`."""
        chain = self.chain
        if self.gamma == 1 and chain.paying_for_ever.any():
            endless = graphs.reachable(chain.moves, needed) & chain.paying_for_ever
            for state in np.flatnonzero(endless)[:1]:
                raise InputError(
                    f"it has no finite answer: under its policy, from state "
                    f"{chain.model.states[state]!r} on, rewards keep coming with no end and no "
                    "discount; give it a gamma below 1, or one of 0 where its return should stop"
                )
        return chain.total(chain.rewards, self.gamma)


def exact_answers(
    source: Any,
    questions: Sequence[Question],
    gamma: float | None,
    policy: Any,
    predict: str,
    horizon: int | None,
) -> pd.DataFrame:
    """As `rlsim.solve` returns them, with a column for each question."""
    found, gamma = modelled(source, gamma)
    model, steps = found.model, None if horizon is None else checked_horizon(horizon)
    answers, policies, columns = Answers(model, gamma), {}, {}
    for question in for_states(questions, model.states, np.flatnonzero(~answers.ends)):
        given = policy if question.policy is None else question.policy
        with blamed_on(question.label):
            if steps and is_optimal(given):
                raise InputError(
                    'with a horizon, "optimal" changes from step to step; give a fixed policy'
                )
            if id(given) not in policies:
                table = terms.policy_by_state(question.policy, model.states, model.terminal)
                policies[id(given)] = found.policy(given if table is None else table, gamma)
            answer = answers.of(question, policies[id(given)])
            own = answer.chain.model
            if steps:
                first, q = after_sweeps(own, answer.chain, answer.gamma, steps)
                table = q if predict == "q" else (first * q).sum(axis=1)
            else:
                table = answer.values(model.start > 0)
                table = own.action_values(table, answer.gamma) if predict == "q" else table
        columns[question.label] = table
    shown = model.available if predict == "q" else ~model.terminal
    values = np.column_stack([table[shown] for table in columns.values()])
    index = as_series(model, np.zeros(shown.shape)).index
    return pd.DataFrame(values, index, pd.Index(list(columns), name="question"))


class Answers:
    """`gamma` is the run's. What several questions have in common is worked out once."""

    def __init__(self, model: Model, gamma: float) -> None:
        self._model, self._gamma = model, gamma
        self._rewards: dict[int, tuple[Any, Floats]] = {}
        self._latest: tuple[Floats, MarkovChain] | None = None

    @functools.cached_property
    def ends(self) -> Mask:
        """The terminal states, and those that absorb under every policy."""
        model = self._model
        return model.terminal | MarkovChain(model, uniform(model.available)).ends

    def of(self, question: Question, policy: Floats) -> Answer:
        chain = self._chain(self.rewards(question), policy)
        if isinstance(question.gamma, float | None):
            return Answer(chain, self._gamma if question.gamma is None else question.gamma)
        discounts = self._discounts(question.gamma)
        gamma = float(discounts.max())
        if (discounts[~self.ends] != gamma).any():
            chain = MarkovChain(rewriting.with_discounts(chain.model, discounts, gamma), policy)
        return Answer(chain, gamma)

    def _chain(self, rewards: Floats, policy: Floats) -> MarkovChain:
        """The latest is kept, since it serves a whole sweep of discounts."""
        if not (self._latest and self._latest[0] is rewards and self._latest[1].policy is policy):
            model = self._model
            if rewards is not model.reward:
                model = rewriting.with_rewards(model, rewards, self.ends)
            self._latest = rewards, MarkovChain(model, policy)
        return self._latest[1]

    def rewards(self, question: Question) -> Floats:
        """One for each of the model's outcomes."""
        given = terms.reward_of(question)
        if given is None:
            return self._model.reward
        if id(given) not in self._rewards:
            self._rewards[id(given)] = given, self._by_outcome(given)  # which keeps its id taken
            terms.mention_if_unpaid(question, self._rewards[id(given)][1])
        return self._rewards[id(given)][1]

    def _by_outcome(self, given: Any) -> Floats:
        model = self._model
        if isinstance(given, float):
            return np.full(len(model.state), given)
        if isinstance(given, str):
            return terms.logged_rewards(given, None)
        if not callable(given):
            return terms.rewards_by_state(given, model.states, self.ends)[model.state]
        rewards = np.zeros(len(model.state))
        rewards[~self.ends[model.state]] = numbers_for(given, self._transitions)
        return rewards

    def _discounts(self, given: Any) -> Floats:
        if isinstance(given, str):
            return terms.logged_discounts(given, None, self.ends)
        return terms.discounts_by_state(given, self._model.states, self.ends, self._gamma)

    @functools.cached_property
    def _transitions(self) -> list[Any]:
        model = self._model
        terminated = model.terminated | self.ends[model.next_state]
        columns = model.state, model.action, model.reward, model.next_state, terminated
        taken = ~self.ends[model.state]
        return labelled(model.states, model.actions, True, *(each[taken] for each in columns))
