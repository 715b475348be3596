"""From the tables of one stream to those of its questions, each of which is a source in results."""

from collections.abc import Sequence

import numpy as np

from rlsim.core.arrays import Columns, n_rows, taken
from rlsim.core.columns import QUESTION
from rlsim.storage.parts import Part, in_order_of_jobs


def divided(part: Part, sources: Sequence[int], n_learners: int) -> Part:
    """`part` is of one source, and `sources` has the number that each question has in results."""
    if len(sources) == 1 and sources[0] == part.jobs[0][0]:
        return part
    numbers = np.array(sources, np.int32)
    tables = {}
    for name, table in part.tables.items():
        own = _with_questions(table, len(sources), n_learners)
        own["source"] = numbers.take(own.pop(QUESTION))
        tables[name] = in_order_of_jobs(own)
    origins = [
        each._replace(numbers=tuple(sorted({number % n_learners for number in each.numbers})))
        if each.kind == "learner"
        else each
        for each in part.origins
    ]
    return Part(
        sorted((source, run) for source in sources for _, run in part.jobs), tables, origins
    )


def _with_questions(table: Columns, n_questions: int, n_learners: int) -> Columns:
    """A recorder's table has them. In a learner's, each question has all the learners in turn."""
    if QUESTION in table:
        return dict(table)
    if "learner" in table and n_questions > 1:
        question, learner = np.divmod(table["learner"], n_learners)
        return table | {QUESTION: question, "learner": learner}
    question, row = np.divmod(np.arange(n_questions * n_rows(table)), n_rows(table) or 1)
    return taken(table, row) | {QUESTION: question}  # what is of the stream holds for them all
