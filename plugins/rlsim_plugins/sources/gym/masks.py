"""The actions that an environment allows, by `info["action_mask"]` or `action_masks()`."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

import rlsim
from rlsim_plugins.sources.gym import wrappers

_MAPPINGS = dict, Mapping
"""The first is much the quicker to test for."""


class Masks:
    """Call it with the `info` of the latest reset or step. It gives None if there is no mask."""

    def __init__(self, env: Any, actions: range) -> None:
        self._env, self._shape = env, (len(actions),)
        self._has_method = env.has_wrapper_attr("action_masks")
        self._changer, self._is_translated = _action_wrapper(env)

    def __call__(self, info: Any) -> rlsim.Mask | None:
        in_info = isinstance(info, _MAPPINGS) and not self._is_translated
        given = info.get("action_mask") if in_info else None
        if given is None and self._has_method:
            given = self._env.get_wrapper_attr("action_masks")
            given = given() if callable(given) else given
        if given is None:
            return None
        if self._changer and not self._is_translated:
            raise rlsim.InputError(
                f"{self._changer} changes the actions, so the mask from inside it is of other "
                "ones; give that wrapper a method action_masks(), or give masks=False"
            )
        mask = np.asarray(given)
        if mask.shape != self._shape or not ((mask == 0) | (mask == 1)).all():
            raise rlsim.InputError(
                f"an action mask must hold 0 or 1 for each of the {self._shape[0]} actions, not "
                f"{given!r:.60}; correct it, or give masks=False"
            )
        return mask.astype(bool)


def _action_wrapper(env: Any) -> tuple[str | None, bool]:
    """The outermost one's name, and whether it or a wrapper around it has a mask of its own."""
    has_mask = False
    for layer in wrappers.layers(env):
        has_mask |= hasattr(layer, "action_masks")
        if isinstance(layer, rlsim.require("gymnasium", extra="gym").ActionWrapper):
            return type(layer).__name__, has_mask
    return None, False


def are_described(env: Any) -> bool:
    """Whether `P` says what every action does, so that a masked one is no fault to take."""
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        table, n_actions = env.unwrapped.P, env.unwrapped.action_space.n
        listed = {sum(map(_are_outcomes, _items(row))) for row in _items(table)}
        return listed - {0} == {n_actions}
    return False


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, Mapping) else container


def _are_outcomes(entry: Any) -> bool:
    return len(entry) > 0 and len(entry[0]) == 4
