"""Sorts the lessons that are to be played by the streams that they share."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rlsim.experiment.definition import Experiment
from rlsim.storage import by_question
from rlsim.storage.parts import Job, Part


class Round(NamedTuple):
    """Some learners on some jobs, where all the runs of a plan are asked the same questions."""

    learners: tuple[int, ...]
    jobs: list[Job]
    """Their sources are the numbers of plans."""
    questions: dict[int, Sequence[int]]
    """By plan."""
    firsts: Mapping[int, int]
    """By plan, the number of its first row among the layout's sources."""

    def hand_over(self, keep: Callable[[Part], None], part: Part) -> None:
        """Give `keep` the part of one plan, with each question as the layout's source."""
        plan = part.jobs[0][0]
        sources = [self.firsts[plan] + question for question in self.questions[plan]]
        keep(by_question.divided(part, sources, len(self.learners)))


def rounds_for(
    experiment: Experiment, missing: Mapping[tuple[int, ...], Sequence[Job]] | None
) -> Iterator[Round]:
    """`missing` has jobs of the layout's sources, by the learners that lack them, or is None."""
    places, runs = experiment.places, range(experiment.options.runs)
    firsts = {plan: row for row, (plan, question) in enumerate(places) if not question}
    if missing is None:
        counts = collections.Counter(plan for plan, _ in places)
        every: dict[int, Sequence[int]] = {plan: range(count) for plan, count in counts.items()}
        everyone = tuple(range(len(experiment.learners)))
        yield Round(everyone, [(plan, run) for plan in every for run in runs], every, firsts)
        return
    for learners, jobs in missing.items():
        lacking, alike = collections.defaultdict(list), collections.defaultdict(list)
        for row, run in jobs:
            plan, question = places[row]
            lacking[plan, run].append(question)
        for job, questions in sorted(lacking.items()):
            alike[tuple(questions)].append(job)
        for asked, own in alike.items():
            yield Round(learners, own, {plan: asked for plan, _ in own}, firsts)
