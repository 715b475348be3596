"""For the learners that need the policy itself, and not just its ratios."""

import rlsim


def known_policy(run: rlsim.Run) -> rlsim.Floats:
    if run.policy is None:
        raise rlsim.InputError(
            "it needs the policy's chance of each action in each state that it sees; "
            "give policy as a table, on a source that lists its states and actions"
        )
    return run.policy
