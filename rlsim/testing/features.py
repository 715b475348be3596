"""The check of a plugin that gives features."""

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.plugin import Features
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.spec import Spec
from rlsim.testing.verdicts import Fault, NotApplicable

_GRID = [(row, column) for row in range(4) for column in range(3)]
_SAMPLES_OF_STATES = (
    States(range(1, 20)),
    States.from_parts(["row", "column"], _GRID),
    States(["a", "b", "c", "d"]),
)


def matrix(spec: Spec[Features]) -> None:
    """It gives each state a row of finite numbers."""
    _first_matrix(spec)


def matrix_or_skip(spec: Spec[Features]) -> Floats:
    try:
        return _first_matrix(spec)
    except Fault:  # `matrix` has been waived
        raise NotApplicable("it refuses every sample of states") from None


def _first_matrix(spec: Spec[Features]) -> Floats:
    """For the first sample of states that it accepts."""
    refusals = []
    for states in _SAMPLES_OF_STATES:
        try:
            return basis_for(spec, Problem(stream=lambda _: [], gamma=1.0, states=states)).matrix
        except InputError as refusal:
            refusals.append(str(refusal))
    raise Fault(
        "the states 1 to 19, then a grid with the parts row and column, then letters",
        "a matrix for one of them",
        "; ".join(dict.fromkeys(refusals)),
        "return an array with a row for each state given; if it suits only one source's states, "
        'waive this check, with --waive "matrix=REASON"',
    )
