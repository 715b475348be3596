"""`rlsim list`."""

import collections
import textwrap
from pathlib import Path
from typing import Any

import click

_KINDS = ["learner", "recorder", "source", "experiment"]


@click.command("list")
@click.argument("kind", type=click.Choice([f"{kind}s" for kind in _KINDS]), required=False)
def list_plugins(kind: str | None) -> None:
    """Show the installed learners, recorders, sources and experiments."""
    from rlsim.core.errors import InputError
    from rlsim.experiment import files
    from rlsim.specs import registry

    entries = collections.defaultdict(list)
    for entry in sorted(registry.entry_points(), key=lambda entry: entry.name):
        try:
            plugin = registry.load(entry)
        except InputError as error:
            entries["broken plugin"].append(f"  {error}")
            continue
        summary = (plugin.__doc__ or "").strip().partition("\n")[0]
        rivals = len(registry.entry_points().select(name=entry.name)) > 1
        origin = f"from {registry.package_of(entry)}{'; another plugin has this name' * rivals}"
        entries[plugin.kind].append(f"  {entry.name:<15} {summary}")
        details = f"({', '.join(_parameters(plugin))}) {origin}"
        entries[plugin.kind] += textwrap.wrap(
            details, 100, initial_indent=" " * 18, subsequent_indent=" " * 19
        )
    entries["experiment"] = [
        f"  {name:<22} {_title(path)}" for name, path in files.bundled().items()
    ]
    for shown in [*([kind[:-1]] if kind else _KINDS), "broken plugin"]:
        if entries[shown]:
            click.secho(f"{shown.capitalize()}s", bold=True)
            click.echo("\n".join(entries[shown]) + "\n")


def _parameters(plugin: Any) -> list[str]:
    import attrs

    fields = sorted((f for f in attrs.fields(plugin) if f.init), key=lambda field: field.inherited)
    return [
        field.alias if field.default is attrs.NOTHING else f"{field.alias}={field.default!r}"
        for field in fields
    ]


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
