"""Checks of what a learner learns.

None knows the algorithm. Each feeds two streams that differ in one respect, with the same random
numbers, and asks whether the table depends on what it should. Bias and noise cancel out.
"""

from typing import Any

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.testing.drifts import Chain, undue_drift
from rlsim.testing.scripts import FAR_LIMIT, episode, scripted
from rlsim.testing.teaching import PATIENCE, teach
from rlsim.testing.variants import gammas
from rlsim.testing.verdicts import (
    USE_THE_STEPS_DISCOUNT,
    Fault,
    NotApplicable,
    Refused,
    contrasted,
    same,
    shown,
    with_no_one_gamma,
)

A, B, C, D, E, F = range(6)
_REPEATS = 300
_DISCOUNTS = [each for each in gammas(0.5) if each < 1]
_SLACK = 0.01


def terminal(spec: Spec[Learner]) -> None:
    """Nothing follows a step that terminates."""
    run = scripted(spec, [episode([A, B, C], 0.25)] * _REPEATS)
    plain, other = (teach(spec, run, initial=[0, 0, last]).final[:C] for last in (0.0, 0.5))
    if not same(plain, other):
        raise Fault(
            "A -> B -> C, terminated, with V(C) set to 0 and then to 0.5",
            "the same V(A), V(B) both times",
            contrasted(plain, other),
            "it bootstraps from a terminal state; multiply by transition.discount, not by gamma",
        )


def cut(spec: Spec[Learner]) -> None:
    """A truncated episode has a future."""
    ending = episode([C, D], 0.5)
    _require_some_stream(spec)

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
        truncated, terminated = learned(length, PATIENCE * repeats)
    if same([truncated, terminated], [0, 0]):
        raise NotApplicable("it learns nothing from the last step before a time limit")
    if same(truncated, terminated):
        raise Fault(
            "B -> C with reward 0.25, where C is worth 0.5: first truncated, then terminated",
            "V(B) to head for 0.75 when truncated, and for 0.25 when terminated",
            f"{truncated:.4g} both times",
            "it does not tell a cut from an end; complete a cut return with the estimate of "
            "next_state, and one that terminated with 0",
        )
    _completes_short_returns(spec)


def _completes_short_returns(spec: Spec[Learner]) -> None:
    try:
        run = scripted(spec, [episode([A, B], 0.0)], time_limit=5, gamma=[*_DISCOUNTS, 1.0])
        whole = Chain.plain(run.gamma)
        drift = undue_drift(spec, attrs.evolve(whole, cut=True).drift, whole.drift, _SLACK)
    except Refused:  # it never meets such a cut
        return
    if drift:
        raise Fault(
            f"a fixed chain at gamma={run.gamma}, cut after 5 steps, starting from its true values",
            "the table to stay there, as it does without the cut",
            f"a drift of {drift:.0%} of the largest value",
            "it completes a cut return wrongly; after the k rewards that there are, add "
            "gamma**k times the estimate of the last next_state",
        )


def gamma(spec: Spec[Learner]) -> None:
    """Each later reward is discounted once more."""
    _require_some_stream(spec)
    discounts = [each for each in _DISCOUNTS if _accepts(spec, each)][:2]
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
    usual = Chain.plain(mild[0]).drift if mild else None
    for each in discounts:
        if drift := undue_drift(spec, Chain.plain(each).drift, usual, _SLACK):
            raise Fault(
                f"a fixed chain of 10 steps at gamma={each}, starting from its true values",
                "the table to stay there, as it does at gamma=1",
                f"a drift of {drift:.0%} of the largest value",
                "it misapplies gamma; the k-th reward has the weight gamma**(k-1), and the "
                "estimate after n rewards gamma**n",
            )


def _require_some_stream(spec: Spec[Learner]) -> None:
    """A learner that refuses everything must fail, where it would otherwise be skipped."""
    scripted(spec, [episode([A, B], 0.0)])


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
    # A trace that forgets gamma still converges, so only the way there shows it.
    scripts = ([episode([A, B, C], [0.0, reward])] * 30 for reward in (0.0, 0.5))
    runs = (scripted(spec, script, gamma=[0.0]) for script in scripts)
    unpaid, paid = (teach(spec, run, initial=0.0, every=1).history[:, 0, A] for run in runs)
    if not same(unpaid, paid):
        raise Fault(
            f"{fed}, with B's reward 0 and then 0.5",
            "the same V(A) after each episode both times",
            f"values up to {np.abs(paid - unpaid).max():.4g} apart",
            "credit passes back without gamma; fade a trace by transition.discount times lambda",
        )
    learns_at_all = not same(*(_first_value(spec, r, 1.0, 0.9, 0.0) for r in (0.0, 0.5)))
    if same(base, first) and learns_at_all:
        raise Fault(
            f"{fed}, with A's reward 0 and then 0.5",
            "V(A) to follow its own reward",
            f"{base:.4g} both times",
            "it discounts the first reward; the target is reward + discount * V(next_state)",
        )


def discount(spec: Spec[Learner]) -> None:
    """It follows a discount that varies from step to step, or refuses one."""

    def learned(share: float, reward: float, *, is_split: bool = False) -> Floats:
        """V(A) along the way, since a trace that fades wrongly may still converge."""
        script = [episode([A, B, C, D], [0.0, reward, reward])]
        if is_split:
            script = [episode([A, B], 0.0), episode([B, C, D], reward)]
        run = scripted(spec, script * _REPEATS, gamma=gammas(0.9), shares=[(1, share, 1, 1)])
        return teach(spec, run, initial=0.0, every=run.budget.total // 30).history[:, 0, A]

    # One that tests whether the discount is 0, and otherwise takes gamma, shows at the second.
    for share, size in ((0.0, "0"), (1e-12, "next to 0")):
        fed = f"A -> B -> C -> D, where the first step's discount is {size} and the episode goes on"
        try:
            with with_no_one_gamma(fed):
                unpaid, paid = learned(share, 0.0), learned(share, 0.25)
        except Refused:  # which is its right
            return
        if same(unpaid, paid):
            continue
        # Where states share weights, V(A) moves even past an end. The discount must still matter.
        shares_weights = not same(*(learned(share, each, is_split=True) for each in (0.0, 0.25)))
        if not shares_weights or same(paid, learned(1.0, 0.25)):
            raise Fault(
                f"{fed}; B and C pay 0, and then 0.25",
                "the same V(A) both times",
                f"values up to {np.abs(paid - unpaid).max():.4g} apart",
                f"credit passes back through a step without its discount; {USE_THE_STEPS_DISCOUNT}",
            )


def sign(spec: Spec[Learner]) -> None:
    """Losses count as gains do."""
    gains = Chain.plain(scripted(spec, [episode([A, B], 0.0)]).gamma)
    losses = attrs.evolve(gains, values=-gains.values)
    if drift := undue_drift(spec, losses.drift, gains.drift, _SLACK):
        raise Fault(
            "a fixed chain of 10 negative rewards, starting from its true values",
            "the table to stay there, as it does when they are positive",
            f"a drift of {drift:.0%} of the largest value",
            "it mishandles rewards or values below 0; look for an abs, a max or a clip",
        )


def next_state(spec: Spec[Learner]) -> None:
    """A step leads to its `next_state`, whichever state that is."""
    plain = Chain.plain(scripted(spec, [episode([A, B], 0.0)]).gamma)
    renumbered = attrs.evolve(plain, states=[5, 4, 3, 2, 1, 0, 10, 9, 8, 7, 6])
    if drift := undue_drift(spec, renumbered.drift, plain.drift, _SLACK):
        raise Fault(
            f"a fixed chain through the states {renumbered.states}, starting from its true values",
            "the table to stay there, as it does when they are in order",
            f"a drift of {drift:.0%} of the largest value",
            "it reads a meaning into a state's number; 0 and the last are states like any other, "
            "and only transition.terminated marks an end",
        )
    level, falling = (Chain(plain.gamma, np.array([0.5] * 9 + [last])) for last in (0.5, 0.25))
    if drift := undue_drift(spec, falling.drift, level.drift, slack=0.15):
        raise Fault(
            "a fixed chain whose values halve at its last state, starting from its true values",
            "the table to stay there, as it does when all are worth the same",
            f"a drift of {drift:.0%} of the largest value",
            "it bootstraps from the wrong state; use the next_state of the return's last step",
        )
    # A step size of 1 forgets what a state's earlier visit taught, with or without a detour.
    if not _heeds_second_reward(spec, [A, B, B, C]) and _heeds_second_reward(spec, [A, B, D, B, C]):
        raise Fault(
            "A -> B -> B -> C, where the step from B to B pays 0 and then 0.25",
            "V(A) and V(B) to follow that reward",
            "the same values both times",
            "it skips a step whose next_state is its state; that is a step like any other",
        )


def _heeds_second_reward(spec: Spec[Learner], states: list[int]) -> bool:
    second = np.arange(len(states) - 1) == 1
    scripts = [[episode(states, reward * second)] * _REPEATS for reward in (0.0, 0.25)]
    runs = [scripted(spec, script, gamma=[*_DISCOUNTS, 1.0]) for script in scripts]
    return not same(*(teach(spec, run).final[:C] for run in runs))


def tail(spec: Spec[Learner]) -> None:
    """Every step of every episode is learned from."""
    for length in (1, 2, 5, 24):
        states, repeats = range(length + 1), max(1500 // length, 100)
        unpaid, paid = (
            teach(spec, scripted(spec, [episode(states, 0.0), *[episode(states, r)] * repeats]))
            for r in (0.0, (1 + np.arange(length) % 2) / (4 * length))  # equal ones can cancel
        )
        unresponsive = np.flatnonzero(paid.scored & (paid.final == unpaid.final))
        if len(unresponsive):
            raise Fault(
                f"episodes through states 0..{length - 1}, paying from the second episode on",
                "every state's value to respond to the rewards",
                f"no response in the states {shown(unresponsive)}",
                "it drops the tail of an episode: flush what is waiting in on_episode_end "
                "(or it learns from the first episode only, or changes a copy, as w = w + x does)",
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
                contrasted(unpaid, paid),
                f"a trace or buffer leaks into the next episode; clear it when one is {ending}",
            )
