"""The interval of an estimated return, from the noise of its episodes and of the model."""

import numpy as np

from rlsim.core.arrays import Floats, Ints, sums
from rlsim.offline import resampling
from rlsim.offline.averages import effective_size, means
from rlsim.offline.equations import Equations
from rlsim.offline.resampling import Spread
from rlsim.offline.returns.estimators import Estimator, Returns
from rlsim.offline.returns.evidence import Case, Evidence
from rlsim.offline.targets import Targets
from rlsim.offline.unseen import UnseenOutcome, return_range

_UNUSUAL = 2.5
"""In standard deviations of the returns."""
_MOST_CLASSES = 16
_MOST_POOLS = 2048
"""More groups are pooled at random, which changes an interval's width by about 2%."""


def bounds(
    evidence: Evidence,
    case: Case,
    estimator: Estimator,
    weights: Floats,
    heaviest: float,
    resamples: int,
    tail: float,
) -> tuple[float, float]:
    """One estimator's interval in one case. `weights` say how much each episode counts."""
    returns, values = case.returns(estimator), case.equations.values
    value = returns.mean(values)
    errors, of_a_step = _errors(returns, case.equations, evidence.seed)

    # One more observation is an episode at an extreme, or a heavy one that is merely unusual, or a
    # step of the model at an extreme. Whichever moves the estimate most is allowed for.
    outcomes, rewards = evidence.whole_returns
    share, heavy = 1 / effective_size(weights), heaviest / weights.sum()
    if share > 2 / len(weights):  # the heaviest are then apt to be the most extreme too
        share = heavy
    of_episodes = evidence.step_range
    if estimator.weights or evidence.is_near:
        of_episodes = return_range(np.append(outcomes, rewards), outcomes)
    ranges = [(share, *of_episodes), (of_a_step, *evidence.step_range)]
    if np.ptp(weights) > 0:
        mean = np.average(outcomes, weights=weights)
        unusual = _UNUSUAL * np.sqrt(np.average((outcomes - mean) ** 2, weights=weights))
        added = 0.0 if estimator.is_centred else value
        ranges.append((heavy, value - unusual + min(added, 0), value + unusual + max(added, 0)))
    influence = min(max(size for size, _, _ in ranges), 1.0)
    least = value + min(size * (low - value) for size, low, _ in ranges) / influence
    most = value + max(size * (high - value) for size, _, high in ranges) / influence

    n, t = errors.n_nodes, case.equations.targets
    groups = effective_size(sums(t.groups, weights, t.n_groups))
    noise = Spread(errors, np.full(n, groups), np.full(n, influence))
    unseen = UnseenOutcome(np.array([least]), np.array([most]), evidence.unseen.shared)
    low, high = resampling.around(np.full(n, value), noise, unseen, resamples, tail, evidence.seed)
    lowest, highest = evidence.limits
    return max(low[0], min(lowest, value)), min(high[0], max(highest, value))


def _errors(returns: Returns, equations: Equations, seed: int) -> tuple[Targets, float]:
    """The estimate is node 0, and the others are classes of the model's nodes.

    Each of the model's targets is weighted by its part in the estimate. A resample then changes
    the estimate as a new fit would, to first order at least, at a cost that ignores the states.
    The largest such part comes second.
    """
    t, values, rng = equations.errors, equations.values, np.random.default_rng(seed)
    share = returns.weight / returns.weight.sum()
    visits = equations.visits(sums(returns.after, share * returns.discount, t.n_nodes))
    visits = visits * (equations.solved & (visits > 1e-12 * visits.max()))
    part = equations.parts(visits)
    rows, classes = np.flatnonzero(part), _classes(visits, values)
    node, after = classes[t.node[rows]], classes[np.append(returns.after, t.after[rows])]
    pools = rng.permutation(t.n_groups) % _MOST_POOLS
    surprise = _with_few_samples(equations, rng)[rows] if len(rows) else t.reward[rows]
    errors = Targets(
        n_states=1,
        n_nodes=int(classes.max()) + 1,
        groups=pools[t.groups],
        node=np.append(np.zeros(len(share), np.int64), node),
        episode=np.append(np.arange(len(share)), t.episode[rows]),
        weight=np.append(share, part[rows]),
        reward=np.append(
            returns.under(values) - returns.mean(values),
            surprise - means(node, surprise, 0, part[rows])[node],
        ),
        discount=np.append(returns.discount, t.discount[rows]) * (after > 0),
        after=after,
    )
    return errors, float(part.max())


def _with_few_samples(equations: Equations, rng: np.random.Generator) -> Floats:
    """The errors, made up for lying too near the mean of their own state and action.

    One that is alone there has no error at all, so it is measured from its state's other steps.
    """
    t, errors = equations.targets, equations.errors.reward.copy()
    if t.pairs is not None:
        n = len(t.pairs)
        count, state, targets = (
            np.bincount(t.pairs)[t.pairs],
            t.node[:n],
            t.under(equations.values)[:n],
        )
        alone = rng.choice([-1.0, 1.0], n) * (targets - means(state, targets)[state])
        errors[:n] = np.where(
            count > 1, errors[:n] * np.sqrt(count / np.maximum(count - 1, 1)), alone
        )
    return errors


def _classes(visits: Floats, values: Floats) -> Ints:
    """From 1 up for the visited nodes, and otherwise 0. Nodes of like value may share a class."""
    visited, classes = np.flatnonzero(visits), np.zeros(len(visits), np.int64)
    visited = visited[np.argsort(values[visited], kind="stable")]
    places = np.arange(len(visited))
    if len(visited) > _MOST_CLASSES:
        sizes = np.abs(values[visited])
        stake = visits[visited] * (sizes + (np.average(sizes, weights=visits[visited]) or 1.0))
        middles = (stake.cumsum() - stake / 2) / stake.sum()
        places = np.unique((middles * _MOST_CLASSES).astype(int), return_inverse=True)[1]
    classes[visited] = 1 + places
    return classes
