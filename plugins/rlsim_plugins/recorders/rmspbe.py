from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
from scipy import sparse

import rlsim
from rlsim import Floats
from rlsim_plugins.recorders.described import ERROR, Described
from rlsim_plugins.recorders.rmse import root_mean_squares


@attrs.define(slots=False, kw_only=True)
class RMSPBE(Described):
    """`rmspbe`: the exact root mean squared projected Bellman error.

    The one-step Bellman error r + γPv − v is projected onto the learner's features. A learner that
    is not linear counts as one-hot, even if it has linear children. States are weighted as in
    `rlsim list rmsve`, which also says what the source needs.
    """

    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"rmspbe": ERROR}

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        dynamics = rlsim.Dynamics.of(run.problem)
        rows: dict[rlsim.Basis | None, list[int]] = {}
        for row, basis in enumerate(run.bases):
            rows.setdefault(basis, []).append(row)
        self.maps = [(np.array(each), *_affine_map(dynamics, b)) for b, each in rows.items()]

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Floats]:
        return {"rmspbe": self.errors(checkpoints.values)}

    def errors(self, values: Floats) -> Floats:
        """From [checkpoint, learner, state]. Sparse products add in one order, unlike BLAS."""
        errors = np.empty(values.shape[:2])
        for rows, matrix, offset in self.maps:
            tables = values[:, rows].reshape(-1, values.shape[2])
            projected = np.ascontiguousarray(tables @ matrix.T + offset)
            width = projected.shape[1]
            sizes = root_mean_squares(
                projected[:, None], np.zeros(width), np.ones((1, 1, width), bool)
            )
            errors[:, rows] = np.sqrt(width) * sizes.reshape(-1, len(rows))
        return errors

    def accept(self, run: rlsim.Run) -> None:
        rlsim.Dynamics.of(run.problem)


def _affine_map(dynamics: rlsim.Dynamics, basis: rlsim.Basis | None) -> tuple[Any, Floats]:
    """The M and c for which the error of the values v is ‖Mv + c‖."""
    shares = dynamics.shares
    onto: Any
    if basis is None:
        onto = sparse.diags_array(np.sqrt(shares))
    else:
        onto = basis.span(shares).columns.T * shares
    matrix = sparse.csr_array(onto @ dynamics.moves - onto)
    matrix.eliminate_zeros()  # so that a state that is never reached may hold anything
    return matrix, onto @ dynamics.rewards
