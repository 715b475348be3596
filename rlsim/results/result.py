"""`Result`: an experiment's frames and statistics, with their exports and plots."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import attrs
import pandas as pd

from rlsim.core import files
from rlsim.core.arrays import Mask
from rlsim.core.columns import OF_RUN, RUN_TABLES, distinct_as_files, listed
from rlsim.core.errors import InputError, checked_count, unknown
from rlsim.results import export, policies, selecting, table, tuning, typeset
from rlsim.results.analysis import Analysis
from rlsim.results.frames import InPieces
from rlsim.results.plots.options import MetricsPlot, PolicyPlot, ValuesPlot
from rlsim.results.scoring import Over
from rlsim.specs import parameters
from rlsim.storage import loading
from rlsim.storage.layout import Layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Analysis):
    """What `rlsim.run` and `rlsim.load` return."""

    def select(
        self,
        learners: Any = None,
        sources: Any = None,
        *,
        runs: int | None = None,
        **parameters: Any,
    ) -> Self:
        """The result of some learners and sources, in the order given, and of the first `runs`.

        Each is a label, a group or a name; a mapping of parameters, such as `{"name": "td0",
        "alpha": [0.1, 0.2]}`; what `rlsim.learner` or `rlsim.source` returns; or a list of these.
        Keywords keep only the learners that have such parameters.
        """
        rows = selecting.learner_rows(self.layout, learners, parameters)
        places = selecting.source_rows(self.layout, self.experiment, sources)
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
        """Each problem's winners, as `best` picks them, on the runs that had no part in that.

        Their column `group` names the method, and `metric` and `over` become their defaults.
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
        """A row for each learner or tuned method, and a column for each problem.

        A cell has a `mean`, `low` and `high`, and a `mark`: "best", or "tied" where its paired
        difference from the best is not significant.
        """
        return table.of(self.ranked_by(metric, over, highest), confidence)

    def policy(
        self, learner: Any = None, source: Any = None, *, run: int | None = None
    ) -> pd.DataFrame:
        """One learner's greedy policy at the end of a run, by default the first, for `policy=`.

        It has a row for each state and a column for each action, and ties share the chance.
        """
        return policies.of(self.select(learner, source), learner, source, run)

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
        """Write a file for each table, and return their paths.

        The tables are metrics, values, summary, the recorders' own and, given a `baseline`,
        comparison. "curves" is written only if `tables` names it.
        The formats are csv, parquet, jsonl, xlsx, md and tex.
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

    def plot(self, y: str | Sequence[str] | None = None, **options: Any) -> "Figure":
        """Learning curves with 95% bands or, given `x`, a metric against a parameter.

        The options are the fields of `MetricsPlot`.
        """
        from rlsim.results.plots import curves  # matplotlib is slow to import

        return curves.draw(self, parameters.build(MetricsPlot, {"y": y, **options}, "plot"))

    def plot_values(self, **options: Any) -> "Figure":
        """The learned values beside the true ones: lines over `x` or, given `y` too, maps.

        The options are the fields of `ValuesPlot`.
        """
        from rlsim.results.plots import values

        return values.draw(self, parameters.build(ValuesPlot, options, "plot_values"))

    def plot_policy(self, **options: Any) -> "Figure":
        """One run's greedy policies beside the exact one: as arrows on a grid, or else as maps.

        The options are the fields of `PolicyPlot`.
        """
        from rlsim.results.plots import policies

        return policies.draw(self, parameters.build(PolicyPlot, options, "plot_policy"))

    def __repr__(self) -> str:
        return self._overview().to_string(index=False, max_rows=40)

    def _repr_html_(self) -> str:
        return self._overview().to_html(index=False, max_rows=40, classes=typeset.NOT_MATHEMATICS)

    def _overview(self) -> pd.DataFrame:
        return typeset.readable(self.summary())

    def _narrowed(
        self,
        layout: Layout,
        wanted: Mask,
        learners: Sequence[int],
        sources: Sequence[int],
        runs: int,
    ) -> Self:
        kept, pieces = selecting.narrowed(self.pieces, wanted, learners, sources)
        experiment = selecting.settings(self.experiment, kept, sources, runs)
        layout = layout.only(kept, sources)
        return type(self)(layout, pieces, experiment.copy, self.criterion, self.unselected)


def load(directory: str | os.PathLike[str]) -> Result:
    """All that `rlsim.run(..., out=...)` or `rlsim run` has saved in a folder."""
    manifest, rows, pieces = loading.read(Path(directory))
    layout, saved = manifest.layout, manifest.experiment
    experiment = selecting.settings(saved, rows["learners"], rows["sources"], saved["runs"])
    experiment["recorders"] = [saved["recorders"][row] for row in rows["recorders"]]
    return Result(layout.only(rows["learners"], rows["sources"]), pieces, experiment.copy)
