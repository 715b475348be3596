"""Lets compiled code call Python, for an environment that cannot be compiled."""

import ctypes

from llvmlite import ir

from rlsim.compiler.translation import numbers
from rlsim.compiler.translation.code import Code
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import NONE, Value

Callback = ctypes.CFUNCTYPE(None)


def call_back(address: int) -> None:
    """Call the `Callback` at this address. ctypes takes the GIL for it."""
    Callback(address)()


@replaces(call_back)
@Primitive
def _call_back(code: Code, address: Value) -> Value:
    function = ir.FunctionType(ir.VoidType(), []).as_pointer()
    code.builder.call(code.builder.inttoptr(numbers.whole(code, address), function), [])
    return NONE
