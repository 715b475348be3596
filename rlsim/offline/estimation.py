"""Values with intervals, where there is data but no truth."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from rlsim.core import memory
from rlsim.core.arrays import Mask
from rlsim.core.errors import InputError, checked_count
from rlsim.core.states import States
from rlsim.experiment import rows
from rlsim.experiment.progress import progress_bar
from rlsim.offline.asking import Asker
from rlsim.offline.discounted import DiscountedRecording, Form
from rlsim.offline.estimators import LearnersOnData, as_learners
from rlsim.offline.intervals import Intervals
from rlsim.offline.returns import markov
from rlsim.offline.returns.evidence import Evidence
from rlsim.offline.source import as_recorded, discounted
from rlsim.offline.support import Cause
from rlsim.plugin import Learner
from rlsim.results.statistics import risk
from rlsim.specs import keywords
from rlsim.specs.questions import as_questions
from rlsim.specs.source_keywords import OfALog
from rlsim.specs.spec import Spec
from rlsim.storage.layout import Layout
from rlsim.streams.labelled_transitions import blamed_on
from rlsim.workers.runner import checked as checked_workers

_FIGURES = ("value", "value_low", "value_high")
_NOT_OPEN = (
    "no value: the ratios fall short, as if the policy's action was not open on some rows; if the "
    "states hold all that matters, give probability=False"
)
_BYTES_A_ROW = 150


class _Settings(NamedTuple):
    learners: Sequence[Spec[Learner]]
    seed: int
    resamples: int | None
    tail: float
    workers: Any
    progress: bool | None


@keywords.checked
def estimate(
    source: Any,
    learners: Any = None,
    *,
    gamma: float | Sequence[float] | None = None,
    questions: Any = None,
    policy: Any = None,
    behaviour: Any = None,
    resamples: int | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    workers: Any = None,
    progress: bool | None = None,
    **reading: Unpack[OfALog],
) -> pd.DataFrame:
    """What each state of a log is worth, with an interval.

    The table has a row for each learner and state, with `visits`, `value`, `value_low`,
    `value_high` and `note`. What the log cannot support is left blank, and `note` says why. The
    manual's page "Estimates from logs" gives the equations and the rules. The command
    `rlsim estimate` prints this table too, and `rlsim.plot_estimates` draws it.

    Args:
        source: A recorded source, or a DataFrame or path to read as a log.
        learners: By default `mc` and `batch-td`. These two solve equations, as does `mc` with
            `visit="first"`. Any other learner hears the episodes once, in a random order.
        gamma: The discount. By default it is the source's, which is 1 for a log. A list is short
            for a question at each.
        questions: One or more from `rlsim.question`. The table then has rows for each, with the
            column `question`, and one such as `question_gamma` for each parameter that varies.
            Each has the figures of a log that was rewritten to match, whatever else is asked. A
            `reward` function may read `next_state` only if the log has it for every step that goes
            on.
        policy: The policy to evaluate, in a form that `rlsim.estimate_return` takes. If the log
            has no probabilities, `batch-td` gives the values of `rlsim.fit_model`, and `mc` has a
            value only for a state whose every visit is its episode's last step.
        behaviour: The policy that took the logged actions. It overrides a `probability` column.
        resamples: The size of the bootstrap, or 0 for no intervals. The default is 2,000, or 400
            if a learner must be rerun for each, and falls as low as 100 in a large log.
        confidence: The level of the intervals.
        seed: Fixes the resamples and the random order.
        workers: Where to rerun learners, as in `rlsim.run`.
        progress: Whether to show a progress bar.
        **reading: The remaining keywords, such as `episode` and `state`, say how to read a
            DataFrame or path. `rlsim list log` describes each.
    """
    resamples = None if resamples is None else checked_count("resamples", resamples)
    tail, seed = risk(confidence) / 2, checked_count("seed", seed)
    discount, asked = as_questions(questions, gamma, policy, behaviour)
    found = as_recorded(source, reading)
    settings = _Settings(as_learners(learners), seed, resamples, tail, workers, progress)
    if not asked:
        return _table(discounted(found, discount, policy, behaviour), policy, settings)
    return _by_question(Asker(found, asked, discount, policy, behaviour), settings)


def _by_question(asker: Asker, settings: _Settings) -> pd.DataFrame:
    questions, states, learners = asker.questions, asker.own.states, settings.learners
    size = len(learners) * len(states)
    memory.refuse_oversize(_BYTES_A_ROW * size * len(questions), "the table; ask fewer questions")
    listed = [rows.Row(0, each.described()) for each in questions]
    labels = Layout([], rows.with_questions(listed, [{}], [""])[0], "episode", False).source_frame
    _refuse_taken(states, labels)

    tables, is_lone = [], len(questions) == 1
    of_each = settings if is_lone else settings._replace(progress=False)
    with progress_bar(len(questions), "questions", False if is_lone else settings.progress) as bar:
        for question in questions:
            with blamed_on(question.label):
                tables.append(_table(asker.data_for(question), asker.policy_of(question), of_each))
            bar.update()
    repeated = labels.take(np.arange(len(questions)).repeat(size)).reset_index(drop=True)
    return pd.concat([repeated, pd.concat(tables, ignore_index=True)], axis=1)


def _refuse_taken(states: States, names: Iterable[Any]) -> None:
    for part in set(names).intersection(states.parts):
        raise InputError(f"the states have a part {part!r}, and that column name is taken")


def _table(data: DiscountedRecording, policy: Any, settings: _Settings) -> pd.DataFrame:
    learners, seed, resamples, tail, workers, progress = settings
    estimators, recording = LearnersOnData(data, learners, seed), data.recording
    n_states = len(recording.states)
    _refuse_taken(recording.states, ["learner", "visits", "note", *_FIGURES])

    values = estimators.tables()
    low, high = np.full((2, *values.shape), np.nan)
    # A replayed learner is believed no further than batch TD, which has no bias from its start.
    forms: list[Form] = [form or "steps" for form in estimators.forms]
    notes = np.array([data.support(form).reasons()[:n_states] for form in forms])
    notes[(notes == "") & data.support("steps").equations.infinite[:n_states]] = Cause.ENDLESS.value
    notes[(notes == "") & np.isnan(values)] = "no value: this learner does not learn it"
    notes[(notes == "") & np.isinf(values)] = "no value: this learner diverged"
    if policy is not None and recording.unlogged is not None and not recording.unlogged.any():
        notes[notes == Cause.UNLOGGED.value] = _NOT_OPEN
    reason, doubted, wrong = _refuted(Evidence.of(data, policy, seed), forms)
    notes[(notes == "") & wrong] = f"no value: {reason}"
    values[notes != ""] = np.nan
    notes[(notes == "") & doubted] = f"no interval: {reason}"

    if resamples != 0:
        intervals = Intervals(estimators, resamples, tail, checked_workers(workers), progress)
        lacking = np.array([intervals.lacking(form) for form in forms])
        notes = np.where(notes == "", lacking, notes)
        if (notes == "").any():
            low, high = np.where(notes == "", intervals.bounds(values), np.nan)

    states = np.tile(np.arange(n_states), len(values))
    labels = estimators.layout.learner_frame["learner"].array
    return pd.DataFrame(
        {
            "learner": labels.take(np.arange(len(values)).repeat(n_states)),
            **recording.states.columns(states),
            "visits": np.bincount(recording.columns["state"], minlength=n_states)[states],
            **dict(zip(_FIGURES, map(np.ravel, (values, low, high)), strict=True)),
            "note": pd.array(notes.ravel(), "str"),
        }
    )


def _refuted(evidence: Evidence, forms: list[Form]) -> tuple[str, Mask, Mask]:
    """Why the model is wrong, if it is; the values that lean on it; and those that cannot stand.

    A value that leans on it may stand, with no interval, if its state's own returns bear it out.
    """
    data, surprises = evidence.logged, markov.Surprises.of(evidence)
    recording, n = data.recording, len(data.recording.states)
    leaning = np.array([data.support(form).leaning[:n] for form in forms])
    if recording.off_policy:  # another policy may reach a state by other ways
        leaning |= np.bincount(recording.columns["state"], recording.ages, n) > 0
    if not (leaning.any() and surprises.refutation):
        return "", np.zeros_like(leaning), np.zeros_like(leaning)
    unchecked = recording.off_policy | data.support("returns").leaning[:n]
    return surprises.refutation, leaning, leaning & (unchecked | surprises.contradicted)
