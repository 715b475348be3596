"""Features that are worked out from one vector at a time, for finite and continuous states."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, read_only
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.states import States, as_labels
from rlsim.plugin import Features
from rlsim.specs.copying import own_copy
from rlsim.specs.features.given import Given
from rlsim.streams.encoded import Encoder

MOST_FEATURES = 10_000_000


def continuous_basis(plugin: Features, states: States) -> Basis:
    """Its matrix has a row for each probe."""
    if isinstance(plugin, Given) and not callable(plugin.data):
        raise InputError(
            "the states are continuous, so a table's rows mean nothing; give a function of the "
            "observation, or a plugin such as tiles"
        )
    if not _encodes(plugin):
        raise InputError(
            "the states are continuous, and these describe only finite ones; give a function of "
            "the observation, or a plugin that has encode or indices, such as tiles"
        )
    encoder, names = _prepared(plugin, states)
    Basis.refuse_oversize(len(states), encoder.count)
    matrix: Any = encoder.rows_of(states.vectors)
    return Basis(matrix, {"feature": names}, encoder=encoder)


def matrix_of(plugin: Features, states: States) -> Any:
    """For finite states, in a form that `Features.matrix` may return."""
    if type(plugin).matrix is not Features.matrix or not _encodes(plugin):
        return plugin.matrix(states)
    encoder, names = _prepared(plugin, states)
    Basis.refuse_oversize(len(states), encoder.width)
    index = pd.Index(states.labels, name="state", tupleize_cols=False)
    cells = encoder.rows_of(states.vectors).of_probes()
    return pd.DataFrame(cells, index, pd.Index(names, tupleize_cols=False))


def _encodes(plugin: Features) -> bool:
    return _is_sparse(plugin) or type(plugin).encode is not Features.encode


def _is_sparse(plugin: Features) -> bool:
    return type(plugin).indices is not Features.indices


def _prepared(prototype: Features, states: States) -> tuple[Encoder, Array]:
    plugin = copy.copy(prototype) if isinstance(prototype, Given) else own_copy(prototype)
    plugin.prepare(states)
    encoder = Encoder.of(plugin, _is_sparse(plugin), read_only(states.vectors)[0])
    if encoder.width > MOST_FEATURES:
        raise InputError(
            f"there would be {encoder.width:,}, and the limit is {MOST_FEATURES:,}; give fewer"
        )
    given = plugin.feature_names()
    names = np.arange(encoder.width) if given is None else as_labels(given)
    if len(names) != encoder.width:
        raise InputError(f"feature_names must name each of the {encoder.width}, not {len(names)}")
    return encoder, names
