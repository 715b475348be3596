"""An environment that stays Python, as a compiled controller reaches it."""

import ctypes
from collections.abc import Iterator

import numpy as np

from rlsim.compiler.library.callbacks import Callback, call_back
from rlsim.core.arrays import Floats
from rlsim.streams.environments import Indexed, Outcome


class CalledBack(Indexed):
    """`reset` and `step` are compiled. No error can cross C, so one is kept in `errors`."""

    def __init__(self, environment: Indexed) -> None:
        self.reply, self.errors = np.zeros(4), list[BaseException]()
        server = _serving(environment, self.reply, self.errors)
        next(server)
        self._callback = Callback(server.__next__)
        self.address = int(ctypes.cast(self._callback, ctypes.c_void_p).value or 0)

    def reset(self) -> int:
        return self.step(-1, -1)[0]

    def step(self, state: int, action: int) -> Outcome:
        reply = self.reply
        reply[0], reply[1] = state, action
        call_back(self.address)
        if reply[0] < 0:
            raise RuntimeError("the environment has failed")
        return int(reply[0]), float(reply[1]), bool(reply[2]), bool(reply[3])


def _serving(environment: Indexed, reply: Floats, errors: list[BaseException]) -> Iterator[None]:
    """A generator wakes inside its `try`, where a function would meet a signal just before it."""
    try:
        while True:
            yield
            state, action = int(reply[0]), int(reply[1])
            reply[:] = environment.reset() if state < 0 else environment.step(state, action)
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    while True:
        reply[0] = -1
        yield
