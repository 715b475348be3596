"""Experiment files: the keywords of `rlsim.run` in TOML, with what to print and to draw."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import attrs

from rlsim.core.columns import listed
from rlsim.core.errors import InputError, unknown
from rlsim.core.files import is_path
from rlsim.experiment.definition import Experiment, Options
from rlsim.results import export, selecting, tuning
from rlsim.results.plots.options import MetricsPlot, PlotOptions, PolicyPlot, ValuesPlot
from rlsim.results.scoring import Over
from rlsim.specs import parameters, registry

PLOT_KINDS: dict[str, type[PlotOptions]] = {
    "metrics": MetricsPlot,
    "values": ValuesPlot,
    "policy": PolicyPlot,
}


@attrs.frozen(kw_only=True)
class Report:
    """The table that `rlsim run` prints, and what its tables and plots are of."""

    by: Any = None
    """Print the best setting for each value of these columns, rather than every setting."""
    metric: str | None = None
    over: Over = "mean"
    highest: bool | None = None
    learners: Any = None
    sources: Any = None
    questions: Any = None
    """As in `Result.select`."""
    tuned: bool = False
    """Report on `Result.tuned`, by `by` or else by group."""
    table: str | Sequence[str] = attrs.field(default=())
    """The formats in which to write `Result.table`."""

    @table.validator
    def _known_formats(self, _: object, formats: str | Sequence[str]) -> None:
        for each in listed(formats):
            export.suffix_of(str(each))


def _report(given: Any) -> Report:
    if isinstance(given, Report):
        return given
    if not isinstance(given, Mapping):
        raise InputError(f"[report] must be a table, not {given!r}")
    return parameters.build(Report, given, "[report]")


def _tables(given: Any) -> list[dict[str, Any]]:
    """One table stands for a list of one, and a bare name for a table with only that."""
    listed = given if isinstance(given, list) else [given]
    for each in listed:
        if not isinstance(each, str | dict):
            raise InputError(f"expected a name or a table, not {each!r}")
    return [{"name": each} if isinstance(each, str) else each for each in listed]


@attrs.frozen(kw_only=True)
class ExperimentFile(Options):
    title: str = ""
    source: list[dict[str, Any]] = attrs.field(converter=_tables)
    learners: list[dict[str, Any]] = attrs.field(converter=_tables)
    recorders: list[dict[str, Any]] = attrs.field(factory=list, converter=_tables)
    workers: int | None = None
    out: str | None = None
    report: Report = attrs.field(factory=Report, converter=_report)
    plots: list[dict[str, Any]] = attrs.field(factory=list, converter=_tables)

    def prepare(self) -> Experiment:
        keywords = {name: getattr(self, name) for name in parameters.annotations(Options)}
        experiment = Experiment.prepare(self.source, self.learners, self.recorders, **keywords)
        layout, report = experiment.layout, self.report
        layout.split(report.by)
        selecting.learner_rows(layout, report.learners, {})
        if report.sources is not None or report.questions is not None:
            selecting.source_rows(layout, experiment.resolved(), report.sources, report.questions)
        if report.tuned or any(plot.get("tuned") for plot in self.plots):
            tuning.methods(layout, report.by or "group")
        for plot in map(plot_options, self.plots):
            if isinstance(plot, MetricsPlot):
                layout.split(plot.columns)
        return experiment


def bundled() -> dict[str, Path]:
    """The files in the packages named by the entry points `rlsim.experiments`."""
    found = {}
    for entry in registry.entry_points("rlsim.experiments"):
        try:
            folder = Path(str(resources.files(entry.module)))
        except ImportError:
            continue
        found.update({file.stem.replace("_", "-"): file for file in folder.glob("[a-z]*.py")})
        found.update({file.stem: file for file in folder.glob("*.toml")})
    return dict(sorted(found.items()))


def is_script(path: Path) -> bool:
    """Whether it is a bundled experiment that is written in Python."""
    return path.suffix == ".py" and path in bundled().values()


def locate(name: str) -> Path:
    """A file, or else the bundled experiment of that name."""
    path = Path(name)
    if path.is_file():
        return path
    if name in (known := bundled()):
        return known[name]
    if path.is_dir():
        raise InputError(
            f"{name} is a folder; to go on with a saved experiment, run it again with --out {name}"
        )
    if path.suffix == ".toml" or len(path.parts) > 1:
        raise InputError(f"there is no file {name}")
    raise unknown("experiment", name, known)


def read(path: Path) -> dict[str, Any]:
    """The file's tables. Paths in it are relative to its own folder."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        rooted: dict[str, Any] = _rooted(tables, path.parent)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read") from None
    return rooted


def structure(tables: Mapping[str, Any]) -> ExperimentFile:
    try:
        return ExperimentFile(**parameters.checked(ExperimentFile, tables, "the experiment"))
    except ValueError as error:  # a validator's, whose first argument is its message
        raise InputError(str(error.args[0])) from None


def plot_options(table: Mapping[str, Any]) -> PlotOptions:
    options = dict(table)
    kind = options.pop("kind", "metrics")
    if not isinstance(tuned := options.pop("tuned", False), bool):
        raise InputError(f"[[plots]]: tuned must be true or false, not {tuned!r}")
    if "ax" in options:
        raise InputError("[[plots]]: ax takes matplotlib's axes, so it works only from Python")
    if kind not in PLOT_KINDS:
        raise unknown("kind of plot", kind, PLOT_KINDS)
    return parameters.build(PLOT_KINDS[kind], options, "[[plots]]")


def _rooted(value: Any, folder: Path, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _rooted(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_rooted(item, folder, key) for item in value]
    if isinstance(value, str) and key in ("path", "out"):
        return str(folder / Path(value).expanduser())
    if isinstance(value, str) and (in_file := registry.split_file_name(value)):
        return f"{folder / in_file[0]}:{in_file[1]}"
    # A policy may also list actions, whose labels may hold a dot.
    if key in ("policy", "behaviour") and is_path(value) and (folder / value).is_file():
        return str(folder / value)
    return value
