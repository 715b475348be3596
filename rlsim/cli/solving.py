"""`rlsim solve`."""

from pathlib import Path
from typing import Any, Literal

import click

from rlsim.cli import flags

_ARROWS = {"left": "←", "up": "↑", "down": "↓", "right": "→"}
_LONGEST_TABLE = 500


@click.command()
@click.argument("source", nargs=-1, required=True)
@click.option("--gamma", type=float, help="The discount.  [default: the source's]")
@click.option("--policy", help='"uniform", "optimal", or one of the source\'s own.')
@click.option(
    "--predict", type=click.Choice(["v", "q"]), default="v", help="State or action values."
)
@click.option("--features", help='For linear TD\'s fixed point, such as "fourier order=5".')
@click.option("--lam", type=float, help="Its λ; 1 gives the best fit.  [default: 0]")
@click.option("--behaviour", help="The policy that weights the states.  [default: the source's]")
@click.option("--out", type=click.Path(path_type=Path), help="Also write the table to this file.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def solve(
    source: tuple[str, ...],
    gamma: float | None,
    policy: str | None,
    predict: Literal["v", "q"],
    features: str | None,
    lam: float | None,
    behaviour: str | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Print a policy and its exact values, or those at linear TD's fixed point.

    SOURCE is a name and its parameters:

    \b
      rlsim solve gridworld size=5 --policy optimal
    """
    import numpy as np

    from rlsim.cli.reporting import print_table
    from rlsim.experiment import solving
    from rlsim.mdp import evaluation
    from rlsim.results.export import write_table

    found, gamma = evaluation.modelled(flags.plugin_table(source), gamma)
    model, chances = found.model, found.policy(policy, gamma)
    table = solving.solve(
        found,
        gamma=gamma,
        policy=chances,
        predict=predict,
        features=features and flags.plugin_table(features),
        lam=lam,
        behaviour=behaviour,
    ).reset_index()
    shown = np.flatnonzero(~model.terminal)
    if predict == "q":
        table["probability"] = chances[model.available]
    else:
        table["policy"] = [_actions(model.actions, row) for row in chances[shown]]
    if out:
        write_table(table, out, overwrite=overwrite)

    if is_linear := features is not None or lam is not None:
        what = "The best fit" if lam == 1 else f"The fixed point of linear TD({lam or 0:g})"
        click.echo(f"{what}, with {features or 'the default features'}:")
    if predict == "v" and {"row", "column"} <= set(model.states.parts):
        cells = table.assign(**{k: model.states.parts[k][shown] for k in ("row", "column")})
        _print_grid("Values", cells.assign(text=cells["value"].map("{:.4g}".format)))
        _print_grid("Policy", cells.assign(text=cells["policy"].map(_arrows)))
    else:
        digits = table["value"].head(_LONGEST_TABLE).map("{:.9g}".format)
        width = max(len("value"), *digits.str.len())
        print_table(table.head(_LONGEST_TABLE).assign(value=digits.str.rjust(width)))
        if len(table) > _LONGEST_TABLE:
            click.echo(f"... and {len(table) - _LONGEST_TABLE:,} more; --out FILE writes them all")
    value = evaluation.expected_return(found, gamma=gamma, policy=chances)
    kind = "True expected" if is_linear else "Expected"
    click.echo(f"{kind} return from the start, at gamma={gamma:.15g}: {value:.9g}")


def _actions(names: Any, chances: Any) -> str:
    taken = {str(name): chance for name, chance in zip(names, chances, strict=True) if chance}
    even = len(set(taken.values())) == 1
    return " ".join(name if even else f"{name}:{chance:.3g}" for name, chance in taken.items())


def _arrows(actions: str) -> str:
    names = actions.split()
    if not set(names) <= set(_ARROWS):
        return actions
    return "".join(arrow for name, arrow in _ARROWS.items() if name in names)


def _print_grid(title: str, cells: Any) -> None:
    grid = cells.pivot(index="row", columns="column", values="text").fillna("·")
    width = cells["text"].str.len().max() + 2
    click.echo(title)
    for row in grid.to_numpy():
        click.echo("".join(cell.rjust(width) for cell in row))
    click.echo()
