"""Whatever a rule reads from Python, as a path that can be followed again for other learners."""

import enum
import functools
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numba.extending import is_jitted

from rlsim.compiler.translation.values import (
    UNSET,
    Conflict,
    Constant,
    Items,
    Method,
    Number,
    Outside,
    Value,
    View,
    join,
)

LONGEST_TUPLE = 64
UNLIKE = Conflict("the settings")
DTYPES: dict[Any, type] = {np.dtype(each): each for each in (bool, int, float)}

_NUMBERS = {int: int, np.int64: int, float: float, np.float64: float}
_CONSTANTS = (
    *(bool, np.bool_, str, type(None), enum.Enum, type, np.dtype, np.ufunc),
    *(types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type(np.sum)),
    types.CodeType,
)


@attrs.frozen(cache_hash=True)
class Path:
    root: Constant | None
    """None for the learner."""
    steps: tuple[tuple[Callable[[Any, Any], Any], Any], ...]
    name: str = attrs.field(eq=False)

    def __str__(self) -> str:
        return self.name

    def then(self, read: Callable[[Any, Any], Any], key: Any, name: str) -> "Path":
        return Path(self.root, (*self.steps, (read, key)), name)

    def item(self, key: Any) -> "Path":
        return self.then(_item, key, f"{self}[{key!r}]")

    def follow(self, learners: Sequence[Any]) -> Sequence[Any]:
        """What it leads to for each learner, or for all of them."""
        if self.root is None:
            for read, key in self.steps:
                owners = [learners] if read is _beside else learners
                learners = [read(each, key) for each in owners]
            return learners
        found = self.root.value
        for read, key in self.steps:
            found = read(found, key)
        return [found]


class Subjects(list[Any]):
    """The learners that are compiled together, and one more object: an `Acting`, or the `Run`."""

    def __init__(self, learners: Iterable[Any], beside: Any = None) -> None:
        super().__init__(learners)
        self.beside = beside


def _beside(subjects: Any, _: None) -> Any:
    return subjects.beside


SELF = Path(None, (), "self")
BESIDE = SELF.then(_beside, None, "rlsim's object")


def from_object(root: object, name: str) -> Path:
    return Path(Constant(root), (), name)


def has_kind(path: Path, kind: Value, learners: Sequence[Any]) -> bool:
    if type(kind) is Constant:  # most are, and this is asked for every run
        for found in path.follow(learners):
            if found is not kind.value:
                break
        else:
            return True
    return kind_at(path, learners) == kind


def kind_at(path: Path, learners: Sequence[Any]) -> Value:
    """The kind that holds what each learner has there, or `UNLIKE` if lanes cannot."""
    found = path.follow(learners)
    first, classes = found[0], set(map(type, found))
    # A global float is read as the rule runs, or each value of it would be compiled anew.
    if classes <= {float, np.float64} or (path.root is None and classes <= {int, np.int64}):
        lanes = len(classes) > 1 or _differ(found)
        kinds: list[Value] = [
            Number(_NUMBERS[c], lanes, issubclass(c, np.generic)) for c in classes
        ]
        return functools.reduce(join, kinds)
    if len(classes) > 1:
        return UNLIKE
    if type(first) in (np.ndarray, np.memmap):
        return _array_kind(path, found)
    if first is learners[0]:
        return Outside(type(first), SELF)
    if classes <= _NUMBERS.keys() or isinstance(first, _CONSTANTS) or is_jitted(first):
        if any(each is not first and Constant(each) != Constant(first) for each in found):
            return UNLIKE
        return Constant(first)
    if isinstance(first, tuple | list) and len(first) <= LONGEST_TUPLE:
        if len(set(map(len, found))) > 1:
            return UNLIKE
        return Items(type(first), tuple(kind_at(path.item(i), learners) for i in range(len(first))))
    if isinstance(first, np.random.Generator) and path.root is None:
        return Number(np.random.Generator, lanes=len(found) > 1)
    if isinstance(first, types.MethodType):
        function = kind_at(path.then(getattr, "__func__", path.name), learners)
        if not isinstance(function, Constant):
            return UNLIKE if function is UNLIKE else Constant(first)
        return Method(function, kind_at(path.then(getattr, "__self__", path.name), learners))
    return Outside(type(first), path)


def _differ(numbers: Sequence[Any]) -> bool:
    if len(set(numbers)) > 1:
        return True
    return numbers[0] == 0 and len(set(map(repr, numbers))) > 1  # 0.0 == -0.0


def _array_kind(path: Path, arrays: Sequence[Any]) -> Value:
    first = arrays[0]
    if len({(each.dtype, each.shape, each.strides, each.flags.aligned) for each in arrays}) > 1:
        return UNLIKE
    if first.dtype not in DTYPES or not (first.ndim and first.flags.aligned):
        return Outside(np.ndarray, path)
    others = [each for each in arrays if each is not first]
    contents = first.tobytes() if others else None
    lanes = any(each.tobytes() != contents for each in others)
    return View(DTYPES[first.dtype], first.ndim, lanes, frozenset([path]))


def _item(container: Any, key: Any) -> Any:
    try:
        return container[key] if not isinstance(container, dict) else container.get(key, UNSET)
    except (LookupError, TypeError):
        return UNSET
