"""Learners that keep no table, and give their values by `predict(self, observations)`."""

import inspect
from typing import Any

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError


def has_predict(cls: type) -> bool:
    """As with a hook, the parameter's name counts, so that any other `predict` is left alone."""
    method = getattr(cls, "predict", None)
    return callable(method) and "observations" in inspect.signature(method).parameters


def predictions(learner: Any, observations: Floats) -> Floats:
    """As a flat array. A controller has a number for each action."""
    values, width = np.asarray(learner.predict(observations), float), learner._n_predicted
    if np.size(values) != len(observations) * width or (
        np.ndim(values) and len(values) != len(observations)
    ):
        raise InputError(
            f"predict must return a value for each of the {len(observations)} observations, or for "
            "a controller a row for each, with a value for each action"
        )
    return np.ravel(values)


def _values(learner: Any) -> Floats:
    return predictions(learner, learner._probes)


def _refuse_values(learner: Any, table: Floats) -> None:
    raise AttributeError("the values of a learner that has predict come from that method")


VALUES = property(_values, _refuse_values)
