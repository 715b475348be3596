"""Asks, in one refusal, everything that a table leaves in doubt."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

import rlsim

_T = TypeVar("_T")
_FEWEST_TRIED, _MOST_ROWS = 4, 5_000_000


class Answer(NamedTuple):
    keywords: Mapping[str, Any]
    implies: str
    completes: str = ""
    """The shorter answer that it stands in place of."""

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.keywords.items())


def answer(implies: str, **keywords: Any) -> Answer:
    return Answer(keywords, implies)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@attrs.define(auto_exc=True, str=False)
class Doubt(rlsim.InputError):
    """The table could be read in each of these ways."""

    topic: str
    text: str
    answers: Sequence[Answer]
    usual: Answer | None = None
    """The one to take unasked, if the table contradicts all the others."""

    def __str__(self) -> str:
        width = min(max((len(str(each)) for each in self.answers), default=0), 40)
        lines = (f"    {each!s:<{width}}  # {each.implies}" for each in self.answers)
        return "\n".join([self.text, *lines])


class Contradiction(rlsim.InputError):
    """The table itself shows that it cannot be read so."""


@attrs.define
class Survey(Generic[_T]):
    """Tries the answers to each doubt, to find the doubts that lie behind it."""

    read: Callable[[dict[str, Any]], _T]
    """Reads the table with some more keywords, or raises its first `Doubt`."""
    rows: Callable[[], int] = int
    """The table's size, by which fewer answers are tried."""
    _tried: dict[str, list[Answer]] = attrs.field(factory=dict, init=False)
    """For each list of answers, what was left of it once it had been tried."""

    def settled(self, later: Callable[[_T], Iterable[Doubt]] = lambda _: ()) -> _T:
        """The one reading, or a refusal. That includes what would only be asked `later`."""
        found, asked = self._follow({})
        if found is not None and not asked:
            return found
        raise refusal([*asked, *(() if found is None else later(found))])

    def _follow(self, given: dict[str, Any], topic: str = "") -> tuple[_T | None, list[Doubt]]:
        """A reading under the first answers that work, and the doubts on the way to any.

        `topic` is that of the last answer. A doubt on the same one belongs to that answer.
        """
        try:
            return self.read(given), []
        except Doubt as raised:
            doubt = raised
        offer = repr([each.keywords for each in doubt.answers])
        is_new = offer not in self._tried or doubt.topic == topic or doubt.usual is not None
        most = max(_FEWEST_TRIED, _MOST_ROWS // (self.rows() or 1))
        readings: list[_T | None] = []
        possible: list[Answer] = []
        behind: list[Doubt] = []
        faults: list[rlsim.InputError] = []
        for each in doubt.answers:
            if len(readings) >= (most if is_new else 1):
                possible.append(each)
                continue
            try:
                reading, more = self._follow({**given, **each.keywords}, doubt.topic)
            except rlsim.InputError as fault:
                faults.append(fault)
                if not isinstance(fault, Contradiction):
                    possible.append(each._replace(implies=f"{each.implies}; but {fault}"))
                continue
            readings.append(reading)
            possible += _completed(each, [x for x in more if x.topic == doubt.topic])
            behind += [x for x in more if x.topic != doubt.topic]
        if faults and not readings and (not possible or len(set(map(str, faults))) == 1):
            raise faults[0]
        self._tried[offer] = possible = possible if is_new else self._tried[offer]
        found = next((each for each in readings if each is not None), None)
        if faults and possible == [doubt.usual]:
            return found, behind
        return found, [attrs.evolve(doubt, answers=possible), *behind]


def _completed(first: Answer, again: list[Doubt]) -> list[Answer]:
    """An answer that leaves its own topic open is given with each way to close it."""
    closing = [each for doubt in again for each in doubt.answers]
    if not closing:
        return [first]
    return [Answer({**first.keywords, **x.keywords}, x.implies, str(first)) for x in closing]


def refusal(doubts: Iterable[Doubt]) -> rlsim.InputError:
    """One doubt on each topic, with all the answers that were found for it."""
    by_topic: dict[str, Doubt] = {}
    for doubt in doubts:
        first = by_topic.setdefault(doubt.topic, attrs.evolve(doubt, answers=[]))
        for each in doubt.answers:
            if str(each) not in map(str, first.answers):
                first.answers = [*first.answers, each]
    for doubt in by_topic.values():
        incomplete = {each.completes for each in doubt.answers}
        doubt.answers = [each for each in doubt.answers if str(each) not in incomplete]
    which = "each list's" if len(by_topic) > 1 else "the"
    advice = f"Add {which} true line to the call. The data cannot tell which it is."
    if sum(len(doubt.answers) for doubt in by_topic.values()) == 1:
        advice = "If that is true, add the line to the call."
    return rlsim.InputError("\n".join([*map(str, by_topic.values()), advice]))
