"""With no model, only the stream can show that a question names a state in vain."""

from collections.abc import Sequence

from rlsim.core.arrays import Ints
from rlsim.core.errors import say_once
from rlsim.core.states import States
from rlsim.streams.asking import Posed


def mention(questions: Sequence[Posed], visits: Ints) -> None:
    """`visits` counts the first run's steps from each entry."""
    if not any(each.unchecked_labels for each in questions):
        return
    states = States(questions[0].problem.states.labels)  # each once, even among pairs
    left = visits.reshape(len(states), -1).sum(axis=1)
    for question in questions:
        for label in question.unchecked_labels:
            if (state := states.find(label)) is None or not left[state]:
                say_once(
                    f"the question {question.problem.question} names the state {label!r}, which "
                    "the first run never left, so it had no effect there; check its spelling, and "
                    "that episodes do not end in it"
                )
                return
