"""Translates expressions, in Python's order of evaluation."""

import ast
import contextlib
import functools
import inspect
import operator
import types
from collections.abc import Iterator, Sequence
from typing import Any

from rlsim.compiler.marking import is_trusted
from rlsim.compiler.translation import attributes, buffers, flow, fusion, indexing, numbers, sparse
from rlsim.compiler.translation.code import AlreadyRefused, Code, Place, is_library
from rlsim.compiler.translation.messages import for_syntax
from rlsim.compiler.translation.replacements import REPLACEMENTS
from rlsim.compiler.translation.slots import Slots
from rlsim.compiler.translation.values import (
    NONE,
    NOT_SET,
    REFUSED,
    Array,
    Buffer,
    Choice,
    Constant,
    Items,
    Maybe,
    Number,
    Outside,
    Sparse,
    Value,
    as_buffer,
    described,
)

OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    **{ast.Pow: operator.pow, ast.MatMult: operator.matmul},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert},
    **{ast.Not: operator.not_, ast.Is: operator.is_, ast.Eq: operator.eq, ast.NotEq: operator.ne},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    ast.In: operator.contains,
}
_NEGATED: dict[type, type] = {ast.IsNot: ast.Is, ast.NotIn: ast.In}
_FOR_TUPLES = operator.is_, operator.not_, operator.eq, operator.ne, operator.contains


class Expressions:
    """Those of one call of one function."""

    def __init__(
        self, code: Code, slots: Slots, function: types.FunctionType, names: flow.Names
    ) -> None:
        self.code, self.slots, self.function, self.names = code, slots, function, names
        self.is_library = is_library(function)

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        self.code.stack.append(Place(self.function, node))
        yield
        self.code.stack.pop()

    def visit(self, node: ast.AST) -> Any:
        with self.at(node):
            translate = getattr(self, f"visit_{type(node).__name__}", None)
            if translate is None:
                raise self.code.refusal(for_syntax(node))
            return translate(node)

    def kept(self, value: Value) -> Value:
        """The library's functions change no array that they are given, so formulas can wait."""
        return value if self.is_library else fusion.computed(self.code, value)

    def operands(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values = self._even_if_refused(nodes)
        if any(value is REFUSED for value in values):
            raise AlreadyRefused
        return values

    def _even_if_refused(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """One that rests on a refused line is `REFUSED`, so that the others are still looked at."""
        values, depth = list[Value](), len(self.code.stack)
        for node in nodes:
            if values and may_change_arrays(node):
                values = [self.kept(value) for value in values]
            try:
                if isinstance(node, ast.Starred):
                    values += self.unpacked(self.visit(node.value))
                else:
                    values.append(self.visit(node))
            except AlreadyRefused:
                if self.is_library and not is_trusted(self.function):  # it leads to no user's line
                    raise
                del self.code.stack[depth:]
                values.append(REFUSED)
        return values

    def unpacked(self, value: Value) -> Sequence[Value]:
        if not isinstance(value := numbers.present(self.code, value), Items):
            raise self.code.refusal(f"only a tuple can follow *, not {described(value)}")
        return value.items

    def condition(self, node: ast.expr) -> Number | bool:
        with self.at(node):
            value = self.either(node, True) if isinstance(node, ast.BoolOp) else self.visit(node)
            return numbers.truth(self.code, value)

    def operate(self, op: ast.AST, *operands: Value) -> Value:
        if negated := _NEGATED.get(type(op)):
            return self.operate(ast.Not(), self.operate(negated(), *operands))
        function = OPERATORS[type(op)]
        operands = operands[::-1] if function is operator.contains else operands
        known = [each.value for each in operands if isinstance(each, Constant)]
        if len(known) == len(operands):
            with contextlib.suppress(ArithmeticError, TypeError, ValueError):  # raised if reached
                return Constant(function(*known))
        if function is operator.matmul and (own := _own_operator(operands[0], "__matmul__")):
            return self.code.call(own, *operands)
        held = [x.inner if isinstance(x, Maybe) else x for x in operands]
        has_sequence = any(isinstance(x, Items) or as_buffer(x) for x in held)
        if has_sequence and not any(isinstance(x, Array) for x in held):
            if function is operator.add and all(_is_list(x) for x in held):
                return self.code.call(list.__add__, *operands)
            if function not in _FOR_TUPLES:
                raise self.code.refusal("this does not work on tuples or lists here; use np.array")
        return self.code.call(function, *operands)

    def either(self, node: ast.BoolOp, as_flag: bool, position: int = 0) -> Value:
        value: Value
        if as_flag:
            holds = self.condition(node.values[position])
            value = Constant(holds) if isinstance(holds, bool) else holds
        else:
            value = self.kept(self.visit(node.values[position]))
        if position == len(node.values) - 1:
            return value
        go_on, stop = functools.partial(self.either, node, as_flag, position + 1), lambda: value
        arms = (go_on, stop) if isinstance(node.op, ast.And) else (stop, go_on)
        return flow.choose(self.code, numbers.truth(self.code, value), *arms)

    def attribute(self, owner: Value, name: str, after: type | None = None) -> Value:
        value = attributes.get_attribute(self.code, self.slots, owner, name, after)
        holder = owner.cls.__name__ if isinstance(owner, Outside | Items) else described(owner)
        message = f"{holder!r} object has no attribute {name!r}"
        return numbers.checked_set(self.code, value, AttributeError, message)

    def subscripted(self, node: ast.Subscript) -> tuple[Value, Value]:
        owner, index = self.operands([node.value, node.slice])
        match node.slice:
            case ast.Constant(None) | ast.Attribute(attr="newaxis") if isinstance(owner, Array):
                index = Items(tuple, (index,))
        return owner, index

    def item(self, owner: Value, index: Value) -> Value:
        if isinstance(owner, Sparse):
            return sparse.picked(self.code, owner, index, indexing.get_item)
        if own := _own_operator(owner, "__getitem__"):
            return self._looked_up(own, owner, index)
        if isinstance(owner, Outside) and issubclass(owner.cls, dict | list | tuple):
            if not isinstance(index, Constant):
                return indexing.get_item(self.code, owner, index)
            value = self.slots.read(owner.path.item(index.value))
            error = KeyError if issubclass(owner.cls, dict) else IndexError
            return numbers.checked_set(self.code, value, error, repr(index.value))
        return indexing.get_item(self.code, owner, index)

    def _looked_up(self, get_item: Any, owner: Value, index: Value) -> Value:
        """The first index is given to the function, and any others go into what it returns."""
        is_tuple = isinstance(index, Items) and index.cls is tuple
        first, *others = index.items if isinstance(index, Items) and is_tuple else (index,)
        first = fusion.operand(self.code, first)
        if not isinstance(first, Array):
            first = Number(int, word=numbers.whole(self.code, first))
        elif others or (first.dtype, first.ndim) != (int, 1):
            raise self.code.refusal("index it by a state, or by a flat array of states")
        found = self.code.call(get_item, owner, fusion.computed(self.code, first))
        if not others:
            return found
        return self.item(found, Items(tuple, tuple(others)) if others[1:] else others[0])

    def visit_Constant(self, node: ast.Constant) -> Value:
        return Constant(node.value)

    def visit_Name(self, node: ast.Name) -> Value:
        own = self.function.__code__
        if node.id not in (*own.co_varnames, *own.co_cellvars, *self.names):
            return attributes.get_global(self.code, self.slots, self.function, node.id)
        value, message = self.names.get(node.id, NOT_SET), f"{node.id} has not been given a value"
        if value is REFUSED:
            raise AlreadyRefused
        return numbers.checked_set(self.code, value, UnboundLocalError, message)

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        match node.value:
            case ast.Call(ast.Name("super"), given) if len(given) in (0, 2):
                own = self.function.__code__.co_varnames[0]
                cls, owner = self.operands(given or [ast.Name("__class__"), ast.Name(own)])
                if isinstance(cls, Constant) and isinstance(owner, Outside | Choice):
                    return self.attribute(owner, node.attr, cls.value)
        return self.attribute(self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        return self.item(*self.subscripted(node))

    def visit_Slice(self, node: ast.Slice) -> Value:
        bounds = node.lower, node.upper, node.step
        return Items(slice, tuple(self.visit(each) if each else NONE for each in bounds))

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Value:
        items = tuple(fusion.computed(self.code, item) for item in self.operands(node.elts))
        is_tuple = isinstance(node, ast.Tuple)
        return Items(tuple, items) if is_tuple else buffers.written_out(self.code, items)

    visit_List = visit_Tuple

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        return self.operate(node.op, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        return self.operate(node.op, *self.operands([node.left, node.right]))

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        return self.either(node, False)

    def visit_Compare(self, node: ast.Compare) -> Value:
        def onward(position: int, left: Value, right: Value) -> Value:
            outcome = self.operate(node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return outcome
            return flow.choose(
                self.code,
                numbers.truth(self.code, outcome),
                lambda: onward(position + 1, right, self.visit(node.comparators[position + 1])),
                lambda: outcome,
            )

        return onward(0, *self.operands([node.left, node.comparators[0]]))

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        condition = self.condition(node.test)
        # A formula cannot wait past the point where two arms meet, even in the library.
        is_known = isinstance(condition, bool)
        kept = self.kept if is_known else functools.partial(fusion.computed, self.code)
        return flow.choose(
            self.code,
            condition,
            lambda: kept(self.visit(node.body)),
            lambda: kept(self.visit(node.orelse)),
        )

    def visit_Call(self, node: ast.Call) -> Value:
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.code.refusal("name each argument, in place of **")
        if isinstance(node.func, ast.Name) and node.func.id == "hasattr" and len(node.args) == 2:
            owner, name = self.operands(node.args)
            if isinstance(owner, Outside | Choice) and isinstance(name, Constant):
                value = attributes.get_attribute(self.code, self.slots, owner, name.value)
                unset = numbers.is_absent(self.code, value, NOT_SET)
                return self.operate(
                    ast.Not(), Constant(unset) if isinstance(unset, bool) else unset
                )
        nodes = node.func, *node.args, *(keyword.value for keyword in node.keywords)
        function, *given = self._even_if_refused(nodes)
        keywords = {str(keyword.arg): given.pop() for keyword in reversed(node.keywords)}
        return self.code.call(function, *given, **keywords)


def _own_operator(value: Value, name: str) -> Any:
    """That of one of rlsim's objects that stand in for a matrix."""
    method = getattr(value.cls, name, None) if isinstance(value, Outside) else None
    return method if inspect.isfunction(method) and method in REPLACEMENTS else None


def _is_list(value: Value) -> bool:
    return isinstance(value, Items | Buffer | Outside) and value.cls is list


@functools.lru_cache(maxsize=4096)
def may_change_arrays(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) for each in ast.walk(node))
