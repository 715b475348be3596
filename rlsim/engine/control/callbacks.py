"""An environment that stays Python, as a compiled controller reaches it."""

import ctypes
import functools

import numpy as np

from rlsim.compiler.library.callbacks import Callback, call_back
from rlsim.core.arrays import Floats
from rlsim.streams.environments import Indexed, Outcome


class CalledBack(Indexed):
    """`reset` and `step` are compiled. No error can cross C, so one is kept in `errors`."""

    def __init__(self, environment: Indexed) -> None:
        self.reply, self.errors = np.zeros(4), list[BaseException]()
        self._callback = Callback(functools.partial(_serve, environment, self.reply, self.errors))
        self.address = int(ctypes.cast(self._callback, ctypes.c_void_p).value or 0)

    def reset(self) -> int:
        return self.step(-1, -1)[0]

    def step(self, state: int, action: int) -> Outcome:
        reply = self.reply
        reply[0] = -1
        call_back(self.address, state, action)
        if reply[0] < 0:  # with no error kept, Ctrl-C came just outside the try
            raise KeyboardInterrupt
        return int(reply[0]), float(reply[1]), bool(reply[2]), bool(reply[3])


def _serve(
    environment: Indexed, reply: Floats, errors: list[BaseException], state: int, action: int
) -> None:
    try:
        reply[:] = environment.reset() if state < 0 else environment.step(state, action)
    except BaseException as error:
        errors.append(error)
