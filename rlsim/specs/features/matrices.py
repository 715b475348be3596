"""Turns a linear learner's `features` into a checked matrix over a run's states."""

import contextlib
from collections.abc import Iterator

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Mask
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.plugin import Features
from rlsim.specs.features.encoding import continuous_basis, matrix_of
from rlsim.specs.features.given import Given
from rlsim.specs.features.reader import FeatureReader
from rlsim.specs.spec import Spec


def basis_for(features: Spec[Features] | None, problem: Problem) -> Basis:
    """With None, each state has a feature to itself."""
    if problem.is_continuous:
        assert features is not None
        with _blamed_on(features):
            return continuous_basis(features.prototype, problem.states)
    plain, model = attrs.evolve(problem.states, actions=None), problem.model
    needed = np.any(~problem.terminal.reshape(len(plain), -1), axis=1)
    if features is None:
        return _one_hot(problem, plain, needed)
    # A plugin gets the same states under any policy, though a policy may make more of them ends.
    offered = needed if model is None else needed | ~model.terminal
    states, plugin = plain.select(offered), features.prototype  # which may have read a file
    with _blamed_on(features):
        reader = FeatureReader(problem, plain, offered, needed)
        matrix, names = reader.read(
            matrix_of(plugin, states), in_order=not isinstance(plugin, Given)
        )
        other = plugin.same_span(states)
        same_span = None if other is None else reader.read(other, in_order=True)[0]
    if reader.by_pair:
        return Basis(matrix, {"feature": names})
    return _for_each_action(Basis(matrix, {"feature": names}, same_span), problem)


@contextlib.contextmanager
def _blamed_on(features: Spec[Features]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"the features {features.label}: {error}") from None


def _one_hot(problem: Problem, plain: States, needed: Mask) -> Basis:
    (states,) = needed.nonzero()
    try:
        Basis.refuse_oversize(len(problem.states), len(states) * len(problem.states) // len(plain))
    except InputError as error:
        raise InputError(f"without features, each state has its own: {error}") from None
    matrix = np.zeros((len(plain), len(states)))
    matrix[states, np.arange(len(states))] = 1.0
    names = {"feature": plain.labels[states]}
    return _for_each_action(Basis(matrix, names, one_hot=True), problem)


def _for_each_action(basis: Basis, problem: Problem) -> Basis:
    """Under `predict="q"`, an action's block of the features is the state's, and the rest are 0."""
    actions, (n_states, n_features) = problem.states.actions, basis.matrix.shape
    if actions is None:
        return basis
    Basis.refuse_oversize(n_states * len(actions), n_features * len(actions))

    def copied(matrix: Floats) -> Floats:
        blocks = np.einsum("ab,sf->sabf", np.eye(len(actions)), matrix)
        return np.where(problem.terminal[:, None], 0.0, blocks.reshape(len(problem.states), -1))

    return Basis(
        copied(basis.matrix),
        {
            "feature": np.tile(basis.names["feature"], len(actions)),
            "action": actions.repeat(n_features),
        },
        None if basis.same_span is None else copied(basis.same_span),
        basis.one_hot,
    )
