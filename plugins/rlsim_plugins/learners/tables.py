"""For the learners that keep a table, and that would otherwise refuse a run for a lesser reason."""

import rlsim


def refuse_continuous(run: rlsim.Run) -> None:
    if run.problem.is_continuous:
        raise rlsim.InputError(
            "it keeps a table, and this source's states are continuous; use a linear learner such "
            "as linear-td, or one that has predict(self, observations)"
        )
