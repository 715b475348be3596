"""`rlsim estimate`."""

import ast
import csv
import functools
import re
import shlex
from pathlib import Path
from typing import Any

import click

from rlsim.cli import flags
from rlsim.core.errors import InputError
from rlsim.core.files import PICTURE_FORMATS

_LONGEST_TABLE = 100
_MOST_NAMED = 3
_MOST_QUESTIONS = 12
_READING_DISCOUNTS = r"questions=rlsim\.question\(gamma=('.*?'|\".*?\")\)"
_PICTURES = [f".{each}" for each in PICTURE_FORMATS]
_AGAINST = {"returns": "returns", "steps": "one-step targets"}


class _WithLogOptions(click.Command):
    """Has a flag for each option of the source `log`, and words its doubts in flags."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self.params[:3], *_log_options(), *super().get_params(ctx)[3:]]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = re.sub(_READING_DISCOUNTS, _as_a_flag, str(error))
            reworded = InputError(flags.in_place_of_keywords(message, self.get_params(ctx)))
            reworded.__notes__ = getattr(error, "__notes__", [])  # which name a plugin at fault
            raise reworded from None


def _as_a_flag(found: re.Match[str]) -> str:
    column = ast.literal_eval(found[1])
    is_a_word = column.isidentifier()
    return "--question " + shlex.quote(f"gamma={column}" if is_a_word else f'gamma="{column}"')


@functools.cache
def _log_options() -> list[click.Option]:
    """Made only when they are needed, since the source takes a while to import."""
    import attrs

    from rlsim.plugin import Source
    from rlsim.specs import parameters, registry

    log = registry.find("log", Source)
    return [
        flags.for_parameter(
            field.name, parameters.annotations(log)[field.name], field.metadata["help"]
        )
        for field in attrs.fields(log)
        if "help" in field.metadata
    ]


@click.command(cls=_WithLogOptions)
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--policy",
    type=flags.policy,
    metavar="FILE",
    help="A new policy to evaluate: a table of state, action and probability.",
)
@click.option(
    "--behaviour",
    type=flags.policy,
    metavar="FILE",
    help="Such a table for the policy that was logged, in place of --probability.",
)
@click.option(
    "-l", "--learner", "learners", multiple=True, help="A learner, in place of mc and batch-td."
)
@click.option(
    "--gamma",
    type=flags.gammas,
    default="1",
    show_default=True,
    metavar="NUMBERS",
    help="The discount, or several to compare, as 0.5,0.9.",
)
@click.option(
    "-q",
    "--question",
    "asked",
    multiple=True,
    help='Something else to predict, as "reward=cost gamma=discount label=spend". Repeatable.',
)
@click.option("--resamples", type=int, help="0 for no intervals.  [default: 100 to 2,000, by size]")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="Of the intervals.")
@click.option("--folds", type=int, help="Also score the learners on held-out episodes.")
@click.option(
    "--seed", type=int, default=0, show_default=True, help="Decides the resamples and folds."
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A file for the values, such as .csv, .xlsx or .tex.  [default: new, in results/]",
)
@click.option("--return-out", type=click.Path(path_type=Path), help="A file for the return.")
@click.option("--plot", type=click.Path(path_type=Path), help="A .png, .svg or .pdf of the values.")
@click.option("--overwrite", is_flag=True, help="Replace those files if they exist.")
def estimate(
    file: Path,
    policy: Any,
    behaviour: Any,
    learners: tuple[str, ...],
    gamma: float | list[float],
    asked: tuple[str, ...],
    resamples: int | None,
    confidence: float,
    folds: int | None,
    seed: int,
    out: Path | None,
    return_out: Path | None,
    plot: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Estimate a policy's return and each state's value from a log.

    It says how it read the log, prints the tables of `rlsim.estimate_return` and `rlsim.estimate`,
    and saves the values. Without a new policy, the estimators agree, so it prints one return. With
    questions or several discounts, it prints only the values, for each in turn.

    \b
      rlsim estimate plays.csv --episode game --folds 5 --plot values.svg
      rlsim estimate orders.csv --gamma 0.9,0.99 -q reward=cost -q reward=returned

    FILE is CSV, TSV, Parquet, JSON Lines, xlsx or npz. Each parameter in `rlsim list log` is a
    flag too, such as --episode and --next-state. A flag for a column defaults to the column of its
    own name, and False means that there is none. Separate several columns with commas.
    """
    import rlsim
    from rlsim.cli.outputs import new_path, save_figure
    from rlsim.offline.asking import Asker
    from rlsim.results import export
    from rlsim.specs.questions import as_questions

    inputs = [file, *(Path(each) for each in (policy, behaviour) if isinstance(each, str))]
    _check_outputs([out, return_out], plot, inputs, overwrite)
    questions = [flags.question_table(text) for text in asked] or None
    has_questions = bool(questions) or isinstance(gamma, list)
    if has_questions and (folds is not None or return_out):
        raise InputError("--folds and --return-out need a single --gamma, and no --question")
    given = {name: _columns(value) for name, value in options.items() if value}
    log = rlsim.source("log", path=file, **given)
    chosen = [flags.plugin_table(text) for text in learners] or None
    task: dict[str, Any] = {"gamma": gamma, "policy": policy, "behaviour": behaviour}
    shared: dict[str, Any] = task | {"confidence": confidence, "seed": seed}
    scores = None if folds is None else rlsim.cross_validate(log, chosen, folds=folds, **shared)
    returns = None if has_questions else rlsim.estimate_return(log, resamples=resamples, **shared)
    table = rlsim.estimate(log, chosen, questions=questions, resamples=resamples, **shared)

    level = f", with {100 * confidence:g}% intervals" * (resamples != 0)
    if returns is None:
        own_gamma, listed = as_questions(questions, gamma)
        title = f"Values{level}"
        _print_answers(table, Asker(log, listed, own_gamma, policy, behaviour), level)
    else:
        recording = log.recording(rlsim.Task(**task))
        whose = f"{_name_of(policy, recording.off_policy)}, at gamma={gamma:g}{level}"
        click.echo("\n".join(recording.notes))
        click.echo(f"\nReturn of an episode under {whose}:\n")
        _print_return(returns, recording, task)
        click.echo(f"\nValues of the states under {whose}:\n")
        _print_values(table)
        title = f"{'Values' if table['value'].notna().any() else 'Return'} under {whose}"
    if scores is not None:
        _print_scores(scores)
    path = out or new_path(f"{file.name.partition('.')[0] or 'log'}-values", ".csv")
    saved = [export.write_table(table, path, overwrite=overwrite)]
    if return_out and returns is not None:
        saved.append(export.write_table(returns, return_out, overwrite=overwrite))
    if plot:
        drawn = table if returns is None or table["value"].notna().any() else returns
        save_figure(rlsim.plot_estimates(drawn, title=title), plot)
        saved.append(plot)
    click.echo(f"\nSaved in {', '.join(map(str, saved))}")


def _check_outputs(
    tables: list[Path | None], plot: Path | None, inputs: list[Path], overwrite: bool
) -> None:
    """Before any work. Not even `--overwrite` replaces an input."""
    from rlsim.core import files
    from rlsim.results import export

    for path in filter(None, tables):
        export.suffix_of(path.suffix.lstrip("."))
    if plot and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"--plot takes a file that ends in {', '.join(_PICTURES)}, not {plot}")
    paths = [path for path in (*tables, plot) if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("--out and --return-out need different files")
    for path in paths:
        is_input = path.exists() and any(each.exists() and path.samefile(each) for each in inputs)
        files.refuse_existing([path] if is_input or not overwrite else [])


def _name_of(policy: Any, has_ratios: bool) -> str:
    if policy is None:
        return "the target policy of the log's ratios" if has_ratios else "the logged policy"
    if not isinstance(policy, str):
        return "the policy given as --policy"
    return "the uniform policy" if policy == "uniform" else f"the policy in {policy}"


def _print_return(returns: Any, recording: Any, task: dict[str, Any]) -> None:
    from rlsim.offline.returns.printing import mean_return

    is_logged = task["policy"] is None and not recording.off_policy  # all are then a mean
    click.echo(mean_return(returns) if is_logged else repr(returns))
    if is_logged and recording.cut.any() and returns["value"].notna().any():
        click.echo(_what_is_assumed(recording, task["gamma"]))


def _print_answers(table: Any, asker: Any, level: str) -> None:
    """Each heading says what its question took from the command, since its label does not."""
    click.echo("\n".join(asker.own.notes))
    values = table.loc[:, "learner":]
    for question in asker.questions[:_MOST_QUESTIONS]:
        whose = _name_of(asker.policy_of(question), asker.own.off_policy)
        whose = f", under {whose}" * (question.policy is None)
        whose += f", at gamma={asker.gamma:g}" * (question.gamma is None)
        click.echo(f"\nValues for {question.label}{whose}{level}:\n")
        _print_values(values[table["question"] == question.label])
    if (more := len(asker.questions) - _MOST_QUESTIONS) > 0:
        click.echo(f"\n... and {more:,} more questions")


def _what_is_assumed(recording: Any, gamma: float) -> str:
    """An interval allows for chance alone, and most of a censored return may be extrapolated."""
    seen = recording.columns["reward"] @ gamma**recording.ages / len(recording.cut)
    return (
        f"\nUp to the cuts, the log's mean return is {seen:.4g}. The rest is extrapolated, and its "
        "interval\nassumes that the state alone decides what follows."
    )


def _print_values(table: Any) -> None:
    from rlsim.cli.reporting import print_table

    wide = _side_by_side(table)
    print_table(wide.head(_LONGEST_TABLE))
    if len(wide) > _LONGEST_TABLE:
        click.echo(f"... and {len(wide) - _LONGEST_TABLE:,} more states")
    if notes := _notes(table):
        click.echo("\n" + "\n".join(notes))


def _print_scores(scores: Any) -> None:
    from rlsim.cli.reporting import print_table

    against = _AGAINST[scores.pop("against").iloc[0]]
    click.echo(f"\nSquared error against held-out {against}, and its difference from the first:\n")
    print_table(scores)


def _columns(value: Any) -> Any:
    if isinstance(value, tuple):  # an option that may name several columns
        value = [column.strip() for row in csv.reader(value) for column in row]
        value = value[0] if len(value) == 1 else value
    return {"False": False, "True": True}.get(value, value) if isinstance(value, str) else value


def _notes(table: Any) -> list[str]:
    """A line for each reason for a blank, with the states and the learners that it is about."""
    lines = []
    for note, rows in table[table["note"] != ""].groupby("note", sort=False):
        states = list(dict.fromkeys(rows["state"]))
        named = ", ".join(map(str, states[:_MOST_NAMED]))
        more = f" and {len(states) - _MOST_NAMED:,} more" * (len(states) > _MOST_NAMED)
        lines.append(f"{named}{more} ({', '.join(rows['learner'].unique())}): {note}.")
    return lines


def _side_by_side(table: Any) -> Any:
    """A row for each state, and a column for each learner."""
    figures = ["value", "value_low", "value_high"]
    blocks = [(name, rows.reset_index(drop=True)) for name, rows in table.groupby("learner")]
    wide = blocks[0][1].drop(columns=["learner", "note", *figures])
    wide = wide.drop(columns="state") if wide.shape[1] > 2 else wide
    for name, rows in blocks:
        wide[[name, f"{name}_low", f"{name}_high"]] = rows[figures]
    return wide
