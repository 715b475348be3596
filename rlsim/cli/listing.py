"""`rlsim list`."""

import collections
import textwrap
from pathlib import Path
from typing import Any

import click

_KINDS = {
    "learners": "learner",
    "features": "features",
    "recorders": "recorder",
    "sources": "source",
    "experiments": "experiment",
}


@click.command("list")
@click.argument("kind", type=click.Choice(list(_KINDS)), required=False)
def list_plugins(kind: str | None) -> None:
    """Show the installed plugins and experiments."""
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
        entries[plugin.kind].append(f"  {entry.name:<18} {summary}")
        details = f"({', '.join(_parameters(plugin))}) {origin}"
        entries[plugin.kind] += textwrap.wrap(
            details, 100, initial_indent=" " * 21, subsequent_indent=" " * 22
        )
    entries["experiment"] = [
        f"  {name:<22} {_title(path)}" for name, path in files.bundled().items()
    ]
    for title, shown in (_KINDS | {"broken plugins": "broken plugin"}).items():
        if entries[shown] and (kind in (None, title) or title not in _KINDS):
            click.secho(title.capitalize(), bold=True)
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
