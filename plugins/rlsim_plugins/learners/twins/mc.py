import rlsim
from rlsim_plugins.learners.mc import MonteCarlo
from rlsim_plugins.learners.returns import window
from rlsim_plugins.learners.twins.returns import ReturnsTwin


class MonteCarloTwin(ReturnsTwin):
    twin_of = MonteCarlo
    spans_runs = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        mc: MonteCarlo = self.learner
        self.follow(
            run,
            span=mc.horizon or 2 * window(run),
            count=1 if mc.horizon else window(run),
            last_start=mc.latest_start(run),
            bootstraps=mc.horizon is None,
            drop_cut=mc.drop_cut,
            ordinary=mc.weighting == "ordinary",
            capped=True,
            first_visit=mc.visit == "first",
        )
