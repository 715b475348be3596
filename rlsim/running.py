"""`rlsim.run`: prepare, share out the runs, and gather or save their tables."""

import functools
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from rlsim.compiler import kernels
from rlsim.core import memory, signals
from rlsim.experiment.definition import Experiment
from rlsim.experiment.progress import progress_bar
from rlsim.results.result import Result
from rlsim.specs import registry
from rlsim.storage import parts
from rlsim.storage.folder import Folder
from rlsim.storage.pieces import HELD_PIECES
from rlsim.storage.piles import Pile
from rlsim.study.opening import Study
from rlsim.workers import runner


@signals.as_raised()
@memory.shortage_explained()
def run(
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
) -> Result:
    """Draw `runs` streams from each source, and let every learner learn from each.

    Args:
        source: A source or its name, or a list of them.
        learners: Names, classes, instances or `rlsim.learner(...)` sweeps, alone or in a list.
        episodes: The length of each run. Recorded data needs no length.
        steps: In place of `episodes`.
        every: Episodes or steps between checkpoints. By default there are at most 1,000.
        runs: How many independent streams to draw from each source.
        seed: With the run's number, decides its stream.
        gamma: The discount. By default, the source's own.
        policy: The policy to evaluate: a name, or an array shaped [state, action].
        behaviour: The policy that draws the actions. By default the source's, or else `policy`.
        predict: "v" for state values, "q" for action values.
        recorders: Recorders to add to `rmse`.
        compiled: Whether to compile marked learners and use twins. If not, all run as Python.
        workers: A number of cores, or a Dask client. By default, all cores where that pays.
        out: A folder in which runs are saved as they finish. Only what it lacks is played.
        progress: Whether to show a bar. By default, on a terminal once a run proves slow.
    """
    kernels.refresh(is_built_in=registry.is_built_in)
    experiment = Experiment.prepare(
        source,
        learners,
        recorders,
        episodes=episodes,
        steps=steps,
        every=every,
        runs=runs,
        seed=seed,
        gamma=gamma,
        policy=policy,
        behaviour=behaviour,
        predict=predict,
        compiled=compiled,
    )
    if out is None:
        return perform(experiment, workers, None, progress)
    folder = Folder(Path(out))
    try:
        with open_study(experiment, workers, folder) as study:
            return perform(experiment, workers, study, progress)
    finally:
        folder.release()  # once more, in case Ctrl-C came just as it was being released


def open_study(
    experiment: Experiment,
    given_workers: Any,
    folder: Folder,
    report: Mapping[str, Any] | None = None,
) -> AbstractContextManager[Study]:
    """Start or take up a results folder, once nothing else can refuse the experiment."""
    runner.checked(given_workers)
    experiment.spare_copies(saves=True)
    return Study.open(experiment, folder, report)


@registry.pinned_files()
def perform(
    experiment: Experiment, given_workers: Any, study: Study | None, progress: bool | None
) -> Result:
    """Play the lessons that the study, if there is one, does not hold yet."""
    chosen, limit = runner.checked(given_workers), experiment.spare_copies(saves=study is not None)
    everyone = tuple(range(len(experiment.learners)))
    every_job = [
        (s, r) for s in range(len(experiment.plans)) for r in range(experiment.options.runs)
    ]
    missing = study.missing() if study else {everyone: every_job}
    pile = Pile(len(everyone), len(experiment.recorders), HELD_PIECES * parts.PIECE_BYTES)
    saved = len(every_job) - sum(map(len, missing.values()))
    with progress_bar(len(every_job), "runs", progress, saved) as bar:

        def show(done: float) -> None:
            bar.update(saved + done - bar.n)

        for positions, jobs in missing.items():
            runner.Runner(
                experiment.only(positions),
                chosen,
                limit,
                keep=functools.partial(study.add, positions) if study else pile.add,
                show=show,
                saves=study is not None,
            ).work(jobs)
            show(len(jobs))
            saved += len(jobs)
    pieces = (
        study.finish() if study else pile.as_pieces(len(experiment.plans), experiment.options.runs)
    )
    return Result(experiment.layout, pieces, experiment.resolved)
