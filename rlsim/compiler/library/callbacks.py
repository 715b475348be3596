"""Lets compiled code call Python, for an environment that cannot be compiled."""

import ctypes

from llvmlite import ir

from rlsim.compiler.translation import numbers
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import NONE, Value

Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


def call_back(address: int, first: int, second: int) -> None:
    """Call the `Callback` at this address. ctypes takes the GIL for it."""
    Callback(address)(first, second)


@replaces(call_back)
@Primitive
def _call_back(code: Code, *given: Value) -> Value:
    address, *words = (numbers.whole(code, each) for each in given)
    function = ir.FunctionType(ir.VoidType(), [INT, INT]).as_pointer()
    code.builder.call(code.builder.inttoptr(address, function), words)
    return NONE
