"""Checks of how a controller learns and chooses.

Most play two tasks that differ in one respect. Those have one action, so that the controller's
choices cannot make the two streams differ in any other. With one action, q is V, so the first
three serve any learner that has `predict`.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.testing.tasks import GAMMAS, UNEVEN, ControlSample, Outcome
from rlsim.testing.teaching import PATIENCE, teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, contrasted, same, shown

_TIED_STATES, _TIED_RUNS = 200, 10


def terminal(spec: Spec[Learner]) -> None:
    """It takes nothing from the state that a terminating step enters."""
    # State 2 is never left, so its values stay 0, as a terminal state's do.
    plain, other = (
        _learned(
            spec,
            ControlSample(
                [Outcome(0, 0, 1, 0.5), Outcome(1, 0, last, 1.0, True), Outcome(2, 0, 2, 1.0, True)]
            ),
        )[:2]
        for last in (2, 0)
    )
    if not (plain.any() or other.any()):
        raise NotApplicable("with one action, it learns nothing")
    if not np.abs(plain - other).max() <= 0.05 * np.abs(plain).max():
        raise Fault(
            "episodes whose terminating step names an unused state, and then the start state",
            "the same values both times",
            contrasted(plain, other),
            "it bootstraps from a terminal state; multiply the next value by transition.discount, "
            "which is 0 there, and not by gamma",
        )


def cut(spec: Spec[Learner]) -> None:
    """It bootstraps where an episode is cut."""

    def first(own: float, later: float, time_limit: int | None, episodes: int = 400) -> float:
        outcomes = [Outcome(0, 0, 1, own), Outcome(1, 0, 1, later, True)]
        return float(_learned(spec, ControlSample(outcomes, "each", episodes, time_limit))[0])

    try:
        paid, unpaid = first(0.5, 1.0, 1), first(-0.5, 1.0, 1)
    except Refused as refusal:
        first(0.5, 1.0, None)  # one that refuses everything fails, and is not skipped
        raise NotApplicable(f"it refuses episodes that are cut: {refusal.reason}") from None
    if same(paid, unpaid):
        raise NotApplicable("with one action, it learns nothing from the step before a cut")
    for episodes in (400, 400 * PATIENCE, 400 * PATIENCE**2):
        with_cuts, without = (
            first(0.5, 1.0, limit, episodes) - first(0.5, -1.0, limit, episodes)
            for limit in (1, None)
        )
        if not np.isfinite(without):
            raise NotApplicable("its values diverge even with no cuts")
        if abs(with_cuts) >= 0.75 * abs(without):
            return
        if not with_cuts:
            break
    raise Fault(
        "episodes that are cut on entering a state worth 1, and then on entering one worth −1",
        f"the value of the step before to differ by about {without:.3g}, as it does with no cuts",
        f"a difference of {with_cuts:.3g}",
        "it treats a cut as the end, in an update or in what it remembers; only a step that has "
        "terminated has no future, so use transition.discount, and complete a cut return with "
        "the next state's value",
    )


def gamma(spec: Spec[Learner]) -> None:
    """It discounts by the run's γ."""
    task = ControlSample([Outcome(0, 0, 1, 0.0), Outcome(1, 0, 1, 1.0, True)])
    first = task.taken_by(spec).gamma
    try:
        other = task.taken_by(spec, [g for g in sorted(GAMMAS) if g != first]).gamma
    except Refused:
        raise NotApplicable(f"it accepts only gamma={first:g}") from None
    values = [_learned(spec, task, [each])[0] for each in (first, other)]
    unpaid = attrs.evolve(task, outcomes=[task.outcomes[0], task.outcomes[1]._replace(reward=-1.0)])
    if same(*values) and not same(values[0], _learned(spec, unpaid)[0]):
        raise Fault(
            f"a reward that comes one step later, at gamma={first:g} and then at {other:g}",
            "values that differ",
            f"{values[0]:.4g} both times",
            "it ignores γ; multiply the next value by transition.discount",
        )
    before, last = _learned(spec, attrs.evolve(task, episodes=400 * PATIENCE), [other])
    if abs(last - 1) < 0.01 and abs(before - other) > 0.15 * other:
        raise Fault(
            f"a reward of 1 that comes one step later, at gamma={other:g}",
            f"the value {other:g}",
            f"{before:.4g}",
            "it has the wrong power of γ; transition.discount holds γ already",
        )


def episode_leak(spec: Spec[Learner]) -> None:
    """No episode's rewards reach back into the one before."""
    for ending, terminated in (("end", True), ("are cut", False)):
        plain, other = (
            _learned(
                spec,
                ControlSample(
                    [Outcome(0, 0, 0, 0.5, terminated), Outcome(1, 0, 1, reward, True)],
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
    outcomes = [Outcome(s, a, s, 0.0, True) for s in range(_TIED_STATES) for a in range(3)]
    run = ControlSample(outcomes, "each", _TIED_STATES).taken_by(spec)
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
                "it breaks ties always one way, as argmax does; use self.best_action",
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
            "choose among self.available[state], as self.random_action and self.best_action do, "
            "and carry no choice over into the next episode",
        ) from None
    # The other actions belong to a state that is never reached, so they should change nothing.
    outcomes = [Outcome(0, 0, 1, 0.0), Outcome(1, 0, 1, -1.0, True)]
    narrow, wide = (
        _learned(
            spec, ControlSample([*outcomes, *(Outcome(2, a, 2, 1.0, True) for a in range(width))])
        )[0]
        for width in (1, 8)
    )
    if not (np.isfinite(history).all() and abs(narrow - wide) <= 0.01 * abs(narrow)):
        raise Fault(
            fed,
            f"finite values, and {narrow:.4g} for one that is so where no action is lacking",
            f"{wide:.4g}" if np.isfinite(history).all() else shown(history[-1, 0]),
            "a sum, a mean or a max takes in the actions that a state lacks; "
            "work on self.q[state][self.available[state]], or on self.action_values(state) if "
            "it is linear",
        )


def improvement(spec: Spec[Learner]) -> None:
    """It finds the best policy of a small task, where the best first reward misleads."""
    _prefers_more(spec)
    # Every return is negative, so that first values of 0 lead even a greedy controller to explore.
    outcomes = [Outcome(0, 0, 1, -0.1), Outcome(0, 1, 2, -0.15)]
    outcomes += [
        Outcome(1 + i // 2, i % 2, 0, r, True) for i, r in enumerate((-0.7, -0.75, -0.1, -0.9))
    ]
    for episodes in (2000, 2000 * PATIENCE):
        run = ControlSample(outcomes, episodes=episodes).taken_by(spec)
        lessons = [teach(spec, run, index=index) for index in range(3)]
        tables = [each.settled.reshape(3, 2) for each in lessons]
        share = np.mean([each.steps.action[::2].mean() for each in lessons])
        if sum(q[0, 1] > q[0, 0] and q[2, 0] > q[2, 1] for q in tables) > 1 and share > 0.45:
            return
    raise Fault(
        f"{episodes:,} episodes of two choices, in which the best are action 1 and then action 0",
        "q to be highest for those in most of three runs, and action 1 not to be shunned",
        f"{shown(tables[0][0])} and then {shown(tables[0][2])}, "
        f"with action 1 in {share:.0%} of starts",
        "it explores too little, never looks past the first reward, or learns or chooses with "
        "the wrong sign, state or action",
    )


def _prefers_more(spec: Spec[Learner]) -> None:
    """Values that run away from their targets could fall into the right order by chance."""
    paid, fined = (
        _learned(spec, ControlSample([Outcome(0, 0, 0, reward, True)], episodes=100))[0]
        for reward in (1.0, -1.0)
    )
    if paid < fined and not same(paid, fined):
        raise Fault(
            "episodes of one step, which pays 1 and then −1",
            "the first value to be the higher",
            f"{paid:.4g} and {fined:.4g}",
            "it learns with the wrong sign; move a value toward its target",
        )


def _learned(spec: Spec[Learner], task: ControlSample, gammas: Sequence[float] = GAMMAS) -> Floats:
    return teach(spec, task.taken_by(spec, gammas)).settled
