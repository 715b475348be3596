"""Finds the learners, sources and questions that a user names, and cuts a result down to them."""

import collections
import functools
import json
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Mask
from rlsim.core.errors import InputError, unknown
from rlsim.plugin import Learner, Plugin, Source
from rlsim.specs import problems, registry
from rlsim.specs.identity import describe, flattened, short_text
from rlsim.specs.questions import PARAMETERS, Question
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces
from rlsim.storage.views import Chosen

_SEVERAL = (list, tuple, set, range, np.ndarray, pd.Series, pd.Index)
_COPY = re.compile(r" #\d+$")


@attrs.frozen(slots=False, eq=False)
class _Listing:
    """The learners or the sources of a result."""

    kind: str
    rows: Sequence[Mapping[str, Any]]
    naming: Sequence[str]
    """The columns in which a name is looked for, until one has it."""

    def find(self, asked: Any, among: Sequence[int]) -> list[int]:
        if isinstance(asked, str):
            return self._named(asked, among)
        if isinstance(asked, type):
            return self._having(self.naming[-1], registry.name_of(asked), among)
        if isinstance(asked, Spec | Plugin):
            return self.find(self._settings_of(asked), among)
        if isinstance(asked, Mapping):
            among = self.find(asked["name"], among) if "name" in asked else among
            for name, wanted in asked.items():
                among = among if name == "name" else self._having(name, wanted, among)
            return list(among)
        if not (isinstance(asked, _SEVERAL) and len(asked)):
            raise InputError(f"select a {self.kind} by its name or parameters, not {asked!r:.60}")
        items = sorted(asked, key=str) if isinstance(asked, set) else asked
        return list(dict.fromkeys(row for item in items for row in self.find(item, among)))

    def _named(self, name: str, among: Sequence[int]) -> list[int]:
        if in_file := registry.split_file_name(name):
            name = in_file[1]
        for column in self.naming:
            if found := [row for row in among if self.rows[row][column] == name]:
                return found
        if found := [row for row in among if _equals(self.rows[row][self.naming[0]], name)]:
            return found
        names = dict.fromkeys(self.rows[row][column] for column in self.naming for row in among)
        raise unknown(self.kind, name, names)

    def _having(self, name: str, wanted: Any, among: Sequence[int]) -> list[int]:
        if not any(name in row for row in self.rows):
            name = name.removeprefix(f"{self.kind}_")  # as the column source_seed has it
        if not (among := [row for row in among if name in self.rows[row]]):
            raise unknown("parameter", name, dict.fromkeys(n for row in self.rows for n in row))
        held = {row: self.rows[row][name] for row in among}
        if found := [row for row in among if _equals(held[row], wanted)]:
            return found
        for value in wanted if isinstance(wanted, _SEVERAL) and len(wanted) else [wanted]:
            if not (own := [row for row in among if _equals(held[row], value)]):
                known = list(dict.fromkeys(map(short_text, held.values())))
                raise InputError(
                    f"no such {self.kind} has {name}={short_text(value)}; "
                    f"there is {', '.join(known[:30])}{', ...' * bool(known[30:])}"
                )
            found += own
        is_ordered = name in self.naming and not isinstance(wanted, set)  # as bare names are
        return list(dict.fromkeys(found)) if is_ordered else sorted(set(found))

    def _settings_of(self, plugin: Any) -> dict[str, Any]:
        if self.kind == "source":
            return _dotted(describe(as_specs(plugin, Source)[0]), "kind")
        (spec,) = as_specs(plugin, Learner)
        return {"algorithm": spec.name, **spec.given} | (
            {"group": spec.group} if spec.group != spec.name else {}
        )


class _Questions(_Listing):
    """Each row has a `label`, and the parameters that its question was given."""

    def find(self, asked: Any, among: Sequence[int]) -> list[int]:
        if isinstance(asked, type | Spec | Plugin):
            raise InputError(f"select a question by its name or parameters, not {asked!r:.60}")
        if not isinstance(asked, Question):
            return super().find(asked, among)
        given = describe(asked.given)
        if not (found := self._by_parameters.get(_as_key(given))):
            # It may stand for a sweep: over the states, or over the run's own discounts.
            is_each = given.get("visits") == "each"
            fixed = {name: v for name, v in given.items() if not (is_each and name == "visits")}
            found = [row for row in among if not is_each or "visits" in self.rows[row]]
            for name, value in fixed.items():
                found = [row for row in found if _equals(self.rows[row].get(name), value)]
            plain = [row for row in found if self.rows[row].keys() == {"label", *given}]
            found = plain or found
        if asked.group is not None:
            labels = {row: self.rows[row]["label"] for row in found}
            found = [row for row in found if _equals(_COPY.sub("", labels[row]), asked.group)]
        if not found:
            raise unknown("question", asked.label, [row["label"] for row in self.rows])
        return found

    @functools.cached_property
    def _by_parameters(self) -> dict[str, list[int]]:
        """A sweep of thousands is looked up, and not searched for."""
        rows = collections.defaultdict(list)
        for number, row in enumerate(self.rows):
            rows[_as_key(row)].append(number)
        return rows


def _as_key(question: Mapping[str, Any]) -> str:
    return json.dumps([question.get(name) for name in PARAMETERS], sort_keys=True)


def learner_rows(layout: Layout, asked: Any, parameters: Mapping[str, Any]) -> list[int]:
    listing = _Listing("learner", layout.learners, ("group", "learner", "algorithm"))
    rows = list(range(len(layout.learners)))
    return listing.find(parameters, rows if asked is None else listing.find(asked, rows))


def source_rows(
    layout: Layout, experiment: Mapping[str, Any], sources: Any, questions: Any = None
) -> list[int]:
    """In the order of the `sources`, and for each of those in the order of the `questions`."""
    kept = list(range(len(layout.sources)))
    if sources is not None:
        held = zip(experiment["sources"], layout.bare_problems, layout.sources, strict=True)
        rows = [
            _dotted(described, "kind")
            | {"problem": problem or row["source"], "label": row["source"]}
            for described, problem, row in held
        ]
        kept = _Listing("source", rows, ("problem", "label", "kind")).find(sources, kept)
    if questions is None:
        return kept
    if not layout.question_columns:
        raise InputError("this result has no questions to select from")
    described = {layout.questions[row]: problems.question_of(experiment, row) for row in kept}
    rows = [{"label": label, **(each or {})} for label, each in described.items()]
    found = _Questions("question", rows, ("label",)).find(questions, range(len(rows)))
    ranks = {rows[row]["label"]: rank for rank, row in enumerate(found)}
    by_source = collections.defaultdict(list)
    for row in (row for row in kept if layout.questions[row] in ranks):
        by_source[layout.sources[row]["source"]].append(row)
    return [
        row
        for own in by_source.values()
        for row in sorted(own, key=lambda row: ranks[layout.questions[row]])
    ]


def narrowed(
    pieces: Pieces, wanted: Mask, learners: Sequence[int], sources: Sequence[int]
) -> tuple[list[int], Pieces]:
    """Those of the learners that have any `wanted` lesson on the sources, and their tables."""
    wanted = wanted & pieces.lessons & np.isin(pieces.jobs[:, :1], sources)
    wanted &= np.isin(np.arange(wanted.shape[1]), learners)
    has_runs = wanted.sum(axis=0)
    if not (kept := [row for row in learners if has_runs[row]]):
        raise InputError("the result has no run of those learners on those sources")
    chosen = Chosen(pieces, wanted, kept, sources)
    # A selection from a large result is held only if it is very small, since more may follow.
    return kept, chosen.held() if pieces.is_whole else chosen.held_if_small(n_pieces=1)


def settings(
    experiment: Mapping[str, Any], learners: Sequence[int], sources: Sequence[int], runs: int
) -> dict[str, Any]:
    """A resolved experiment with only some of its learners and sources."""
    terms = [problems.terms_of(experiment, row) for row in sources]
    return {
        **{name: value for name, value in experiment.items() if name != "questions"},
        **problems.listing_questions(problems.question_of(experiment, row) for row in sources),
        **{name: problems.one_or_each(each[name] for each in terms) for name in problems.TERMS},
        "runs": min(runs, experiment["runs"]),
        "learners": [experiment["learners"][row] for row in learners],
        "sources": [experiment["sources"][row] for row in sources],
    }


def _dotted(described: Mapping[str, Any], name: str) -> dict[str, Any]:
    """A source's parameters as flags spell them, and its own name under another key."""
    flat = {".".join(path).removesuffix(".name"): value for path, value in flattened(described)}
    return {name: flat.pop("name"), **flat}


def _equals(cell: Any, value: Any) -> bool:
    """A label shows ten digits, and 0.1 + 0.2 is not 0.3."""
    if isinstance(cell, numbers.Real) and isinstance(value, numbers.Real):
        return cell == value or (isinstance(cell, float) and math.isclose(cell, value))
    if isinstance(cell, str) and isinstance(value, str):  # a name stands for all its settings
        return cell == value or cell.startswith(f"{value}(")
    if isinstance(value, str):  # such as None, from the command line
        return short_text(cell) == value
    return bool(cell == describe(value)) or (isinstance(cell, str) and cell == short_text(value))
