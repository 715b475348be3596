"""`rlsim.run`: prepare, share out the runs, and gather or save their tables."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from rlsim.compiler import kernels
from rlsim.experiment import fingerprint, memory, resuming, workers
from rlsim.experiment.definition import Experiment
from rlsim.experiment.progress import progress_bar
from rlsim.results.result import Result
from rlsim.specs import registry
from rlsim.storage.folder import Folder, Manifest
from rlsim.storage.parts import Part

_RECORDED_PACKAGES = ("rlsim", "numpy", "numba", "scipy", "pandas", "pyarrow", "pluggy", "attrs")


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
        out: A folder in which runs are saved as they finish, and from which they resume.
        progress: Whether to show a bar. By default, on a terminal once a run proves slow.
    """
    kernels.refresh(is_fixed=registry.is_built_in)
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
    with open_folder(experiment, workers, Path(out)) as folder:
        return perform(experiment, workers, folder, progress)


@contextlib.contextmanager
def open_folder(
    experiment: Experiment, given_workers: Any, path: Path, report: Mapping[str, Any] | None = None
) -> Iterator[Folder]:
    """Start or resume a results folder, once nothing else can refuse the experiment."""
    workers.checked(given_workers)
    memory.spare_copies(experiment)
    packages = dict.fromkeys(_RECORDED_PACKAGES)
    for spec in experiment.specs:
        packages.update(dict.fromkeys(registry.packages_providing(spec.name)))
    versions = {"python": sys.version.split()[0]} | {p: metadata.version(p) for p in packages}
    with registry.pinned_files():
        digests = fingerprint.of_data(experiment)
        manifest = Manifest(experiment.resolved(), experiment.layout, digests, versions, report)
        obstacles = functools.partial(resuming.obstacles, experiment, manifest)
        with Folder.locked(path, manifest, obstacles) as folder:
            yield folder


@registry.pinned_files()
def perform(
    experiment: Experiment, given_workers: Any, folder: Folder | None, progress: bool | None
) -> Result:
    """Play the runs that the folder, if there is one, does not hold yet."""
    chosen, limit = workers.checked(given_workers), memory.spare_copies(experiment)
    n_sources, n_runs = len(experiment.plans), experiment.options.runs
    parts: list[Part] = [] if folder is None else folder.parts
    saved = {job for part in parts for job in part.jobs}
    jobs = [(s, r) for s in range(n_sources) for r in range(n_runs) if (s, r) not in saved]
    total = n_sources * n_runs
    with progress_bar(total, "runs", progress, total - len(jobs)) as bar:
        first = bar.n
        workers.Runner(
            experiment,
            chosen,
            limit,
            keep=parts.append if folder is None else folder.add,
            show=lambda done: bar.update(first + done - bar.n),
        ).work(jobs)
        bar.update(first + len(jobs) - bar.n)
    if folder is not None:
        folder.close()
    return Result(experiment.layout, Part.join(parts).first_runs(n_runs), experiment.resolved)
