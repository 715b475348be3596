"""Writes a comprehension out as the statements that it stands for."""

import ast
import functools
from typing import Any

GIVEN, RESULT = "_given", "_found"


@functools.lru_cache(maxsize=1024)  # the same nodes in every pass, by which its sites are known
def as_statements(node: ast.ListComp | ast.GeneratorExp, settles_on: bool | None) -> list[ast.stmt]:
    """They leave a list in `RESULT`, or else what `any` (True) or `all` (False) would give.

    The outermost loop goes through `GIVEN`.
    """
    if settles_on is None:
        first, innermost = "[]", f"{RESULT}.append(item)"
    else:
        first = f"{not settles_on}"
        innermost = f"if {'' if settles_on else 'not '}item: {RESULT} = {settles_on}; break"
    body = _Filled(node).visit(ast.parse(innermost)).body
    for depth, loop in enumerate(reversed(node.generators)):
        if depth and settles_on is not None:
            body += _Filled(node).visit(ast.parse(f"if {RESULT} == {settles_on}: break")).body
        for test in reversed(loop.ifs):
            body = [_standing_for(test, ast.If(test, body, []))]
        given = ast.Name(GIVEN, ast.Load()) if loop is node.generators[0] else loop.iter
        body = [
            _standing_for(node, ast.For(loop.target, _standing_for(loop.iter, given), body, []))
        ]
    return [*_Filled(node).visit(ast.parse(f"{RESULT} = {first}")).body, *body]


def _standing_for(written: ast.AST, made: Any) -> Any:
    """A refusal shows what the user wrote."""
    made.written = written
    return ast.copy_location(made, written)


class _Filled(ast.NodeTransformer):
    """Puts the comprehension's element in place of `item`, and its line on everything else."""

    def __init__(self, comprehension: ast.ListComp | ast.GeneratorExp) -> None:
        self._comprehension = comprehension

    def generic_visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name) and node.id == "item":
            return self._comprehension.elt
        return _standing_for(self._comprehension, super().generic_visit(node))
