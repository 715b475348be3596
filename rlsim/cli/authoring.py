"""`rlsim new` and `rlsim check`."""

import collections
import keyword
import re
import shutil
import string
import textwrap
from pathlib import Path

import click

from rlsim.cli import flags
from rlsim.core.errors import InputError, unknown

_TEMPLATES = Path(__file__).with_name("templates")
_KINDS = [
    *("learner", "linear-learner", "network", "controller", "linear-controller"),
    *("features", "recorder", "source", "continuous-source", "experiment"),
]
_COLOURS = {"passed": "green", "failed": "red", "skipped": None, "waived": "yellow"}


@click.command()
@click.argument("kind", type=click.Choice(_KINDS))
@click.argument("name")
def new(kind: str, name: str) -> None:
    """Start a plugin package, or copy a bundled experiment to edit.

    A plugin gets the folder NAME, with an example class and a test. Install it with
    `pip install -e ./NAME` to use it by name. The experiment NAME is copied to NAME.toml.
    A network is a learner that has `predict`, and keeps no table.
    """
    if kind == "experiment":
        _copy_experiment(name)
    else:
        _start_package(kind, name)


def _copy_experiment(name: str) -> None:
    from rlsim.experiment import files

    if name not in (known := files.bundled()):
        raise unknown("experiment", name, known)
    if files.is_script(known[name]):
        raise InputError(f"{name} is a script, and no experiment file; read it at {known[name]}")
    if (copy := Path(f"{name}.toml")).exists():
        raise InputError(f"{copy} exists; move it first")
    shutil.copyfile(known[name], copy)
    click.echo(f"Edit {copy}, then:\n  rlsim run {copy}")


def _start_package(kind: str, name: str) -> None:
    from rlsim.specs import registry

    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise InputError(f"{name!r} cannot name a plugin; use lower-case words, as in my-td")
    for package in registry.packages_providing(name):
        raise InputError(f"{package} already has a plugin named {name!r}; choose another name")
    folder, module = Path(name), f"rlsim_{name.replace('-', '_')}"
    if folder.exists():
        raise InputError(f"{folder} exists; choose another name, or move it")
    cls = "".join(word.capitalize() for word in re.split("[-_]", name))
    words = {"name": name, "module": module, "cls": cls + "Plugin" * keyword.iskeyword(cls)}
    folder.mkdir()
    for template, file in (
        ("pyproject", "pyproject.toml"),
        (kind, f"{module}.py"),
        ("test", f"test_{module}.py"),
    ):
        text = string.Template((_TEMPLATES / f"{template}.txt").read_text(encoding="utf-8"))
        (folder / file).write_text(text.substitute(words), encoding="utf-8")
    click.echo(f"Edit {folder / module}.py, then:\n  pip install -e ./{name}\n  rlsim check {name}")


@click.command()
@click.argument("plugin", nargs=-1, required=True)
@click.option("--waive", multiple=True, metavar="CHECK=REASON", help="A check that does not apply.")
def check(plugin: tuple[str, ...], waive: tuple[str, ...]) -> None:
    """Look for the usual faults in a plugin. Exits with 1 if there is one.

    For each fault it says what it fed the plugin, what it expected, what it got, and the likely
    cause. PLUGIN is a name or file.py:Class, with any parameters:

    \b
      rlsim check my_td.py:MyTD alpha=0.2
    """
    from rlsim import testing

    table = flags.plugin_table(plugin)
    waivers = {name: reason for name, _, reason in (text.partition("=") for text in waive)}
    counts: collections.Counter[str] = collections.Counter()
    label = None
    for case in testing.cases(table if len(table) > 1 else table["name"], waive=waivers):
        finding = case.finding
        if label != finding.plugin:
            click.secho(label := finding.plugin, bold=True)
        counts[finding.status] += 1
        status = click.style(f"{finding.status:<8}", fg=_COLOURS[finding.status])
        failed = finding.status == "failed"
        detail = "\n" + textwrap.indent(finding.detail, " " * 6) if failed else finding.detail
        click.echo(f"  {status}{finding.check:<14}{detail}")
    click.echo(", ".join(f"{count} {status}" for status, count in counts.items()))
    if counts["failed"]:
        raise SystemExit(1)
