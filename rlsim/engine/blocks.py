"""Decides how many checkpoints a run may pass at once."""

from collections.abc import Sequence

from rlsim.engine import hooks, marks
from rlsim.engine.groups import Group
from rlsim.events import Run
from rlsim.plugin import Recorder
from rlsim.specs.spec import Spec

LARGEST_BLOCK = 2**16
"""In values. A block is written once and read twice, so it should stay in the cache."""
_FEWEST_TICKS = 100


def block_size(groups: Sequence[Group], recorders: Sequence[Spec[Recorder]], run: Run) -> int:
    """The most checkpoints in a block. It is 1 if a plugin could tell that learners ran ahead."""
    learning = hooks.subscriptions(group.plugin for group in groups)
    if learning["on_checkpoint"] or any(each.wrapper for each in learning["on_transitions"]):
        return 1
    if not (run.n_states and all(_takes_blocks(spec.plugin) for spec in recorders)):
        return 1
    if not all(group.runs_ahead for group in groups):
        return 1
    values = sum(len(group.rows) for group in groups) * run.n_values
    size = min(LARGEST_BLOCK // values, run.budget.n_checkpoints)
    if not all(group.releases_gil for group in groups):  # Python may be slow, and progress shows
        size = min(size, run.budget.n_checkpoints // _FEWEST_TICKS)
    return max(size, 1)


def _takes_blocks(recorder: type[Recorder]) -> bool:
    subscribed = hooks.subscriptions([recorder])
    if any(subscribed[hook] for hook in hooks.PLAIN_HOOKS):
        return False
    replaced = [each for hook in marks.BLOCK_REPLACES for each in subscribed[hook]]
    if not subscribed["on_checkpoints"]:
        return not replaced
    # An inherited one would pass over whatever the subclass changes.
    own = all(each.method in vars(recorder) for each in subscribed["on_checkpoints"])
    return own and not any(each.wrapper for each in replaced)
