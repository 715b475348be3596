"""Gives each run an environment of its own, which behaves as the original does.

A plain copy would not: functions that refer to the original would go on reading it, and `EzPickle`
would construct it anew. So the objects stay, and a copy of their contents is swapped in while the
run draws its steps.
"""

import contextlib
import dis
import functools
import io
import pickle
import random
import sys
import sysconfig
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

import rlsim

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_GENERATORS: dict[type, Callable[[int], Any]] = {
    np.random.Generator: np.random.default_rng,
    **{kind: kind for kind in (np.random.RandomState, np.random.SeedSequence, random.Random)},
    **{kind: kind for kind in np.random.BitGenerator.__subclasses__()},
}
_UNPICKLABLE = (pickle.PickleError, TypeError, ValueError, AttributeError, RuntimeError)
_NUMPY: Any = np.random
"""Its stubs leave out what is swapped here."""
_SWAPPING = threading.RLock()


class Uncopyable(Exception):
    """An environment holds something that lives outside Python."""


class _Place(NamedTuple):
    """An attribute of an object or a class, or a variable of a function's closure or module."""

    owner: Any
    name: str

    def read(self) -> Any:
        holder, key = self._locate()
        return holder[key] if isinstance(holder, dict) else getattr(holder, key)

    def write(self, value: Any) -> None:
        holder, key = self._locate()
        if isinstance(holder, dict):
            holder[key] = value
        else:
            setattr(holder, key, value)

    def _locate(self) -> tuple[Any, str]:
        if self.name in ("__dict__", "__defaults__") or isinstance(self.owner, type):
            return self.owner, self.name
        if self.name in (enclosed := self.owner.__code__.co_freevars):
            return self.owner.__closure__[enclosed.index(self.name)], "cell_contents"
        return self.owner.__globals__, self.name


class _Chance(NamedTuple):
    """All the sources of chance that belong to no object."""

    bits: np.random.BitGenerator
    numpy: Any
    """The state of those bits, with the normal that NumPy may have in hand."""
    python: Any
    entropy: Callable[[int], int]
    """What seeds a generator that is made with no seed, as a space makes its own."""

    @classmethod
    def of(cls, seed: int, entropy: int) -> Self:
        bits, python = np.random.MT19937([seed, 1]), random.Random(seed).getstate()
        return cls(bits, bits.state, python, random.Random(f"entropy {entropy}").getrandbits)

    @classmethod
    def in_use(cls) -> Self:
        bits, state = _NUMPY.get_bit_generator(), _NUMPY.get_state(legacy=False)
        return cls(bits, state, random.getstate(), _NUMPY.bit_generator.randbits)

    def put_in_use(self) -> None:
        _NUMPY.set_bit_generator(self.bits)
        _NUMPY.set_state(self.numpy)
        random.setstate(self.python)
        _NUMPY.bit_generator.randbits = self.entropy


class Copy:
    """Use `env` and `observe` only inside `with`, which also swaps the global generators."""

    def __init__(
        self,
        seed: int,
        env: Any,
        observe: Any,
        contents: Sequence[tuple[_Place, Any]] = (),
        entropy: int | None = None,
    ) -> None:
        self.env, self.observe, self._contents = env, observe, contents
        self._chance = _Chance.of(seed, seed if entropy is None else entropy)

    def __enter__(self) -> Self:
        _SWAPPING.acquire()
        self._swap()
        return self

    def __exit__(self, *_: object) -> None:
        self._swap()
        _SWAPPING.release()

    def _swap(self) -> None:
        contents = [(place, place.read()) for place, _ in self._contents]
        chance = _Chance.in_use()
        for place, value in self._contents:
            place.write(value)
        self._chance.put_in_use()
        self._contents, self._chance = contents, chance


@attrs.frozen(eq=False)
class Snapshot:
    """An environment, its wrappers, and the variables of their functions and of `observe`."""

    pickled: bytes
    shared: list[Any]
    """What is not copied: code, generators, and the objects whose contents are swapped."""
    places: list[_Place]

    @classmethod
    def of(cls, env: Any, observe: Any = None, policies: Sequence[Any] = ()) -> Self:
        """Of a policy's variables, only those that are part of the environment are copied."""
        file, places = io.BytesIO(), []
        pickler = _Pickler(file)
        try:
            pickler.dump((env, observe))
            for owner in pickler.shared:  # which grows as more are found
                for place in _places_of(owner):
                    if place.name == "__dict__" or _is_picklable(place.read()):
                        pickler.dump(place.read())
                        places.append(place)
        except _UNPICKLABLE as error:
            raise Uncopyable(str(error)) from None
        for place in (place for policy in policies for place in _places_of(policy)):
            if id(place.read()) in pickler.seen:
                pickler.dump(place.read())
                places.append(place)
        return cls(file.getvalue(), pickler.shared, places)

    def copy(self, seed: int) -> Copy:
        shared = reseeded(self.shared, seed)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: int | str) -> Any:
                return sys.intern(key) if isinstance(key, str) else shared[key]

        load = Unpickler(io.BytesIO(self.pickled)).load
        env, observe = load()
        return Copy(seed, env, observe, [(place, load()) for place in self.places])


def reseeded(values: Sequence[Any], seed: int) -> list[Any]:
    """With a new generator for each one, or else every run would draw the same numbers."""
    seeds = np.random.SeedSequence([seed, 2]).generate_state(len(values)).tolist()
    return [
        next((new(own) for kind, new in _GENERATORS.items() if isinstance(value, kind)), value)
        for value, own in zip(values, seeds, strict=True)
    ]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: list[Any] = []
        self.seen: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        env = rlsim.require("gymnasium", extra="gym").Env
        self._kept = env, type, types.FunctionType, types.ModuleType, weakref.ref, *_GENERATORS

    def persistent_id(self, value: Any) -> int | str | None:
        if type(value) is str and value.isidentifier():
            return value  # to be interned, or else the copy's attributes are slow to look up
        if type(value) in (int, float, bool, str, tuple, type(None)):
            return None
        self.seen[id(value)] = value
        if id(value) not in self._numbers and (isinstance(value, self._kept) or _is_wrapped(value)):
            self._numbers[id(value)] = len(self.shared)
            self.shared.append(value)
        return self._numbers.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        """A view of an array stays a view, and a method that was replaced stays the old one."""
        if isinstance(value, types.MethodType):
            replaced = getattr(value.__self__, getattr(value, "__name__", ""), None) != value
            return (type(value), (value.__func__, value.__self__)) if replaced else NotImplemented
        base = value.base if type(value) is np.ndarray else None
        if type(base) is not np.ndarray or not base.flags.forc or base.dtype.hasobject:
            return NotImplemented
        offset = value.ctypes.data - base.ctypes.data
        return np.ndarray, (value.shape, value.dtype, base, offset, value.strides)


def _is_wrapped(value: Any) -> bool:
    """A cached or compiled function."""
    return (
        callable(value)
        and not isinstance(value, types.MethodType)
        and hasattr(value, "__wrapped__")
    )


def _is_picklable(value: Any) -> bool:
    try:
        _Pickler(io.BytesIO()).dump(value)
    except _UNPICKLABLE:
        return False
    return True


def _places_of(owner: Any) -> Iterator[_Place]:
    if isinstance(owner, types.FunctionType):
        code = owner.__code__
        names = ["__defaults__", *code.co_freevars]
        if not code.co_filename.startswith(_INSTALLED):  # a library's globals are left to it
            names += _global_names(code)
        for name in dict.fromkeys(names):
            with contextlib.suppress(KeyError, ValueError):  # built in, or not assigned yet
                _Place(owner, name).read()
                yield _Place(owner, name)
    elif isinstance(owner, (gymnasium := rlsim.require("gymnasium", extra="gym")).Env):
        yield _Place(owner, "__dict__")
        drawing = gymnasium.Space, *_GENERATORS
        for cls in type(owner).__mro__:
            for name, member in vars(cls).items():
                if isinstance(member, drawing):
                    yield _Place(cls, name)
                elif callable(member):
                    yield from (p for p in _places_of(member) if isinstance(p.read(), drawing))


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    own = [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]
    return own + [name for each in inner for name in _global_names(each)]
