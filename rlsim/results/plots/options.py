"""What a plot can be asked for, from Python or from a `[[plots]]` table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import pandas as pd

from rlsim.core.columns import listed
from rlsim.core.errors import InputError
from rlsim.results.scoring import Over

UNITS = ("episode", "step")


def checked_names(option: str, given: Any) -> Any:
    """`colors` or `labels` as a mapping, a list or one text."""
    if isinstance(given, pd.Series):
        return given.to_dict()
    if given is None or isinstance(given, str | Mapping):
        return given
    if not isinstance(given, Iterable) or isinstance(given, set):
        raise InputError(f"{option} must be a mapping by name or a list, not {given!r:.60}")
    return list(given)


def _as_colors(given: Any) -> Any:
    return checked_names("colors", given)


def _as_labels(given: Any) -> Any:
    return checked_names("labels", given)


@attrs.frozen(kw_only=True)
class PlotOptions:
    ax: Any = None
    """Axes to draw into, one for each panel; or a figure or subfigure to make them in."""
    colors: Any = attrs.field(default=None, converter=_as_colors)
    labels: Any = attrs.field(default=None, converter=_as_labels)
    """Each is a mapping by group or label, or a list in the order of the legend."""
    legend: bool = True
    title: str | None = None
    groups: Sequence[str] | None = None
    """Draw only these groups of learners."""


@attrs.frozen(kw_only=True)
class MetricsPlot(PlotOptions):
    y: str | Sequence[str] | None = None
    """A metric, or "bias2", "variance" or "mse". Several get a panel each."""
    overlay: bool = False
    """Draw several metrics in one panel, with a colour for each."""
    x: str | None = None
    """A parameter. By default, "episode" or "step": whichever the budget counts."""
    by: str | Sequence[str] | None = None
    """The columns that colour the lines. With `x`, the other parameters are at their best."""
    panel: str | None = None
    """A column whose values each get a panel."""
    over: Over | None = None
    """With `x`, what stands for a run."""
    highest: bool | None = None
    """With `x`, whether the best is the highest."""
    xscale: Literal["linear", "log"] = "linear"
    yscale: Literal["linear", "log", "symlog"] = "linear"
    ylim: Sequence[float] | None = attrs.field(default=None)
    xlabel: str | None = None
    ylabel: str | None = None

    @property
    def columns(self) -> list[str]:
        """Those by which it is asked to tell points apart."""
        x = None if self.x in UNITS else self.x
        return [name for each in (x, self.by, self.panel) for name in listed(each)]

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
    unit_label: str | None = None
    """What the captions of snapshots call an episode or a step, such as "sweep"."""


@attrs.frozen(kw_only=True)
class PolicyPlot(PlotOptions):
    run: int | None = None
    """By default, the first."""
    width: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(1))
    )
    """For states that are numbered along the rows of a grid: the length of a row."""
    actions: Sequence[str] | None = None
    """New names for the actions, in order. Up, down, left and right are drawn as arrows."""
    x: str | None = None
    y: str | None = None
    rows: str | None = None
    """Parts of the state, for maps. By default, y is the first, x the next and rows the third."""
