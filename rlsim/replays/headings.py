"""What a page calls its source and learners. It is passed on, so names no folders."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from rlsim.plugin import Learner, Source
from rlsim.results import captions
from rlsim.specs.spec import Spec


def title(source: Spec[Source]) -> str:
    shown = {
        name: PurePath(str(value)).name if name == "path" else value
        for name, value in source.given.items()
        if isinstance(value, str | int | float | PurePath) and f"{name}=" in source.label
    }
    return captions.of_settings(source.group, shown)


def settings(learner: Spec[Learner], row: Mapping[str, Any], heading: str) -> list[str]:
    """The learner's kind and parameters, defaults included, apart from what its heading says.

    `row` is its row of the layout, where a plugin inside it has columns such as `inner.alpha`.
    """
    plugins = {name.partition(".")[0] for name in row if "." in name}
    words = [row["algorithm"]]
    for name, cell in row.items():
        if name.partition(".")[0] not in learner.parameters or name in plugins:
            continue
        if name == "initial" and name not in learner.given:  # a source may have first weights
            continue
        given, last_word = learner.parameters.get(name), name.rpartition(".")[2]
        if cell is None:
            if last_word == "alpha":
                words.append(f"default {captions.of_parameter(name)}")
        elif last_word == "path" or isinstance(given, PurePath):
            words.append(captions.of_setting(name, PurePath(str(given or cell)).name))
        else:
            words.append(captions.of_setting(name, cell))
    return [each for each in words if f", {each}, " not in f", {heading}, "]
