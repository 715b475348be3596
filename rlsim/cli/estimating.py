"""`rlsim estimate`."""

from pathlib import Path
from typing import Any

import click

from rlsim.cli import flags

_LONGEST_TABLE = 100
_MOST_NAMED = 3
_AGAINST = {"returns": "returns", "steps": "one-step targets"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--episode", multiple=True, help="The column(s) naming the episode.")
@click.option("--state", multiple=True, help="The column(s) naming the state.")
@click.option("--reward", help="The reward for leaving that state.")
@click.option("--order", multiple=True, help="The column(s) of numbers or times that order rows.")
@click.option("--action", help="The action taken.")
@click.option("--next-state", multiple=True, help="The column(s) naming the next state.")
@click.option("--terminated", help='Flags that an episode finished, or "column=value".')
@click.option("--truncated", help="Flags that an episode was cut.")
@click.option("--group", multiple=True, help="Resample these, such as games, not episodes.")
@click.option("--probability", help="Off-policy: the logged action's probability.")
@click.option("--target-probability", help="Off-policy: its probability under the target.")
@click.option("--rho", help="Off-policy: the ratio of the two, in their place.")
@click.option("--weight", help="How many identical episodes each one stands for.")
@click.option(
    "--ends",
    type=click.Choice(["terminated", "cut", "next_state"]),
    help="How episodes end where no flag says.",
)
@click.option(
    "--cut-rows",
    type=click.Choice(["step", "state"]),
    help="What a cut episode's last row is, if it has no next state.",
)
@click.option(
    "--autoreset",
    type=click.Choice(["True", "False"], case_sensitive=False),
    help="Whether episodes open with a vector environment's false step.",
)
@click.option("--case", type=click.Choice(["merge", "keep"]), help="For labels like Home and HOME.")
@click.option("--drop-unfinished", is_flag=True, help="Leave out the episodes that were cut.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt.")
@click.option("--encoding", help="For text files.  [default: utf-8]")
@click.option("--sheet", help="For a workbook with several tables.")
@click.option("-l", "--learner", "learners", multiple=True, help="In place of mc and batch-td.")
@click.option("--gamma", type=float, default=1.0, show_default=True, help="The discount.")
@click.option("--resamples", type=int, help="0 for no intervals.  [default: 100 to 2,000, by size]")
@click.option("--folds", type=int, help="Also score the learners on held-out episodes.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="A .csv, .xlsx, .tex... to write.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def estimate(
    file: Path,
    learners: tuple[str, ...],
    gamma: float,
    resamples: int | None,
    folds: int | None,
    seed: int,
    out: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Estimate each state's value from logged episodes.

    FILE is CSV, TSV, Parquet, JSON Lines or xlsx. A column option defaults to the column of its
    own name, and False means that there is none. Separate several columns with commas.
    """
    import rlsim
    from rlsim.cli.outputs import new_path
    from rlsim.cli.reporting import print_table
    from rlsim.core import files
    from rlsim.results import export

    if out:
        export.suffix_of(out.suffix.lstrip("."))
        inputs = out.exists() and file.exists() and out.samefile(file)
        files.refuse_existing([out] if inputs or not overwrite else [])
    given = {name: _columns(value) for name, value in options.items() if value}
    log = rlsim.source("log", path=file, **given)
    chosen = [flags.plugin_table(text) for text in learners] or None
    scores = (
        rlsim.cross_validate(log, chosen, gamma=gamma, folds=folds, seed=seed) if folds else None
    )
    table = rlsim.estimate(log, chosen, gamma=gamma, resamples=resamples, seed=seed)

    recording = log.recording(rlsim.Task(gamma=gamma))
    click.echo("\n".join(recording.notes))
    whose = " of the target policy" * recording.off_policy
    click.echo(f"\nValues{whose} at gamma={gamma:g}{', with 95% intervals' * (resamples != 0)}:\n")
    wide = _side_by_side(table)
    print_table(wide.head(_LONGEST_TABLE))
    if len(wide) > _LONGEST_TABLE:
        click.echo(f"... and {len(wide) - _LONGEST_TABLE:,} more states")
    if notes := _notes(table):
        click.echo("\n" + "\n".join(notes))
    if scores is not None:
        against = _AGAINST[scores.pop("against").iloc[0]]
        click.echo(
            f"\nSquared error against held-out {against}, and its difference from the first:\n"
        )
        print_table(scores)
    path = out or new_path(f"{file.stem}-values", ".csv")
    click.echo(f"\nSaved in {export.write_table(table, path, overwrite=overwrite)}")


def _columns(value: Any) -> Any:
    if isinstance(value, tuple):  # an option that may name several columns
        value = [column.strip() for text in value for column in text.split(",")]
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
