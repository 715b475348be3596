"""The syntax tree of a function, proved to be the code that Python would run."""

import ast
import bisect
import dis
import functools
import linecache
import types
from collections.abc import Iterable, Iterator
from typing import Any

texts: dict[tuple[str, str], None] = {}
"""Each file name and text seen so far. A file may be edited later, and a worker has no notebook."""

_UNTELLING = ("PUSH_NULL", "EXTENDED_ARG", "NOP")


def remember(functions: Iterable[types.FunctionType]) -> list[tuple[str, str]]:
    """Keep the present text of these functions' files. Return every text kept for those files."""
    files = {function.__code__.co_filename: function.__globals__ for function in functions}
    for file, namespace in files.items():
        linecache.checkcache(file)
        if lines := linecache.getlines(file, namespace):
            texts[file, "".join(lines)] = None
    return [each for each in texts if each[0] in files]


def tree_of(function: types.FunctionType) -> ast.FunctionDef | ast.Lambda | None:
    """None if no text that is at hand compiles to this function."""
    # cloudpickle drops the name of a function's file.
    for _, text in reversed(remember([function]) or list(texts)):
        if tree := _found_in(text, function.__code__):
            return tree
    return None


@functools.lru_cache(maxsize=1024)
def _found_in(text: str, code: types.CodeType) -> ast.FunctionDef | ast.Lambda | None:
    """It may stand on other lines: a notebook's reloader compiles one function at a time."""
    module, codes = _parsed(text)
    rewritten = "@pytest_ar" in code.co_names  # pytest has expanded its asserts
    namesakes = codes.get(code.co_name, [])
    in_place = [each for each in namesakes if _place(each) == _place(code)]
    for found in in_place + namesakes * (not rewritten):
        if rewritten or _instructions(found) == _instructions(code):
            trees = [node for node in ast.walk(module) if _defines(node, found)]
            return trees[-1] if trees else None  # type: ignore[return-value]
    return None


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[ast.Module, dict[str, list[types.CodeType]]]:
    codes: dict[str, list[types.CodeType]] = {}
    try:
        module = ast.parse(text)
        whole = compile(module, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:  # it is being edited
        return ast.Module([], []), codes
    for code in _nested(whole):
        codes.setdefault(code.co_name, []).append(code)
    _mangle(module, "")
    return module, codes


def _place(code: types.CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def _defines(node: ast.AST, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or node.lineno != code.co_firstlineno:
        return False
    begin, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    places = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    return code.co_name == "<lambda>" and all(begin <= place <= end for place in places)


def _instructions(code: types.CodeType) -> list[Any]:
    """Leaves out what differs when a notebook compiles a cell one statement at a time."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in _UNTELLING]
    offsets = [each.offset for each in kept]
    return [
        (
            each.opname.replace("LOAD_METHOD", "LOAD_ATTR"),
            bisect.bisect_left(offsets, each.argval)
            if each.opcode in dis.hasjrel
            else _plain(each.argval),
        )
        for each in kept
    ]


def _plain(argument: object) -> object:
    if isinstance(argument, types.CodeType):
        return _instructions(argument)
    return argument if isinstance(argument, frozenset) else repr(argument)


def _mangle(node: ast.AST, class_name: str) -> None:
    """Rename `self.__x` to `self._Class__x`, as Python does."""
    name = node.attr if isinstance(node, ast.Attribute) else ""
    if class_name and name.startswith("__") and not name.endswith("__"):
        node.attr = f"_{class_name}{name}"  # type: ignore[attr-defined]
    for child in ast.iter_child_nodes(node):
        _mangle(child, node.name.lstrip("_") if isinstance(node, ast.ClassDef) else class_name)
