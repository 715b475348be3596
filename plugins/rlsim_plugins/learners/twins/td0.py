import rlsim
from rlsim import Array, Floats
from rlsim_plugins.learners.td0 import TD0


class TD0Twin(rlsim.Twin):
    twin_of = TD0

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.schedule = self.learner.new_schedule(run.n_states)

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        learn(self.values, self.values, self.alphas, self.schedule, batch.rows)


@rlsim.kernel
def learn(values: Floats, bootstrap: Floats, alphas: Floats, schedule: Floats, rows: Array) -> None:
    """TD(0), with targets from the table `bootstrap`."""
    for t in rows:
        state, next_state, reward, discount = t.state, t.next_state, t.reward, t.discount
        scale = t.rho * rlsim.step_scale(schedule, state, discount, next_state, t.rho)
        for j in range(len(alphas)):
            delta = reward + discount * bootstrap[next_state, j] - values[state, j]
            values[state, j] += alphas[j] * scale * delta
