"""Which learners can do without a table of states, and what those are given in its place."""

from typing import Any

import numpy as np

from rlsim.core.arrays import read_only
from rlsim.core.errors import InputError
from rlsim.core.predicting import VALUES
from rlsim.events import Run
from rlsim.plugin import LinearLearner
from rlsim.specs.copying import set_state
from rlsim.specs.spec import Spec


def predicts(cls: type) -> bool:
    """A class that was sent to a worker has a copy of the property."""
    return getattr(getattr(cls, "values", None), "fget", None) is VALUES.fget


def keeps_a_table(cls: type) -> bool:
    return not (issubclass(cls, LinearLearner) or predicts(cls))


def needs_finite_states(is_control: bool) -> InputError:
    examples = "linear-sarsa" if is_control else "linear-td"
    return InputError(
        "it keeps a table, and this source's states are continuous; use a linear learner such as "
        f"{examples}, or one that has predict(self, observations). With gym, observe can turn "
        "each observation into a label, which must hold no float if a linear controller runs too"
    )


def check_predictor(spec: Spec[Any], run: Run) -> None:
    if "initial" in spec.given:
        raise InputError("its values come from predict, so it takes no initial")
    if run.states.actions is not None:
        raise InputError('it has predict, which gives the values of states; leave out predict="q"')
    if run.is_control and not run.n_states:
        raise InputError("it has predict, so it needs continuous states or listed ones")


def hand_observations(instance: Any, spec: Spec[Any], run: Run) -> None:
    """To a learner that has `predict`. Among finite states they are the states' numbers."""
    problem = run.problem
    if problem.is_continuous:
        probes = problem.states.vectors
    else:
        try:
            known = problem.states.select(~problem.terminal).vectors
        except InputError as error:
            raise InputError(f"{spec.label}: {error}") from None
        probes = np.zeros((run.n_states, known.shape[1]))
        probes[~problem.terminal] = known
        set_state(instance, {"_observations": read_only(probes)})
    set_state(instance, {"_probes": read_only(probes), "_n_predicted": problem.entries.width})
