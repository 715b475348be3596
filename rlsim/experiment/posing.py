"""Puts questions to a source: one problem for the stream, and one for each question."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError
from rlsim.core.logged import Recorded
from rlsim.core.problem import Problem, gamma_for
from rlsim.core.transitions import Transitions
from rlsim.experiment import changes
from rlsim.experiment.answers import Answers
from rlsim.experiment.tasks import problem_of
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.policies import refuse_uncovered
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Source
from rlsim.specs import terms
from rlsim.specs.questions import Question, for_states, is_optimal
from rlsim.streams.asking import Posed
from rlsim.streams.labelled_transitions import blamed_on
from rlsim.streams.lookups import ByFunction, Change
from rlsim.streams.pairs import over_pairs, refuse_stale_model

_T = TypeVar("_T")
_COMPARED_STEPS = 1000


def posed(
    source: Source,
    questions: Sequence[Question],
    gamma: float | None,
    policy: Any,
    behaviour: Any,
    predict: str,
) -> tuple[Problem, list[Posed]]:
    """The problem whose stream is drawn, and the questions as they stand on it."""
    if not questions:
        problem = problem_of(source, gamma, policy, behaviour)
        return over_pairs(problem) if predict == "q" else problem, []
    have_policies = [each.policy is not None for each in questions]
    # Nobody asks about the source's own, which the behaviour may not cover; or it is a log's own.
    if policy is None and (any if isinstance(source, Recorded) else all)(have_policies):
        policy = behaviour
    poser = _Poser(source, gamma, policy, behaviour, questions, predict == "q")
    own, made = poser.own, []
    for question in for_states(questions, own.states, np.flatnonzero(~own.terminal)):
        with blamed_on(question.label):
            made.append(poser.pose(question))
    return over_pairs(own) if predict == "q" else own, made


class _Poser:
    def __init__(
        self,
        source: Source,
        gamma: float | None,
        policy: Any,
        behaviour: Any,
        questions: Sequence[Question],
        between_pairs: bool,
    ) -> None:
        self._source, self._columns = source, terms.columns_in(*questions)
        self._given_gamma = terms.gamma_to_read_at(source, questions, gamma)
        self._policy, self._behaviour, self._between_pairs = policy, behaviour, between_pairs
        self._known: dict[Hashable, tuple[Any, Any]] = {}
        self.own, self._gamma = self._for_its_stream(policy, behaviour)
        """The source's own problem, and the run's discount."""
        if self.own.is_continuous:
            raise InputError(
                "questions need finite states, and this source's are continuous; give one gamma "
                "and no questions"
            )
        self._answers, self._ends = None, self.own.terminal
        if self.own.model is not None and self.own.true_values is not None:
            refuse_stale_model(self.own)
            self._answers = Answers(self.own.model, self._gamma)
            self._ends = self._answers.ends

    def pose(self, question: Question) -> Posed:
        own, reward, found = self.own, terms.reward_of(question), dict[str, Change]()
        if reward is not None:
            found["reward"] = self._once("reward", reward, self._change_of_reward)
        gamma = self._gamma if question.gamma is None else question.gamma
        discount = self._once("gamma", gamma, self._discount)
        if discount.varies or discount.largest != own.gamma:
            found["discount"] = discount.change
        problem = own
        if question.policy is not None:
            problem, ratios = self._once("policy", question.policy, self._under)
            if problem.off_policy or own.off_policy:
                found["rho"] = ratios
        if self._answers:
            known = self._from_the_model(question, problem, self._answers)
        else:
            is_plain = reward is None and not discount.varies
            known = self._from_the_source(question, problem, discount, is_plain)
        problem = attrs.evolve(
            problem,
            question=question.label,
            gamma=discount.largest,
            discount_varies=discount.varies,
            model_of_the_steps=own.model,
            **known,
        )
        data = self._data(question, problem, found.get("reward"), discount.change)
        problem = over_pairs(problem) if self._between_pairs else problem
        unchecked = () if self._answers or own.logged else terms.states_in(question)
        return Posed(problem, found, question.described(), data, unchecked)

    def _once(self, name: str, given: Any, make: Callable[[Any], _T]) -> _T:
        """A sweep's questions hold the same objects, and so come to share what is made of them."""
        key = name, given if isinstance(given, float | str) else id(given)
        if key not in self._known:
            self._known[key] = given, make(given)  # which keeps its id taken
        made: _T = self._known[key][1]
        return made

    def _change_of_reward(self, given: Any) -> Change:
        return changes.of_reward(given, self.own, self._ends)

    def _discount(self, given: Any) -> changes.Discount:
        return changes.of_discount(given, self.own, self._ends, self._gamma)

    def _for_its_stream(self, policy: Any, behaviour: Any) -> tuple[Problem, float]:
        """With the run's discount. The source's own values need not be finite under that."""
        ask = functools.partial(problem_of, self._source, columns=self._columns)
        try:
            problem = ask(self._given_gamma, policy, behaviour)
        except InputError:
            gamma = gamma_for(self._source, self._given_gamma)
            depends_on_it = is_optimal(policy) or is_optimal(behaviour)
            if gamma == 1 and not (depends_on_it or isinstance(self._source, Recorded)):
                with contextlib.suppress(InputError):
                    return ask(0.0, policy, behaviour), gamma
            raise
        return problem, problem.gamma

    @property
    def _acting(self) -> Any:
        """The behaviour to give the source beside another policy. A log knows its own."""
        return self._behaviour if self.own.logged else self.own.behaviour

    def _under(self, policy: Any) -> tuple[Problem, Change]:
        """The source's problem under another policy, with the same behaviour."""
        own = self.own
        if own.behaviour is None and not own.logged:
            raise InputError(
                "its policy needs the behaviour's chance of each action in each state; give the "
                "behaviour as a name or a table, on a source that lists its states and actions"
            )
        acting = own.policy if own.behaviour is None else own.behaviour
        assert acting is not None
        policy = self._as_a_table(policy)
        if own.logged:
            problem, _ = self._for_its_stream(policy, self._acting)
            assert problem.policy is not None
            if self._between_pairs and problem.policy.shape != acting.shape:
                raise InputError('under predict="q", it may name only actions that the log has')
        else:
            chances = self._chances(policy, acting)
            is_alike = np.allclose(chances[own.reachable], acting[own.reachable], 1e-12, 0)
            problem = attrs.evolve(own, policy=chances, off_policy=not is_alike)
        return problem, changes.of_policy(problem, acting, self._between_pairs)

    def _as_a_table(self, policy: Any) -> Any:
        return terms.policy_by_state(policy, self.own.states, self.own.terminal)

    def _chances(self, policy: Any, acting: Floats) -> Floats:
        """Only the source knows what a policy's name means. A model's can say so at less cost."""
        own, source = self.own, self._source
        if isinstance(source, ModelSource) and source.has_model:
            chances = source.policy(policy, self._gamma)
            refuse_uncovered(chances, acting, own.reachable, own.states, source.model.actions)
            return chances
        problem, _ = self._for_its_stream(policy, acting)
        if problem.policy is None:
            raise InputError("the source does not say what chance its policy gives each action")
        return problem.policy

    def _from_the_model(self, question: Question, problem: Problem, answers: Answers) -> Any:
        model, policy = problem.model, problem.policy
        assert model is not None
        if policy is None:
            raise InputError("the source has a model, but does not say what its policy is")
        pays = (answers.rewards(question) != 0) & (policy.ravel()[model.pair] > 0)
        for state in model.state[pays & self._stuck[model.state]][:1]:
            raise InputError(
                f"it pays in state {model.states[state]!r}, but episodes end there, since the "
                "behaviour goes round for ever with no reward; give a behaviour that gets away"
            )
        answer = answers.of(question, policy)
        return {"model": answer.chain.model, "true_values": answer.values(problem.reachable)}

    @functools.cached_property
    def _stuck(self) -> Mask:
        """Where episodes come to end only because of the behaviour."""
        own = self.own
        stuck: Mask = own.terminal & ~self._ends
        if stuck.any() and own.model is not None and own.behaviour is not None:
            stuck &= MarkovChain(own.model, own.behaviour).reachable(own.start.astype(float))
        return stuck

    def _from_the_source(
        self, question: Question, problem: Problem, discount: changes.Discount, is_plain: bool
    ) -> Any:
        """With no model, only the source can say what it knows under another discount."""
        if problem.continuing and discount.largest == 1 and not discount.varies:
            raise InputError(
                "it has no finite answer, since the stream never ends; give it a gamma below 1, or "
                "one of 0 where its return should stop"
            )
        known: dict[str, Any] = {"model": None, "true_values": None}
        if problem.logged and problem.logged.gaps:
            return known | problem.logged.gaps(question, self._gamma)
        if not (is_plain and problem.true_values is not None):
            return known
        policies = self._policy, self._behaviour
        if question.policy is not None:
            policies = self._as_a_table(question.policy), self._acting
        again = problem_of(self._source, discount.largest, *policies, self._columns)
        if again.true_values is not None and _draw_alike(again, self.own):
            known["true_values"] = again.true_values
        gaps = {name: getattr(again, name) for name in ("unsupported", "unsupported_actions")}
        return known | gaps

    def _data(
        self, question: Question, problem: Problem, reward: Change | None, discount: Change
    ) -> tuple[Any, ...]:
        rewards = reward and reward.given
        if reward and reward.lookup is ByFunction and self._answers:  # whatever its code is
            rewards = self._answers.rewards(question)
        rho = problem.logged.rho if problem.logged else None
        return rewards, discount.given, None if question.policy is None else (problem.policy, rho)


def _draw_alike(one: Problem, other: Problem) -> bool:
    """A source's stream may depend on its discount, and then so does what its truth is of."""
    first, second = (_first_steps(each) for each in (one, other))
    fields = "state", "action", "reward", "next_state", "terminated", "truncated"
    return all(np.array_equal(first.rows[name], second.rows[name]) for name in fields)


def _first_steps(problem: Problem) -> Transitions:
    batches, count = [], 0
    for batch in itertools.islice(problem.stream(np.random.default_rng(0)), _COMPARED_STEPS):
        batches.append(batch)
        if (count := count + len(batch)) >= _COMPARED_STEPS:
            break
    return Transitions.join(batches)[:_COMPARED_STEPS]
