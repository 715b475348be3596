"""What a plot can be asked for, from Python or from a `[[plots]]` table."""

from collections.abc import Sequence
from typing import Literal

import attrs


@attrs.frozen(kw_only=True)
class PlotOptions:
    title: str | None = None
    groups: Sequence[str] | None = None
    """Draw only these groups of learners."""


@attrs.frozen(kw_only=True)
class MetricsPlot(PlotOptions):
    y: str | Sequence[str] = "rmse"
    """A metric, or "bias2", "variance" or "mse". Several get a panel each."""
    x: str | None = None
    """A parameter. By default, the episode or the step."""
    by: str | None = None
    """The column that colours the lines."""
    panel: str | None = None
    """A column whose values each get a panel."""
    over: Literal["mean", "final"] = "mean"
    """With `x`, what stands for a run."""
    xscale: Literal["linear", "log"] = "linear"
    yscale: Literal["linear", "log"] = "linear"
    ylim: Sequence[float] | None = attrs.field(default=None)
    xlabel: str | None = None
    ylabel: str | None = None

    @ylim.validator
    def _two_numbers(self, _: object, ylim: object) -> None:
        pair = (
            isinstance(ylim, Sequence) and [isinstance(y, int | float) for y in ylim] == [True] * 2
        )
        if not (ylim is None or pair):
            raise ValueError(f"ylim must be two numbers, not {ylim!r}")


@attrs.frozen(kw_only=True)
class ValuesPlot(PlotOptions):
    x: str = "state"
    y: str | None = None
    """With this second part of the state, values are drawn as maps."""
    rows: str | None = None
    """A column whose values each get a row of panels."""
    columns: str | None = None
    table: Literal["values", "snapshots"] = "values"
