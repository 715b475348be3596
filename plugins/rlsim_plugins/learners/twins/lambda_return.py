import math

import numpy as np

import rlsim
from rlsim import Array, Floats
from rlsim_plugins.learners.lambda_return import LambdaReturn
from rlsim_plugins.learners.returns import count_due, window
from rlsim_plugins.learners.twins.base import KernelTwin, in_pieces
from rlsim_plugins.learners.twins.offline import apply_postponed


class LambdaReturnTwin(KernelTwin):
    twin_of = LambdaReturn
    spans_runs = True
    fewest_states_for_questions = math.inf

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        learner: LambdaReturn = self.learner
        rule = learner.lam, window(run, learner.lam), learner.offline, learner.adaptive
        changing = np.zeros_like(self.values) if learner.offline else self.values
        load, schedule = np.zeros(run.n_states), learner.new_schedule(run.n_states)
        self.use(_learn, changing, load, schedule, learner.new_watch(run), *rule)


@in_pieces
@rlsim.kernel
def _learn(
    steps: Array,
    begin: int,
    values: Floats,
    alphas: Floats,
    changing: Floats,
    load: Floats,
    schedule: Floats,
    watch: Floats | None,
    lam: float,
    window: int,
    offline: bool,
    adaptive: bool,
) -> int:
    oldest = 0
    returns = np.empty((0, len(alphas)))
    for now in range(begin, len(steps)):
        waiting = now + 1 - oldest
        due = waiting
        if not (steps[now].terminated or steps[now].truncated):
            due = count_due(waiting, 2 * window, window, watch, steps[now].discount, lam)
            if not due:
                continue
        if len(returns) <= waiting:
            returns = np.empty((waiting + 1, len(alphas)))
        for j in range(len(alphas)):
            returns[waiting, j] = values[steps[now].next_state, j]
        for i in range(waiting - 1, -1, -1):
            t = steps[oldest + i]
            next_state, reward, discount = t.next_state, t.reward, t.discount
            for j in range(len(alphas)):
                future = (1.0 - lam) * values[next_state, j] + lam * returns[i + 1, j]
                returns[i, j] = reward + discount * future
        for i in range(due):
            t = steps[oldest + i]
            state = t.state
            scale = rlsim.step_scale(
                schedule, state, t.discount, t.next_state, 1.0, lam, kept=1.0 - t.truncated
            )
            load[state] += scale
            for j in range(len(alphas)):
                changing[state, j] += alphas[j] * scale * (returns[i, j] - values[state, j])
        for i in range(oldest, oldest + due if offline else oldest):
            apply_postponed(values, changing, load, steps[i].state, adaptive)
        oldest += due
    return oldest
