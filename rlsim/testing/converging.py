"""Checks that a learner ends near the policy's values, on streams that chance has a part in."""

import functools
import itertools

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.events import Run
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.testing.drifts import undue_drift
from rlsim.testing.samples import BEHAVIOUR, Sample
from rlsim.testing.scripts import episode, scripted
from rlsim.testing.teaching import PATIENCE, Lesson, teach
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, same, shown

A, B, C, D = range(4)
_NEAR = 0.3
"""An estimate is near the truth when this share of the distance to it is left."""
_WAIVE = (
    "If it is only slow, raise alpha. "
    'If it is biased on purpose, waive this check: --waive "rho=REASON"'
)


def convergence(spec: Spec[Learner]) -> None:
    """It approaches the true values."""
    run = Sample(3000).taken_by(spec)
    truth, lesson = run.problem.true_values, teach(spec, run)
    assert truth is not None
    if not is_near(lesson, truth):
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
    Sample().taken_by(spec)  # one that refuses everything fails, and is not skipped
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
            f"transition.rho. {_WAIVE}",
        )
    _follows_the_policy(spec, run, off_policy=True)
    off_policy, on_policy = (
        functools.partial(_betting_drift, odds) for odds in ([0, 1, 1], [0, 1])
    )
    if drift := undue_drift(spec, off_policy, on_policy, slack=0.25):
        raise Fault(
            "three steps that each win or lose 0.1, starting from their true values; the policy "
            "wins half of them, and the behaviour a third",
            "the table to stay there, as it does on-policy",
            f"a drift of {drift:.0%} of the distance to the behaviour's values",
            "it corrects too little or too much; weight an error by the whole of its step's rho, "
            f"and a return by the product of rho over all its steps. {_WAIVE}",
        )
    _stops_where_the_policy_would_not_go(spec)


def _betting_drift(actions: list[int], spec: Spec[Learner], index: int) -> Floats:
    """The drift over three fair bets, where the behaviour picks evenly from these actions.

    It is in units of what the bets would lose if a third of them were won.
    """
    payoffs, policy = np.array([0.1, -0.1]), np.full((4, 2), 0.5)
    behaviour = np.tile(np.bincount(actions) / len(actions), (4, 1))
    ratios, kinds = policy[A] / behaviour[A], np.array([*itertools.product(actions, repeat=3)])
    # Each half of the run has every kind of episode in its exact share, to leave little noise.
    rng = np.random.default_rng(index)
    order = np.concatenate([rng.permutation(432) % len(kinds) for _ in range(2)])

    def errors(payoffs: Floats) -> Floats:
        bets = [episode([A, B, C, D], payoffs[k], action=k, rho=ratios[k]) for k in kinds]
        script = [bets[kind] for kind in order]
        run = scripted(spec, script, policies=(policy, behaviour), off_policy=[True])
        truth, chosen = np.zeros(4), [3, 2, 1]
        if run.states.actions is not None:  # a pair's first bet is already placed
            truth, chosen = np.append(np.tile(payoffs, 3), [0, 0]), [2, 1, 1]
        lesson = teach(spec, run, initial=truth, index=index, every=run.budget.total // 200)
        # The policy is even, so a state's value is the mean of its actions', and is truly 0.
        means = np.where(lesson.scored, lesson.settled, 0.0).reshape(4, -1).mean(axis=1)
        per_bet: Floats = means[:D] / chosen
        return per_bet

    drift: Floats = (errors(payoffs) - errors(0 * payoffs)) / (0.1 / 3)
    return drift


def _stops_where_the_policy_would_not_go(spec: Spec[Learner]) -> None:
    policy, behaviour = np.tile([1.0, 0.0], (4, 1)), np.tile([1.0, 0.0], (4, 1))
    behaviour[B] = 0.5
    usual = episode([A, B, D], 0.0, rho=[1.0, 2.0])

    def first_values(reward: float) -> Floats:
        astray = episode([A, B, C, D], [0.0, 0.0, reward], action=[0, 1, 0], rho=[1.0, 0.0, 1.0])
        run = scripted(spec, [usual, astray] * 50, policies=(policy, behaviour), off_policy=[True])
        return teach(spec, run, initial=0.0, every=10).history[:, 0, A]

    unpaid, paid = first_values(0.0), first_values(0.25)
    if not same(unpaid, paid):
        raise Fault(
            "A -> B -> C -> D, where B's action has rho=0, and C pays 0 and then 0.25",
            "the same V(A) both times, since the policy never reaches C",
            f"values up to {np.abs(paid - unpaid).max():.4g} apart",
            "it passes credit back through an action that the policy never takes; multiply the "
            f"trace by rho, or by min(1, rho). {_WAIVE}",
        )


def _follows_the_policy(spec: Spec[Learner], usual: Run, *, off_policy: bool) -> None:
    """If it learns action values, they weight the next state's actions as the policy does."""
    for episodes in (1000, 1000 * PATIENCE):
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


def is_near(lesson: Lesson, truth: Floats) -> bool:
    left = _distance(lesson.settled - truth, lesson.scored)
    return left <= _NEAR * _distance(truth, lesson.scored)


def _distance(error: Floats, scored: np.ndarray) -> float:
    return float(np.sqrt(np.mean(error[scored] ** 2)))
