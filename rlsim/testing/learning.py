"""Checks of what a learner learns.

None knows the algorithm. Each feeds two streams that differ in one respect, with the same random
numbers, and asks whether the table depends on what it should. Bias and noise cancel out.
"""

import numpy as np

from rlsim.arrays import Floats
from rlsim.mdp.chain import MarkovChain
from rlsim.plugin import Learner
from rlsim.specs import Spec
from rlsim.testing.scripts import BEHAVIOUR, Loop, episode, sampled, scripted, teach
from rlsim.testing.verdicts import Fault, NotApplicable, same, shown

A, B, C, D, E, F = range(6)
_REPEATS = 300
_NEAR = 0.3
"""An estimate is near the truth when this share of the distance to it is left."""


def terminal(spec: Spec[Learner]) -> None:
    """Nothing follows a step that terminates."""
    run = scripted([episode([A, B, C], 0.25)] * _REPEATS)
    plain, baited = (teach(spec, run, initial=[0, 0, bait]).final[:C] for bait in (0.0, 0.5))
    if not same(plain, baited):
        raise Fault(
            "A -> B -> C, terminated, with V(C) set to 0 and then to 0.5",
            "the same V(A), V(B) both times",
            f"{shown(plain)} and {shown(baited)}",
            "it bootstraps from a terminal state; multiply by transition.discount, not by gamma",
        )


def cut(spec: Spec[Learner]) -> None:
    """A truncated episode has a future."""
    onward = [scripted([episode([B, C, D], [0.25, r])] * _REPEATS) for r in (0.0, 0.5)]
    if same(*(teach(spec, run).final[B] for run in onward)):
        raise NotApplicable("it never looks past the first reward")
    ending = episode([C, D], 0.5)
    runs = [
        scripted([ending, episode([B, C], 0.25, cut=flag)] * _REPEATS, time_limit=1)
        for flag in (True, False)
    ]
    truncated, terminated = (teach(spec, run, initial=[0, 0, 0.5, 0]).final[B] for run in runs)
    if same(truncated, terminated) and not same(truncated, 0.0):
        raise Fault(
            "B -> C with reward 0.25, where C is worth 0.5: first truncated, then terminated",
            "V(B) to head for 0.75 when truncated, and for 0.25 when terminated",
            f"{truncated:.4g} both times",
            "it treats a cut as the end; complete the return with the estimate of next_state",
        )


def gamma(spec: Spec[Learner]) -> None:
    """Each later reward is discounted once more."""
    fed = "A -> B -> C, terminated, at gamma=0"
    base, first, second = (
        teach(spec, scripted([episode([A, B, C], rewards)] * _REPEATS, 0.0)).final[A]
        for rewards in ([0.0, 0.0], [0.5, 0.0], [0.0, 0.5])
    )
    if not same(base, second):
        raise Fault(
            f"{fed}, with B's reward 0 and then 0.5",
            "the same V(A) both times",
            f"{base:.4g} and {second:.4g}",
            "it ignores gamma; weight what follows a step by transition.discount",
        )
    learns_at_all = not same(
        *(teach(spec, scripted([episode([A, B, C], r)] * _REPEATS)).final[A] for r in (0.0, 0.5))
    )
    if same(base, first) and learns_at_all:
        raise Fault(
            f"{fed}, with A's reward 0 and then 0.5",
            "V(A) to follow its own reward",
            f"{base:.4g} both times",
            "it discounts the first reward; the target is reward + discount * V(next_state)",
        )
    own_bias = np.abs(_drift(spec, 1.0, 0)).max()
    for discount in (0.5, 0.9):
        allowed = 0.01 + 2 * own_bias
        if np.abs(_drift(spec, discount, 0)).max() <= allowed:
            continue
        drifts = np.array([_drift(spec, discount, index) for index in range(6)])
        if not (np.abs(drifts.mean(axis=0)) - 2 * drifts.std(axis=0) <= allowed).all():
            raise Fault(
                f"a fixed chain of 10 steps at gamma={discount}, starting from its true values",
                "the table to stay there, as it does at gamma=1",
                f"a drift of {np.abs(drifts.mean(axis=0)).max():.0%} of the largest value",
                "it misapplies gamma; the k-th reward has the weight gamma**(k-1), and the "
                "estimate after n rewards gamma**n",
            )


def _drift(spec: Spec[Learner], discount: float, index: int) -> Floats:
    """How far the table leaves the truth, beyond what it does when everything is 0."""
    rewards = np.array([1, 2, 1, 3, 1, 2, 1, 1, 3, 2]) / 20
    truth = np.array([np.polyval(rewards[t:][::-1], discount) for t in range(len(rewards) + 1)])
    paid, unpaid = (
        teach(
            spec,
            scripted([episode(range(len(truth)), scale * rewards)] * _REPEATS, discount),
            initial=scale * truth,
            index=index,
            every=_REPEATS // 30,
        )
        for scale in (1.0, 0.0)
    )
    drift: Floats = (paid.settled - unpaid.settled - truth)[paid.scored] / truth.max()
    return drift


def tail(spec: Spec[Learner]) -> None:
    """Every step of every episode is learned from."""
    for length in (1, 2, 5, 24):
        states, repeats = range(length + 1), max(1500 // length, 100)
        unpaid, paid = (
            teach(spec, scripted([episode(states, 0.0), *[episode(states, reward)] * repeats]))
            for reward in (0.0, 0.5 / length)
        )
        deaf = np.flatnonzero(paid.scored & (paid.final == unpaid.final))
        if len(deaf):
            raise Fault(
                f"episodes through states 0..{length - 1}, paying from the second episode on",
                "every state's value to respond to the rewards",
                f"no response in the states {shown(deaf)}",
                "it drops the tail of an episode: flush what is waiting in on_episode_end "
                "(or it learns from the first episode only)",
            )


def episode_leak(spec: Spec[Learner]) -> None:
    """One episode's rewards do not reach another's states."""
    for ending, flag in (("terminated", False), ("truncated", True)):
        quiet = episode([A, B, C], 0.0, cut=flag)
        runs = [
            scripted([quiet, episode([D, E, F], reward, cut=flag)] * _REPEATS, time_limit=2)
            for reward in (0.0, 0.25)
        ]
        unpaid, paid = (teach(spec, run, initial=0.0).final[:C] for run in runs)
        if not same(unpaid, paid):
            raise Fault(
                f"A -> B -> C and D -> E -> F in turn, {ending}; the second pays 0, then 0.25",
                "the same V(A), V(B) both times",
                f"{shown(unpaid)} and {shown(paid)}",
                f"a trace or buffer leaks into the next episode; clear it when one is {ending}",
            )


def convergence(spec: Spec[Learner]) -> None:
    """It approaches the true values."""
    run = sampled(Loop(), 3000)
    truth, lesson = run.problem.true_values, teach(spec, run)
    assert truth is not None
    if not _distance(lesson.settled - truth, lesson.scored) <= _NEAR * _distance(
        truth, lesson.scored
    ):
        raise Fault(
            "3,000 episodes of a four-state problem at gamma=0.8",
            f"values near {shown(truth[lesson.scored])}",
            shown(lesson.settled[lesson.scored]),
            "it does not approach the truth; check the sign of the error, the target and the "
            "step size",
        )


def rho(spec: Spec[Learner]) -> None:
    """With `uses_rho`, it learns the target policy's values."""
    if not spec.prototype.uses_rho:
        raise NotApplicable("it does not claim uses_rho")
    run = sampled(Loop(), 6000, off_policy=True)
    target, lesson = run.problem.true_values, teach(spec, run)
    acted = MarkovChain(Loop().model, BEHAVIOUR).values(run.gamma, run.problem.start)
    assert target is not None
    if not _distance(lesson.settled - target, lesson.scored) < _distance(
        lesson.settled - acted, lesson.scored
    ):
        raise Fault(
            "6,000 episodes drawn by a behaviour that differs from the policy",
            f"the policy's values, {shown(target[lesson.scored])}",
            f"{shown(lesson.settled[lesson.scored])}; "
            f"the behaviour's are {shown(acted[lesson.scored])}",
            "it claims uses_rho but does not correct for the behaviour; weight each update by "
            "transition.rho",
        )


def _distance(error: Floats, scored: np.ndarray) -> float:
    return float(np.sqrt(np.mean(error[scored] ** 2)))
