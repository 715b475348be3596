"""Puts questions to a recorded source, which is read once for each policy among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlsim.core.problem import Task, gamma_for
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.recording import Recording
from rlsim.offline.rewriting import rewritten
from rlsim.offline.source import RecordedSource, in_order
from rlsim.specs import terms
from rlsim.specs.questions import Question, for_states


class Asker:
    def __init__(
        self,
        source: RecordedSource,
        questions: Sequence[Question],
        gamma: float | None,
        policy: Any,
        behaviour: Any,
    ) -> None:
        self._source, self._policy, self._behaviour = source, policy, behaviour
        self.gamma = gamma_for(source, gamma)
        self._read_at = gamma_for(source, terms.gamma_to_read_at(source, questions, gamma))
        self._columns = terms.columns_in(*questions)
        if policy is None and any(each.policy is not None for each in questions):
            behaviour = None  # it is there for those questions alone
        self.own = self._recording(policy, behaviour)
        """The episodes under the call's own policy."""
        self._by_policy: dict[int, Recording] = {}
        states = self.own.states
        self.questions = for_states(questions, states, np.arange(len(states)))

    def policy_of(self, question: Question) -> Any:
        return self._policy if question.policy is None else question.policy

    def data_for(self, question: Question) -> DiscountedRecording:
        """What the source would give, if it were rewritten to match."""
        recording = self.own if question.policy is None else self._under(question.policy)
        return in_order(rewritten(recording, question, self.gamma))

    def _under(self, policy: Any) -> Recording:
        """A sweep's questions hold the same object."""
        if id(policy) not in self._by_policy:
            states = self.own.states
            table = terms.policy_by_state(policy, states, np.zeros(len(states), bool))
            self._by_policy[id(policy)] = self._recording(table, self._behaviour)
        return self._by_policy[id(policy)]

    def _recording(self, policy: Any, behaviour: Any) -> Recording:
        task = Task(gamma=self._read_at, policy=policy, behaviour=behaviour, **self._columns)
        return self._source.recording(task)
