"""`Result`: an experiment's frames and statistics, with their exports and plots."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from rlsim.core import files
from rlsim.core.errors import unknown
from rlsim.results import export, problems, typeset
from rlsim.results.analysis import Analysis, Over
from rlsim.results.plots.options import MetricsPlot, ValuesPlot
from rlsim.specs import parameters
from rlsim.storage import folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Analysis):
    """What `rlsim.run` and `rlsim.load` return."""

    def export(
        self,
        directory: str | os.PathLike[str],
        format: str = "csv",
        *,
        tables: Sequence[str] | None = None,
        over: Over = "mean",
        baseline: str | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write a file for each table, and return their paths.

        The tables are metrics, values, summary, the recorders' own and, given a `baseline`,
        comparison. The formats are csv, parquet, jsonl, xlsx, md and tex.
        """
        suffix = export.suffix_of(format)
        frames = {"metrics": self.metrics, "values": self.values, "summary": self.summary(over)}
        frames |= self.tables
        if baseline is not None:
            frames["comparison"] = self.compare(baseline, over=over)
        for name in [tables] if isinstance(tables, str) else tables or ():
            if name not in frames:
                raise unknown("table", name, frames)
        wanted = [tables] if isinstance(tables, str) else tables or list(frames)
        paths = {Path(directory, f"{name}.{suffix}"): frames[name] for name in wanted}
        for path, frame in paths.items():
            export.refuse_oversize(frame, path)
        if not overwrite:
            files.refuse_existing(paths)
        return [export.write_table(frame, path, overwrite=True) for path, frame in paths.items()]

    def plot(self, y: str | Sequence[str] = "rmse", **options: Any) -> "Figure":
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

    def __repr__(self) -> str:
        return self._overview().to_string(index=False, max_rows=40)

    def _repr_html_(self) -> str:
        return self._overview().to_html(
            index=False, max_rows=40, classes="tex2jax_ignore mathjax_ignore"
        )

    def _overview(self) -> pd.DataFrame:
        return typeset.readable(self.summary())


def load(directory: str | os.PathLike[str]) -> Result:
    """The result saved in a folder by `rlsim.run(..., out=...)` or `rlsim run`."""
    manifest, part = folder.read(Path(directory))
    layout = manifest.layout
    if not layout.problems:  # saved by 0.1.0
        layout = attrs.evolve(layout, problems=problems.of_saved(manifest.experiment))
    return Result(layout, part, lambda: manifest.experiment)
