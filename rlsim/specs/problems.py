"""Which sources are samples of one problem: those that differ only in `seed`."""

import collections
import hashlib
import pickle
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rlsim.events import Run
from rlsim.plugin import Source
from rlsim.specs import parameters
from rlsim.specs.identity import describe, flattened, label_for, short_text, unique_labels
from rlsim.specs.spec import Spec

TERMS = ("gamma", "every")
"""The options that each source settles for itself."""

_LONGEST_SHOWN = 30


def of_sources(specs: Sequence[Spec[Source]], runs: Sequence[Run]) -> list[str]:
    """The label of each source's problem."""
    if len(specs) == 1:
        return [specs[0].group]
    sources = [
        (dict(_settings(spec.prototype)), (run.gamma, run.budget))
        for spec, run in zip(specs, runs, strict=True)
    ]
    shown = [dict(flattened(describe(spec))) | {("name",): spec.group} for spec in specs]
    return _labels(_firsts(sources), shown)


def sample_number(source: Source) -> int:
    """Tells apart the samples of a problem, which must not share their random numbers."""
    seeds = _seeds(describe(source))
    return int.from_bytes(hashlib.sha256(repr(seeds).encode()).digest()[:16]) if any(seeds) else 0


def places_by_seed(sources: Sequence[Any]) -> list[int]:
    """Each described source's place in order of seeds, however they were listed."""
    seeds = [
        [(0, s) if isinstance(s, int | float) else (1, str(s)) for s in _seeds(each)]
        for each in sources
    ]
    places = {
        row: place for place, row in enumerate(sorted(range(len(seeds)), key=seeds.__getitem__))
    }
    return [places[row] for row in range(len(seeds))]


def of_saved(
    experiment: Mapping[str, Any], groups: Sequence[str], held: Sequence[str | None]
) -> list[str]:
    """The same from descriptions, with a digest, if there is one, of what each leaves unsaid."""
    shown = [dict(flattened(source)) for source in experiment["sources"]]
    sources = []
    for row, each in enumerate(shown):
        # What was too large to describe, such as "<ndarray>", may differ, so it goes by its digest.
        unsaid = held[row] or row
        texts = {path: unsaid if "'<" in repr(v) else repr(v) for path, v in each.items()}
        sources.append((texts, tuple(terms_of(experiment, row).values())))
    named = [each | {("name",): group} for each, group in zip(shown, groups, strict=True)]
    return _labels(_firsts(sources), named)


def terms_of(experiment: Mapping[str, Any], row: int) -> dict[str, Any]:
    """A source's own share of the options that a resolved experiment may list for each."""
    terms = {name: experiment[name] for name in TERMS}
    return {name: term[row] if isinstance(term, list) else term for name, term in terms.items()}


def question_of(experiment: Mapping[str, Any], row: int) -> dict[str, Any] | None:
    """The one that is asked of a resolved experiment's source in this row, if any."""
    return experiment["questions"][row] if "questions" in experiment else None


def listing_questions(questions: Iterable[Mapping[str, Any] | None]) -> dict[str, Any]:
    """How a resolved experiment gives the question of each of its sources, if it has any."""
    each = list(questions)
    return {"questions": each} if any(each) else {}


def one_or_each(values: Iterable[Any]) -> Any:
    """How a resolved experiment gives one of the `TERMS`."""
    each = list(values)
    return each[0] if len(set(each)) == 1 else each


def _firsts(sources: Sequence[tuple[Mapping[tuple[str, ...], Hashable], Hashable]]) -> list[int]:
    """For each source's parameters and terms, the row of the first source of its problem.

    A source that repeats another's seeds, or has none, is no new sample: it is either a copy, or
    differs in a way that its parameters do not show. So it begins a problem of its own.
    """
    copies: collections.Counter[Hashable] = collections.Counter()
    firsts: dict[Hashable, int] = {}
    rows = []
    for row, (settings, terms) in enumerate(sources):
        whole = frozenset(settings.items()), terms
        unseeded = frozenset(item for item in settings.items() if item[0][-1] != "seed"), terms
        copies[whole] += 1
        rows.append(firsts.setdefault((unseeded, copies[whole]), row))
    return rows


def _labels(firsts: Sequence[int], shown: Sequence[Mapping[tuple[str, ...], Any]]) -> list[str]:
    """Each problem is named by the parameters in which it differs from the others of its kind."""
    problems = {first: shown[first] for first in firsts}
    seen = collections.defaultdict(set)
    for each in problems.values():
        for path, value in each.items():
            seen[each["name",], path].add(repr(value))
    labels = unique_labels(
        label_for(
            each["name",],
            {
                ".".join(path).removesuffix(".name"): value
                for path, value in each.items()
                if len(seen[each["name",], path]) > 1 and path[-1] != "seed" and _is_brief(value)
            },
        )
        for each in problems.values()
    )
    by_first = dict(zip(problems, labels, strict=True))
    return [by_first[first] for first in firsts]


def _is_brief(value: Any) -> bool:
    return isinstance(value, str) or len(short_text(value)) <= _LONGEST_SHOWN


def _settings(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Hashable]]:
    """A source's class and parameters, and those of any sources that it holds."""
    value = value.prototype if isinstance(value, Spec) else value
    if isinstance(value, Source):
        yield (*path, "__class__"), id(type(value))
        for name, item in parameters.values_of(value).items():
            yield from _settings(item, (*path, name))
    elif isinstance(value, list | tuple) and any(isinstance(item, Source | Spec) for item in value):
        for place, item in enumerate(value):
            yield from _settings(item, (*path, place))
    else:
        yield path, _comparable(value)


def _seeds(described: Any) -> list[Any]:
    if isinstance(described, list):
        return [seed for item in described for seed in _seeds(item)]
    if not (isinstance(described, dict) and "name" in described):
        return []
    own = [described["seed"]] if "seed" in described else []
    return own + _seeds(list(described.values()))


def _comparable(value: Any) -> Hashable:
    """Arrays, frames and the like stand for their contents, or failing that for themselves."""
    try:
        hash(value)
    except TypeError:
        try:
            return hashlib.sha256(pickle.dumps(value)).digest()
        except (pickle.PicklingError, TypeError, AttributeError):
            return id(value)
    hashable: Hashable = value
    return hashable
