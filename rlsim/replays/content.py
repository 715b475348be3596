"""All that a page shows, as plain data. Its script only looks things up."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlsim.core.arrays import Columns, Floats
from rlsim.core.columns import OF_CHECKPOINT
from rlsim.core.problem import Problem
from rlsim.experiment.definition import Experiment
from rlsim.replays import alarms, boards, headings, scales
from rlsim.replays.history import History, Moment
from rlsim.results import captions


class Played(NamedTuple):
    """One stream: that of all the predictors under one question, or of one controller."""

    history: History
    metrics: Columns
    values: Columns


class _Step(NamedTuple):
    """Between plain states, even where values are of pairs."""

    step: int
    episode: int
    state: int
    action: int
    reward: float
    discount: float
    next_state: int | None
    caveat: str | None
    next_action: int | None
    rho: float
    ending: str | None


def of(
    experiment: Experiment, by_question: Sequence[Sequence[Played]], hints: boards.Hints
) -> dict[str, Any]:
    """With no question asked, the source's own value stands as one that has no label."""
    labels = [each.described["label"] for each in experiment.plans[0].questions] or [""]
    questions, streams, learners = [], list[dict[str, Any]](), []
    for number, played in enumerate(by_question):
        histories, own = [each.history for each in played], []
        for each, at in zip(played, _frames(histories), strict=True):
            panels = _learners(each)
            own += [{"stream": len(streams), **panel} for panel in panels]
            stream = _stream(each.history, hints, [panel["alarms"] for panel in panels])
            streams.append(stream | {"question": number, "at": at})
        learners += [a | b for a, b in zip(own, _headings(experiment), strict=True)]
        questions.append({"label": labels[number], **_question(histories, own)})
    run = by_question[0][0].history.run
    unit, every = run.budget.unit, run.budget.every
    kind = "action values" if run.predict == "q" else "values"
    facts = [] if run.problem.question else [questions[0]["facts"]]
    return {
        "title": headings.title(experiment.sources[0]),
        "facts": ", ".join([*facts, f"seed {run.seed}", f"run {run.index}"]),
        "truthTitle": f"{'Optimal' if run.is_control else 'True'} {kind}",
        "byEpisode": unit == "episode",
        "checkpoint": "At" if every == 1 else f"Measured every {every:,} {unit}s, last at",
        "stepFields": _Step._fields,
        "questions": questions,
        "streams": streams,
        "learners": learners,
    }


def _headings(experiment: Experiment) -> list[dict[str, Any]]:
    rows = experiment.layout.learners
    labels = captions.of_learners(rows).values()
    return [
        {"label": label, "settings": headings.settings(spec, row, label)}
        for spec, row, label in zip(experiment.learners, rows, labels, strict=True)
    ]


def _question(
    histories: Sequence[History], learners: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    problem = histories[0].run.problem
    curves = [np.array(learner["curve"]) for learner in learners]
    blows_up = histories[0].errors is not None and any(each["alarms"] for each in learners)
    gamma = "γ varies" if problem.discount_varies else f"γ = {problem.gamma:g}"
    return {
        "facts": ", ".join([gamma, *["off-policy"] * problem.off_policy]),
        "offPolicy": bool(problem.off_policy),
        "discountVaries": problem.discount_varies,
        "shades": scales.of_shades(histories),
        "curveAxis": scales.of_curves(curves, is_logarithmic=blows_up),
    }


def _stream(
    history: History, hints: boards.Hints, own_alarms: Sequence[Sequence[tuple[int, str]]]
) -> dict[str, Any]:
    problem = history.run.problem
    steps = [_step(problem, moment) for moment in history.moments]
    moves = {(t.state, t.action, t.next_state) for t in steps if t.next_state is not None}
    board = boards.of(problem, moves, hints)
    has_graph = board["shape"] == "line" and not board["ofPairs"]
    return {
        "board": board,
        "steps": steps,
        "opensMidEpisode": history.opens_mid_episode,
        "valueAxes": scales.of_values(history, own_alarms) if has_graph else [],
    }


def _step(problem: Problem, moment: Moment) -> _Step:
    t, pairs = moment.transition, problem.states.actions
    width = 1 if pairs is None else len(pairs)
    state, (after, next_action) = t.state // width, divmod(t.next_state, width)
    # Unless it is a terminal one, the state after an ending may be only a placeholder.
    is_terminal = problem.terminal[after * width : (after + 1) * width].all()
    has_model = (problem.model_of_the_steps or problem.model) is not None
    is_real = not t.terminated or is_terminal or (has_model and after != state)
    caveat = None
    if t.truncated and problem.made_up is not None:
        if problem.resampled:
            caveat = "perhaps standing in for a state that was not logged"
        elif moment.step - 1 in problem.made_up:
            caveat = "standing in for a state that was not logged"
    return _Step(
        step=moment.step,
        episode=moment.episode,
        state=state,
        action=t.action,
        reward=t.reward,
        discount=abs(t.discount),  # a 0 may be signed
        next_state=after if is_real else None,
        caveat=caveat,
        next_action=None if pairs is None or t.terminated else next_action,
        rho=t.rho,
        ending="ends" if t.terminated else "is cut" if t.truncated else None,
    )


def _frames(histories: Sequence[History]) -> list[list[int]]:
    """For each stream, how many of its steps have been taken at each frame.

    In a run that is counted in episodes, controllers start each episode together.
    """
    by_episode = histories[0].run.budget.unit == "episode"
    lengths = [
        np.unique([m.episode * by_episode for m in history.moments], return_counts=True)[1]
        for history in histories
    ]
    longest = np.max(lengths, axis=0)
    into = np.concatenate([np.arange(count) for count in longest])
    return [[0, *np.cumsum(into < own.repeat(longest)).tolist()] for own in lengths]


def _learners(played: Played) -> list[dict[str, Any]]:
    history, metrics = played.history, pd.DataFrame(played.metrics)
    shown = np.flatnonzero(~history.run.problem.entries.terminal)
    reported = played.values["value"].reshape(len(history.first), -1)
    curves, own_alarms = _curves(history), alarms.of(history, metrics)
    return [
        {
            "first": first.tolist(),
            "changes": [
                [m.entries[own].tolist(), m.values[own].tolist()]
                for m in history.moments
                for own in [m.learners == row]
            ],
            "curve": curves[:, row].tolist(),
            "alarms": own_alarms[row],
            "checkpoints": _checkpoints(metrics[metrics["learner"] == row], history),
            "unsupported": shown[
                np.isnan(reported[row]) & ~np.isnan(history.last.values[row, shown])
            ].tolist(),
        }
        for row, first in enumerate(history.first)
    ]


def _curves(history: History) -> Floats:
    """Shaped [step, learner]: the error or, with no truth, the step's total change."""
    if history.errors is not None:
        return history.errors
    tables = itertools.chain([history.first], history.tables())
    pairs = itertools.pairwise(map(np.copy, tables))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array([np.nansum(np.abs(b - a), axis=1) for a, b in pairs])


def _checkpoints(metrics: pd.DataFrame, history: History) -> list[dict[str, Any]]:
    """What the recorders and the learner reported, from the last checkpoint before the page."""
    metrics = metrics[metrics["step"].shift(-1, fill_value=2**62) >= history.moments[0].step]
    names = [name for name in metrics if name not in ("run", "learner", "rmse", *OF_CHECKPOINT)]
    return [
        {
            "step": row["step"],
            "metrics": [[name, _plain(row[name])] for name in names if _is_given(row[name])],
        }
        for row in metrics.to_dict("records")
    ]


def _is_given(cell: Any) -> bool:
    return pd.isna(cell) is not True


def _plain(cell: Any) -> Any:
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else str(cell)
