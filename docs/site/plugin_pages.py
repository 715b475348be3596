"""The directive `plugins`, which gives what `rlsim list NAME` prints for each of one kind."""

import textwrap
from collections.abc import Iterator

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import rlsim
from rlsim.specs import descriptions, registry


class Plugins(SphinxDirective):
    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        entries = sorted(registry.entry_points(), key=lambda entry: entry.name)
        ours = {e.name: registry.load(e) for e in entries if registry.package_of(e) == "rlsim"}
        plugins = {name: each for name, each in ours.items() if each.kind == self.arguments[0]}
        lines = ["| name | what it is |", "|---|---|"]
        for name, plugin in plugins.items():
            summary = descriptions.text_of(plugin).partition("\n")[0].replace("|", r"\|")
            lines.append(f"| [`{name}`](#list-{name}) | {summary} |")
        for name, plugin in plugins.items():
            entry = "\n\n".join(paragraphs(plugin))
            lines.append(f"\n(list-{name})=\n## {name}\n\n```{{eval-rst}}\n{entry}\n```")
        return self.parse_text_to_nodes("\n".join(lines), allow_section_headings=True)


def paragraphs(plugin: type) -> Iterator[str]:
    """The parameters of a public base class are described once, under that class."""
    yield descriptions.text_of(plugin)
    shared: dict[str, list[str]] = {}
    for parameter in descriptions.parameters_of(plugin):
        if getattr(rlsim, parameter.owner.__name__, None) is parameter.owner:
            shared.setdefault(parameter.owner.__name__, []).append(f"`{parameter.name}`")
            continue
        choices = f" ({parameter.choices})" if parameter.choices else ""
        yield f"`{parameter.with_default}`{choices}\n{textwrap.indent(parameter.text, '    ')}"
    takes = [f"{', '.join(names)} from `rlsim.{base}`" for base, names in shared.items()]
    inherited = f" It takes {'; '.join(takes)}." if takes else ""
    yield f"The class is `{plugin.__module__}.{plugin.__name__}`.{inherited}"


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("plugins", Plugins)
    return {"parallel_read_safe": True}
