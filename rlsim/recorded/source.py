"""The base class of sources that replay a fixed set of episodes."""

import attrs

from rlsim.mdp.policies import refuse_uncovered
from rlsim.plugin import Source
from rlsim.problem import Problem, Task
from rlsim.recorded.recording import Recording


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
        return problem
