"""`rlsim solve`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import click

from rlsim.cli import charts, experiments, flags
from rlsim.core.errors import InputError

_LONGEST_TABLE = 500
_WIDEST_TABLE = 110


@click.command()
@click.argument("source", nargs=-1, required=True)
@experiments.gamma_option
@experiments.question_option
@click.option(
    "--policy",
    type=flags.policy,
    metavar="TEXT",
    help='"uniform", "optimal", one of the source\'s own, or an action for each state, as in 1,0.',
)
@click.option("--horizon", type=int, help="Count only the rewards of this many steps.")
@click.option(
    "--predict", type=click.Choice(["v", "q"]), default="v", help="State or action values."
)
@click.option("--features", help='For linear TD\'s fixed point, such as "fourier order=5".')
@click.option("--lam", type=float, help="Linear TD's λ; 1 gives the best fit.  [default: 0]")
@click.option(
    "--behaviour",
    type=flags.policy,
    metavar="TEXT",
    help="The policy that weights linear TD's states.  [default: the source's]",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Also write the table, with all its digits, to this file.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def solve(
    source: tuple[str, ...],
    gamma: float | list[float] | None,
    questions: tuple[str, ...],
    policy: Any,
    horizon: int | None,
    predict: Literal["v", "q"],
    features: str | None,
    lam: float | None,
    behaviour: Any,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Print a policy's exact values, or linear TD's fixed point.

    SOURCE is the name of a source that has a model, with any parameters:

    \b
      rlsim solve gridworld size=5 --policy optimal
      rlsim solve blackjack --predict q --out q.csv
      rlsim solve two-loops -q visits=each --gamma 0.9

    A grid is printed as a map, and a task like Blackjack as charts. Without `--policy`, the
    source's default policy is evaluated, which for a grid is uniform.

    In place of a uniform policy, a map or chart shows the policy that is greedy for its values,
    which need not be optimal. With `--horizon`, it shows the best first action if the uniform
    policy takes the rest. The values, the expected return and the file from `--out` always belong
    to the policy that was evaluated.

    Questions are written as for `rlsim run`. With those, or with several discounts, the table has
    a column for each question. Those that fit in a line are printed, and `--out` writes them all.
    """
    import numpy as np

    from rlsim.cli.reporting import print_table
    from rlsim.experiment import solving
    from rlsim.mdp import evaluation
    from rlsim.results.export import write_table

    if Path(source[0]).suffix and Path(source[0]).is_file():
        raise InputError(f"to solve the model in a file, write: rlsim solve model path={source[0]}")
    keywords: dict[str, Any] = {
        "horizon": horizon,
        "predict": predict,
        "features": features and flags.plugin_table(features),
        "lam": lam,
        "behaviour": behaviour,
    }
    if questions or isinstance(gamma, list):
        found, own_gamma = evaluation.modelled(flags.plugin_table(source), None)
        asked = [flags.question_table(text) for text in questions]
        answers = solving.solve(
            found, gamma=gamma, questions=asked or None, policy=policy, **keywords
        )
        if out:
            write_table(answers, out, overwrite=overwrite)
        n_own = sum("policy" in each for each in asked)
        if policy is None and len(found.model.actions) > 1 and n_own < max(len(asked), 1):
            unless = ", unless a question has its own" * bool(n_own)
            click.echo(f"Under the policy {found.default_policy!r}{unless}.")
        if asked and "optimal" in [policy, *(each.get("policy") for each in asked)]:
            best_at = own_gamma if gamma is None else gamma
            click.echo(f"'optimal' is for the source's own rewards, at gamma={best_at:g}.")
        _say_what_values(features, lam, horizon)
        _print_answers(answers, out)
        return

    found, gamma = evaluation.modelled(flags.plugin_table(source), gamma)
    model, is_default = found.model, policy is None
    is_optimal = isinstance(policy, str) and policy == "optimal"
    if horizon is None:
        policy = chances = found.policy(policy, gamma)
    else:
        chances, q = evaluation.within(found, gamma, policy, horizon)
    table = solving.solve(found, gamma=gamma, policy=policy, **keywords).reset_index()
    shown = np.flatnonzero(~model.terminal)
    if predict == "q":
        table["probability"] = chances[model.available]
    else:
        table["policy"] = [_actions(model.actions, row) for row in chances[shown]]
    if out:
        write_table(table, out, overwrite=overwrite)

    if is_default and len(model.actions) > 1:
        click.echo(f"Under the policy {found.default_policy!r}; --policy optimal gives the best.")
    _say_what_values(features, lam, horizon, is_optimal)
    is_linear = features is not None or lam is not None
    parts = {name: part[shown] for name, part in model.states.parts.items()}
    cells = table.assign(**parts) if predict == "v" else None
    if cells is not None and (draw := charts.drawing_for(cells, list(parts))):
        titles = charts.Titles()
        # A picture of the uniform policy says nothing, so show what its values recommend.
        if not is_optimal and _is_uniform(chances[shown], model.available[shown]):
            if horizon is None:
                values = np.zeros(len(model.states))
                values[shown] = table["value"]
                q = model.action_values(values, gamma)
            cells["policy"] = [
                _actions(model.actions, row) for row in model.greedy(q, gamma)[shown]
            ]
            titles = charts.Titles(
                f"{'Fitted values' if is_linear else 'Values'} of the uniform policy",
                "Greedy policy for these values (not the policy evaluated)"
                if horizon is None
                else "Best first action, if the uniform policy takes the rest",
            )
        draw(cells, titles)
    else:
        if predict == "v" and len(model.actions) == 1:
            table = table.drop(columns="policy")
        digits = table["value"].head(_LONGEST_TABLE).map("{:.9g}".format)
        width = max(len("value"), *digits.str.len())
        print_table(table.head(_LONGEST_TABLE).assign(value=digits.str.rjust(width)))
        if len(table) > _LONGEST_TABLE:
            click.echo(f"... and {len(table) - _LONGEST_TABLE:,} more; --out FILE writes them all")
    if model.start_is_sampled:
        return
    value = evaluation.expected_return(found, gamma=gamma, policy=policy, horizon=horizon)
    kind = "True expected" if is_linear else "Expected"
    click.echo(f"{kind} return from the start, at gamma={gamma:.15g}: {value:.9g}")
    if model.starts_anywhere and (starts := np.count_nonzero(evaluation.scored_start(model))) > 1:
        click.echo(f"That is the mean over {starts:,} states; start=STATE begins in one of them.")


def _say_what_values(
    features: str | None, lam: float | None, horizon: int | None, is_optimal: bool = False
) -> None:
    """Unless they are the true values of the whole return."""
    if features is not None or lam is not None:
        what = "The best fit" if lam == 1 else f"The fixed point of linear TD({lam or 0:g})"
        click.echo(f"{what}, with {features or 'the default features'}:")
    if horizon is not None:
        first = ", and the best action with that many to go" * is_optimal
        click.echo(f"The rewards of the next {horizon:,} steps{first}:")


def _print_answers(answers: Any, out: Path | None) -> None:
    """As many of the questions' columns as fit in a line, and at least one."""
    rows = answers.head(_LONGEST_TABLE)
    names = rows.index.to_frame()
    columns = [_padded(name, map(str, names[name]), str.ljust) for name in names]
    for label, values in rows.items():
        column = _padded(label, map("{:z.6g}".format, values), str.rjust)
        width = len("  ".join(each[0] for each in [*columns, column]))
        if width > _WIDEST_TABLE and len(columns) > names.shape[1]:
            break
        columns.append(column)
    click.echo("\n".join(map("  ".join, zip(*columns, strict=True))))
    shown = len(columns) - names.shape[1], len(rows)
    counts = zip(shown, answers.T.shape, ("questions", "rows"), strict=True)
    if cut := [f"{some:,} of {total:,} {what}" for some, total, what in counts if some < total]:
        where = f"{out} has" if out else "--out FILE writes"
        click.echo(f"That is {' and '.join(cut)}; {where} them all.")


def _padded(heading: Any, cells: Iterable[str], pad: Callable[[str, int], str]) -> list[str]:
    column = [str(heading), *cells]
    width = max(map(len, column))
    return [pad(cell, width) for cell in column]


def _is_uniform(chances: Any, available: Any) -> bool:
    """Whether there is a choice somewhere, and it is everywhere left to even chance."""
    counts = available.sum(axis=1, keepdims=True)
    return bool((counts > 1).any() and (abs(chances * counts - available) < 1e-12).all())


def _actions(names: Any, chances: Any) -> str:
    taken = {str(name): chance for name, chance in zip(names, chances, strict=True) if chance}
    even = len(set(taken.values())) == 1
    return " ".join(name if even else f"{name}:{chance:.3g}" for name, chance in taken.items())
