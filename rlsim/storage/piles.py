"""Parts that wait in memory: to be sent on, or as the result of an experiment with no folder."""

from collections.abc import Iterable, Iterator

from rlsim.storage import parts
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.parts import Part
from rlsim.storage.pieces import Pieces, Whole
from rlsim.storage.views import Gathered


class Pile:
    """Parts with the same learners and recorders. Past `most_plain` bytes, all are folded."""

    def __init__(self, n_learners: int, n_recorders: int, most_plain: int) -> None:
        self._plugins = tuple(range(n_learners)), tuple(range(n_recorders))
        self._most_plain = most_plain
        self._plain: list[Part] = []
        self._folded: list[SavedPart] = []
        self.n_bytes = 0
        """Of the tables as they were given."""

    def add(self, part: Part) -> None:
        self._plain.append(part)
        self.n_bytes += part.n_bytes
        while self._plain and self.n_bytes > self._most_plain:
            self._folded.append(SavedPart(self._plain.pop(0), *self._plugins).folded())

    def __iter__(self) -> Iterator[Part]:
        yield from self._plain
        yield from (saved.read(saved.part.jobs).part for saved in self._folded)

    def as_pieces(self, n_sources: int, n_runs: int) -> Pieces:
        if self._folded:
            return Gathered(
                self._folded, Selection(tuple(range(n_sources)), *self._plugins, n_runs)
            )
        return Whole(Part.join(self._plain).arranged(), len(self._plugins[0]))


def in_pieces(small: Iterable[Part]) -> Iterator[Part]:
    """Consecutive parts, joined until they are about the size of a piece."""
    waiting, size = [], 0
    for part in small:
        waiting.append(part)
        if 2 * (size := size + part.n_bytes) >= parts.PIECE_BYTES:
            yield Part.join(waiting)
            waiting, size = [], 0
    if waiting:
        yield Part.join(waiting)
