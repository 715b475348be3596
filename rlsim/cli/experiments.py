"""The argument and the flags that describe an experiment, for `rlsim run` and `rlsim replay`."""

from collections.abc import Callable
from typing import Any

import click

from rlsim.cli import flags
from rlsim.core.errors import InputError

gamma_option = click.option(
    "--gamma",
    type=flags.gammas,
    metavar="FLOATS",
    help="The discount, or several, as in 0.5,0.9.  [default: the source's]",
)
question_option = click.option(
    "-q",
    "--question",
    "questions",
    multiple=True,
    help='What to predict, such as "reward=1 gamma=0.5,0.9".',
)
_OPTIONS = [
    click.argument("experiment", required=False),
    click.option("-s", "--source", multiple=True, help='A source, such as "garnet seed=0:30".'),
    click.option("-l", "--learner", "learners", multiple=True, help='Such as "td0 alpha=0.1,0.3".'),
    question_option,
    click.option(
        "-r", "--recorder", "recorders", multiple=True, help="A recorder, besides the usual."
    ),
    click.option("--episodes", type=int, help="The length of each run."),
    click.option("--steps", type=int, help="In place of --episodes."),
    click.option("--every", type=int, help="Episodes or steps between checkpoints."),
    click.option("--seed", type=int, help="Decides the streams.  [default: 0]"),
    gamma_option,
    click.option(
        "--policy",
        type=flags.policy,
        metavar="TEXT",
        help="The policy to evaluate: a name, or an action for each state.",
    ),
    click.option(
        "--behaviour",
        type=flags.policy,
        metavar="TEXT",
        help="The policy that acts, if it is another.",
    ),
    click.option("--predict", type=click.Choice(["v", "q"]), help="State or action values."),
    click.option(
        "--compiled/--no-compiled",
        default=None,
        help="Use compiled learners and twins.  [default: yes]",
    ),
]


def options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def merged(tables: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A file's tables, if there is a file, with the flags in place of its own values."""
    overrides = flags.given(given)
    for key in ("source", "learners", "recorders"):
        if key in overrides:
            overrides[key] = [flags.plugin_table(text) for text in overrides[key]]
    if "questions" in overrides:
        overrides["questions"] = [flags.question_table(text) for text in overrides["questions"]]
    if not tables and not {"source", "learners"} <= set(overrides):
        raise InputError("name an experiment (see rlsim list), or give --source and --learner")
    dropped = []
    for unit, other in (("episodes", "steps"), ("steps", "episodes")):
        if unit in overrides and other in tables:
            dropped += [other, "every"]
    if {"source", "learners", "questions"} & set(overrides):
        dropped += ["plots", "report", "title"]  # they speak of the file's own
        if "plots" in tables:
            click.echo(
                "rlsim: with other sources, learners or questions, the experiment's own figures "
                "are not drawn. To keep them, edit its file, which "
                "`rlsim new experiment NAME` copies",
                err=True,
            )
    return {key: value for key, value in tables.items() if key not in dropped} | overrides
