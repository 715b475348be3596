"""Lets compiled code call Python, or a rule that was compiled apart."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from rlsim.compiler.library.operators import require
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation import numbers
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.replacements import Primitive
from rlsim.compiler.translation.values import NONE, Number, Value

_Callback = ctypes.CFUNCTYPE(None)
_SERVERS = weakref.WeakValueDictionary[int, "Server"]()


class CallbackFailed(Exception):
    """Its one detail is the address of the `Server` that holds the real error."""


class Server:
    """Lets compiled code call a function. No error can cross C, so one is kept in `errors`."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.errors, self.has_failed = list[BaseException](), np.zeros(1, bool)
        serving = _serving(function, self.errors, self.has_failed)
        next(serving)
        self._callback = _Callback(serving.__next__)
        self.address = int(ctypes.cast(self._callback, ctypes.c_void_p).value or 0)
        _SERVERS[self.address] = self

    @trusted
    def call(self) -> None:
        _call_back(self.address)
        require(not self.has_failed[0], CallbackFailed, "{}", self.address)


def error_of(address: int) -> BaseException:
    return _SERVERS[address].errors[0]


def _serving(
    function: Callable[[], None], errors: list[BaseException], has_failed: Any
) -> Iterator[None]:
    """A generator wakes inside its `try`, where a function would meet a signal just before it."""
    try:
        while True:
            yield
            function()
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    while True:
        has_failed[0] = True
        yield


@Primitive
def _call_back(code: Code, address: Value) -> Value:
    """ctypes takes the GIL for it."""
    function = ir.FunctionType(ir.VoidType(), []).as_pointer()
    code.builder.call(code.builder.inttoptr(numbers.whole(code, address), function), [])
    return NONE


@Primitive
def own_address(code: Code) -> Value:
    """Of the rule that is being translated, so that another can `call_rule` it."""
    return Number(int, word=code.builder.ptrtoint(code.builder.function, INT))


@Primitive
def call_rule(code: Code, address: Value, store: Value) -> Value:
    """One that takes no arrays. Return 0, or else the number of a failed check."""
    b, function = code.builder, ir.FunctionType(INT, [INT]).as_pointer()
    rule = b.inttoptr(numbers.whole(code, address), function)
    return Number(int, word=b.call(rule, [numbers.whole(code, store)]))
