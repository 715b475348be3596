"""A model as an environment. A compiled controller compiles these methods into its own kernel."""

import copy
from typing import Self

import numpy as np

from rlsim.compiler.marking import trusted
from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.mdp.model import Model
from rlsim.mdp.sampler import alias_table
from rlsim.streams.environments import Indexed, Outcome


class ModelEnvironment(Indexed):
    """Call it with a generator for one run's copy. Entering one of the `ends` terminates."""

    rng: np.random.Generator
    episodes: Ints

    def __init__(self, model: Model, start: Floats, ends: Mask, *, in_turn: bool) -> None:
        order, starts = np.argsort(model.pair, kind="stable"), np.flatnonzero(start)
        self.width, self.in_turn = len(model.actions), in_turn
        # The draw of an episode's start is one more row, after those of the pairs.
        self.starts = model.available.size
        rows = np.append(model.pair[order], np.full(len(starts), self.starts))
        self.first = np.searchsorted(rows, np.arange(self.starts + 2))
        slots = alias_table(self.first, np.append(model.probability[order], start[starts]))
        self.keep, self.alias = slots["keep"].copy(), slots["alias"].astype(int)
        self.entered, self.reward = np.append(model.next_state[order], starts), model.reward[order]
        self.terminated = (model.terminated | ends[model.next_state])[order]

    def __call__(self, rng: np.random.Generator) -> Self:
        own = copy.copy(self)
        own.rng, own.episodes = rng, np.zeros(1, int)
        return own

    @trusted
    def reset(self) -> int:
        if not self.in_turn:
            return int(self.entered[self.draw(self.starts)])
        begin, turn = self.first[self.starts], self.episodes[0]
        self.episodes[0] = turn + 1
        return int(self.entered[begin + turn % (len(self.entered) - begin)])

    @trusted
    def step(self, state: int, action: int) -> Outcome:
        i = self.draw(state * self.width + action)
        return int(self.entered[i]), float(self.reward[i]), bool(self.terminated[i]), False

    @trusted
    def draw(self, row: int) -> int:
        """One of the row's outcomes, by the alias method."""
        begin = int(self.first[row])
        count = int(self.first[row + 1]) - begin
        if count == 1:
            return begin
        point = self.rng.random() * count
        own = begin + int(point)
        return own if point - int(point) < self.keep[own] else int(self.alias[own])
