import numpy as np

import rlsim
from rlsim import Array, Floats, Ints
from rlsim_plugins.learners.lam_by_state import read_lams
from rlsim_plugins.learners.td_lambda import TDLambda
from rlsim_plugins.learners.twins.base import KernelTwin, in_pieces
from rlsim_plugins.learners.twins.offline import apply_postponed
from rlsim_plugins.learners.twins.traces import (
    MANY_STATES,
    REBASE_BELOW,
    new_traces,
    put_back,
    rebase,
)


class TDLambdaTwin(KernelTwin):
    twin_of = TDLambda
    spans_runs = True
    fewest_states_for_questions = MANY_STATES

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        learner: TDLambda = self.learner
        lams = read_lams(learner.lam, run)
        rule = *lams, learner.trace == "replacing", learner.offline, learner.adaptive
        changing = np.zeros_like(self.values) if learner.offline else self.values
        scales, load = np.zeros((2, run.n_states))
        touched, sizes = np.empty(run.n_states, np.int64), np.zeros(2, np.int64)
        tables = changing, scales, load, touched, *new_traces(self.values), sizes
        self.use(_learn, learner.new_schedule(run.n_states), *tables, *rule)


@in_pieces
@rlsim.kernel
def _learn(
    rows: Array,
    _: int,
    values: Floats,
    alphas: Floats,
    schedule: Floats,
    changing: Floats,
    scales: Floats,
    load: Floats,
    touched: Ints,
    z: Floats,
    mark: Floats,
    live: Ints,
    held: Floats,
    carried: Floats,
    sizes: Ints,
    lam: float,
    shares: Floats | None,
    replacing: bool,
    offline: bool,
    adaptive: bool,
) -> int:
    """`changing` is the table or, offline, the increments that wait for the episode's end.

    `lam` and `shares` are those of `Lams`.
    """
    lanes, n_live, n_touched = len(alphas), sizes[0], sizes[1]
    total, factor = carried[:lanes].copy(), carried[lanes]
    if not offline:
        put_back(values, held, live[:n_live])
    for i in range(len(rows)):
        t = rows[i]
        state, next_state, reward, discount = t.state, t.next_state, t.reward, t.discount
        owed, next_owed = z[state] * scales[state], z[next_state] * scales[next_state]
        gain = t.rho * factor
        if offline:
            for j in range(lanes):
                changing[state, j] += owed * (total[j] - mark[state, j])
                mark[state, j] = total[j]
                delta = reward + discount * values[next_state, j] - values[state, j]
                total[j] += alphas[j] * gain * delta
        else:
            for j in range(lanes):
                following = values[next_state, j] + next_owed * (total[j] - mark[next_state, j])
                value = values[state, j] + owed * (total[j] - mark[state, j])
                values[state, j], mark[state, j] = value, total[j]
                total[j] += alphas[j] * gain * (reward + discount * following - value)

        if z[state] == 0.0:
            live[n_live], n_live = state, n_live + 1
        z[state] = 1.0 / factor + (0.0 if replacing else z[state])
        kept = 0.0 if t.truncated else 1.0 / t.rho if t.rho > 1.0 else 1.0
        share = 1.0 if shares is None else shares[next_state]
        scale = rlsim.step_scale(
            schedule, state, discount, next_state, t.rho, lam, replacing, None, kept * share
        )
        scales[state] = scale
        if offline and t.rho * scale > 0.0:
            if load[state] == 0.0:
                touched[n_touched], n_touched = state, n_touched + 1
            load[state] += t.rho * scale

        ends = t.terminated or t.truncated
        factor *= 0.0 if ends else discount * lam * share * min(1.0, t.rho)
        if factor < REBASE_BELOW:
            for k in range(n_live):
                state = live[k]
                owed = z[state] * scales[state]
                for j in range(lanes):
                    changing[state, j] += owed * (total[j] - mark[state, j])
                    mark[state, j] = 0.0
            n_live = rebase(z, live, n_live, factor)
            total[:], factor = 0.0, 1.0
        if ends:
            for k in range(n_touched):
                apply_postponed(values, changing, load, touched[k], adaptive)
            n_touched = 0
    for k in range(0 if offline else n_live):
        state = live[k]
        owed = z[state] * scales[state]
        for j in range(lanes):
            held[k, j] = values[state, j]
            values[state, j] += owed * (total[j] - mark[state, j])
    for j in range(lanes):
        carried[j] = total[j]
    carried[lanes], sizes[0], sizes[1] = factor, n_live, n_touched
    return len(rows)
