"""Translates the body of a function."""

import ast
import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

from rlsim.compiler.translation import (
    attributes,
    buffers,
    comprehensions,
    flow,
    fusion,
    indexing,
    numbers,
    sparse,
)
from rlsim.compiler.translation.code import (
    DETAILS,
    HEADER,
    INT,
    MAY_BE_NONE,
    TEXT,
    AlreadyRefused,
    DeadEnd,
    Refusal,
)
from rlsim.compiler.translation.expressions import OPERATORS, Expressions, may_change_arrays
from rlsim.compiler.translation.values import (
    NONE,
    NUMERIC,
    REFUSED,
    Array,
    Constant,
    Items,
    Keyed,
    Maybe,
    Number,
    Series,
    Value,
    View,
    described,
)

_ROUND = "round of the loop"
_TAKE_IT_ALL = [Constant(each) for each in (sum, min, max, sorted, list, collections.deque)]
"""To these, a generator is the same as a list."""


class Statements(Expressions):
    def returned(self, tree: ast.FunctionDef | ast.Lambda) -> Value:
        self._returns: list[flow.Edge] = []
        self._loops: list[flow.Loop] = []
        if isinstance(tree, ast.Lambda):
            return self.kept(self.visit(tree.body))
        with flow.up_to_dead_end(self.code):
            self.block(tree.body)
            self.visit_Return(ast.Return())
        if (value := flow.merge(self.code, self._returns)[""]) is REFUSED:
            raise AlreadyRefused
        return value

    def block(self, body: Sequence[ast.stmt], names: flow.Names | None = None) -> flow.Names:
        self.names = dict(self.names if names is None else names)
        for statement in body:
            stack, before = list(self.code.stack), dict(self.names)
            try:
                self.visit(statement)
            except (Refusal, AlreadyRefused) as error:
                if self.is_library:
                    raise
                self.code.stack[:], self.names = stack, before
                self._pass_over(statement, error)
        return self.names

    def _pass_over(self, statement: ast.stmt, error: Exception) -> None:
        """Go on after a refusal, so that it can list every line. The code will never be run."""
        code = self.code
        code.refusals += [error] if isinstance(error, Refusal) else []
        code.builder.position_at_end(code.builder.append_basic_block())
        self.names = names = self.names | dict.fromkeys(_assigned(statement), REFUSED)
        if isinstance(statement, ast.Return):
            self._jump(self._returns, {"": REFUSED})
        if isinstance(statement, ast.FunctionDef):
            names[statement.name] = REFUSED
            return
        outer = self._loops
        for body in (getattr(statement, name, []) for name in ("body", "orelse", "finalbody")):
            self._loops = [*outer, flow.Loop(code, names, [])]  # for any break to leave
            with flow.up_to_dead_end(code):
                self.block(body, names)
            code.builder.position_at_end(code.builder.append_basic_block())
        self.names, self._loops = names, outer

    def assign(self, target: ast.expr, value: Value) -> None:
        code = self.code
        if isinstance(value, Series) and not value.reusable:
            raise code.refusal("write zip, enumerate and reversed in the for statement itself")
        match target:
            case ast.Name(name):
                self.names[name] = self.kept(value)
            case ast.Attribute(owner, name):
                value = self.kept(sparse.whole(code, value))
                attributes.set_attribute(code, self.slots, self.visit(owner), name, value)
            case ast.Subscript():
                value = self.kept(value) if may_change_arrays(target) else value
                indexing.set_item(code, *self.subscripted(target), value)
            case ast.Tuple(targets) | ast.List(targets):
                for each, item in zip(targets, self._items(value, len(targets)), strict=True):
                    self.assign(each, item)
            case _:
                raise code.refusal("name each item, in place of *")

    def _items(self, value: Value, count: int) -> Sequence[Value]:
        code, message = self.code, f"expected {count} values to unpack, got {{}}"
        if isinstance(value := numbers.present(code, value), Items) and len(value.items) == count:
            return value.items
        series = indexing.series(code, value)
        fits = code.builder.icmp_signed("==", series.length, INT(count))
        code.require(fits, ValueError, message, series.length)
        return [series.item(INT(i)) for i in range(count)]

    def generated(self, node: ast.GeneratorExp, given: Value) -> Value:
        """Its items one at a time, if there is one for each round. If not, a list of them."""
        loop, *others = node.generators
        if others or loop.ifs:
            return self._written_out(node, given)
        series = indexing.series(self.code, given)
        element = functools.partial(self._element, node, self.names)
        return Series(series.length, lambda i: element(series.item(i)), False, series.has)

    def visit_ListComp(self, node: ast.ListComp) -> Value:
        """Over a tuple, its length is known. It may then hold anything, such as arrays."""
        loop, *others = node.generators
        given = numbers.present(self.code, self.visit(loop.iter))
        if others or loop.ifs or not isinstance(given, Items):
            return self._written_out(node, given)
        return buffers.written_out(
            self.code, [self._element(node, self.names, x) for x in given.items]
        )

    def _element(
        self, node: ast.GeneratorExp | ast.ListComp, names: flow.Names, item: Value
    ) -> Value:
        outer, self.names = self.names, dict(names)
        try:
            with self.at(node):
                self.assign(node.generators[0].target, item)
                return self.kept(self.visit(node.elt))
        finally:
            self.names = outer

    def _written_out(
        self,
        node: ast.GeneratorExp | ast.ListComp,
        given: Value,
        settles_on: bool | None = None,
    ) -> Value:
        """`given` is what its first loop goes through."""
        names = self.names
        inner = names | {comprehensions.GIVEN: given}
        found = self.block(comprehensions.as_statements(node, settles_on), inner)
        self.names = names
        if found[comprehensions.RESULT] is REFUSED:
            raise AlreadyRefused
        return found[comprehensions.RESULT]

    def visit_Call(self, node: ast.Call) -> Value:
        match node:
            case ast.Call(called, [ast.GeneratorExp() as first, *others], keywords):
                function = self.visit(called)
                if function in (Constant(any), Constant(all)) and not (others or keywords):
                    given = self.visit(first.generators[0].iter)
                    return self._written_out(first, given, settles_on=function == Constant(any))
                if function in _TAKE_IT_ALL:  # the other arguments come before its first item
                    given = self.kept(self.visit(first.generators[0].iter))
                    more = [self.kept(self.visit(each)) for each in others]
                    named = {str(x.arg): self.kept(self.visit(x.value)) for x in keywords}
                    return self.code.call(function, self.generated(first, given), *more, **named)
        return super().visit_Call(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        value = self.kept(value) if len(node.targets) > 1 else value
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        code = self.code
        put: Callable[[Value], None]
        match node.target:
            case ast.Subscript():
                owner, index = map(self.kept, self.subscripted(node.target))
                with self.at(node.target):
                    old = self.item(owner, index)
                put = functools.partial(indexing.set_item, code, owner, index)
                put_back = not indexing.keeps_its_array(owner, index)
            case ast.Attribute(owner_node, name):
                owner = self.visit(owner_node)
                old = self.attribute(owner, name)
                put_back = not attributes.keeps_its_array(self.slots, owner, name)
                put = functools.partial(attributes.set_attribute, code, self.slots, owner, name)
            case target:
                old, put_back = self.visit(target), False
                put = functools.partial(self.assign, target)
        old = numbers.present(code, old)
        if isinstance(node.op, ast.Add) and (buffer := buffers.of(code, old)):
            more = self.visit(node.value)
            code.call(list.extend, buffer, more)
            return put(buffer) if put_back else None
        if isinstance(old, Number) and old.mutable:
            raise code.refusal("NumPy has made this an array with no axes; put float() round it")
        change = self.visit(node.value)
        if sparse.add_in_place(code, old, OPERATORS[type(node.op)], change):
            return put(old) if put_back else None
        new = self.operate(node.op, old, change)
        if not isinstance(old, View):
            return put(self.kept(new))
        if isinstance(new, Array) and NUMERIC.index(new.dtype) > NUMERIC.index(old.dtype):
            raise code.refusal(f"NumPy cannot put {described(new)} into {described(old)} either")
        fusion.assign(code, old, new)
        return put(old) if put_back else None

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Subscript):
                raise self.code.refusal("assign None")
            owner, index = self.subscripted(target)
            if not (buffer := buffers.of(self.code, numbers.present(self.code, owner))):
                raise self.code.refusal("only the items of a list or a deque can be deleted here")
            self.code.call(list.__delitem__, buffer, index)

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_If(self, node: ast.If) -> None:
        arms = [functools.partial(self.block, arm, self.names) for arm in (node.body, node.orelse)]
        self.names = flow.branch(self.code, self.condition(node.test), *arms)

    def visit_While(self, node: ast.While) -> None:
        self._loop(node, lambda _: self.condition(node.test), lambda _: None)

    def visit_For(self, node: ast.For) -> None:
        with self.at(node.iter):
            series = indexing.series(self.code, self.visit(node.iter))
        if self.is_library:
            self.code.count_work(series.length)
        self._loop(
            node,
            lambda i: Number(bool, word=indexing.has_item(self.code, series, i)),
            lambda i: self.assign(node.target, series.item(i)),
        )

    def _loop(
        self,
        node: ast.For | ast.While,
        goes_on: Callable[[Any], Number | bool],
        begin_round: Callable[[Any], None],
    ) -> None:
        code, b, counter = self.code, self.code.builder, f"{_ROUND} {len(self._loops)}"
        first = self.names | {counter: Number(int, word=INT(0))}
        # An array that is only changed in place stays the same array.
        assigned = [
            name
            for name in _assigned(node)
            if name in _bound_anew(node) or not isinstance(first.get(name), View)
        ]
        loop = flow.Loop(code, first, [counter, *assigned])
        i = numbers.whole(code, loop.names[counter])
        self.names = names = loop.names | {counter: Number(int, word=b.add(i, INT(1)))}

        def go_round() -> flow.Names:
            if not self.is_library:
                code.count_work(INT(1))
                code.poll_interrupt()
            self.names, outer = dict(names), self._loops
            self._loops = [*outer, loop]
            try:
                begin_round(i)
                self.block(node.body)
            finally:
                self._loops = outer
            return self._jump(loop.repeats, self.names)

        def finish() -> flow.Names:
            return self._jump(loop.breaks, self.block(node.orelse, names))

        with flow.up_to_dead_end(code):
            flow.branch(code, goes_on(i), go_round, finish)
        self.names = loop.close()

    def _jump(self, edges: list[flow.Edge], names: flow.Names) -> flow.Names:
        edges.append(flow.Edge(self.code.builder.block, names))
        raise DeadEnd

    def visit_Break(self, node: ast.Break) -> None:
        self._jump(self._loops[-1].breaks, self.names)

    def visit_Continue(self, node: ast.Continue) -> None:
        self._jump(self._loops[-1].repeats, self.names)

    def visit_Return(self, node: ast.Return) -> None:
        value: Value
        match node.value:
            case ast.Dict(keys, values) if self.code.takes_dicts:
                value = self._keyed(keys, values)
            case ast.Call(ast.Name("dict"), [], named) if self.code.takes_dicts:
                keys = [ast.Constant(each.arg) if each.arg else None for each in named]
                value = self._keyed(keys, [each.value for each in named])
            case returned:
                value = self.kept(self.visit(returned)) if returned else NONE
        self._jump(self._returns, {"": value})

    def _keyed(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Keyed:
        items: dict[str, Value] = {}
        for key, each in zip(keys, values, strict=True):
            match key and self.visit(key), self.kept(self.visit(each)):
                case Constant(str(name)), value:
                    items[name] = value
                case None, Keyed(others):
                    items |= others
                case _:
                    raise self.code.refusal("write each key out as text")
        return Keyed(items)

    def visit_Assert(self, node: ast.Assert) -> None:
        holds = self.condition(node.test) if __debug__ else True
        message = functools.partial(self._message, node.msg)
        if isinstance(holds, Number) and holds.lanes:
            self.code.require(holds.word, AssertionError, *message())
        else:
            flow.branch(self.code, holds, dict, lambda: self.code.fail(AssertionError, *message()))

    def visit_Raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        error = self.visit(call.func if call else node.exc) if node.exc else NONE
        is_class = isinstance(error, Constant) and isinstance(error.value, type)
        if not is_class or (call and (call.keywords or len(call.args) > 1)):
            raise self.code.refusal('write it as raise SomeError("a message")')
        self.code.fail(error.value, *self._message(call.args[0] if call and call.args else None))

    def _message(self, node: ast.expr | None) -> tuple[Any, ...]:
        """Text with a gap for each number that it shows, and then those numbers."""
        text, details = "", list[Any]()
        for part in node.values if isinstance(node, ast.JoinedStr) else [node] if node else []:
            form = ""
            if isinstance(part, ast.FormattedValue):
                form = ast.unparse(part.format_spec)[2:-1] if part.format_spec else ""
                form, part = "" if "{" in form else form, part.value
            value = self.visit(part)
            if isinstance(value, Constant):
                text += self._formatted(value.value, form).replace("{", "{{").replace("}", "}}")
            elif isinstance(value, Number):
                details.append(value.word)
                text += f"{{{TEXT if value.dtype is str else ''}:{form}}}"
            elif isinstance(value, Maybe):
                details += [numbers.number(self.code, value.inner).word, value.tag]
                text += f"{{{MAY_BE_NONE}:{form}}}"
            if not isinstance(value, Constant | Number | Maybe) or len(details) > HEADER - DETAILS:
                raise self.code.refusal("a message can show text and a few single numbers")
        return text, *details

    def _formatted(self, constant: object, form: str) -> str:
        try:
            return format(constant, form)
        except (TypeError, ValueError) as error:
            raise self.code.refusal(f"this message cannot be shown: {error}") from None


@functools.lru_cache(maxsize=1024)
def _assigned(loop: ast.AST) -> list[str]:
    names = (each for each in ast.walk(loop) if isinstance(each, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


@functools.lru_cache(maxsize=1024)
def _bound_anew(loop: ast.AST) -> set[str]:
    """Those of them that are given a value other than by `+=` or its like."""
    in_place = {each.target for each in ast.walk(loop) if isinstance(each, ast.AugAssign)}
    names = (each for each in ast.walk(loop) if isinstance(each, ast.Name) and each not in in_place)
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
