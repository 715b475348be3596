"""`rlsim.replay`: play one run of an experiment, with a recorder that keeps every step."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from rlsim.compiler import kernels
from rlsim.core.arrays import Columns, taken
from rlsim.core.errors import InputError, checked_count
from rlsim.engine import playing
from rlsim.engine.compiled.advice import unconcerned_with_speed
from rlsim.experiment.definition import Experiment
from rlsim.experiment.progress import progress_bar
from rlsim.plugin import Recorder
from rlsim.replays import content, limits
from rlsim.replays.boards import Hints
from rlsim.replays.document import Replay, checked_path
from rlsim.replays.history import History, HistoryRecorder
from rlsim.specs import keywords, parameters, registry
from rlsim.specs.spec import Spec
from rlsim.workers.runner import checked as checked_workers


@keywords.checked
def replay(
    source: Any,
    learners: Any,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    every: int | None = None,
    runs: int = 1,
    seed: int = 0,
    gamma: float | Sequence[float] | None = None,
    questions: Any = None,
    policy: Any = None,
    behaviour: Any = None,
    predict: Literal["v", "q"] = "v",
    probes: Any = None,
    rollouts: int | None = None,
    recorders: Any = (),
    compiled: bool = True,
    workers: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    run: int = 0,
    skip: int = 0,
    width: int | None = None,
    actions: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Replay:
    """Make a web page that steps through one run, and shows what each step changes.

    It works for any plugin, and its numbers are those of `rlsim.run` with the same arguments,
    unless a learner depends on where batches end. Each learner's curve is its error or, where the
    truth is unknown, the total size of each step's changes.

    Args:
        source, learners, episodes, steps, seed, gamma, questions: As in `rlsim.run`.
        policy, behaviour, predict, compiled, progress: As in `rlsim.run`.
        recorders, every: As in `rlsim.run`. The latest checkpoint's metrics stand under each curve.
        probes, rollouts: These are for continuous states, which a replay cannot show.
        runs, workers: These change nothing, since only one run is played.
        out: The .html file to write. Without it, show the page in a notebook, or call its `save`.
        run: The number of the run to show.
        skip: Learn from this many episodes before the page starts, or steps if you gave `steps`.
            Skipped steps are slower than in `rlsim.run`.
        width: Draw numbered states as a grid with rows of this length, as 4 for FrozenLake.
        actions: New names for the actions, in order. "up", "down", "left" and "right" sit at those
            sides of a cell.
        overwrite: Whether `out` may be replaced.

    Reading the page:
        - Steps and episodes are counted from the start of the run. The page's address ends in the
          slider's place, as in `page.html#70`, so a link returns there.
        - The line under a learner's heading gives its other parameters, with their defaults. It
          leaves out any that are None, and `initial` unless you gave it.
        - If a log does not say where a cut episode went next, the page names the state that
          learners were given instead. The state after an ending is named if the source lists it.
        - What a learner does at an episode's end belongs to that episode's last step. A change
          below 10⁻¹² of the value counts as rounding, and is not shown.
        - `≈0` is a value too small for its cell; point at a cell for more digits. Grey italics
          mark a value that `rlsim.run` would leave blank. A state's highest action value is boxed.
        - A change to a terminal state, or to an action that a state lacks, is listed as "not in
          use". A controller's changes to such actions cannot be seen.
        - Off-policy, each step shows its ρ. Under `predict="q"`, that is the next action's.
        - Linear learners show values instead of weights, so one step may change many states.
        - Controllers each have their own path, and are scored against the optimal action values.
          In a run counted in episodes, one that ends early waits for the others. `sarsa` updates
          one step late, once it has chosen the next action.

    Questions:
        Each question has a panel for each learner, with its own truth, shades and axes. So compare
        colours and heights only within a question. They all follow one path, and each gives the
        latest step's reward, with its ρ off-policy and its discount where that varies.

    When a learner blows up:
        It gets a black mark, and the axis of errors becomes logarithmic. The graphs of values then
        fit the truth and any unmarked learners, with an arrowhead for each value out of sight.

        "Error has grown over 10-fold" compares the error with the larger of its starting size and
        the error of a table of zeros. "Diverged at step 61" means that a checkpoint found it
        diverged, with values past the limit since that step. The mark says "by step" if that began
        among the skipped steps, and stays until a checkpoint finds that the learner has recovered.

    Layouts:
        - States form a grid if they have the parts `row` and `column`, or you gave `width`.
        - States with two or three parts, or such tuples, form a grid if they fill a quarter of it.
          The first part is on the side and the second along the foot, unless actions named for
          directions show otherwise. A third part gets a grid for each value.
        - States that lead only to their neighbours form a line, with a graph of the state values.
          Without a model, their labels must be numbers. More than 64 have only the graph.
        - Anything else is a table, as are the values of more than four actions.

    Limits:
        A replay shows one source with finite states, up to 8 learners with 5,000 entries each,
        20,000 steps of each stream, and 500,000 changes in all (about 10 MB). A learner counts once
        for each question. Controllers share those changes equally, as do questions. To see a late
        part of a long run, raise `skip`.
    """
    if out is not None:
        checked_path(out, overwrite)
    checked_count("runs", runs, 1)
    checked_workers(workers)
    hints = parameters.build(Hints, {"width": width, "actions": actions}, "replay")
    kernels.refresh(is_built_in=registry.is_built_in)
    limits.refuse_many_questions(source, questions, gamma)
    experiment = Experiment.prepare(
        source,
        learners,
        recorders,
        episodes=episodes,
        steps=steps,
        every=every,
        seed=seed,
        gamma=gamma,
        questions=questions,
        policy=policy,
        behaviour=behaviour,
        predict=predict,
        probes=probes,
        rollouts=rollouts,
        compiled=compiled,
    )
    page = of(experiment, run, skip, hints, progress)
    if out is not None:
        page.save(out, overwrite=overwrite)
    return page


@registry.pinned_files()
def of(experiment: Experiment, run: int, skip: int, hints: Hints, progress: bool | None) -> Replay:
    run, skip = checked_count("run", run), checked_count("skip", skip)
    plan = _checked_plan(experiment, skip)
    plans = plan.by_stream
    most_changes = limits.MOST_CHANGES // (len(plans) * len(plan.runs))
    played: list[list[content.Played]] = []
    refusals: list[limits.TooLarge] = []
    with progress_bar(len(plans), "streams", progress) as bar, unconcerned_with_speed():

        def tick(done: float) -> None:
            bar.update(len(played) + len(refusals) + done - bar.n)

        for each in plans:
            try:
                played.append(_play(each, run, skip, most_changes, tick))
            except limits.TooLarge as refusal:  # another controller may fit still less
                refusals.append(refusal)
    if refusals:
        raise InputError(str(min(refusals, key=lambda refusal: refusal.fitting)))
    by_question = list(zip(*played, strict=True))
    return Replay(content.of(experiment, by_question, hints))


def _checked_plan(experiment: Experiment, skip: int) -> playing.Plan:
    if len(experiment.plans) > 1:
        raise InputError(f"a replay shows one source, and this has {len(experiment.plans)}")
    (plan,) = experiment.plans
    if plan.run.problem.is_continuous:
        raise InputError(
            "a replay follows steps through a table of states, and this source's are continuous; "
            "give rlsim.run the recorders stream and snapshots"
        )
    budget = plan.run.budget
    if skip >= budget.total:
        raise InputError(f"skip={skip} leaves none of the {budget.total} {budget.unit}s to show")
    limits.refuse_many_learners(len(experiment.learners), len(plan.questions))
    limits.refuse_many_entries(plan.run.problem)
    limits.refuse_long_budget(budget, skip)
    experiment.spare_copies()
    return plan


def _play(
    plan: playing.Plan, run: int, skip: int, most_changes: int, tick: Callable[[float], None]
) -> list[content.Played]:
    """One stream, as each question has it."""
    kept: list[History] = []
    given: dict[str, Any] = {"skip": skip, "most_changes": most_changes, "keep": kept.append}
    recorder = Spec[Recorder](HistoryRecorder(**given), given, "replay", "replay")
    plan = attrs.evolve(plan, recorders=[*plan.recorders, recorder])
    ((_, tables, _),) = playing.play(plan, [run], tick)
    history = kept[0]
    limits.refuse_many_entries(history.run.problem)  # some sources' states are known only now
    if not history.moments:
        raise InputError(f"skip={skip} leaves nothing of this resampled run to show")
    return [
        content.Played(
            each, *(_own(tables[name], number, len(plan.labels)) for name in ("metrics", "values"))
        )
        for number, each in enumerate(kept)
    ]


def _own(table: Columns, question: int, n_learners: int) -> Columns:
    """One question's rows, of a table in which each question has all the learners in turn."""
    questions, learners = np.divmod(table["learner"], n_learners)
    return taken(table | {"learner": learners}, questions == question)
