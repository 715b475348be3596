"""How much a replay may hold and still be worth watching, and what to do about one that is more."""

from typing import Any

import numpy as np

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.experiment.answers import Answers
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Source
from rlsim.specs.questions import as_questions, for_states
from rlsim.specs.sweeps import as_specs
from rlsim.streams.budget import Budget

MOST_LEARNERS = 8
"""Each counts once for each question."""
MOST_ENTRIES = 5_000
"""In one learner's table."""
MOST_STEPS = 20_000
"""In one stream."""
MOST_CHANGES = 500_000
"""Of all the learners together. Each takes some 25 bytes of the page."""


class TooLarge(InputError):
    """The replay's own refusal, for which no plugin is to blame."""

    fitting = 0, 0
    """The episodes or steps of the run that are within the limit, and how many steps they show."""


def refuse_many_questions(source: Any, questions: Any, gamma: Any) -> None:
    """Before an experiment is prepared, which solves a model for each of them."""
    _, asked = as_questions(questions, gamma)
    for spec in as_specs(source, Source)[:1] if asked else ():
        if isinstance(spec.prototype, ModelSource):
            model = spec.prototype.model
            live = np.flatnonzero(~Answers(model, 1.0).ends)
            refuse_many_learners(1, len(for_states(asked, model.states, live)))


def refuse_many_learners(count: int, n_questions: int) -> None:
    if n_questions > 1 and count * n_questions > MOST_LEARNERS:
        learners = f"{count:,} learners under " * (count > 1)
        raise TooLarge(
            f"a replay shows at most {MOST_LEARNERS} panels, one for each learner under each "
            f"question, and this has {learners}{n_questions:,} questions; ask a few at a time, "
            "as with -q, since the same seed gives them the same path"
        )
    if count > MOST_LEARNERS:
        raise TooLarge(
            f"a replay shows at most {MOST_LEARNERS} learners, and this has {count:,}; "
            "give fewer learners, or fewer values of a parameter"
        )


def refuse_many_entries(problem: Problem) -> None:
    if (count := (~problem.entries.terminal).sum()) > MOST_ENTRIES:
        raise TooLarge(
            f"a replay shows tables of at most {MOST_ENTRIES:,} entries, and these have {count:,}; "
            "give the source fewer states"
        )


def refuse_long_budget(budget: Budget, skip: int) -> None:
    """Before any work: an episode has at least one step."""
    if budget.total - skip > MOST_STEPS:
        raise TooLarge(
            f"a replay shows at most {MOST_STEPS:,} steps, and this has {budget.total - skip:,} "
            f"{budget.unit}s; lower {budget.unit}s, or raise skip to show only the last of them"
        )


def passed(limit: str, budget: Budget, skip: int, fitting: int, steps: range) -> TooLarge:
    """`fitting` episodes or steps of the run are within the limit, and so are these `steps`."""
    units = f"{budget.unit}s"
    remedy = f"lower {units} to {fitting} or less, or raise skip to show only the last {units}"
    if fitting <= skip:
        skipped = f", with skip={steps.start}" * bool(skip)
        remedy = f"give steps in place of episodes, up to {steps.stop}{skipped}"
    refusal = TooLarge(
        f"a replay shows at most {limit}, and this one passes that in {budget.unit} "
        f"{fitting + 1:,}; {remedy}"
    )
    refusal.fitting = fitting, len(steps)
    return refusal
