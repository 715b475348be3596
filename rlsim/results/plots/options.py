"""What a plot was asked for, checked, from Python or from a `[[plots]]` table.

The methods of `Plotting` describe these options, and give them their defaults.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import pandas as pd

from rlsim.core.columns import listed
from rlsim.core.errors import InputError
from rlsim.results.plotting import Plotting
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


def _defaults_of(method: Callable[..., Any]) -> Callable[[type, list[Any]], list[Any]]:
    known = inspect.signature(method).parameters
    return lambda _, fields: [each.evolve(default=known[each.name].default) for each in fields]


@attrs.frozen(kw_only=True)
class PlotOptions:
    ax: Any
    colors: Any = attrs.field(converter=_as_colors)
    labels: Any = attrs.field(converter=_as_labels)
    legend: bool
    title: str | None
    groups: Sequence[str] | None


@attrs.frozen(kw_only=True, field_transformer=_defaults_of(Plotting.plot))
class MetricsPlot(PlotOptions):
    y: str | Sequence[str] | None
    overlay: bool
    x: str | None
    by: str | Sequence[str] | None
    panel: str | None
    over: Over | None
    highest: bool | None
    xscale: Literal["linear", "log"]
    yscale: Literal["linear", "log", "symlog"]
    ylim: Sequence[float] | None = attrs.field()
    xlabel: str | None
    ylabel: str | None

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


@attrs.frozen(kw_only=True, field_transformer=_defaults_of(Plotting.plot_values))
class ValuesPlot(PlotOptions):
    x: str | None
    y: str | None
    rows: str | None
    columns: str | None
    table: Literal["values", "snapshots"]
    unit_label: str | None


@attrs.frozen(kw_only=True, field_transformer=_defaults_of(Plotting.plot_policy))
class PolicyPlot(PlotOptions):
    run: int | None
    width: int | None = attrs.field(validator=attrs.validators.optional(attrs.validators.ge(1)))
    actions: Sequence[str] | None
    x: str | None
    y: str | None
    rows: str | None
    table: Literal["values", "snapshots"]
