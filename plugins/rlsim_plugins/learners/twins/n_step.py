import rlsim
from rlsim_plugins.learners.n_step import NStep
from rlsim_plugins.learners.twins.returns import ReturnsTwin


class NStepTwin(ReturnsTwin):
    twin_of = NStep
    spans_runs = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.follow(run, span=self.learner.n, count=1)
