"""The base class of sources that replay a fixed set of episodes."""

import attrs

from rlsim.core.arrays import sums
from rlsim.core.problem import Problem, Task
from rlsim.mdp.policies import refuse_uncovered
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.recording import Recording
from rlsim.offline.support import MOST_UNSEEN, Cause
from rlsim.plugin import Source


@attrs.define(slots=False, kw_only=True)
class RecordedSource(Source):
    """A source that only has to define `recording`."""

    resample: bool = False
    """Make each run a bootstrap sample of whole groups, so that runs give honest intervals."""

    def recording(self, task: Task) -> Recording:
        raise NotImplementedError(f"{type(self).__name__} must define recording(self, task)")

    def problem(self, task: Task) -> Problem:
        recording = self.recording(task)
        problem = recording.problem(task.gamma, resample=self.resample)
        policy, behaviour, actions = recording.policy, recording.behaviour, recording.actions
        if not (policy is None or behaviour is None or actions is None):
            refuse_uncovered(policy, behaviour, problem.reachable, recording.states, actions)
        has_gaps = "rho" in recording.columns or recording.has_dead_ends
        return _with_gaps(problem, recording) if has_gaps else problem


def _with_gaps(problem: Problem, recording: Recording) -> Problem:
    """The problem, knowing which values lean on actions or destinations that were never logged."""
    data, n_states = DiscountedRecording(recording, problem.gamma), len(recording.states)
    shares = data.support("steps").shares
    unseen = shares[Cause.UNLOGGED] + shares[Cause.DEAD_END]
    by_action = None
    if recording.actions is not None:
        columns, shape = recording.columns, (n_states, len(recording.actions))
        pair = columns["state"] * shape[1] + columns.get("action", 0)
        ahead = (data.steps.discount * unseen[data.steps.after])[: len(pair)]
        by_action = (sums(pair, ahead - MOST_UNSEEN, shape[0] * shape[1]) > 0).reshape(shape)
    return attrs.evolve(
        problem, unsupported=unseen[:n_states] > MOST_UNSEEN, unsupported_actions=by_action
    )
