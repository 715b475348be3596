"""Checks of how a controller learns and chooses.

Most play two tasks that differ in one respect. Those have one action, so that the controller's
choices cannot make the two streams differ in any other.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Floats, shared_ties
from rlsim.core.errors import InputError
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.testing.tasks import GAMMAS, UNEVEN, Move, Task
from rlsim.testing.teaching import PATIENCE, teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, same, shown

_TIED_STATES, _TIED_RUNS = 200, 10


def terminal(spec: Spec[Learner]) -> None:
    """It takes nothing from the state that a terminating step enters."""
    # State 2 is never left, so its values stay 0, as a terminal state's do.
    plain, other = (
        _learned(
            spec, Task([Move(0, 0, 1, 0.5), Move(1, 0, last, 1.0, True), Move(2, 0, 2, 1.0, True)])
        )[:2]
        for last in (2, 0)
    )
    if not np.abs(plain - other).max() <= 0.05 * np.abs(plain).max():
        raise Fault(
            "episodes whose terminating step names an unused state, and then the start state",
            "the same values both times",
            f"{shown(plain)} and {shown(other)}",
            "it bootstraps from a terminal state; multiply the next value by transition.discount, "
            "which is 0 there, and not by gamma",
        )


def cut(spec: Spec[Learner]) -> None:
    """It bootstraps where an episode is cut."""

    def before_cut(own: float, later: float) -> float:
        moves = [Move(0, 0, 1, own), Move(1, 0, 1, later, True)]
        return float(_learned(spec, Task(moves, "each", time_limit=1))[0])

    if same(plain := before_cut(0.5, 1.0), before_cut(0.5, -1.0)):
        if same(plain, before_cut(-0.5, 1.0)):
            raise NotApplicable("it learns nothing from the step before a cut")
        raise Fault(
            "episodes that are cut on entering a state worth 1, and then on entering one worth −1",
            "the value of the step before the cut to differ",
            f"{plain:.4g} both times",
            "it treats a cut as the end; only a step that has terminated has no future, so use "
            "transition.discount, and complete a cut return with the next state's value",
        )


def gamma(spec: Spec[Learner]) -> None:
    """It discounts by the run's γ."""
    task = Task([Move(0, 0, 1, 0.0), Move(1, 0, 1, 1.0, True)])
    first = task.taken_by(spec).gamma
    try:
        other = task.taken_by(spec, [g for g in sorted(GAMMAS) if g != first]).gamma
    except Refused:
        raise NotApplicable(f"it accepts only gamma={first:g}") from None
    values = [_learned(spec, task, [each])[0] for each in (first, other)]
    unpaid = attrs.evolve(task, moves=[task.moves[0], task.moves[1]._replace(reward=-1.0)])
    if same(*values) and not same(values[0], _learned(spec, unpaid)[0]):
        raise Fault(
            f"a reward that comes one step later, at gamma={first:g} and then at {other:g}",
            "values that differ",
            f"{values[0]:.4g} both times",
            "it ignores γ; multiply the next value by transition.discount",
        )


def episode_leak(spec: Spec[Learner]) -> None:
    """No episode's rewards reach back into the one before."""
    for ending, terminated in (("end", True), ("are cut", False)):
        plain, other = (
            _learned(
                spec,
                Task(
                    [Move(0, 0, 0, 0.5, terminated), Move(1, 0, 1, reward, True)],
                    "each",
                    time_limit=1,
                ),
            )[0]
            for reward in (1.0, -1.0)
        )
        if not abs(plain - other) <= 0.02 * abs(plain):
            raise Fault(
                f"episodes in one state, which {ending}, in turn with episodes in another that "
                "pay 1, and then −1",
                "the first state's value to be the same both times",
                f"{plain:.4g} and {other:.4g}",
                "a trace, a buffer or a waiting step leaks into the next episode; clear it when a "
                "step has terminated or is truncated",
            )


def ties(spec: Spec[Learner]) -> None:
    """It favours no action among those that are tied."""
    moves = [Move(s, a, s, 0.0, True) for s in range(_TIED_STATES) for a in range(3)]
    run = Task(moves, "each", _TIED_STATES).taken_by(spec)
    for row in ([0.0, 0.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 0.0, -1.0]):
        lessons = [
            teach(spec, run, initial=np.tile(row, _TIED_STATES), index=i) for i in range(_TIED_RUNS)
        ]
        counts = np.bincount(np.concatenate([each.steps.action for each in lessons]), minlength=3)
        tied = counts[np.equal(row, 0.0)]
        if np.abs(tied - tied.mean()).max() > 3 * np.sqrt(tied.sum()):  # six standard errors
            raise Fault(
                f"{counts.sum():,} first visits to states whose three values are {row}",
                "the tied actions to be taken about equally often",
                f"the counts {counts.tolist()}",
                "it breaks ties always one way, as argmax does; use self.best_action(state, scores)",
            )


def actions(spec: Spec[Learner]) -> None:
    """It takes, and learns from, only the actions that a state has."""
    fed = "a task in which states lack some actions, whose entries of q are -inf"
    try:
        history = teach(spec, UNEVEN.taken_by(spec)).history
    except InputError as error:
        raise Fault(
            fed,
            "only actions that the state has",
            str(error),
            "choose among self.available[state], as self.random_action and self.best_action do",
        ) from None
    if not np.isfinite(history).all():
        raise Fault(
            fed,
            "finite values",
            shown(history[-1, 0]),
            "a sum or a mean takes in the actions that a state lacks; "
            "use np.where(self.available[state], self.q[state], 0.0)",
        )


def improvement(spec: Spec[Learner]) -> None:
    """It finds the best policy of a small task, where the best first reward misleads."""
    # Every return is negative, so that first values of 0 lead even a greedy controller to explore.
    moves = [Move(0, 0, 1, -0.1), Move(0, 1, 2, -0.3)]
    moves += [Move(1 + i // 2, i % 2, 0, r, True) for i, r in enumerate((-0.8, -1.0, -0.4, -0.1))]
    for episodes in (2000, 2000 * PATIENCE):
        run = Task(moves, episodes=episodes).taken_by(spec)
        tables = [teach(spec, run, index=index).settled.reshape(3, 2) for index in range(3)]
        if sum(shared_ties(q, q == q)[[0, 2], 1].min() == 1 for q in tables) > 1:
            return
    raise Fault(
        f"{episodes:,} episodes of two choices, in which the second action is best both times",
        "q to be highest for that action, in most of three runs",
        f"{shown(tables[0][0])} in the first state, and {shown(tables[0][2])} in the next",
        "it explores too little, never looks past the first reward, or learns with the wrong "
        "sign, state or action",
    )


def _learned(spec: Spec[Learner], task: Task, gammas: Sequence[float] = GAMMAS) -> Floats:
    return teach(spec, task.taken_by(spec, gammas)).settled
