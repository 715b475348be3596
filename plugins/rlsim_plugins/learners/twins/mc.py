import rlsim
from rlsim_plugins.learners.mc import MonteCarlo
from rlsim_plugins.learners.twins.returns import ReturnsTwin


class MonteCarloTwin(ReturnsTwin):
    twin_of = MonteCarlo
    spans_runs = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        mc: MonteCarlo = self.learner
        span, count = mc.span_and_count(run)
        self.follow(
            run,
            span=span,
            count=count,
            fades=not mc.horizon,
            last_start=mc.latest_start(run),
            bootstraps=mc.horizon is None,
            drop_cut=mc.drop_cut,
            ordinary=mc.weighting == "ordinary",
            capped=True,
            first_visit=mc.visit == "first",
        )
