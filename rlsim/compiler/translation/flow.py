"""Branches and loops: where paths meet, each name gets one value of a kind that holds them all."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from rlsim.compiler.translation import both_ways, memory
from rlsim.compiler.translation.code import Code, DeadEnd, NotInLanes
from rlsim.compiler.translation.values import NOT_SET, Number, Value
from rlsim.compiler.translation.words import assembled, widened, words_of

Names: TypeAlias = dict[str, Value]


class Edge(NamedTuple):
    """A path that waits to be led somewhere, with what its names hold."""

    block: Any
    names: Names


def merge(code: Code, edges: Sequence[Edge]) -> Names:
    """Go on from where these paths meet."""
    if not edges:
        raise DeadEnd
    b = code.builder
    b.position_at_end(b.append_basic_block())
    merged = {}
    for name in dict.fromkeys(name for edge in edges for name in edge.names):
        kind, *others = values = [edge.names.get(name, NOT_SET) for edge in edges]
        if any(other is not kind for other in others):
            for other in others:
                kind = code.joined(kind, other)
            kind = assembled(code, kind, b.phi)
            for edge, value in zip(edges, values, strict=True):
                _arrive(code, edge.block, value, kind)
        merged[name] = kind
    meeting = b.block
    for edge in edges:
        with b.goto_block(edge.block):
            b.branch(meeting)
    return merged


def branch(code: Code, condition: Number | bool, *arms: Callable[[], Names]) -> Names:
    """Take the first arm if the condition holds, and else the second."""
    if isinstance(condition, bool):
        return arms[not condition]()
    if condition.lanes:
        return both_ways.selected(code, condition, *arms)
    edges = []
    for block, arm in zip(split(code, condition), arms, strict=True):
        code.builder.position_at_end(block)
        with up_to_dead_end(code):
            names = arm()
            edges.append(Edge(code.builder.block, names))
    return merge(code, edges)


def choose(code: Code, condition: Number | bool, *arms: Callable[[], Value]) -> Value:
    return branch(code, condition, lambda: {"": arms[0]()}, lambda: {"": arms[1]()})[""]


def split(code: Code, condition: Number) -> tuple[Any, Any]:
    if condition.lanes:
        raise NotInLanes
    yes, no = code.builder.append_basic_block(), code.builder.append_basic_block()
    code.builder.cbranch(condition.word, yes, no)
    return yes, no


@contextlib.contextmanager
def up_to_dead_end(code: Code) -> Iterator[None]:
    stack = list(code.stack)
    with contextlib.suppress(DeadEnd):
        yield
    code.stack[:] = stack


class Loop:
    """A loop's head, where the names that its body assigns come round again."""

    def __init__(self, code: Code, names: Names, assigned: Collection[str]) -> None:
        b, before = code.builder, code.builder.block
        self._code, self._site, self._head = code, code.site(), b.append_basic_block()
        self.breaks: list[Edge] = []
        self.repeats: list[Edge] = []
        self._carried: Names = {}
        b.position_at_end(self._head)
        for name in assigned:
            first, key = names.get(name, NOT_SET), (self._site, name)
            kind = code.inferred.kinds[key] = code.joined(
                code.inferred.kinds.get(key, first), first
            )
            self._carried[name] = assembled(code, kind, b.phi)
            _arrive(code, before, first, self._carried[name])
        with b.goto_block(before):
            b.branch(self._head)
        self.names = names | self._carried

    def close(self) -> Names:
        """Lead `repeats` back to the head, and go on from where `breaks` meet."""
        code = self._code
        with up_to_dead_end(code):
            names = merge(code, self.repeats)
            memory.keep(code, *(names[name] for name in self._carried))
            for name, carried in self._carried.items():
                if code.fits((self._site, name), carried, names[name]):
                    _arrive(code, code.builder.block, names[name], carried)
            code.builder.branch(self._head)
        return merge(code, self.breaks)


def _arrive(code: Code, block: Any, value: Value, met: Value) -> None:
    with code.builder.goto_block(block):
        for phi, word in zip(words_of(met), words_of(widened(code, value, met)), strict=True):
            phi.add_incoming(word, block)
