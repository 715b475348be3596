"""Finds the learners and sources that a user names, and cuts a result down to them."""

import math
import numbers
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
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces
from rlsim.storage.views import Chosen

_SEVERAL = (list, tuple, set, range, np.ndarray, pd.Series, pd.Index)


@attrs.frozen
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


def learner_rows(layout: Layout, asked: Any, parameters: Mapping[str, Any]) -> list[int]:
    listing = _Listing("learner", layout.learners, ("group", "learner", "algorithm"))
    rows = list(range(len(layout.learners)))
    return listing.find(parameters, rows if asked is None else listing.find(asked, rows))


def source_rows(layout: Layout, experiment: Mapping[str, Any], asked: Any) -> list[int]:
    rows = [
        _dotted(described, "kind") | {"problem": problem, "label": row["source"]}
        for described, problem, row in zip(
            experiment["sources"], layout.problems, layout.sources, strict=True
        )
    ]
    listing, every = _Listing("source", rows, ("problem", "label", "kind")), range(len(rows))
    return list(every) if asked is None else listing.find(asked, every)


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
