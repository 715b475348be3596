"""The ways in which a question may set a step's reward, discount or rho.

Each sorts steps by a key, and keeps a table with a row for each key and a column for each question.
So one step's numbers for many questions lie side by side, as vector lanes need them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Ints
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.streams.labelled_transitions import blamed_on, labelled, numbers_for

_MOST_REMEMBERED = 2**22
"""Numbers that functions have returned. Where rewards never repeat, there is no end to them."""


class Found(NamedTuple):
    keys: Ints
    """Each step's row."""
    table: Floats


class Lookup:
    """It has a column for each of the changes, which come with the label of a question.

    `problem` is the stream's, whose states may be pairs.
    """

    def __init__(self, changes: Mapping["Change", str], problem: Problem) -> None:
        self._given, self._askers = [each.given for each in changes], list(changes.values())
        self._problem, self._width = problem, problem.entries.width

    def find(self, steps: Transitions, places: Ints | None) -> Found:
        """`places` says where the steps stand in a log, if they are from one."""
        raise NotImplementedError


@attrs.frozen(eq=False)
class Change:
    """How one field is set. Questions that set it alike share one of these, and so one column."""

    lookup: type[Lookup]
    given: Any


class _Fixed(Lookup):
    """Each column is given as an array."""

    def __init__(self, changes: Mapping[Change, str], problem: Problem) -> None:
        super().__init__(changes, problem)
        self._table = np.ascontiguousarray(np.transpose(self._given), float)

    def find(self, steps: Transitions, places: Ints | None) -> Found:
        return Found(np.ascontiguousarray(self.keys(steps), np.int64), self._table)

    def keys(self, steps: Transitions) -> Ints:
        raise NotImplementedError

    def unless_terminated(self, steps: Transitions, keys: Ints) -> Ints:
        return np.where(steps.terminated, len(self._table) - 1, keys)


class ByEnding(_Fixed):
    """A number for the steps that go on, and one for those that terminate."""

    def keys(self, steps: Transitions) -> Ints:
        return steps.terminated


class ByStateLeft(_Fixed):
    def keys(self, steps: Transitions) -> Ints:
        return steps.state // self._width


class ByStateEntered(_Fixed):
    """A last number is for the steps that terminate."""

    def keys(self, steps: Transitions) -> Ints:
        return self.unless_terminated(steps, steps.next_state // self._width)


class ByActionTaken(_Fixed):
    """A flattened table of [state, action]."""

    def keys(self, steps: Transitions) -> Ints:
        assert self._problem.actions is not None
        pairs: Ints = steps.state * len(self._problem.actions) + steps.action
        return pairs


class ByNextAction(_Fixed):
    """The same between pairs, with a last number for the steps that terminate."""

    def keys(self, steps: Transitions) -> Ints:
        return self.unless_terminated(steps, steps.next_state)


class ByLoggedStep(Lookup):
    """Each column is given as an array over a log's steps."""

    def find(self, steps: Transitions, places: Ints | None) -> Found:
        table = np.column_stack([column[places] for column in self._given])
        return Found(np.arange(len(steps)), table)


class ByNextLoggedStep(Lookup):
    """Between pairs. Each is a log's column, and a table for the actions drawn after its cuts."""

    def find(self, steps: Transitions, places: Ints | None) -> Found:
        columns = [
            np.where(steps.truncated & np.isnan(own), after_cuts[steps.next_state], own)
            for column, after_cuts in self._given
            for own in [column[places]]
        ]
        return Found(np.arange(len(steps)), np.column_stack(columns))


class ByFunction(Lookup):
    """Each is a function of a `LabelledTransition`. Steps that repeat are not asked about again."""

    _known: "pd.Index[Any]"
    """A digest of the step behind each row of the table."""
    _table: Floats

    def __init__(self, changes: Mapping[Change, str], problem: Problem) -> None:
        super().__init__(changes, problem)
        self._forget()

    def find(self, steps: Transitions, places: Ints | None) -> Found:
        if self._table.size > _MOST_REMEMBERED:
            self._forget()
        state, next_state = steps.state // self._width, steps.next_state // self._width
        fields = state, steps.action, steps.reward, next_state, steps.terminated
        digests = np.zeros(len(steps), np.uint64)
        for field in fields:
            digests = _mixed(digests ^ field.astype(float).view(np.uint64))
        keys = self._known.get_indexer(pd.Index(digests))
        if (is_new := keys < 0).any():
            _, firsts, codes = np.unique(digests[is_new], return_index=True, return_inverse=True)
            keys[is_new], new = len(self._known) + codes, np.flatnonzero(is_new)[firsts]
            problem = self._problem
            labels = problem.states, problem.actions, problem.names_final_states
            transitions = labelled(*labels, *(field[new] for field in fields))
            rows = np.empty((len(new), len(self._given)))
            for column, function in enumerate(self._given):
                with blamed_on(self._askers[column]):
                    rows[:, column] = numbers_for(function, transitions)
            self._known = self._known.append(pd.Index(digests[new]))
            self._table = np.vstack([self._table, rows])
        return Found(keys, self._table)

    def _forget(self) -> None:
        self._known = pd.Index(np.empty(0, np.uint64))
        self._table = np.empty((0, len(self._given)))


def _mixed(words: Any) -> Any:
    """SplitMix64's last stage, in which each bit bears on every other."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)
