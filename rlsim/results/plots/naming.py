"""Finds what a user's `labels` and `colors` refer to, among the names in a figure."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import pandas as pd
from matplotlib.colors import is_color_like

from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import splits, style, text
from rlsim.specs.identity import short_text

_BEFORE, _AFTER = r"(?:^|(?<=, )|(?<= on )|(?<=\n))", r"(?=$|, | on |\n|: |\(| #)"
"""What stands between the parts of a name, such as "td0, α = 0.1 on gridworld"."""
_COMMA = re.compile(r", (?![^()]*\))")
"""One that is outside brackets."""


@attrs.frozen
class Known:
    """What a user may name, beside the text in the figure."""

    aliases: Mapping[str, str] = attrs.field(factory=dict)
    """Each with what a figure calls it."""
    groups: Sequence[str] = ()
    """These are whole names: "MC" is no part of the group "MC, first visit"."""

    def with_values(self, frames: Iterable[pd.DataFrame], columns: Sequence[str]) -> "Known":
        """And the values in some columns, so that 0.1 stands for "α = 0.1"."""
        aliases: dict[str, str] = {}
        for frame in frames:
            for column in (name for name in columns if name in frame and name != "learner"):
                for value in frame[column].dropna().drop_duplicates().tolist():
                    caption = splits.caption(column, value)
                    aliases |= dict.fromkeys((caption, str(value), short_text(value)), caption)
        return Known(aliases | dict(self.aliases), self.groups)


def in_study(result: Analysis) -> Known:
    """What was not selected counts too, so that one mapping serves all of a study's figures."""
    aliases: dict[str, str] = {}
    groups: dict[str, str] = {}
    for layout in (result.unselected, result.layout):
        learners = captions.in_layout(layout)
        names = [*learners.values(), *layout.bare_problems, *layout.source_frame["source"]]
        aliases |= {name: name for name in names if name} | learners
        for label in set(layout.questions) if layout.question_columns else ():
            caption = captions.of_question(label)
            aliases |= {label: caption, caption: caption}
        groups |= captions.of_groups(layout)
    return Known(groups | aliases | groups, list(groups))


def refuse_lists(why: str, **options: Any) -> None:
    for option, given in options.items():
        is_one_colour = option == "colors" and _is_one_colour(given)
        if isinstance(given, list) and len(given) > 1 and not is_one_colour:
            raise InputError(
                f"a list of {option} could be misread here, since {why}; give a mapping by name"
            )


def check_order(result: Analysis, lines: pd.DataFrame, **options: Any) -> None:
    """Refuse lists unless the `lines`, a row for each, have one order that the user knows."""
    kinds = [["learner"], ["source", "problem"], result.layout.question_columns, ["_measure"]]
    varied = [kind for kind in kinds if lines.filter(kind).nunique().gt(1).any()]
    if len(varied) > 1:
        refuse_lists("the lines differ in more than one way", **options)
    has_sweep = lines.drop_duplicates("learner")["group"].duplicated().any()
    if has_sweep and result.layout is not result.unselected:
        refuse_lists("select does not order a group's lines by the values it is given", **options)


def labeller(
    given: Any, names: Sequence[str], known: Known, others: Iterable[str] = ()
) -> Callable[[str], str]:
    """From plain text to what matplotlib gets. A list of labels is for `names`, in order."""
    if isinstance(given, Mapping):
        labels = _by_name(given, "labels", [*names, *others], known)
    else:
        labels = _in_order([given] if isinstance(given, str) else given, "labels", names)
    if not labels:
        return text.literal
    parts = _parts([*labels, *known.groups])

    def label(name: str) -> str:
        return "".join(
            text.printable(labels[piece]) if i % 2 and piece in labels else text.literal(piece)
            for i, piece in enumerate(parts.split(name))
        )

    return label


def in_brief(
    names: Sequence[str], label: Callable[[str], str]
) -> tuple[str | None, dict[str, str]]:
    """What all the names share, if that is more than a group, and each one's label without it."""
    parts = {name: _COMMA.split(name) for name in names}
    shared = [part for part in parts[names[0]] if all(part in own for own in parts.values())]
    rest = {name: ", ".join(p for p in own if p not in shared) for name, own in parts.items()}
    is_renamed = any(label(name) != ", ".join(map(label, own)) for name, own in parts.items())
    if len(shared) < 2 or is_renamed or not all(rest.values()):
        return None, {name: label(name) for name in names}
    return label(", ".join(shared)), {name: label(own) for name, own in rest.items()}


def recolour(pens: Mapping[str, style.Pen], given: Any, known: Known) -> None:
    """Give the user's colours to the pens, which are by name and in the legend's order."""
    names = list(pens)
    if isinstance(given, Mapping):
        asked = {name: _colour(c) for name, c in _by_name(given, "colors", names, known).items()}
        parts = _parts([*asked, *known.groups])
        for name, pen in pens.items():
            for part in filter(asked.__contains__, parts.findall(name)):
                pen["color"] = asked[part]
    elif given is not None:
        several = [given] * len(names) if _is_one_colour(given) else list(given)[: len(names)]
        for name, colour in _in_order(several, "colors", names).items():
            pens[name]["color"] = _colour(colour)


def _is_one_colour(given: Any) -> bool:
    return isinstance(given, str) or is_color_like(given)


def _colour(given: Any) -> Any:
    if not is_color_like(given):
        raise InputError(f"colors has {given!r}, which is no colour; try 'red' or '#0072B2'")
    return tuple(given) if isinstance(given, list) else given


def _by_name(
    given: Mapping[Any, Any], option: str, names: Sequence[str], known: Known
) -> dict[str, Any]:
    found = {}
    for key, value in given.items():
        spelt = key if isinstance(key, str) else short_text(key)
        if spelt not in known.aliases and not any(map(_parts([spelt]).search, names)):
            choices = dict.fromkeys(filter(None, [*names, *known.aliases]))
            raise unknown("name", key, choices, where=f"in {option}")
        found[known.aliases.get(spelt, spelt)] = value
    return found


def _in_order(given: Any, option: str, names: Sequence[str]) -> dict[str, Any]:
    if given is None:
        return {}
    if len(given) != len(names):
        shown = "; ".join(names[:12]) + ("; ..." if names[12:] else "")
        raise InputError(f"{option} has {len(given)}, and needs {len(names)}, for: {shown}")
    return dict(zip(names, given, strict=True))


def _parts(names: Iterable[str]) -> re.Pattern[str]:
    """Matches these names where they are whole parts, and the longest if several are."""
    longest_first = sorted(set(names), key=len, reverse=True)
    return re.compile(f"{_BEFORE}({'|'.join(map(re.escape, longest_first))}){_AFTER}")
