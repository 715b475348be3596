"""`rlsim.run`: prepare, share out the runs, and gather or save their tables."""

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from rlsim.compiler import kernels
from rlsim.core import memory, signals
from rlsim.experiment.definition import Experiment
from rlsim.experiment.progress import progress_bar
from rlsim.experiment.rounds import rounds_for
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
) -> Result:
    """Run learners on a source, and return what was measured as an `rlsim.Result`.

    Each run draws one stream of steps, and every learner learns from that same stream::

        sweep = rlsim.learner("td0", alpha=[0.1, 0.3])
        result = rlsim.run("gridworld", ["mc", sweep], episodes=50, runs=20)

    Args:
        source: One source or a list. Each is a name, a class, an instance, `"file.py:Class"`, or
            what `rlsim.source` returns.
        learners: One learner or a list, in the same forms or from `rlsim.learner`.
        episodes: The length of each run. With no length, a run takes all of a log.
        steps: The length of each run in steps, in place of `episodes`.
        every: Episodes or steps between checkpoints, the moments at which learners are measured.
            There is always one at the end. By default there are at most 1,000, or 100 in control
            that is counted in steps.
        runs: How many independent streams to draw from each source.
        seed: With the run's number, decides its stream.
        gamma: The discount. By default, the source's own. A list is short for a sweep of questions.
        questions: What to predict from the stream, in place of the source's own value: one
            `rlsim.question` or a list. Every learner answers each, and each is a problem of its
            own in statistics, tables and plots.
        policy: The policy to evaluate, as described below. By default, the source's own.
        behaviour: The policy that draws the actions. By default the source's, or else `policy`.
        predict: "v" for the values of states, or "q" for the values of actions.
        probes: For continuous states, those at which values are read, as described below.
        rollouts: How many episodes from each probe make its true value.
        recorders: What else to measure, as one recorder or a list. `rmse` is always on in
            prediction, and `episodes` in control.
        compiled: Whether to use compiled classes and twins. If not, all learners run as Python.
        workers: A number of cores, or a Dask client. By default, all cores where that pays.
        out: A folder in which runs are saved as they finish. Only what it lacks is played.
        progress: Whether to show a bar. By default, on a terminal after two seconds.

    Policies:
        A policy is a name, such as "uniform" or "optimal". If the source lists its states, it may
        also be:

        - a list of one action for each state, by label or index, with or without the terminal
          states. Give labels as text if they could be taken for indices;
        - a mapping or Series from each state to an action or to probabilities, such as
          `{"working": "run", "broken": {"run": 0.2, "repair": 0.8}}`;
        - probabilities shaped [state, action], as an array, a DataFrame, or a Series by (state,
          action);
        - a DataFrame or a file's path, with the columns `state`, `action` and optionally
          `probability`, or with a column for each action.

        Each state's probabilities must sum to 1. They may be rounded or in percent only in a file,
        or in a table with a column `state`, `action` or `probability`.

        Among continuous states it is a name, or a function from an observation to an action or to
        probabilities. An action is its label or, unless the labels are numbers, its index. Such
        states take no questions, and no `predict="q"`.

    Probes:
        Where states are continuous, `result.values` has a row for each probe, with a column for
        each part. `probes` is an array shaped [probe, part], a DataFrame with the parts' names, or
        a number to draw from held-out episodes of the policy. Up to 10⁶ are allowed. By default 200
        are drawn. Controllers get a grid over one or two bounded parts, or else states from the
        uniform policy. Those that you give must lie within the source's bounds. Probes depend on
        `seed`, and are the same in every run. They affect a learner only if it reads them, as by
        using `self.features` whole. Any finite sources in the same experiment ignore `probes`, and
        those with no true values to find ignore `rollouts`.

        - If the environment has `start_at`, `true_value` is the mean return from the probe, with
          no time limit, and `true_value_se` is its standard error. The square of `rmse` is too
          high by the mean square of those. By default there are as many rollouts as fit in about
          10⁶ steps, from 8 to a probe up to 100, or to 20,000 in all if that is more. An event
          that no rollout met is missing from both numbers.
        - Otherwise a drawn probe has the `return` that followed it, and the metric is
          `return_rmse`. That includes the returns' own spread, so it does not fall to 0.
        - Controllers have neither. A probe has no row for an action that it lacks, so where
          there is `actions_available`, a grid or probes of your own need `start_at`.

    Plugins in files:
        A `"file.py:Class"` is read again for each experiment, so edits take effect at once. It can
        import the modules beside it, unless an installed library has the same name. Edits to those
        modules take effect too, unless your script has also imported them.

    Memory:
        An experiment that cannot fit in free memory is refused before it starts, with the option
        that would shrink it. On Linux, the limits of a container, a batch job and `ulimit` count.
        With `out`, the results need not fit. The estimate is a lower bound, and solving a large
        grid takes several times as much. If memory still runs out, the error names any plugin that
        was running. Counts such as `steps` must be below 2⁶³.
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
        questions=questions,
        policy=policy,
        behaviour=behaviour,
        predict=predict,
        probes=probes,
        rollouts=rollouts,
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
    runs, n_learners = experiment.options.runs, len(experiment.learners)
    rounds = list(rounds_for(experiment, study.missing() if study else None))
    pile = Pile(n_learners, len(experiment.recorders), HELD_PIECES * parts.PIECE_BYTES)
    saved = len(experiment.plans) * runs - len({job for each in rounds for job in each.jobs})
    total = saved + sum(len(each.jobs) for each in rounds)
    with progress_bar(total, "runs", progress, saved) as bar:

        def show(done: float) -> None:
            bar.update(saved + done - bar.n)

        for each in rounds:
            keep = functools.partial(study.add, each.learners) if study else pile.add
            runner.Runner(
                experiment.only(each.learners, each.questions),
                chosen,
                limit,
                keep=functools.partial(each.hand_over, keep),
                show=show,
                saves=study is not None,
            ).work(each.jobs)
            show(len(each.jobs))
            saved += len(each.jobs)
    pieces = study.finish() if study else pile.as_pieces(len(experiment.places), runs)
    return Result(experiment.layout, pieces, experiment.resolved)
