"""Parameters and learners as a reader would write them: α = 0.1, not alpha=0.1."""

import collections
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rlsim.core.errors import InputError
from rlsim.specs.identity import short_text
from rlsim.specs.questions import PARAMETERS
from rlsim.storage.layout import Layout

_SYMBOLS = {"alpha": "α", "beta": "β", "gamma": "γ", "epsilon": "ε", "eta": "η", "lam": "λ"}
_OF_QUESTIONS = {f"question_{name}": name for name in PARAMETERS}
_SETTING = f"(?:{'|'.join(PARAMETERS)})="
_QUESTION = re.compile(rf"(?:({_SETTING}.*?)|(.*?)\(({_SETTING}.*)\))( #\d+)?", re.DOTALL)
"""Its parameters alone, or its own label and those that are swept; and the number of a copy."""


def of_parameter(name: str) -> str:
    """`inner.alpha` is `inner α`, and `inner.name` is `inner`."""
    words = _OF_QUESTIONS.get(name, name).removeprefix("source_").removesuffix(".name").split(".")
    return " ".join(_SYMBOLS.get(word) or of_part(word) for word in words)


def of_part(name: str) -> str:
    """A part of a state is the user's own word, so it never becomes a symbol."""
    return str(name).replace("_", " ").strip() or name


def of_setting(name: str, value: Any) -> str:
    """`α = 0.1`, or for a flag `offline` and `not offline`."""
    if name in ("features", "features.name") and isinstance(
        value, str
    ):  # whose own name says what they are
        return value
    if name == "question" and isinstance(value, str):
        return of_question(value)
    return _with_value(of_parameter(name), value, "not")


def of_question(label: str, without: Sequence[str] = ()) -> str:
    """`home(gamma=0.9)` is `home, γ = 0.9`. The parameters of some columns may be left out."""
    if not (parts := _QUESTION.fullmatch(label)):
        return label
    settings = (each.partition("=") for each in re.split(f", (?={_SETTING})", parts[1] or parts[3]))
    spelt = [of_setting(name, x) for name, _, x in settings if f"question_{name}" not in without]
    return (", ".join(filter(None, [parts[2], *spelt])) + (parts[4] or "")).strip()


def of_level(name: str, value: Any) -> str:
    """The states with one value of a part: `dealer = 2`, `usable ace` or `no usable ace`."""
    return _with_value(of_part(name), value, "no")


def of_moment(unit: str, count: int) -> str:
    plural = "es" if unit.endswith(("s", "x", "ch", "sh")) else "s"
    return f"after {count:,} {unit}{plural * (count != 1)}" if count else "at the start"


def of_actions(actions: Sequence[Any], names: Sequence[str] | None) -> list[Any]:
    """The actions under the user's `names`, if any. Numbered ones take them in rising order."""
    if names is None:
        return list(actions)
    if isinstance(names, str) or len(names) != len(actions):
        raise InputError(
            f"actions needs a list, with a name for each of the {len(actions)} actions"
        )
    in_order = sorted(actions) if all(isinstance(a, int) for a in actions) else actions
    return [names[in_order.index(action)] for action in actions]


def of_settings(group: str, settings: Mapping[str, Any]) -> str:
    return ", ".join([group, *(of_setting(name, value) for name, value in settings.items())])


def of_learners(rows: Iterable[Mapping[str, Any]], *, tuned: bool = False) -> dict[str, str]:
    """By label. Captions that would be alike give way to the labels."""
    captions = {row["learner"]: _spelt(str(row["learner"]), row, tuned) for row in rows}
    counts = collections.Counter(captions.values())
    return {label: text if counts[text] == 1 else label for label, text in captions.items()}


@functools.lru_cache(maxsize=2)
def in_layout(layout: Layout) -> dict[str, str]:
    """Of its learners, who may be many thousands."""
    return of_learners(layout.learners, tuned=layout.tuned)


def of_groups(layout: Layout) -> dict[str, str]:
    """By name. A tuned method's name may hold parameters, as `n-step(n=2)` does."""
    return {row["group"]: _spelt(row["group"], row, layout.tuned) for row in layout.learners}


def _spelt(label: str, row: Mapping[str, Any], tuned: bool) -> str:
    """A label whose parameters are those of a layout's row. Any other stays as it is."""
    group = str(row["group"])
    if tuned and not label.startswith(f"{group}("):  # tuning has renamed the group
        group = label.partition("(")[0]
    if not label.startswith(f"{group}("):
        return label
    rest, shown = label[len(group) + 1 :], {}
    while True:
        name = rest.partition("=")[0]
        spelt = f"{name}={short_text(row.get(name))}"
        if not rest.startswith((f"{spelt}, ", f"{spelt})")):
            return label
        shown[name], rest = row.get(name), rest[len(spelt) :]
        if rest.startswith(")"):
            return of_settings(group, shown) + rest[1:]
        rest = rest[2:]


def _with_value(name: str, value: Any, negation: str) -> str:
    if isinstance(value, bool | np.bool_):
        return name if value else f"{negation} {name}"
    return f"{name} = {value if isinstance(value, str) else short_text(value)}"
