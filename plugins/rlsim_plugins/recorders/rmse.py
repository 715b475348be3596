import attrs
import numpy as np

import rlsim
from rlsim import Floats, Mask


@attrs.define(slots=False, kw_only=True)
class RMSE(rlsim.Recorder):
    """`rmse`: root mean squared error against the truth, uniform over the reachable states."""

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, Floats] | None:
        if checkpoint.true_values is None:
            return None
        return {
            "rmse": root_mean_square(checkpoint.values, checkpoint.true_values, checkpoint.scored)
        }


@rlsim.kernel
def root_mean_square(values: Floats, truth: Floats, weights: Floats | Mask) -> Floats:
    """Each learner's error under its row of weights. A table with NaN in it is infinitely wrong."""
    errors = np.empty(len(values))
    for learner in range(len(values)):
        total = mass = 0.0
        for state in range(len(truth)):
            weight, error = weights[learner, state], values[learner, state] - truth[state]
            total += weight * error * error if weight else 0.0
            mass += weight
        errors[learner] = np.inf if np.isnan(total) else np.sqrt(total / mass)
    return errors
