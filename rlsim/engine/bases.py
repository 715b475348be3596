"""The features of one run's linear learners."""

from collections.abc import Hashable

import attrs
import numpy as np

from rlsim.core.basis import Basis
from rlsim.core.problem import Problem
from rlsim.events import Run
from rlsim.plugin import Features
from rlsim.specs.features.given import sameness
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import one_set_of_features


class Bases:
    """The features of one run's learners, each set worked out once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._by_spec: dict[Spec[Features] | None, Basis] = {}
        self._by_sameness: dict[Hashable, Basis] = {}

    def of(self, features: Spec[Features] | None) -> Basis:
        """None stands for the source's own, or else for one-hot or, if need be, for tiles."""
        if features not in self._by_spec:
            if (key := sameness(features)) not in self._by_sameness:
                chosen = features or own_features(self._run.problem, feature_rng(self._run))
                self._by_sameness[key] = basis_for(chosen, self._run.problem)
            self._by_spec[features] = self._by_sameness[key]
        return self._by_spec[features]


def feature_rng(run: Run) -> np.random.Generator:
    return np.random.default_rng(run.seed_sequence(1))


def own_features(problem: Problem, rng: np.random.Generator) -> Spec[Features] | None:
    if problem.features is None:
        return one_set_of_features("tiles") if problem.is_continuous else None
    return attrs.evolve(one_set_of_features(problem.features(rng)), label="of the source")


def own_features_vary(problem: Problem) -> bool:
    """Whether each run asks for its own. Continuous ones are costly, so only if they are drawn."""
    if problem.features is None or not problem.is_continuous:
        return problem.features is not None
    problem.features(rng := np.random.default_rng(0))
    return rng.random() != np.random.default_rng(0).random()
