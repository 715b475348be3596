"""Observations that hold a `Box`, as flat vectors."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import rlsim
from rlsim_plugins.sources.gym import spaces, table, wrappers
from rlsim_plugins.sources.gym.copies import Copy, Snapshot


class Layout:
    """Where each number of an observation stands in its vector: the order is the space's own."""

    def __init__(self, space: Any) -> None:
        self.space, self._kinds = space, rlsim.require("gymnasium", extra="gym").spaces
        self._leaves = list(self._leaves_of(space, ()))

    def _leaves_of(self, space: Any, path: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
        """Each space that holds no other, after the keys that lead to it."""
        if isinstance(space, self._kinds.Dict | self._kinds.Tuple):
            is_keyed = isinstance(space, self._kinds.Dict)
            for key, inner in space.spaces.items() if is_keyed else enumerate(space.spaces):
                yield from self._leaves_of(inner, (*path, key))
        else:
            yield path, space

    def __reduce__(self) -> Any:
        return Layout, (self.space,)

    @property
    def is_continuous(self) -> bool:
        """Whether it holds a `Box`, and nothing but numbers."""
        others = [leaf for _, leaf in self._leaves if not isinstance(leaf, self._kinds.Box)]
        return len(others) < len(self._leaves) and all(map(spaces.ranges, others))

    @property
    def is_flat(self) -> bool:
        return isinstance(self.space, self._kinds.Box) and len(self.space.shape) == 1

    def box(self) -> rlsim.Box:
        bounds = np.hstack([self._bounds(leaf) for _, leaf in self._leaves])
        try:
            return rlsim.Box(*bounds)
        except rlsim.InputError as error:
            raise rlsim.InputError(f"{error} (observe can do that)") from None

    def _bounds(self, leaf: Any) -> rlsim.Floats:
        """Shaped [low or high, part]."""
        if not isinstance(leaf, self._kinds.Box):
            return np.array([(each[0], each[-1]) for each in spaces.ranges(leaf) or ()], float).T
        low = np.where(leaf.bounded_below, leaf.low.astype(float), -np.inf)
        high = np.where(leaf.bounded_above, leaf.high.astype(float), np.inf)
        return np.array([low.ravel(), high.ravel()])

    def flattened(self, observation: Any) -> rlsim.Array | None:
        """None if it does not have the space's form."""
        pieces = []
        try:
            for path, leaf in self._leaves:
                piece = observation
                for key in path:
                    piece = piece[key]
                pieces.append(piece := np.asarray(piece))
                if piece.shape != leaf.shape:
                    return None
        except (LookupError, TypeError, ValueError):
            return None
        return np.concatenate(pieces, axis=None)


def layout_under(observe: Any, spare: Copy) -> Layout | None:
    """That of the arrays that `observe` gives, or None if it gives labels.

    Only a copy of it is tried, since it may remember what it has seen.
    """
    first = None
    # If it fails here too, a run will show how.
    with table.unrendered(spare) as env, contextlib.suppress(Exception):
        env = env.unwrapped if wrappers.is_bare(env) and wrappers.renders(env) else env
        observation = env.reset(seed=0)[0]
        if spare.observe:
            first = spare.observe(observation)
        else:
            with Snapshot.of(None, observe).copy(0) as apart:
                first = apart.observe(observation)
    if not isinstance(first, np.ndarray):
        return None
    kinds = rlsim.require("gymnasium", extra="gym").spaces
    return Layout(kinds.Box(-np.inf, np.inf, first.shape, float))
