"""Whatever a rule reads from Python, as a path that can be followed again for other subjects."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from rlsim.compiler.translation.values import UNSET, Constant


@attrs.frozen(cache_hash=True)
class Path:
    root: Constant | None
    """None for the subject."""
    steps: tuple[tuple[Callable[[Any, Any], Any], Any], ...]
    name: str = attrs.field(eq=False)
    before: "Path | None" = attrs.field(default=None, eq=False)
    """The path without its last step."""

    def __str__(self) -> str:
        return self.name

    def then(self, read: Callable[[Any, Any], Any], key: Any, name: str) -> "Path":
        return Path(self.root, (*self.steps, (read, key)), name, self)

    def item(self, key: Any) -> "Path":
        return self.then(_item, key, f"{self}[{key!r}]")


class Subjects(list[Any]):
    """The objects that are compiled side by side, one to a lane, and one that they all share."""

    def __init__(self, subjects: Iterable[Any], beside: Any = None) -> None:
        super().__init__(subjects)
        self.beside = beside
        self._found: dict[Path, Sequence[Any]] = {}

    def at(self, path: Path) -> Sequence[Any]:
        """What it leads to for each subject, or for all of them. It is kept until `forget`."""
        if path.before is None:
            return self if path.root is None else [path.root.value]
        if (found := self._found.get(path)) is None:
            read, key = path.steps[-1]
            owners = [self] if read is _beside else self.at(path.before)
            found = self._found[path] = [read(each, key) for each in owners]
        return found

    def forget(self) -> None:
        self._found.clear()

    def sharing(self, paths: Sequence[Path]) -> set[tuple[int, ...]]:
        """For each subject: which is the first of the paths to lead where each of them does."""
        columns = [list(map(id, found)) for found in map(self.at, paths)]
        by_subject = zip(*(each * (len(self) // len(each)) for each in columns), strict=True)
        return {tuple(map(found.index, found)) for found in by_subject}


def _beside(subjects: Any, _: None) -> Any:
    return subjects.beside


SELF = Path(None, (), "self")
BESIDE = SELF.then(_beside, None, "rlsim's object")


def from_object(root: object, name: str) -> Path:
    return Path(Constant(root), (), name)


def _item(container: Any, key: Any) -> Any:
    try:
        return container[key] if not isinstance(container, dict) else container.get(key, UNSET)
    except (LookupError, TypeError):
        return UNSET
