"""Checks of what a learner learns.

None knows the algorithm. Each feeds two streams that differ in one respect, with the same random
numbers, and asks whether the table depends on what it should. Bias and noise cancel out.
"""

from typing import Any

import numpy as np

from rlsim.arrays import Floats
from rlsim.events import Run
from rlsim.plugin import Learner
from rlsim.specs import Spec
from rlsim.testing.samples import BEHAVIOUR, Sample
from rlsim.testing.scripts import FAR_LIMIT, episode, scripted
from rlsim.testing.teaching import teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, same, shown

A, B, C, D, E, F = range(6)
_REPEATS = 300
_PATIENCE = 10
"""A learner that seems deaf may only be slow, so it gets a stream this many times as long."""
_NEAR = 0.3
"""An estimate is near the truth when this share of the distance to it is left."""


def terminal(spec: Spec[Learner]) -> None:
    """Nothing follows a step that terminates."""
    run = scripted(spec, [episode([A, B, C], 0.25)] * _REPEATS)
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
    ending = episode([C, D], 0.5)
    scripted(spec, [ending])

    def learned(length: int, repeats: int) -> list[float]:
        states, rewards = [A] * (length - 1) + [B, C], [0.0] * (length - 1) + [0.25]
        scripts = [[ending, episode(states, rewards, cut=flag)] * repeats for flag in (True, False)]
        runs = [scripted(spec, script, time_limit=length) for script in scripts]
        return [teach(spec, run, initial=[0, 0, 0.5, 0]).final[B] for run in runs]

    for length, repeats in ((1, _REPEATS), (FAR_LIMIT, _REPEATS // 10)):
        try:
            truncated, terminated = learned(length, repeats)
        except Refused as refusal:
            reason = refusal.reason
        else:
            break
    else:
        raise NotApplicable(f"it accepts only episodes that are not cut: {reason}")
    if same(truncated, terminated):
        truncated, terminated = learned(length, _PATIENCE * repeats)
    if same([truncated, terminated], [0, 0]):
        raise NotApplicable("it learns nothing from the last step before a time limit")
    if same(truncated, terminated):
        raise Fault(
            "B -> C with reward 0.25, where C is worth 0.5: first truncated, then terminated",
            "V(B) to head for 0.75 when truncated, and for 0.25 when terminated",
            f"{truncated:.4g} both times",
            "it treats a cut as the end; complete the return with the estimate of next_state",
        )


def gamma(spec: Spec[Learner]) -> None:
    """Each later reward is discounted once more."""
    scripted(spec, [episode([A, B], 0.0)])
    discounts = [each for each in (0.5, 0.9, 0.8, 0.95, 0.99) if _accepts(spec, each)][:2]
    # Its own bias shows where the discount can do least harm.
    mild = [each for each in (1.0, 0.999) if _accepts(spec, each)][:1]
    if _accepts(spec, 0.0):
        _looks_one_step_ahead(spec)
    elif not discounts:
        raise NotApplicable("it accepts only gamma=1")
    elif len(pair := [*discounts, *mild][:2]) == 2:
        first, second = (_first_value(spec, [0.0, 0.5], each) for each in pair)
        if same(first, second):
            raise Fault(
                f"A -> B -> C, where B pays 0.5, at gamma={pair[0]} and then {pair[1]}",
                "V(A) to follow gamma",
                f"{first:.4g} both times",
                "it ignores gamma; weight what follows a step by transition.discount",
            )
    own_bias = np.abs(_drift(spec, mild[0], 0)).max() if mild else 0.02
    for discount in discounts:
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


def _accepts(spec: Spec[Learner], discount: float) -> bool:
    try:
        scripted(spec, [episode([A, B], 0.0)], gamma=[discount])
    except Refused:
        return False
    return True


def _first_value(spec: Spec[Learner], rewards: Any, *discounts: float) -> float:
    run = scripted(spec, [episode([A, B, C], rewards)] * _REPEATS, gamma=discounts)
    return float(teach(spec, run).final[A])


def _looks_one_step_ahead(spec: Spec[Learner]) -> None:
    fed = "A -> B -> C, terminated, at gamma=0"
    base, first, second = (
        _first_value(spec, rewards, 0.0) for rewards in ([0.0, 0.0], [0.5, 0.0], [0.0, 0.5])
    )
    if not same(base, second):
        raise Fault(
            f"{fed}, with B's reward 0 and then 0.5",
            "the same V(A) both times",
            f"{base:.4g} and {second:.4g}",
            "it ignores gamma; weight what follows a step by transition.discount",
        )
    learns_at_all = not same(*(_first_value(spec, r, 1.0, 0.9, 0.0) for r in (0.0, 0.5)))
    if same(base, first) and learns_at_all:
        raise Fault(
            f"{fed}, with A's reward 0 and then 0.5",
            "V(A) to follow its own reward",
            f"{base:.4g} both times",
            "it discounts the first reward; the target is reward + discount * V(next_state)",
        )


def _drift(spec: Spec[Learner], discount: float, index: int) -> Floats:
    """How far the table leaves the truth, beyond what it does when everything is 0."""
    rewards = np.array([1, 2, 1, 3, 1, 2, 1, 1, 3, 2]) / 20
    truth = np.array([np.polyval(rewards[t:][::-1], discount) for t in range(len(rewards) + 1)])
    paid, unpaid = (
        teach(
            spec,
            scripted(spec, [episode(range(11), scale * rewards)] * _REPEATS, gamma=[discount]),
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
            teach(spec, scripted(spec, [episode(states, 0.0), *[episode(states, r)] * repeats]))
            for r in (0.0, 0.5 / length)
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
        scripts = [[quiet, episode([D, E, F], r, cut=flag)] * _REPEATS for r in (0.0, 0.25)]
        try:
            runs = [scripted(spec, script, time_limit=2 if flag else None) for script in scripts]
        except Refused:
            if flag:  # it never meets such a cut
                return
            raise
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
    run = Sample(3000).taken_by(spec)
    truth, lesson = run.problem.true_values, teach(spec, run)
    assert truth is not None
    if not _distance(lesson.settled - truth, lesson.scored) <= _NEAR * _distance(
        truth, lesson.scored
    ):
        raise Fault(
            f"{run.budget.total:,} {run.budget.unit}s of a four-state problem at gamma={run.gamma}",
            f"values near {shown(truth[lesson.scored])}",
            shown(lesson.settled[lesson.scored]),
            "it does not approach the truth; check the sign of the error, the target and the "
            "step size",
        )
    _follows_the_policy(spec, run, off_policy=False)


def rho(spec: Spec[Learner]) -> None:
    """With `uses_rho`, it learns the target policy's values."""
    if not spec.prototype.uses_rho:
        raise NotApplicable("it does not claim uses_rho")
    Sample().taken_by(spec)
    try:
        run = Sample(6000).taken_by(spec, off_policy=[True])
    except Refused as refusal:
        raise NotApplicable(f"it accepts only on-policy streams: {refusal.reason}") from None
    target, lesson = run.problem.true_values, teach(spec, run)
    acted = Sample(policy=BEHAVIOUR).true_values(run)
    assert target is not None
    if not _distance(lesson.settled - target, lesson.scored) < _distance(
        lesson.settled - acted, lesson.scored
    ):
        raise Fault(
            f"{run.budget.total:,} {run.budget.unit}s drawn by another policy",
            f"the policy's values, {shown(target[lesson.scored])}",
            f"{shown(lesson.settled[lesson.scored])}; "
            f"the behaviour's are {shown(acted[lesson.scored])}",
            "it claims uses_rho but does not correct for the behaviour; weight each update by "
            "transition.rho",
        )
    _follows_the_policy(spec, run, off_policy=True)


def _follows_the_policy(spec: Spec[Learner], usual: Run, *, off_policy: bool) -> None:
    """If it learns action values, they weight the next state's actions as the policy does."""
    for episodes in (1000, 1000 * _PATIENCE):
        try:
            seldom, often = (_worth(spec, chance, episodes, off_policy) for chance in (0.2, 0.8))
        except Exception as error:
            # A learner of V may refuse pairs, or fail on them. Neither gives a wrong number.
            if isinstance(error, Refused) or usual.states.actions is None:
                return
            raise
        if abs(often - seldom - 0.6) <= _NEAR:
            return
    raise Fault(
        f'A -> B -> C under predict="q"{", off-policy" * off_policy}, where only one of B\'s '
        "actions pays, and the policy takes it 20% and then 80% of the time",
        "Q(A) to be 20% and then 80% of the discounted reward",
        f"{seldom:.0%} and {often:.0%}",
        "its action values do not follow the policy; bootstrap from values[next_state], or "
        "weight the actions of the next state by run.policy",
    )


def _worth(spec: Spec[Learner], chance: float, episodes: int, off_policy: bool) -> float:
    """The learned Q(A), as a share of the discounted reward that B pays with this chance."""
    policy = np.array([[0.5, 0.5], [chance, 1 - chance], [0.5, 0.5]])
    behaviour = np.full((3, 2), 0.5) if off_policy else policy
    ratios = policy[B] / behaviour[B]
    kinds = [
        episode([A, B, C], [0.0, 0.5 * (b == 0)], action=[a, b], rho=[1.0, ratios[b]])
        for a in range(2)
        for b in range(2)
    ]
    drawn = np.random.default_rng(0).choice(4, episodes, p=np.outer(*behaviour[:C]).ravel())
    run = scripted(
        spec,
        [kinds[kind] for kind in drawn],
        policies=(policy, behaviour),
        pairs=[True],
        off_policy=[off_policy],
    )
    return float(teach(spec, run, every=episodes // 100).settled[:2].mean() / (0.5 * run.gamma))


def _distance(error: Floats, scored: np.ndarray) -> float:
    return float(np.sqrt(np.mean(error[scored] ** 2)))
