"""`rlsim list`."""

import collections
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rlsim.plugin import Plugin

_KINDS = {
    "learners": "learner",
    "features": "features",
    "recorders": "recorder",
    "sources": "source",
    "experiments": "experiment",
}


@click.command("list")
@click.argument("name", required=False)
def list_plugins(name: str | None) -> None:
    """Show the installed plugins and experiments, or describe one.

    NAME may be a plugin, such as td-lambda or file.py:Class, for what it does and each of its
    parameters. It may be a bundled experiment, for its settings. Or it may be one of learners,
    features, recorders, sources and experiments, for a list of those alone.
    """
    if name is None or name in _KINDS:
        _show_lists(name)
    else:
        _describe(name)


def _show_lists(kind: str | None) -> None:
    from rlsim.core.errors import InputError
    from rlsim.experiment import files
    from rlsim.specs import descriptions, registry

    entries = collections.defaultdict(list)
    for entry in sorted(registry.entry_points(), key=lambda entry: entry.name):
        try:
            plugin = registry.load(entry)
        except InputError as error:
            entries["broken plugin"].append(f"  {error}")
            continue
        summary = descriptions.text_of(plugin).partition("\n")[0]
        rivals = len(registry.entry_points().select(name=entry.name)) > 1
        origin = f"from {registry.package_of(entry)}{'; another plugin has this name' * rivals}"
        entries[plugin.kind].append(f"  {entry.name:<18} {summary}")
        defaults = ", ".join(each.with_default for each in descriptions.parameters_of(plugin))
        entries[plugin.kind] += textwrap.wrap(
            f"({defaults}) {origin}", 100, initial_indent=" " * 21, subsequent_indent=" " * 22
        )
    entries["experiment"] = [
        f"  {name:<22} {_title(path)}" for name, path in files.bundled().items()
    ]
    for title, shown in (_KINDS | {"broken plugins": "broken plugin"}).items():
        if entries[shown] and (kind in (None, title) or title not in _KINDS):
            click.secho(title.capitalize(), bold=True)
            click.echo("\n".join(entries[shown]) + "\n")
    click.echo("To read about one of them: rlsim list NAME")


def _describe(name: str) -> None:
    from rlsim.core.errors import unknown
    from rlsim.experiment import files
    from rlsim.plugin import Plugin
    from rlsim.specs import registry

    plugins, experiments = registry.entry_points().names, files.bundled()
    if name in plugins or ".py" in name:
        _describe_plugin(name, registry.find(name, Plugin))
        if name in experiments:
            click.echo(f"\nThere is also an experiment of this name: rlsim run {name}")
    elif name in experiments:
        click.secho(f"{name}: an experiment, for rlsim run {name}\n", bold=True)
        click.echo(experiments[name].read_text(encoding="utf-8").rstrip())
    else:
        raise unknown("name", name, [*_KINDS, *sorted(plugins), *experiments])


def _describe_plugin(name: str, plugin: "type[Plugin]") -> None:
    from rlsim.specs import descriptions, registry

    in_file = registry.split_file_name(name)
    place = "" if in_file else f", the class {plugin.__module__}.{plugin.__qualname__}"
    click.secho(f"{name}: {registry.one_of(plugin)}{place}", bold=True)
    if text := descriptions.text_of(plugin):
        click.echo(f"\n{_plain(text)}")
    parameters = descriptions.parameters_of(plugin)
    click.secho("\nParameters:" if parameters else "\nIt has no parameters.", bold=True)
    for parameter in parameters:
        choices = f"  ({parameter.choices})" if parameter.choices else ""
        click.echo(f"{parameter.with_default}{choices}")
        if parameter.text:
            click.echo(textwrap.indent(_plain(parameter.text), " " * 4))


def _plain(docstring: str) -> str:
    """Without the second colon, by which Sphinx knows that an example follows."""
    return docstring.replace("::\n", ":\n")


def _title(path: Path) -> str:
    import ast

    from rlsim.core.errors import InputError
    from rlsim.experiment import files

    if path.suffix == ".py":
        return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
    try:
        return str(files.read(path).get("title", ""))
    except InputError as error:
        return str(error)
