"""The features of continuous states, worked out from each observation when they are asked for."""

import functools
from typing import Any, Self

import numpy as np

from rlsim.compiler.library.callbacks import Server, call_rule, own_address
from rlsim.compiler.library.driving import as_whole, shared, sparse_row
from rlsim.compiler.marking import trusted
from rlsim.compiler.program import Rule
from rlsim.compiler.running import Failed, SideBySide
from rlsim.compiler.translation.paths import Subjects
from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Array, Floats, Ints, read_only
from rlsim.core.errors import InputError, checked_count
from rlsim.streams.history import END, Recent
from rlsim.streams.rows import Rows

_CACHED = 64
"""States whose features are at hand. It is a power of 2."""
_NO_STATE = -(2**62)


class Encoder:
    """Checks what a prepared `rlsim.Features` gives. `count` is the length of each answer.

    That is `width`, unless the plugin is sparse and gives indices.
    """

    def __init__(self, plugin: Any, is_sparse: bool, width: int, count: int) -> None:
        self.plugin, self.is_sparse, self.width, self.count = plugin, is_sparse, width, count

    @classmethod
    def of(cls, plugin: Any, is_sparse: bool, observation: Floats) -> Self:
        """With the length that this observation gets."""
        method = plugin.indices if is_sparse else plugin.encode
        if not (count := len(_as_array(method(observation), is_sparse))):
            raise InputError("there are none; give each observation at least one")
        if not is_sparse:
            return cls(plugin, False, count, count)
        width = checked_count("beside indices, n_features", getattr(plugin, "n_features", None), 1)
        return cls(plugin, True, width, count)

    def rows_of(self, observations: Floats) -> Rows:
        answers = np.array([self.answer(each) for each in read_only(observations)])
        return Rows(self.width, *((answers, None) if self.is_sparse else (None, answers)))

    @trusted
    def answer(self, observation: Floats) -> Array:
        if self.is_sparse:
            given = _as_array(self.plugin.indices(observation), True)
        else:
            given = _as_array(self.plugin.encode(observation), False)
        if len(given) != self.count:
            raise InputError(
                f"the features gave {self.count} numbers for one observation and {len(given)} for "
                "another; give as many for each"
            )
        if self.is_sparse:
            if ((given < 0) | (given >= self.width)).any():
                raise InputError(f"the features' indices must be from 0 to {self.width - 1}")
        elif not np.isfinite(given).all():
            raise InputError("a feature of an observation is NaN or infinite; give finite numbers")
        return given


def _as_array(given: Any, of_indices: bool) -> Array:
    try:
        array = np.array(given, ndmin=1)
    except ValueError:  # its items differ in shape
        array = np.array([None])
    if array.ndim > 1 or array.dtype.kind not in ("iu" if of_indices else "biuf"):
        wanted = "whole numbers" if of_indices else "numbers"
        raise InputError(f"an observation must get a flat list of {wanted}, not {given!r:.60}")
    return array.astype(int if of_indices else float, copy=False)


@replaces(_as_array)
@trusted
def _as_array_in_a_kernel(given: Any, of_indices: bool) -> Any:
    """Python has seen what it gives for the probes."""
    return np.asarray(given, int if of_indices else float)


class Filler:
    """Puts the features of the state that is `asked` for into the cache."""

    def __init__(self, encoder: Encoder, observations: Recent, cache: Array) -> None:
        self.encoder, self.observations, self.cache = encoder, observations, cache
        self.held, self.asked = np.full(_CACHED, _NO_STATE), np.zeros(1, int)
        self.entry = np.zeros(1, int)
        """The address of its kernel, once that has run."""

    @trusted
    def fill(self) -> None:
        state = int(self.asked[0])
        answer = self.encoder.answer(read_only(self.observations.lent(state)))
        self.cache[state & (_CACHED - 1)], self.held[state & (_CACHED - 1)] = answer, state


@trusted
def fill_in_a_kernel(filler: Filler, _: None) -> None:
    filler.entry[0] = own_address()
    filler.fill()


def _play(kernel: SideBySide) -> None:
    try:
        kernel.play()
    except Failed as failed:
        raise failed.error from None


class Encoded(Rows):
    """A linear learner's `self.features` in one run. Its own rows are a cache of some states'.

    A marked plugin has a kernel of its own, so that a learner's serves any features.
    """

    def __init__(
        self, encoder: Encoder, probes: Rows, observations: Recent, rule: Rule | None
    ) -> None:
        cache: Any = np.zeros((_CACHED, encoder.count), int if encoder.is_sparse else float)
        super().__init__(encoder.width, *((cache, None) if encoder.is_sparse else (None, cache)))
        self.probes, self.shape, self.zeros = probes, probes.shape, np.zeros(encoder.width)
        self.filler = Filler(encoder, observations, cache)
        self.cache, self.held, self.asked = cache, self.filler.held, self.filler.asked
        self.kernel = SideBySide(rule, Subjects([self.filler])) if rule else None
        self.store = self.kernel.store.registers.ctypes.data if self.kernel else 0
        self.fill = (
            self.filler.fill if self.kernel is None else functools.partial(_play, self.kernel)
        )
        self.fill()
        self.server, self.entry = Server(self.fill), self.filler.entry.item()

    def of_probes(self) -> Floats:
        return self.probes.of_probes()

    @property
    def _for_python(self) -> Any:
        return self.probes._for_python

    def of_state(self, state: int) -> Floats:
        if self.is_end(state):
            return read_only(np.zeros(self.width))
        if self.held[state % _CACHED] != state:
            self.asked[0] = state
            self.fill()
        row: Array = self.cache[state % _CACHED]
        if self.indices is None:
            return read_only(row.copy())
        return read_only(np.bincount(row, minlength=self.width).astype(float))

    @trusted
    def times(self, weights: Floats) -> Floats:
        return self.probes.times(weights)

    @trusted
    def checked(self, state: int) -> int:
        as_whole(self.server.address)  # settings share lanes only if they share this object
        return state

    @trusted
    def is_end(self, state: int) -> bool:
        return state >= END

    @trusted
    def place_of(self, state: int) -> int:
        """If the kernel fails, Python asks again, to raise the error."""
        if self.held[state & (_CACHED - 1)] != state:
            shared(self.asked)[0] = state
            if not self.entry or call_rule(self.entry, self.store):
                self.server.call()
        return state & (_CACHED - 1)

    @trusted
    def whole(self, state: int) -> Floats:
        row = np.zeros(self.width)
        self.add_to(state, row, 1.0)
        return row

    @trusted
    def lend(self, state: int) -> Any:
        if self.indices is None:
            return self.whole(state)
        self.add_to(state, shared(self.zeros), 1.0)
        return self.zeros

    @trusted
    def take_back(self, state: int) -> None:
        if self.indices is not None:
            self.add_to(state, shared(self.zeros), -1.0)

    @trusted
    def switched_on(self, state: int) -> Ints:
        if self.is_end(state):
            return np.empty(0, int)
        row = self.cache[self.place_of(state)]
        if self.indices is None:
            return np.flatnonzero(row)
        is_rising = True
        for j in range(1, len(row)):
            is_rising &= row[j - 1] < row[j]
        return row.copy() if is_rising else _distinct(row)


@replaces(Encoded.of_state)
@trusted
def _of_state_in_a_kernel(rows: Encoded, state: int) -> Any:
    return sparse_row(rows, state)


@trusted
def _distinct(indices: Ints) -> Ints:
    """In order, by insertion, since there are few."""
    found, count = np.empty(len(indices), int), 0
    for index in indices:
        place = 0
        while place < count and found[place] < index:
            place += 1
        if place == count or found[place] != index:
            for j in range(count, place, -1):
                found[j] = found[j - 1]
            found[place], count = index, count + 1
    return found[:count]
