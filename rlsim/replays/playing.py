"""`rlsim.replay`: play one run of an experiment, with a recorder that keeps every step."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs

from rlsim.compiler import kernels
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
from rlsim.specs import parameters, registry
from rlsim.specs.spec import Spec
from rlsim.workers.runner import checked as checked_workers


def replay(
    source: Any,
    learners: Any,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    every: int | None = None,
    runs: int = 1,
    seed: int = 0,
    gamma: float | None = None,
    policy: Any = None,
    behaviour: Any = None,
    predict: Literal["v", "q"] = "v",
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
    """A page that steps through one run of what `rlsim.run` would play with these arguments.

    Args:
        out: The .html file to write. Without it, show the page in a notebook, or call `save`.
        run: The number of the run to show. Only it is played, whatever `runs` and `workers` are.
        skip: The episodes or steps, as the run is counted, that are learned from but not shown.
        width: For states that are numbered along the rows of a grid: the length of a row.
        actions: New names for the actions, in order.
        overwrite: Whether `out` may be replaced.
    """
    if out is not None:
        checked_path(out, overwrite)
    checked_count("runs", runs, 1)
    checked_workers(workers)
    hints = parameters.build(Hints, {"width": width, "actions": actions}, "replay")
    kernels.refresh(is_built_in=registry.is_built_in)
    experiment = Experiment.prepare(
        source,
        learners,
        recorders,
        episodes=episodes,
        steps=steps,
        every=every,
        seed=seed,
        gamma=gamma,
        policy=policy,
        behaviour=behaviour,
        predict=predict,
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
    played: list[content.Played] = []
    refusals: list[limits.TooLarge] = []
    with progress_bar(len(plans), "streams", progress) as bar, unconcerned_with_speed():

        def tick(done: float) -> None:
            bar.update(len(played) + len(refusals) + done - bar.n)

        for each in plans:
            try:
                played.append(_play(each, run, skip, limits.MOST_CHANGES // len(plans), tick))
            except limits.TooLarge as refusal:  # another controller may fit still less
                refusals.append(refusal)
    if refusals:
        raise InputError(str(min(refusals, key=lambda refusal: refusal.fitting)))
    return Replay(content.of(experiment, played, hints))


def _checked_plan(experiment: Experiment, skip: int) -> playing.Plan:
    if len(experiment.plans) > 1:
        raise InputError(f"a replay shows one source, and this has {len(experiment.plans)}")
    (plan,) = experiment.plans
    budget = plan.run.budget
    if skip >= budget.total:
        raise InputError(f"skip={skip} leaves none of the {budget.total} {budget.unit}s to show")
    limits.refuse_many_learners(len(experiment.learners))
    limits.refuse_many_entries(plan.run.problem)
    limits.refuse_long_budget(budget, skip)
    experiment.spare_copies()
    return plan


def _play(
    plan: playing.Plan, run: int, skip: int, most_changes: int, tick: Callable[[float], None]
) -> content.Played:
    kept: list[History] = []
    given: dict[str, Any] = {"skip": skip, "most_changes": most_changes, "keep": kept.append}
    recorder = Spec[Recorder](HistoryRecorder(**given), given, "replay", "replay")
    plan = attrs.evolve(plan, recorders=[*plan.recorders, recorder])
    ((_, tables, _),) = playing.play(plan, [run], tick)
    (history,) = kept
    limits.refuse_many_entries(history.run.problem)  # some sources' states are known only now
    if not history.moments:
        raise InputError(f"skip={skip} leaves nothing of this resampled run to show")
    return content.Played(history, tables)
