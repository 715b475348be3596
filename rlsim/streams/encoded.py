"""The features of continuous states, worked out from each observation when they are asked for."""

import functools
import weakref
from typing import Any, Self

import numpy as np

from rlsim.compiler.library.callbacks import Server
from rlsim.compiler.library.driving import as_whole, shared, sparse_row
from rlsim.compiler.marking import is_compiled, trusted
from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Array, Floats, Ints, read_only
from rlsim.core.errors import InputError, checked_count
from rlsim.streams.history import Recent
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

    def whole(self, observation: Floats) -> Floats:
        answer = self.answer(observation)
        return np.bincount(answer, minlength=self.width).astype(float) if self.is_sparse else answer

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
    array = np.array(given, ndmin=1)
    if array.ndim > 1 or array.dtype.kind not in ("iu" if of_indices else "biuf"):
        wanted = "whole numbers" if of_indices else "numbers"
        raise InputError(f"an observation must get a flat list of {wanted}, not {given!r:.60}")
    return array.astype(int if of_indices else float, copy=False)


@replaces(_as_array)
@trusted
def _as_array_in_a_kernel(given: Any, of_indices: bool) -> Any:
    """Python has seen what it gives for the probes."""
    return np.asarray(given, int if of_indices else float)


class Encoded(Rows):
    """A linear learner's `self.features` in one run. Its own rows are compiled code's cache.

    Python has a cache apart, since its last bits may differ.
    """

    def __init__(self, encoder: Encoder, probes: Rows, observations: Recent) -> None:
        cache: Any = np.zeros((_CACHED, encoder.count), int if encoder.is_sparse else float)
        super().__init__(encoder.width, *((cache, None) if encoder.is_sparse else (None, cache)))
        self.encoder, self.probes, self.observations = encoder, probes, observations
        self.shape, self.cache, self.held = probes.shape, cache, np.full(_CACHED, _NO_STATE)
        self.zeros = np.zeros(encoder.width)
        self.is_compiled, self.asked = is_compiled(type(encoder.plugin)), np.zeros(1, int)
        self.server = Server(functools.partial(Encoded._serve, weakref.proxy(self)))
        self._in_python: dict[int, tuple[int, Floats]] = {}

    def of_probes(self) -> Floats:
        return self.probes.of_probes()

    @property
    def _for_python(self) -> Any:
        return self.probes._for_python

    def of_state(self, state: int) -> Floats:
        held, row = self._in_python.get(state % _CACHED, (None, self.zeros))
        if held != state:
            row = read_only(self.encoder.whole(self.observations.of_state(state)))
            self._in_python[state % _CACHED] = state, row
        return row

    @trusted
    def times(self, weights: Floats) -> Floats:
        return self.probes.times(weights)

    @trusted
    def fetch(self, state: int) -> int:
        as_whole(self.server.address)  # settings share lanes only if they share this object
        if self.is_compiled and self.held[state & (_CACHED - 1)] != state:
            self._fill(state)
        return state

    @trusted
    def place_of(self, state: int) -> int:
        """Python fills it if the plugin is not compiled, or another state has taken it since."""
        if self.held[state & (_CACHED - 1)] != state:
            shared(self.asked)[0] = state
            self.server.call()
        return state & (_CACHED - 1)

    @trusted
    def whole(self, state: int) -> Floats:
        if self.indices is None:
            row: Floats = self.cache[self.place_of(state)].copy()
        else:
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
        row = self.cache[self.place_of(state)]
        if self.indices is None:
            return np.flatnonzero(row)
        is_rising = True
        for j in range(1, len(row)):
            is_rising &= row[j - 1] < row[j]
        return row.copy() if is_rising else _distinct(row)

    @trusted
    def _fill(self, state: int) -> None:
        answer = self.encoder.answer(read_only(self.observations.lent(state)))
        shared(self.cache)[state & (_CACHED - 1)] = answer
        shared(self.held)[state & (_CACHED - 1)] = state

    def _serve(self) -> None:
        self._fill(self.asked.item())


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
