import rlsim
from rlsim import Array, Floats
from rlsim_plugins.learners.twins.td0 import learn
from rlsim_plugins.learners.waiting_td import WaitingTD


class WaitingTDTwin(rlsim.Twin):
    twin_of = WaitingTD

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.schedule = self.learner.new_schedule(run.n_states)
        self.frozen = self.values.copy()
        self.age = 0

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        period = self.learner.period
        _wait(self.values, self.frozen, self.alphas, self.schedule, period, self.age, batch.rows)
        self.age = (self.age + len(batch)) % period


@rlsim.kernel
def _wait(
    values: Floats,
    frozen: Floats,
    alphas: Floats,
    schedule: Floats,
    period: int,
    age: int,
    rows: Array,
) -> None:
    begin = 0
    for end in range(period - age, len(rows) + 1, period):
        learn(values, frozen, alphas, schedule, rows[begin:end])
        for state in range(len(values)):
            for j in range(len(alphas)):
                frozen[state, j] = values[state, j]
        begin = end
    learn(values, frozen, alphas, schedule, rows[begin:])
