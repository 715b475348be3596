"""What an expression stands for while it is translated.

Two values are equal if they are of one *kind*: the fields that hold emitted code are not compared.
"""

# ruff: noqa: RUF009 (`_emitted` makes attrs fields, not shared defaults)

import collections
import enum
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

Emitted: TypeAlias = Any
"""A value in LLVM's code."""

NUMERIC = (bool, int, float)
"""From the narrowest to the widest."""


class _Unset(enum.Enum):
    UNSET = "a value that is not set"


UNSET = _Unset.UNSET


def _emitted() -> Any:
    return attrs.field(default=None, eq=False, repr=False)


def _sameness(value: object) -> object:
    plain = isinstance(value, int | float | str | np.generic)
    return (type(value), repr(value)) if plain else id(value)


@attrs.frozen
class Constant:
    """A Python object that is known in advance."""

    value: Any = attrs.field(eq=_sameness)


@attrs.frozen
class Number:
    """One machine word, or one in each lane. A string or a random generator is a word too."""

    dtype: type
    lanes: bool = False
    numpy: bool | None = False
    """Whether it is one of NumPy's scalars, which divide by zero. If None, `flag` tells."""
    word: Emitted = _emitted()
    flag: Emitted = _emitted()
    at_times: type | None = None
    """A narrower type that it has in Python at some times, as a counter that starts as 0 does."""
    mutable: bool = False
    """Whether it may be an array with no axes in Python, which `+=` would change in place."""

    @property
    def narrowest(self) -> type:
        return self.at_times or self.dtype

    def narrowed_to(self, dtype: type) -> "Number":
        return attrs.evolve(self, at_times=None if widest(dtype, self.dtype) is dtype else dtype)


@attrs.frozen
class View:
    """An array in memory. With `lanes`, each element is one number for each setting."""

    dtype: type
    ndim: int
    lanes: bool
    origins: frozenset[Hashable]
    """Each attribute, or line that makes an array, whose memory this may be."""
    block: Emitted = _emitted()
    address: Emitted = _emitted()
    shape: Sequence[Emitted] = _emitted()
    strides: Sequence[Emitted] = _emitted()
    """In numbers, not bytes."""


@attrs.frozen(eq=False)
class Formula:
    """An array whose elements are computed only in the loop that uses them."""

    dtype: type
    ndim: int
    lanes: bool
    shape: Sequence[Emitted]
    element: Callable[[Sequence[Emitted]], Number]
    reads: Sequence[View]
    at_times: type | None = None


@attrs.frozen
class Items:
    """A tuple, or a list that is only read. A transition is one."""

    cls: type
    items: tuple["Value", ...]
    origins: frozenset[Hashable] = frozenset()
    """Of a list, which becomes a `Buffer` in the next pass if it turns out to be changed."""


@attrs.frozen
class Sparse:
    """A sum of multiples of states' features, which are looked up only where they are used."""

    terms: Items


@attrs.frozen
class Buffer:
    """A list or a deque whose length may change. `Code.item_kind` says what it holds."""

    cls: type
    origins: frozenset[Hashable]
    block: Emitted = _emitted()
    found: "Value | None" = None
    """For one that is still in Python: a kind that holds its items."""


@attrs.frozen(eq=False)
class Keyed:
    """A dict that is written out in a `return`."""

    items: dict[str, "Value"]


@attrs.frozen
class Maybe:
    """A value that is None or unset at some times."""

    inner: "Value"
    tag: Emitted = _emitted()
    """0 if it is `inner`, or else one of `ABSENT`."""
    is_ever_none: bool = True


@attrs.frozen
class Outside:
    """An object that stays in Python, such as the learner. Its attributes can be read."""

    cls: type
    path: Any


@attrs.frozen
class Method:
    function: "Value"
    owner: "Value"


@attrs.frozen
class Choice:
    """One of some objects that stay in Python, or of their methods. `choices.py` takes it apart."""

    options: frozenset["Outside | Method"]
    tag: Emitted = _emitted()


@attrs.frozen(eq=False)
class Series:
    """What a `for` loop goes through."""

    length: Emitted
    item: Callable[[Emitted], "Value"]
    reusable: bool = True
    has: Callable[[Emitted], Emitted] | None = None
    """Whether there is such an item, where the loop itself may change the answer."""


@attrs.frozen
class Conflict:
    """What a name holds after branches gave it unlike values. Only its use is refused."""

    between: str = attrs.field(eq=False)


Array: TypeAlias = View | Formula
InPython: TypeAlias = Outside | Method | Choice
Container: TypeAlias = Items | Buffer | Keyed | Series
Value: TypeAlias = Constant | Number | Array | Sparse | Container | Maybe | InPython | Conflict
GROWING = (list, collections.deque)

NONE, NOT_SET = Constant(None), Constant(UNSET)
ABSENT: dict[Value, int] = {NONE: 1, NOT_SET: 2}
REFUSED = Conflict("the value of a line that was refused")
TEXTS: dict[int, str] = {}


def word_for(text: str) -> int:
    """The number that stands for a string, in every process. `TEXTS` leads back."""
    word = int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:7])
    TEXTS[word] = text
    return word


def kind_of_scalar(value: object) -> Number | None:
    for dtype, numpys in ((bool, np.bool_), (int, np.int64), (float, np.float64), (str, np.str_)):
        if isinstance(value, (dtype, numpys)):
            return Number(dtype, numpy=isinstance(value, numpys))
    return None


def join(a: Value, b: Value) -> Value:
    """The narrowest kind that can hold both."""
    if isinstance(a, Conflict) or isinstance(b, Conflict):
        return a if isinstance(a, Conflict) else b
    if isinstance(a, Series | Formula | Keyed) or isinstance(b, Series | Formula | Keyed):
        return Conflict(f"{described(a)} and {described(b)}")
    if a == b:
        return a
    if a in ABSENT or b in ABSENT or isinstance(a, Maybe) or isinstance(b, Maybe):
        held = [x.inner if isinstance(x, Maybe) else x for x in (a, b)]
        held = [x for x in held if x not in ABSENT] or [NONE]
        inner = join(held[0], held[-1])
        is_ever_none = any(x == NONE or (isinstance(x, Maybe) and x.is_ever_none) for x in (a, b))
        return inner if isinstance(inner, Conflict) else Maybe(inner, is_ever_none=is_ever_none)
    a, b = ((kind_of_scalar(x.value) if isinstance(x, Constant) else None) or x for x in (a, b))
    match a, b:
        case Number(), Number() if a.dtype is b.dtype or {a.dtype, b.dtype} <= {*NUMERIC}:
            numpy = a.numpy if a.numpy == b.numpy else None
            lanes, mutable = a.lanes or b.lanes, a.mutable or b.mutable
            kind = Number(widest(a.dtype, b.dtype), lanes, numpy, mutable=mutable)
            is_wider = widest(a.narrowest, b.narrowest) is a.narrowest
            return kind.narrowed_to(b.narrowest if is_wider else a.narrowest)
        case View(), View() if (a.dtype, a.ndim) == (b.dtype, b.ndim):
            return View(a.dtype, a.ndim, a.lanes or b.lanes, a.origins | b.origins)
        case Items(), Items() if a.cls is b.cls and len(a.items) == len(b.items):
            items = tuple(map(join, a.items, b.items))
            both = Items(a.cls, items, a.origins | b.origins)
            return next((x for x in items if isinstance(x, Conflict)), both)
        case Sparse(), Sparse() if isinstance(terms := join(a.terms, b.terms), Items):
            return Sparse(terms)
    if (x := as_buffer(a)) and (y := as_buffer(b)) and x.cls is y.cls:
        return Buffer(x.cls, x.origins | y.origins)
    if _options(a) and _options(b):
        return Choice(_options(a) | _options(b))
    return Conflict(f"{described(a)} and {described(b)}")


def _options(kind: Value) -> frozenset[Outside | Method]:
    if isinstance(kind, Outside) or (isinstance(kind, Method) and isinstance(kind.owner, Outside)):
        return frozenset([kind])
    return kind.options if isinstance(kind, Choice) else frozenset()


def join_items(a: Value, b: Value) -> Value:
    """For the items of a buffer, where `NOT_SET` stands for none so far."""
    return b if a == NOT_SET else a if b == NOT_SET else join(a, b)


def as_buffer(kind: Value) -> Buffer | None:
    """The kind that a list or a deque has once it is known to change."""
    if isinstance(kind, Items | Outside) and kind.cls in GROWING:
        return Buffer(kind.cls, kind.origins if isinstance(kind, Items) else frozenset([kind.path]))
    return kind if isinstance(kind, Buffer) else None


def widest(*dtypes: type) -> type:
    return dtypes[0] if len(set(dtypes)) == 1 else max(dtypes, key=NUMERIC.index)


def parts(value: Value) -> Iterator[Value]:
    """The values that hold no others."""
    match value:
        case Items():
            for item in value.items:
                yield from parts(item)
        case Maybe(inner) | Method(_, inner) | Sparse(inner):
            yield from parts(inner)
        case _:
            yield value


def described(value: Value) -> str:
    """For messages."""
    match value:
        case Constant(constant):
            return str(getattr(constant, "__name__", None) or repr(constant))
        case Number(dtype):
            nouns = {bool: "a flag", int: "a whole number", float: "a float", str: "a string"}
            return nouns.get(dtype, "a random generator")
        case View() | Formula():
            return f"a {value.ndim}-dimensional array of {value.dtype.__name__}s"
        case Items():
            return f"a {value.cls.__name__} of length {len(value.items)}"
        case Sparse():
            return "a state's features"
        case Buffer():
            return f"a {value.cls.__name__}"
        case Keyed():
            return "a dict"
        case Maybe(inner):
            return described(inner)
        case Choice():
            return f"one of {' and '.join(sorted(set(map(described, value.options))))}"
        case Outside():
            return f"{value.path}, of the type {value.cls.__name__}"
    return "a method" if isinstance(value, Method) else "a range or an iterator"
