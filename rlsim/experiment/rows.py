"""The rows of a layout's sources: each source once, or once for each question that it is asked."""

import collections
import inspect
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from rlsim.specs.copying import SCALARS
from rlsim.specs.identity import label_for, short_text, unique_labels
from rlsim.specs.questions import PARAMETERS


class Row(NamedTuple):
    source: int
    """The number of a source, among those that differ."""
    question: Mapping[str, Any] | None
    """As it is described, if one is asked."""


def of_sources(
    kinds: Sequence[str], groups: Sequence[str], settings: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Each source is named by the parameters in which it differs from the others of its kind."""
    varied = _varied(kinds, settings)
    labels = unique_labels(map(label_for, groups, varied))
    return [
        {"source": label} | {f"source_{name}": value for name, value in row.items()}
        for label, row in zip(labels, varied, strict=True)
    ]


def with_questions(
    rows: Sequence[Row], sources: Sequence[Mapping[str, Any]], problems: Sequence[str]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The cells of each row and the label of its problem, from those of each source."""
    asked = [row.question for row in rows if row.question is not None]
    settings = [{name: _plain(name, question) for name in PARAMETERS} for question in asked]
    varied = iter(_varied([""] * len(asked), settings))
    needs_source = len(set(problems)) > 1 or len(asked) < len(rows)
    cells, labels = [], []
    for source, question in rows:
        if question is None:
            cells.append(dict(sources[source]))
            labels.append(problems[source])
            continue
        own = {f"question_{name}": value for name, value in next(varied).items()}
        cells.append({**sources[source], "question": question["label"], **own})
        label = question["label"]
        labels.append(f"{problems[source]}: {label}" if needs_source else label)
    return cells, labels


def cell(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else short_text(value)


def distinct_cells(values: Sequence[Any]) -> list[Any]:
    """Two lambdas, or long mappings that start alike, read the same and must not share a cell."""
    by_id = {id(value): value for value in values}  # a sweep shares what it does not vary
    read = {key: (cell(value), _content(value)) for key, value in by_id.items()}
    keys = [read[id(value)] for value in values]
    opaque = list(dict.fromkeys(key for key in keys if key[1] is not None))
    names = dict(zip(opaque, unique_labels(text for text, _ in opaque), strict=True))
    return [key[0] if key[1] is None else names[key] for key in keys]


def _content(value: Any) -> Hashable:
    if isinstance(value, SCALARS):
        return None
    if isinstance(value, Mapping | pd.Series):
        return repr(dict(value))
    return value if inspect.isfunction(value) else None


def _plain(name: str, question: Mapping[str, Any]) -> Any:
    """A table is too long for a cell, but the list that stands for a state's label is not."""
    value = question.get(name)
    if name == "visits" and isinstance(value, list):
        return str(tuple(value))
    return "<table>" if isinstance(value, list | dict) else value


def _varied(kinds: Sequence[str], settings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    cells = [{name: cell(value) for name, value in each.items()} for each in settings]
    seen = collections.defaultdict(set)
    for kind, row in zip(kinds, cells, strict=True):
        for name, value in row.items():
            seen[kind, name].add(value)
    return [
        {name: value for name, value in row.items() if len(seen[kind, name]) > 1}
        for kind, row in zip(kinds, cells, strict=True)
    ]
