"""How a compiled controller reaches an `Environment`, and the Python that numbers its states."""

import functools
import struct
from typing import Any

import numpy as np

from rlsim.compiler import packing
from rlsim.compiler.library.callbacks import Server
from rlsim.compiler.library.operators import refuse, require
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation import numbers, words
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import (
    REFUSED,
    Conflict,
    Constant,
    Items,
    Maybe,
    Number,
    Value,
    described,
    word_for,
)
from rlsim.core.errors import InputError
from rlsim.streams.environments import BAD_OUTCOME, Indexed, Numbered, Outcome, checked_outcome

_LONGEST_KEY = 256
_ONE_KIND = "it gives {} in one place; keep to one kind of label, and None for an end"
_KINDS: dict[int, Value] = {}
"""Those of labels, by the first word of their keys."""
_FLAGS = -1
"""In place of that word, where the question is about a state's actions."""
_REPLY = struct.Struct("4d")


class CalledBack(Indexed):
    """For an environment that stays Python. `reset` and `step` are compiled."""

    def __init__(self, environment: Indexed) -> None:
        self.reply = np.zeros(4)
        self.server = Server(functools.partial(_take_step, environment, self.reply.data))

    @trusted
    def reset(self) -> int:
        return self.step(-1, -1)[0]

    @trusted
    def step(self, state: int, action: int) -> Outcome:
        reply = self.reply
        reply[0], reply[1] = state, action
        self.server.call()
        return int(reply[0]), float(reply[1]), bool(reply[2]), bool(reply[3])


def _take_step(environment: Indexed, reply: memoryview) -> None:
    """NumPy would take several times as long to read and write so few numbers."""
    if (state := int(reply[0])) < 0:
        reply[0] = environment.reset()
    else:
        after, reward, terminated, truncated = environment.step(state, int(reply[1]))
        _REPLY.pack_into(reply, 0, after, reward, terminated, truncated)


class Remembered(Numbered):
    """For one that is compiled. It asks Python about each label once, and remembers the answer.

    `answers` is a hash table, with a row for each label: its key, and last its index.
    """

    def __init__(self, numbered: Numbered) -> None:
        self.environment, self.problem = numbered.environment, numbered.problem
        assert self.problem.actions is not None
        n_states = len(self.problem.states)
        self.answers, self.n_answers = np.zeros((0, 0), int), 0
        self.size = 4 << n_states.bit_length()
        self.flags = np.zeros((n_states, len(self.problem.actions)), bool)
        self.asked, self.told = np.zeros(_LONGEST_KEY + 1, int), np.zeros(2, int)
        self.server = Server(
            functools.partial(_answer, numbered, self.asked, self.told, self.flags)
        )

    @trusted
    def index(self, label: Any, is_an_end: bool) -> int:
        key = _key(label)
        if self.answers.shape[1] <= len(key) or 2 * self.n_answers > self.size:
            width = max(self.answers.shape[1], len(key) + 1)
            self.answers, self.n_answers = np.zeros((self.size, width), int), 0
        answers, place = self.answers, _hash(key) & (self.size - 1)
        while answers[place, 0] and not _begins_with(answers[place], key):
            place = (place + 1) & (self.size - 1)
        row, last = answers[place], answers.shape[1] - 1
        # That an end is no state holds only until another state is found.
        if row[0] and (row[last] >= 0 or (is_an_end and row[last] == -1 - self.told[1])):
            return int(row[last])
        self.n_answers += int(row[0] == 0)
        for i, word in enumerate(key):
            row[i] = self.asked[i] = word
        self.asked[_LONGEST_KEY] = is_an_end
        self.server.call()
        row[last] = self.told[0] if self.told[0] >= 0 else -1 - self.told[1]
        return int(row[last])

    @trusted
    def restrict(self, state: int, flags: Any) -> None:
        given, known = np.asarray(flags, bool), self.flags[state]
        if np.ndim(given) != 1:
            refuse("actions_available must return a flat array or a list, or None")
        message = "actions_available must flag each of the {} actions, not {}"
        require(len(given) == len(known), InputError, message, len(known), len(given))
        if np.any(given != known) or not np.any(known):
            known[:] = given
            self.asked[0], self.asked[1] = _FLAGS, state
            self.server.call()


@replaces(checked_outcome)
@trusted
def _checked_outcome(environment: Any, outcome: Any) -> Any:
    if not _has_four_items(outcome):
        refuse(BAD_OUTCOME)
    for flag in (outcome[2] == 0 or outcome[2] == 1, outcome[3] == 0 or outcome[3] == 1):
        require(flag, InputError, BAD_OUTCOME)
    return outcome


def _answer(numbered: Numbered, asked: Any, told: Any, flags: Any) -> None:
    if asked[0] == _FLAGS:
        return numbered.restrict(asked.item(1), flags[asked[1]])
    ((label,),) = packing.unpacked(_KINDS[asked[0]], iter(asked[1:, None]), 1, 1)
    told[:] = numbered.index(label, bool(asked[_LONGEST_KEY])), numbered.n_found
    return None


@trusted
def _begins_with(row: Any, key: Any) -> bool:
    differences = 0
    for i, word in enumerate(key):
        differences |= row[i] ^ word
    return differences == 0


@Primitive
def _has_four_items(code: Code, outcome: Value) -> Value:
    if isinstance(outcome, Conflict) and outcome is not REFUSED:
        raise code.refusal(_ONE_KIND.format(outcome.between))
    outcome = numbers.present(code, outcome)
    return Constant(isinstance(outcome, Items) and len(outcome.items) == 4)


@Primitive
def _key(code: Code, label: Value) -> Value:
    """A word for the label's kind, and then its own words."""
    if isinstance(label, Conflict):
        raise code.refusal(_ONE_KIND.format(label.between))
    if not _is_a_label(label) or len(own := words.words_of(label)) >= _LONGEST_KEY:
        raise code.refusal(
            f"a state must be a number, a string or a tuple of those, not {described(label)}; "
            "write a tuple's items out, as in (x[0], x[1])"
        )
    b, first = code.builder, word_for(repr(label))
    _KINDS[first] = label
    own = [b.bitcast(b.zext(word, words.as_kept(word.type)), INT) for word in own]
    return Items(tuple, tuple(Number(int, word=word) for word in (INT(first), *own)))


def _is_a_label(kind: Value) -> bool:
    if isinstance(kind, Items):
        return kind.cls is not list and all(map(_is_a_label, kind.items))
    return (
        _is_a_label(kind.inner) if isinstance(kind, Maybe) else isinstance(kind, Number | Constant)
    )


@Primitive
def _hash(code: Code, key: Items) -> Value:
    """Multiplied by 2**64 over the golden ratio, a word's bits all reach the upper half."""
    b, mixed = code.builder, INT(0)
    for each in key.items:
        mixed = b.mul(b.xor(mixed, numbers.whole(code, each)), INT(0x9E3779B97F4A7C15 - 2**64))
        mixed = b.xor(mixed, b.lshr(mixed, INT(32)))
    return Number(int, word=mixed)
