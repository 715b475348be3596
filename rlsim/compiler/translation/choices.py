"""Code for an object that is chosen as the rule runs, such as each child in a loop over them."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from rlsim.compiler.translation import flow
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.values import Choice, Method, Value


def for_each_option(code: Code, choice: Choice, emit: Callable[[Any], Value]) -> Value:
    """A branch for each option, and the value of the one that is taken."""
    options = sorted(choice.options, key=code.tag_of)
    return _branches(code, choice, [[each] for each in options], lambda own: emit(own[0]))


def call(code: Code, choice: Choice, *given: Value, **named: Value) -> Value:
    """A method is translated once for all the objects that have it, unless they are too unlike."""
    groups: dict[Hashable, list[Any]] = {}
    for each in sorted(choice.options, key=code.tag_of):
        key = each.function if isinstance(each, Method) and code.inferred.shares_methods else each
        groups.setdefault(key, []).append(each)

    def emit(own: Sequence[Any]) -> Value:
        if len(own) == 1:
            return code.call(own[0], *given, **named)
        methods = Choice(frozenset(own), choice.tag)
        owner = for_each_option(code, methods, operator.attrgetter("owner"))
        return code.call(own[0].function, owner, *given, **named)

    return _branches(code, choice, list(groups.values()), emit)


def _branches(
    code: Code, choice: Choice, groups: Sequence[Sequence[Value]], emit: Callable[[Any], Value]
) -> Value:
    b, edges = code.builder, []
    blocks = [b.append_basic_block() for _ in groups]
    switch = b.switch(choice.tag, blocks[-1])
    for block, group in zip(blocks, groups, strict=True):
        for option in group:
            switch.add_case(INT(code.tag_of(option)), block)
        b.position_at_end(block)
        with flow.up_to_dead_end(code):
            value = emit(group)
            edges.append(flow.Edge(b.block, {"": value}))
    return flow.merge(code, edges)[""]
