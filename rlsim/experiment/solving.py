"""`rlsim.solve` and `rlsim.feature_table`: what a run would aim at, and work with."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from rlsim.core import memory
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError, checked_count, unknown
from rlsim.core.problem import Problem, checked_share
from rlsim.engine.bases import feature_rng, own_features
from rlsim.events import Run
from rlsim.experiment.definition import problem_of
from rlsim.mdp.dynamics import Dynamics
from rlsim.mdp.evaluation import Values, as_series, exact_values
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.problems import sample_number
from rlsim.specs.sweeps import as_source, one_set_of_features
from rlsim.streams.budget import Budget
from rlsim.streams.pairs import over_pairs
from rlsim.streams.view import View

Predict = Literal["v", "q"]


@memory.shortage_explained()
def solve(
    source: Any,
    *,
    gamma: float | None = None,
    policy: Any = None,
    predict: Predict = "v",
    features: Any = None,
    lam: float | None = None,
    behaviour: Any = None,
    horizon: int | None = None,
) -> Values:
    """The exact values of a policy, indexed by state, and by action too if `predict="q"`.

    With a `horizon`, only the rewards of that many steps count.

    With `features` or `lam`, they are the values at linear TD(λ)'s fixed point, under the
    `behaviour`'s share of time in each state. `lam` is 0 by default, and 1 gives the best fit.
    """
    if predict not in ("v", "q"):
        raise unknown("predict", predict, "vq")
    if features is None and lam is None:
        if behaviour is not None:
            raise InputError(
                "exact values do not depend on the behaviour; leave it out, or give features or lam"
            )
        return exact_values(source, gamma, policy, predict, horizon)
    if horizon is not None:
        raise InputError("TD's fixed point has no horizon; leave out horizon, or features and lam")
    lam = checked_share("lam", 0.0 if lam is None else lam)
    problem = _problem(source, gamma, policy, behaviour, predict)
    try:
        dynamics = Dynamics.of(problem)
    except InputError as error:
        raise InputError(f"solve: {error}") from None
    rng = np.random.default_rng(0)
    basis = _basis(problem, features, rng)
    if rng.random() != np.random.default_rng(0).random():
        raise InputError(
            "this source draws its features anew for each run; "
            "give features=rlsim.feature_table(source, run=0), or others"
        )
    assert problem.model is not None
    values = np.where(problem.terminal, 0.0, dynamics.fixed_point(basis, lam))
    return as_series(
        problem.model, values.reshape(problem.model.shape) if predict == "q" else values
    )


def feature_table(
    source: Any, features: Any = None, *, predict: Predict = "v", seed: int = 0, run: int = 0
) -> pd.DataFrame:
    """The features that a linear learner would get: a row for each state, and a column for each.

    `seed` and `run` matter where the source draws its own features for each run.
    """
    if predict not in ("v", "q"):
        raise unknown("predict", predict, "vq")
    found = as_source(source)
    # Any discount below 1 will do, and with it no policy can be refused for never ending.
    problem = _problem(found, None if found.default_gamma < 1 else 0.0, None, None, predict)
    if not len(problem.states):
        raise InputError("this source finds its states as it goes, so they cannot be listed")
    played = Run(
        problem=problem,
        budget=Budget("step", 1, 1),
        index=checked_count("run", run),
        seed=checked_count("seed", seed),
        sample=sample_number(found),
    )
    basis, ends = _basis(problem, features, feature_rng(played)), problem.terminal
    columns = pd.DataFrame(basis.names).set_index(list(basis.names)).index
    shown = np.flatnonzero(~ends)
    return pd.DataFrame(basis.matrix[shown], problem.states.pandas_index(shown), columns)


def _problem(
    source: Any, gamma: float | None, policy: Any, behaviour: Any, predict: Predict
) -> Problem:
    problem = problem_of(as_source(source), gamma, policy, behaviour)
    return over_pairs(problem) if predict == "q" else problem


def _basis(problem: Problem, features: Any, rng: np.random.Generator) -> Basis:
    view = View(problem)
    chosen = own_features(view.problem, rng) if features is None else one_set_of_features(features)
    basis = basis_for(chosen, view.problem)
    return view.real_basis(basis) or basis
