import numpy as np

import rlsim
from rlsim import Array, Floats, Ints
from rlsim_plugins.learners.true_online import TrueOnline
from rlsim_plugins.learners.twins.base import KernelTwin, in_pieces
from rlsim_plugins.learners.twins.traces import (
    FORGET_BELOW,
    MANY_STATES,
    REBASE_BELOW,
    new_traces,
    put_back,
    rebase,
)


class TrueOnlineTwin(KernelTwin):
    twin_of = TrueOnline
    spans_runs = True
    fewest_states_for_questions = MANY_STATES

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        dutch, old = rlsim.aligned_zeros(self.values.shape), np.zeros_like(self.alphas)
        tables = dutch, old, *new_traces(self.values), np.zeros(1, np.int64)
        self.use(_learn, self.learner.new_schedule(run.n_states), *tables, self.learner.lam)


@in_pieces
@rlsim.kernel
def _learn(
    rows: Array,
    _: int,
    values: Floats,
    alphas: Floats,
    schedule: Floats,
    dutch: Floats,
    old: Floats,
    z: Floats,
    mark: Floats,
    live: Ints,
    held: Floats,
    carried: Floats,
    sizes: Ints,
    lam: float,
) -> int:
    """Dutch traces depend on alpha, so they have a table; `z` only tracks their fading."""
    lanes, n_live = len(alphas), sizes[0]
    total, following, factor = carried[:lanes].copy(), np.empty(lanes), carried[lanes]
    put_back(values, held, live[:n_live])
    for i in range(len(rows)):
        t = rows[i]
        state, next_state, reward, discount = t.state, t.next_state, t.reward, t.discount
        scale = rlsim.step_scale(
            schedule, state, discount, next_state, 1.0, lam, kept=1.0 - t.truncated
        )
        if z[state] == 0.0:
            live[n_live], n_live = state, n_live + 1
        z[state] = 1.0 / factor
        for j in range(lanes):
            owed = dutch[next_state, j] * (total[j] - mark[next_state, j])
            following[j] = values[next_state, j] + owed
        for j in range(lanes):
            alpha = alphas[j] * scale
            value = values[state, j] + dutch[state, j] * (total[j] - mark[state, j])
            values[state, j] = value - alpha * (value - old[j])
            dutch[state, j] += alpha * (z[state] - dutch[state, j])
            mark[state, j] = total[j]
            total[j] += factor * (reward + discount * following[j] - old[j])
            old[j] = following[j]

        ends = t.terminated or t.truncated
        factor *= 0.0 if ends else discount * lam
        if factor < REBASE_BELOW:
            for k in range(n_live):
                state = live[k]
                fade = factor if z[state] * factor > FORGET_BELOW else 0.0
                for j in range(lanes):
                    values[state, j] += dutch[state, j] * (total[j] - mark[state, j])
                    dutch[state, j] *= fade
                    mark[state, j] = 0.0
            n_live = rebase(z, live, n_live, factor)
            total[:], factor = 0.0, 1.0
        if ends:
            old[:] = 0.0
    for k in range(n_live):
        state = live[k]
        for j in range(lanes):
            held[k, j] = values[state, j]
            values[state, j] += dutch[state, j] * (total[j] - mark[state, j])
    for j in range(lanes):
        carried[j] = total[j]
    carried[lanes], sizes[0] = factor, n_live
    return len(rows)
