"""`Result`: an experiment's frames and statistics, with their exports and plots."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import attrs
import pandas as pd

from rlsim.core import files
from rlsim.core.columns import OF_RUN, RUN_TABLES, distinct_as_files, listed
from rlsim.core.errors import InputError, checked_count, unknown
from rlsim.results import export, policies, selecting, table, tuning, typeset
from rlsim.results.analysis import Analysis
from rlsim.results.frames import InPieces
from rlsim.results.plots.options import MetricsPlot, PolicyPlot, ValuesPlot
from rlsim.results.plotting import Plotting
from rlsim.results.scoring import Over
from rlsim.specs import parameters
from rlsim.storage import loading

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Analysis, Plotting):
    """What `rlsim.run` and `rlsim.load` return: an experiment's data, statistics and plots.

    A notebook shows a result as its `summary`.

    Columns:
        The frames `metrics` and `values` both start with `learner` (a unique label), `algorithm`,
        a column for each parameter, and `run`. Several sources add `source`, and a column such as
        `source_seed` for each parameter in which they differ. Labels are categorical. A learner's
        `group` is the `label` that you gave it, or else its name.

        If the run has questions, every frame has `question`, and a column such as `question_gamma`
        for each parameter in which they differ. These are blank for what a question leaves to the
        run, and for the runs of a grown study that were asked no question.

        A plugin inside a learner has columns too, such as `features.name`, `features.order` and
        `inner.features.order`, which you can select, tune and plot by. They are blank for None,
        an array or a list, and for an inner learner's `initial` unless you gave it. The members
        of an `ensemble` have no columns.

    Studies larger than memory:
        A study that is saved in a folder need not fit in memory, since the methods here read a
        few runs at a time. Their means may differ from a whole frame's in the last digits. Memory
        must still hold a few runs of all the learners, about 100 bytes for each learner on each
        run, and all the scores behind a resampled log's curves.

        Only `metrics`, `values` and `tables` are built whole, when you first read them. If one is
        refused as too large, `select` a part or `export` it as Parquet.

        A result of up to 256 MB (about five million rows) is held in memory, and outlives its
        folder. A larger one needs the folder to stay in place, though you may add to it. With no
        folder, a result takes about 8 bytes for each score.
    """

    def select(
        self,
        learners: Any = None,
        sources: Any = None,
        *,
        questions: Any = None,
        runs: int | None = None,
        **parameters: Any,
    ) -> Self:
        """A result with only some of the learners, sources, questions and runs, in the order given.

        Select before you tune to narrow the search, or afterwards to show fewer winners. A name
        or a value that matches nothing is refused. For example::

            result.select(["mc", {"name": "n-step", "n": 4}], sources={"seed": range(4)})
            result.select(alpha=[0.1, 0.3], **{"features.order": 3})
            result.select(questions=["steps home", {"gamma": 0.9}])

        Args:
            learners: A group, or else a label or a name; a mapping from parameters to the values
                to keep; a class; what `rlsim.learner` returns; or a list of these.
            sources: A problem, a label or a name; a mapping; a class; what `rlsim.source` returns;
                or a list of these.
            questions: A label, or the `label` of a sweep; a mapping from the parameters that a
                question was given; what `rlsim.question` returns; or a list of these. In a grown
                study, "no question" stands for the runs that were asked none.
            runs: Keep the runs numbered below this.
            **parameters: Keep only the learners that have these values.
        """
        rows = selecting.learner_rows(self.layout, learners, parameters)
        places = selecting.source_rows(self.layout, self.experiment, sources, questions)
        count = self.experiment["runs"] if runs is None else checked_count("runs", runs, 1)
        if count > self.experiment["runs"]:
            raise InputError(f"runs is {count}, and the result has {self.experiment['runs']}")
        return self._narrowed(self.layout, self.pieces.jobs[:, 1:] < count, rows, places, count)

    def tuned(
        self,
        by: str | Sequence[str] = "group",
        metric: str | None = None,
        over: Over | None = None,
        *,
        highest: bool | None = None,
    ) -> Self:
        """A result with only the winners that `best` picks, and only their held-out runs.

        Its column `group` names the method, and `learner` the winning setting on each problem.
        Its tables and plots use this `metric` and `over` by default. It cannot be tuned again.
        The even runs pick and the odd ones are held out, or seeds are split so, if there are any.

        Args:
            by, metric, over, highest: As in `rlsim.Result.best`.
        """
        ranked, methods = self.ranked_by(metric, over, highest), tuning.methods(self.layout, by)
        choices = ranked.choices(list(methods.values()))
        for row in (row for choice in choices.values() for row in choice.unscored):
            raise InputError(ranked.why_unscored(row))
        jobs = self.with_units(pd.DataFrame(self.pieces.jobs, columns=list(OF_RUN)))
        wanted = tuning.held_out(self.layout, jobs, choices)
        method_of = {row: name for name, rows in methods.items() for row in rows}
        learners = [each | {"group": method_of[i]} for i, each in enumerate(self.layout.learners)]
        layout = attrs.evolve(ranked.layout, learners=learners, tuned=True)
        everywhere = range(len(layout.sources))
        return ranked._narrowed(
            layout, wanted, list(method_of), everywhere, self.experiment["runs"]
        )

    def table(
        self,
        metric: str | None = None,
        over: Over | None = None,
        *,
        highest: bool | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """A table with a row for each learner or tuned method, and a column for each problem.

        Each question has its own column too. A table of more than three questions prints with
        them down the side, unless it has as many learners. It prints at most 20 of them, evenly
        spaced, and says so. The frame itself keeps its shape and all its cells.

        Each cell has the attributes `mean`, `low`, `high` and `mark`. A column's best mean has the
        mark "best", shown in bold or with `*`. The mark "tied", shown as †, means that `compare`
        finds no significant difference from the best. So the truly best method has a mark with at
        least the given confidence. With no intervals, nothing can be told apart.

        A method that diverged in any run reads "diverged", and has no mark. A controller's score
        for its steps, such as `episode_return`, stands, and the caption names it. If some score is
        infinite for another reason, all such cells show the infinity instead. The caption names any
        controller that was stuck. Like `best`, the table refuses unfair rankings.

        It is a DataFrame whose marks survive `.T`, `.rename` and `.loc`. `.round(2)` sets the
        decimals shown, `.astype(float)` gives the means, and `rlsim.write_table` saves it.

        Args:
            metric, over, highest, confidence: As in `rlsim.Result.best`.
        """
        return table.of(self.ranked_by(metric, over, highest), confidence)

    def policy(
        self,
        learner: Any = None,
        source: Any = None,
        *,
        question: Any = None,
        run: int | None = None,
    ) -> pd.DataFrame:
        """One learner's greedy policy at the end of a run, as chances by state and action.

        You can give this frame as `policy` to `rlsim.run`, `rlsim.solve` and
        `rlsim.expected_return`. Tied actions share the chance, and actions with no value rank
        last. Under `observe`, a state that the frame lacks takes every action alike.

        Among continuous states it has a row for each probe, whose parts are levels of the index.
        That is a sample of the policy, to look at, and no source takes it as one.

        Args:
            learner, source, question: Which one, if there are several, as in
                `rlsim.Result.select`.
            run: The number of the run, by default the first.
        """
        asked = {"learner": learner, "source": source, "question": question}
        return policies.of(self.select(learner, source, questions=question), asked, run)

    def export(
        self,
        directory: str | os.PathLike[str],
        format: str = "csv",
        *,
        tables: Sequence[str] | None = None,
        over: Over | None = None,
        baseline: str | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write a file for each of the result's tables, and return the paths.

        Long tables need not fit in memory, unless the format is "md" or "tex".

        Args:
            directory: The folder to write to.
            format: "csv", "parquet", "jsonl", "xlsx", "md" or "tex"; see `rlsim.write_table`.
            tables: The tables to write. By default they are "metrics", "values", "summary", the
                recorders' own and any "comparison". You may also name "curves".
            over: For the summary and the comparison, as in `rlsim.Result.summary`.
            baseline: Add the table "comparison", which is `compare` with this baseline.
            overwrite: Whether existing files may be replaced.
        """
        suffix = export.suffix_of(format)
        makers: dict[str, Callable[[], pd.DataFrame | InPieces]] = {
            name: functools.partial(self.frames.in_pieces, name) for name in RUN_TABLES
        }
        makers["summary"] = functools.partial(self.summary, over)
        makers |= {name: functools.partial(self.frames.in_pieces, name) for name in self.tables}
        if baseline is not None:
            makers["comparison"] = functools.partial(self.compare, baseline, over=over)
        wanted = listed(tables) or list(makers)
        makers.setdefault("curves", self.curves)
        for name in wanted:
            if name not in makers:
                raise unknown("table", name, makers)
        stems = distinct_as_files(makers)
        paths = {Path(directory, f"{stems[name]}.{suffix}"): name for name in wanted}
        if not overwrite:
            files.refuse_existing(paths)
        made = {path: makers[name]() for path, name in paths.items()}
        for path, frame in made.items():
            export.refuse_oversize(frame.shape, path)
        return [export.write_table(frame, path, overwrite=True) for path, frame in made.items()]

    def _draw(self, method: str, arguments: Mapping[str, Any]) -> "Figure":
        from rlsim.results.plots import curves, policies, values  # matplotlib is slow to import

        given = {name: value for name, value in arguments.items() if name != "self"}
        if method == "plot_values":
            return values.draw(self, parameters.build(ValuesPlot, given, method))
        if method == "plot_policy":
            return policies.draw(self, parameters.build(PolicyPlot, given, method))
        return curves.draw(self, parameters.build(MetricsPlot, given, method))

    def __repr__(self) -> str:
        return self._overview().to_string(index=False, max_rows=40)

    def _repr_html_(self) -> str:
        return self._overview().to_html(index=False, max_rows=40, classes=typeset.NOT_MATHEMATICS)

    def _overview(self) -> pd.DataFrame:
        return typeset.readable(self.summary())


def load(directory: str | os.PathLike[str]) -> Result:
    """Read all that `rlsim.run` or `rlsim run` has saved in a folder. Nothing is run again.

    It warns you if some learners lack a run, a source or a recorder that others have. Each mean
    is then over the runs that exist, and each comparison over the runs that both learners have.
    Run the whole study to fill the gaps, or `select` a part that has none.

    If plugins that never ran together used one name for two columns, the later becomes `NAME_2`.
    So does the exported file of a table whose name differs from another only by case.
    """
    manifest, rows, pieces = loading.read(Path(directory))
    layout, saved = manifest.layout, manifest.experiment
    experiment = selecting.settings(saved, rows["learners"], rows["sources"], saved["runs"])
    experiment["recorders"] = [saved["recorders"][row] for row in rows["recorders"]]
    return Result(layout.only(rows["learners"], rows["sources"]), pieces, experiment.copy)
